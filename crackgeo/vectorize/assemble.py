"""Decide which lines are cracks, and which belong together, with the detector's boxes."""

from typing import Protocol

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from crackgeo.catalog.sites import Surface
from crackgeo.core.arrays import Array, FloatArray, IntArray, Mask, Points
from crackgeo.core.tiles import Tile
from crackgeo.vectorize import skeleton
from crackgeo.vectorize.box_roles import CRACKED, role_of
from crackgeo.vectorize.stations import (
    SPACING_PX,
    cluster_points,
    connected_groups,
    is_between,
    is_path_end,
    points_in_polygons,
    rolling_mean,
    run_numbers,
    select_stations,
    xy,
)
from crackgeo.vectorize.strokes import split_networks
from crackgeo.vectorize.tables import TRACED_COLUMNS, Ridges, Stations, empty_table

MIN_CRACK_PX = 24
MIN_STRONG_PX = 10
SAME_CRACK_PX = 14  # pieces this close are one discontinuous crack
SURE_BOX = 0.5
SURE_REPAIR = 0.75  # a bold open crack can look like tar, and a repair hides growth
CLEAR_SCORE = 0.7
LONGEST_LAPSE_PX = 60
# Stones, sticks and plants leave many scraps of line on a slope, so a crack there must show more.
SURE_SCORE = 0.8
MIN_SURE_PX = {"pavement": 0, "slope": 40}


class Tracing(Protocol):
    """What assembling needs to know of the networks that found the ridges."""

    @property
    def surface(self) -> Surface: ...

    @property
    def crack_threshold(self) -> float:
        """The tracer's score above which a pixel is a crack's."""


def join_ridges(ridges: Ridges, tree: KDTree) -> Array:
    """Join ridge pixels, which `tree` indexes, into smooth LineStrings in pixels."""
    breadths_px = ridges["breadth_px"].to_numpy()
    lines = skeleton.link_pixels(tree)
    lines = skeleton.remove_spurs(lines, lambda points: breadths_px[tree.query(points)[1]])
    lines = skeleton.bridge_gaps(lines)
    if not len(lines):
        return lines
    points, paths = skeleton.vertices(lines)
    is_free = ~pd.DataFrame(points).duplicated(keep=False).to_numpy()  # junctions must stay shared
    to_middle = ridges[["d_col", "d_row"]].to_numpy()[tree.query(points)[1]]
    return skeleton.smooth_lines(points + to_middle * is_free[:, None], paths)


def space_stations(lines: Array) -> tuple[Points, IntArray, FloatArray]:
    """Space points evenly from end to end of each line, about `SPACING_PX` apart.

    Returns the points, the number of each one's line, and the spacing on that line.
    """
    lengths = shapely.length(lines)
    counts = np.maximum(np.round(lengths / SPACING_PX), 1).astype(int) + 1
    paths = np.repeat(np.arange(len(lines)), counts)
    order = np.arange(len(paths)) - np.repeat(np.cumsum(counts) - counts, counts)
    corners, owners = shapely.get_coordinates(lines, return_index=True)
    steps = np.linalg.norm(np.diff(corners, axis=0), axis=1)
    # One running distance over all lines, with gaps between them, places every station at once.
    distance = np.concatenate([[0], np.cumsum(np.where(np.diff(owners) == 0, steps, 1.0))])
    spacing = (lengths / (counts - 1))[paths]
    wanted = distance[np.searchsorted(owners, paths)] + order * spacing
    points = np.column_stack([np.interp(wanted, distance, axis) for axis in corners.T])
    return points, paths, spacing


def trace_stations(ridges: Ridges, frame: Tile) -> Stations:
    """Lay stations along every ridge. `frame` is the tile whose pixels `ridges` counts in."""
    tree = KDTree(ridges[["col", "row"]].to_numpy(float))
    lines = join_ridges(ridges, tree)
    if not len(lines):
        return empty_table(TRACED_COLUMNS)
    points_px, paths, spacing_px = space_stations(lines)
    away_px, nearest = tree.query(points_px)
    measured = ridges.iloc[nearest]
    on_ridge = away_px < np.maximum(2.5, measured["breadth_px"].to_numpy() / 6)

    def from_ridge(column: str) -> FloatArray:
        return np.where(on_ridge, measured[column].to_numpy(float), np.nan)

    x, y = frame.to_world(points_px).T
    return pd.DataFrame(
        {
            "x": x,
            "y": y,
            "path": paths,
            "step_m": spacing_px * np.where(is_path_end(paths), 0.5, 1) * frame.gsd_m,
            "score": np.nan_to_num(from_ridge("score")),
            "width_mm": from_ridge("width_px") * frame.gsd_m * 1000,
            "darkness_mm": from_ridge("darkness_px") * frame.gsd_m * 1000,
        }
    )


