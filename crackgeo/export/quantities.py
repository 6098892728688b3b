"""Grade cracks by severity, place them along a road, and total them for each section of it."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import shapely.ops

from crackgeo.catalog.sites import Severity
from crackgeo.core.progress import console
from crackgeo.export.changes import select_open_cracks

LONGITUDINAL_WITHIN_DEG = 45
TANGENT_REACH_M = 1  # the road's bearing is taken between points this far behind and ahead
PARALLEL_SHARE = 0.8  # a line is another's lane if this much of it lies alongside
PIECE_M = 0.5  # cracks are shared out between sections in pieces of up to this length
# A section gets a total for each of these values of these fields of `cracks`.
TOTALS = {"direction": ("longitudinal", "transverse"), "severity": ("low", "medium", "high")}


def add_severity(cracks: pd.DataFrame, scheme: Severity | None) -> pd.DataFrame:
    """Add `severity` and `severity_scheme`, from each crack's median width.

    A crack too fine to measure is low if every width that fine would be. Otherwise it is ungraded.
    """
    if scheme is None:
        return cracks.assign(severity=None)
    width_mm = cracks["width_mm"]
    is_narrow = width_mm.fillna(cracks["width_below_mm"]) <= scheme.medium_mm
    bands = {  # the first that holds decides
        "low": is_narrow | (cracks["status"] == "repaired"),
        "high": width_mm > scheme.high_mm,
        "medium": width_mm.notna(),
    }
    severity = pd.Series(np.select(list(bands.values()), list(bands), ""), cracks.index)
    return cracks.assign(severity=severity.mask(severity == ""), severity_scheme=scheme.name)


def runs_beside(line: shapely.LineString, other: shapely.LineString) -> bool:
    """Tell whether a walk along `line` advances along `other` nearly as far."""
    start_m, end_m = shapely.line_locate_point(other, shapely.get_point(line, [0, -1]))
    return bool(abs(end_m - start_m) > PARALLEL_SHARE * line.length)


def drop_parallel_lanes(centreline: shapely.Geometry) -> shapely.MultiLineString:
    """Keep only the longest of any lines that run side by side, since they share one chainage.

    The lines that are kept stay in their order, and chainage runs on from one to the next.
    """
    lines = list(shapely.get_parts(centreline))
    kept: list[shapely.LineString] = []
    for line in sorted(lines, key=shapely.length, reverse=True):
        if not any(runs_beside(line, longer) for longer in kept):
            kept.append(line)
    return shapely.MultiLineString(sorted(kept, key=lines.index))


def add_chainage(cracks: pd.DataFrame, centreline: shapely.Geometry) -> pd.DataFrame:
    """Add each crack's `chainage_m`, and its `direction` relative to the road at that place.

    The detector's labels D00 and D10 are no guide here, as they assume a road that runs up the map.
    """
    axis = drop_parallel_lanes(centreline)
    if shapely.get_num_geometries(axis) < shapely.get_num_geometries(centreline):
        console.print("The centreline has lines side by side. Chainage follows the longest one.")
    chainage_m = shapely.line_locate_point(axis, shapely.centroid(cracks["geometry"].to_numpy()))
    behind_m, ahead_m = (
        shapely.get_coordinates(shapely.line_interpolate_point(axis, at_m.clip(0)))
        for at_m in (chainage_m - TANGENT_REACH_M, chainage_m + TANGENT_REACH_M)
    )
    east_m, north_m = (ahead_m - behind_m).T
    road_azimuth_deg = np.degrees(np.arctan2(east_m, north_m))
    angle_deg = (cracks["azimuth_deg"] - road_azimuth_deg + 90) % 180 - 90
    direction = np.where(angle_deg.abs() <= LONGITUDINAL_WITHIN_DEG, "longitudinal", "transverse")
    return cracks.assign(chainage_m=chainage_m, direction=direction)


def split_by_section(
    cracks: pd.DataFrame, axis: shapely.Geometry, section_m: float
) -> pd.DataFrame:
    """Cut the cracks into short pieces, since a long one may cross several sections.

    Each piece is a copy of its crack's row, with its own `length_m` and its `section`'s number.
    """
    lines, crack_of_line = shapely.get_parts(cracks["geometry"].to_numpy(), return_index=True)
    points_m, line_of_point = shapely.get_coordinates(
        shapely.segmentize(lines, PIECE_M), return_index=True
    )
    same_line = line_of_point[1:] == line_of_point[:-1]
    start_m, end_m = points_m[:-1][same_line], points_m[1:][same_line]
    chainage_m = shapely.line_locate_point(axis, shapely.points((start_m + end_m) / 2))
    chainage_m = chainage_m.clip(max=axis.length - 1e-6)  # the very end is in the last section
    return cracks.iloc[crack_of_line[line_of_point[1:][same_line]]].assign(
        section=(chainage_m // section_m).astype(int),
        length_m=np.linalg.norm(end_m - start_m, axis=1),
    )


def cut_axis(axis: shapely.Geometry, from_m: float, to_m: float) -> shapely.MultiLineString:
    """Return the stretch of the road's axis between two chainages."""
    stretches, start_m = [], 0.0
    for line in shapely.get_parts(axis):
        if from_m < start_m + line.length and to_m > start_m:
            stretches.append(shapely.ops.substring(line, max(from_m - start_m, 0), to_m - start_m))
        start_m += line.length
    return shapely.MultiLineString(stretches)


def sections(cracks: pd.DataFrame, centreline: shapely.Geometry, section_m: float) -> pd.DataFrame:
    """Build the `sections` layer from cracks that have a `direction` and a `severity`."""
    axis = drop_parallel_lanes(centreline)
    pieces = split_by_section(select_open_cracks(cracks), axis, section_m)
    from_m = np.arange(0, axis.length, section_m)
    to_m = (from_m + section_m).clip(max=axis.length)
    table = pd.DataFrame({"from_m": from_m, "to_m": to_m})
    table["length_m"] = pieces.groupby("section")["length_m"].sum()
    for field, values in TOTALS.items():
        for value in values:
            chosen = pieces[pieces[field] == value]
            table[f"{value}_m"] = chosen.groupby("section")["length_m"].sum()
    shapes = [cut_axis(axis, *ends_m) for ends_m in zip(from_m, to_m, strict=True)]
    return gpd.GeoDataFrame(table.fillna(0), geometry=shapes)
