"""Decide which lines are cracks, and which belong together, with the detector's boxes."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from crackgeo.core.arrays import Array, Mask, Points
from crackgeo.core.tiles import Tile
from crackgeo.detect.runtime import Models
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
from crackgeo.vectorize.strokes import divided

MIN_CRACK_PX = 24
MIN_STRONG_PX = 10
SAME_CRACK_PX = 14  # pieces this close are one discontinuous crack
SURE_BOX = 0.5
SURE_REPAIR = 0.75  # a bold open crack can look like tar, and a repair hides growth
CLEAR_SCORE = 0.7
LONGEST_LAPSE_PX = 60
# Stones, sticks and plants leave many scraps of line on a slope, so a crack there must show more.
SURE_SCORE, MIN_SURE_PX = 0.8, {"pavement": 0, "slope": 40}
COLUMNS = ["x", "y", "path", "step_m", "score", "width_mm", "darkness_mm"]


def traced(ridges: pd.DataFrame, frame: Tile) -> pd.DataFrame:
    """Stations along every ridge. `frame` is the tile whose pixels `ridges` counts in."""
    pixels = ridges[["col", "row"]].to_numpy(float)
    tree, breadths_px = KDTree(pixels), ridges["breadth_px"].to_numpy()
    lines = skeleton.without_spurs(skeleton.chains(tree), lambda at: breadths_px[tree.query(at)[1]])
    lines = skeleton.bridged(lines)
    if not len(lines):
        return pd.DataFrame(np.empty((0, len(COLUMNS))), columns=COLUMNS).astype({"path": int})
    points, paths = skeleton.vertices(lines)
    free = ~pd.DataFrame(points).duplicated(keep=False).to_numpy()  # junctions must stay shared
    nudges = ridges[["d_col", "d_row"]].to_numpy()[tree.query(points)[1]] * free[:, None]
    lines = skeleton.smoothed(points + nudges, paths)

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
    at = np.column_stack([np.interp(wanted, distance, axis) for axis in corners.T])

    away, nearest = tree.query(at)
    on_ridge = np.where(away < np.maximum(2.5, breadths_px[nearest] / 6), 1, np.nan)
    measured = ridges.iloc[nearest]
    values = (
        *frame.to_world(at).T,
        paths,
        spacing * np.where(is_path_end(paths), 0.5, 1) * frame.gsd_m,
        np.nan_to_num(measured["score"].to_numpy(float) * on_ridge),
        measured["width_px"].to_numpy() * on_ridge * frame.gsd_m * 1000,
        measured["darkness_px"].to_numpy() * on_ridge * frame.gsd_m * 1000,
    )
    return pd.DataFrame(dict(zip(COLUMNS, values, strict=True)))


def box_score(points: Points, boxes: gpd.GeoDataFrame, roles: tuple[str, ...]) -> Array:
    """Per point, the best score of the boxes in these roles that hold it."""
    boxes = boxes[boxes["label"].map(role_of).isin(roles)]
    held, holders = points_in_polygons(points, boxes.geometry.to_numpy())
    best = np.zeros(len(points))
    np.maximum.at(best, held, boxes["score"].to_numpy(float)[holders])
    return best


def believable(stations: pd.DataFrame, threshold: float, gsd_m: float) -> Mask:
    """A sure crack box vouches for a line that the tracer alone finds too faint."""
    strong = (stations["score"] > threshold) | (stations["box_score"] > SURE_BOX)
    piece = cluster_points(xy(stations), 1.5 * SPACING_PX * gsd_m)
    length_px, strong_px, traced_px = (
        np.bincount(piece, stations["step_m"] * part)[piece] / gsd_m
        for part in (1, strong, stations["score"] > 0)  # bridges and shadows' edges score nothing
    )
    enough = (length_px >= MIN_CRACK_PX) & (strong_px >= MIN_STRONG_PX)
    return np.asarray(enough & (traced_px > length_px / 2))


def clear_stretches(stations: pd.DataFrame, gsd_m: float) -> Mask:
    """Where the tracer is sure, and the short lapses between two such places on one path."""
    paths = stations["path"].to_numpy()
    clear = rolling_mean(paths, stations["score"].to_numpy(), 4) > CLEAR_SCORE
    # In a gaping crack, a lapse no longer than its own width is no lapse.
    width_m = stations["width_mm"].to_numpy() / 1000
    gaping, points = ~clear & (width_m > SAME_CRACK_PX * gsd_m), xy(stations)
    clear[gaping] = KDTree(points[clear]).query(points[gaping])[0] < width_m[gaping] / 2
    run = run_numbers(paths, clear)
    short = np.bincount(run)[run] * SPACING_PX <= LONGEST_LAPSE_PX
    return np.asarray(clear | (is_between(paths, clear) & short))


def grouped(stations: pd.DataFrame, clear: Mask, boxes: gpd.GeoDataFrame, gsd_m: float) -> Array:
    """Only clear lines join up, or faint scratches would chain a whole road into one crack."""
    points, crack = xy(stations), np.empty(len(stations), int)
    crack[clear] = cluster_points(points[clear], SAME_CRACK_PX * gsd_m)
    piece = cluster_points(points, SAME_CRACK_PX * gsd_m)
    adopted = ~clear & np.isin(piece, piece[clear])
    crack[adopted] = crack[clear][KDTree(points[clear]).query(points[adopted])[1]]
    crack[~clear & ~adopted] = clear.sum() + piece[~clear & ~adopted]
    crack = divided(points / gsd_m, stations["path"].to_numpy(), crack)

    networks = boxes[(boxes["label"].map(role_of) == "network") & (boxes["score"] > SURE_BOX)]
    held, holders = points_in_polygons(points, networks.geometry.to_numpy())
    pairs, within = np.unique([crack[held], holders], axis=1, return_counts=True)
    members, holders = pairs[:, within > np.bincount(crack)[pairs[0]] / 2]  # not those passing by
    count = crack.max(initial=0) + 1
    groups = connected_groups(count + len(networks), np.column_stack([members, count + holders]))
    return np.asarray(pd.factorize(groups[crack])[0])


def assemble_cracks(
    ridges: pd.DataFrame, boxes: gpd.GeoDataFrame, frame: Tile, models: Models
) -> pd.DataFrame:
    """Stations of the survey's cracks, with `crack`, `clear`, `box_score` and `sealed`."""
    stations = traced(ridges, frame)
    stations["box_score"] = box_score(xy(stations), boxes, CRACKED)
    repair_score = box_score(xy(stations), boxes, ("repair",))
    stations["sealed"] = repair_score > np.maximum(SURE_REPAIR, stations["box_score"])
    stations.loc[stations["sealed"], ["width_mm", "darkness_mm"]] = np.nan  # tar is not an opening
    stations = select_stations(
        stations, believable(stations, models.tracer.card.threshold, frame.gsd_m)
    )
    clear = clear_stretches(stations, frame.gsd_m)
    crack = grouped(stations, clear, boxes, frame.gsd_m)
    sure = (stations["score"] > SURE_SCORE) | (stations["box_score"] > SURE_BOX)
    kept = np.bincount(crack, sure)[crack] * SPACING_PX >= MIN_SURE_PX[models.surface]
    return select_stations(stations.assign(clear=clear, crack=crack), kept).reset_index(drop=True)