def box_score(points: Points, boxes: gpd.GeoDataFrame, roles: tuple[str, ...]) -> Array:
    """Return, per point, the best score of the boxes in these roles that hold it, or 0."""
    boxes = boxes[boxes["label"].map(role_of).isin(roles)]
    held, holders = points_in_polygons(points, boxes.geometry.to_numpy())
    best = np.zeros(len(points))
    np.maximum.at(best, held, boxes["score"].to_numpy(float)[holders])
    return best


def is_credible(stations: Stations, threshold: float, gsd_m: float) -> Mask:
    """Mark the connected pieces of line that are long and strong enough to be cracks.

    A sure crack box vouches for a line that the tracer alone finds too faint.
    """
    piece = cluster_points(xy(stations), 1.5 * SPACING_PX * gsd_m)

    def length_px(counted: Mask | bool) -> FloatArray:
        return np.bincount(piece, stations["step_m"] * counted)[piece] / gsd_m

    whole_px = length_px(True)
    strong_px = length_px((stations["score"] > threshold) | (stations["box_score"] > SURE_BOX))
    traced_px = length_px(stations["score"] > 0)  # bridges and shadows' edges score nothing
    return (whole_px >= MIN_CRACK_PX) & (strong_px >= MIN_STRONG_PX) & (traced_px > whole_px / 2)


def clear_stretches(stations: Stations, gsd_m: float) -> Mask:
    """Mark where the tracer is sure, and the short lapses between two such places on a path."""
    paths = stations["path"].to_numpy()
    clear = rolling_mean(paths, stations["score"].to_numpy(), 4) > CLEAR_SCORE
    # In a wide crack, a lapse no longer than its own width is no lapse.
    width_m = stations["width_mm"].to_numpy() / 1000
    points = xy(stations)
    wide = ~clear & (width_m > SAME_CRACK_PX * gsd_m)
    clear[wide] = KDTree(points[clear]).query(points[wide])[0] < width_m[wide] / 2
    run = run_numbers(paths, clear)
    short = np.bincount(run)[run] * SPACING_PX <= LONGEST_LAPSE_PX
    return np.asarray(clear | (is_between(paths, clear) & short))


def number_cracks(
    stations: Stations, clear: Mask, boxes: gpd.GeoDataFrame, gsd_m: float
) -> IntArray:
    """Give each station the number of its crack.

    Only clear lines join up, or faint scratches would chain a whole road into one crack. A faint
    line goes to the clear one that it touches. The cracks in one sure box of a network are one.
    """
    points, crack = xy(stations), np.empty(len(stations), int)
    crack[clear] = cluster_points(points[clear], SAME_CRACK_PX * gsd_m)
    piece = cluster_points(points, SAME_CRACK_PX * gsd_m)
    adopted = ~clear & np.isin(piece, piece[clear])
    crack[adopted] = crack[clear][KDTree(points[clear]).query(points[adopted])[1]]
    crack[~clear & ~adopted] = clear.sum() + piece[~clear & ~adopted]
    crack = split_networks(points / gsd_m, stations["path"].to_numpy(), crack)

    networks = boxes[(boxes["label"].map(role_of) == "network") & (boxes["score"] > SURE_BOX)]
    held, holders = points_in_polygons(points, networks.geometry.to_numpy())
    pairs, within = np.unique([crack[held], holders], axis=1, return_counts=True)
    members, holders = pairs[:, within > np.bincount(crack)[pairs[0]] / 2]  # not those passing by
    count = crack.max(initial=0) + 1
    groups = connected_groups(count + len(networks), np.column_stack([members, count + holders]))
    return np.asarray(pd.factorize(groups[crack])[0])


def assemble_cracks(
    ridges: Ridges, boxes: gpd.GeoDataFrame, frame: Tile, models: Tracing
) -> Stations:
    """Join a whole survey's ridges into cracks, as a table of the `STATION_COLUMNS`.

    `frame` is the tile whose pixels `ridges` counts in. `boxes` are the detector's, with a `label`,
    a `score` and a polygon in the site's CRS.
    """
    stations = trace_stations(ridges, frame)
    stations["box_score"] = box_score(xy(stations), boxes, CRACKED)
    repair_score = box_score(xy(stations), boxes, ("repair",))
    stations["sealed"] = repair_score > np.maximum(SURE_REPAIR, stations["box_score"])
    stations.loc[stations["sealed"], ["width_mm", "darkness_mm"]] = np.nan  # tar is not an opening
    stations = select_stations(stations, is_credible(stations, models.crack_threshold, frame.gsd_m))
    clear = clear_stretches(stations, frame.gsd_m)
    crack = number_cracks(stations, clear, boxes, frame.gsd_m)
    sure = (stations["score"] > SURE_SCORE) | (stations["box_score"] > SURE_BOX)
    kept = np.bincount(crack, sure)[crack] * SPACING_PX >= MIN_SURE_PX[models.surface]
    return select_stations(stations.assign(clear=clear, crack=crack), kept).reset_index(drop=True)
