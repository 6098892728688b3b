"""Severity, and where cracks lie along a road."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import shapely.ops

from crackgeo.catalog.sites import Severity

LONGITUDINAL_WITHIN_DEG = 45
TOTALS = {"direction": ("longitudinal", "transverse"), "severity": ("low", "medium", "high")}


def with_severity(cracks: pd.DataFrame, scheme: Severity | None) -> pd.DataFrame:
    """A crack too fine to measure is low only if all widths that fine would be."""
    if scheme is None:
        return cracks.assign(severity=None)
    width_mm = cracks["width_mm"]
    low = (width_mm.fillna(cracks["width_below_mm"]) <= scheme.medium_mm) | (
        cracks["status"] == "repaired"
    )
    bands = [low, width_mm > scheme.high_mm, width_mm.notna()]
    severity = pd.Series(np.select(bands, ["low", "high", "medium"], ""), cracks.index)
    return cracks.assign(severity=severity.mask(severity == ""), severity_scheme=scheme.name)


def along_road(cracks: pd.DataFrame, centreline: shapely.Geometry) -> pd.DataFrame:
    """The detector's D00 and D10 assume a road that runs up the image, so they are no guide."""
    middles = shapely.centroid(cracks["geometry"].to_numpy())
    chainage_m = shapely.line_locate_point(centreline, middles)
    behind, ahead = (
        shapely.get_coordinates(shapely.line_interpolate_point(centreline, at.clip(0)))
        for at in (chainage_m - 1, chainage_m + 1)
    )
    turn_deg = (cracks["azimuth_deg"] - np.degrees(np.arctan2(*(ahead - behind).T)) + 90) % 180 - 90
    direction = np.where(turn_deg.abs() <= LONGITUDINAL_WITHIN_DEG, *TOTALS["direction"])
    return cracks.assign(chainage_m=chainage_m, direction=direction)


def in_sections(rows: pd.DataFrame, centreline: shapely.Geometry, section_m: float) -> pd.DataFrame:
    """The rows in short pieces, each with its `section`, as a long crack may cross several."""
    lines, owners = shapely.get_parts(rows["geometry"].to_numpy(), return_index=True)
    points, line = shapely.get_coordinates(shapely.segmentize(lines, 0.5), return_index=True)
    joined = line[1:] == line[:-1]
    start, end = points[:-1][joined], points[1:][joined]
    chainage_m = shapely.line_locate_point(centreline, shapely.points((start + end) / 2))
    return rows.iloc[owners[line[1:][joined]]].assign(
        section=(chainage_m.clip(max=centreline.length - 1e-6) // section_m).astype(int),
        length_m=np.linalg.norm(end - start, axis=1),
    )


def sections(cracks: pd.DataFrame, centreline: shapely.Geometry, section_m: float) -> pd.DataFrame:
    """Metres of open crack, as last known, in each section of the road."""
    open_cracks = cracks[(cracks["status"] != "repaired") & ~cracks["review"].isin(["rejected"])]
    pieces = in_sections(open_cracks, centreline, section_m)
    from_m = np.arange(0, centreline.length, section_m)
    table = pd.DataFrame(
        {"from_m": from_m, "to_m": (from_m + section_m).clip(max=centreline.length)}
    )
    table["length_m"] = pieces.groupby("section")["length_m"].sum()
    for field, values in TOTALS.items():
        for value in values:
            table[f"{value}_m"] = (
                pieces[pieces[field] == value].groupby("section")["length_m"].sum()
            )
    parts = shapely.get_parts(centreline)
    starts_m = np.cumsum([0, *shapely.length(parts)])
    shapes = [
        shapely.MultiLineString(
            [
                shapely.ops.substring(part, max(low - start_m, 0), high - start_m)
                for part, start_m in zip(parts, starts_m, strict=False)
                if low < start_m + part.length and high > start_m
            ]
        )
        for low, high in zip(table["from_m"], table["to_m"], strict=True)
    ]
    return gpd.GeoDataFrame(table.fillna(0), geometry=shapes)
