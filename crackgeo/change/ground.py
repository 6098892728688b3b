"""What the matched blocks say about the ground: where it could be seen, and where it moved."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from crackgeo.change.schema import EpochInputs
from crackgeo.core.arrays import FloatArray
from crackgeo.registration.correspondence import BLOCK_PX
from crackgeo.vectorize.stations import cluster_points, xy

MIN_MOVING_BLOCKS = 6
NEARBY_BLOCKS = 9
MIN_POSITION_ERROR_PX = 0.5
MARK_REACH_PX = 3


def move_with_ground(stations: pd.DataFrame, blocks: pd.DataFrame, gsd_m: float) -> pd.DataFrame:
    """Stations of earlier surveys, moved as the ground under them has moved since."""
    matched = blocks[blocks["matched"]]
    moves_m = matched[["east_m", "north_m"]].to_numpy()
    away_m, nearest = KDTree(xy(matched) - moves_m).query(
        xy(stations), 4, distance_upper_bound=2 * BLOCK_PX * gsd_m
    )
    shifts_m = np.vstack([moves_m, (0, 0)])[nearest]
    weights = 1 / (away_m + 8 * gsd_m) ** 2
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
    east_m, north_m = (weights[..., None] * shifts_m).sum(axis=1).T
    return stations.assign(x=stations["x"] + east_m, y=stations["y"] + north_m)


def marks_at(stations: pd.DataFrame, marks: pd.DataFrame, gsd_m: float) -> pd.DataFrame:
    """Per station, the probabilities `old`, `gone` and `sealed`. They are 0 where unmarked."""
    nearest = KDTree(xy(marks)).query(xy(stations), distance_upper_bound=MARK_REACH_PX * gsd_m)[1]
    return marks.reset_index(drop=True).reindex(nearest, fill_value=0.0).set_axis(stations.index)


def position_limits_m(
    stations: pd.DataFrame, blocks: pd.DataFrame, inputs: EpochInputs
) -> FloatArray:
    """Per station, at 95%: the survey's alignment error, and how unevenly the ground fits there."""
    matched, local_m = blocks[blocks["matched"]], np.zeros(len(stations))
    if len(matched) >= NEARBY_BLOCKS:
        nearest = KDTree(xy(matched)).query(xy(stations), NEARBY_BLOCKS)[1]
        shifts_m = matched[["east_m", "north_m"]].to_numpy()[nearest]
        uneven_m = np.linalg.norm(shifts_m - np.median(shifts_m, axis=1, keepdims=True), axis=2)
        local_m = np.median(uneven_m, axis=1)
    survey_m = max(inputs.alignment_error_m, MIN_POSITION_ERROR_PX * inputs.gsd_m)
    return np.asarray(2.1 * np.hypot(survey_m, local_m))  # from the median of a circular error


def coverage(inputs: EpochInputs, blocks: pd.DataFrame) -> dict[str, shapely.Geometry]:
    """Ground is obscured under trees or vehicles, and where it looks like no recent survey."""
    centres = xy(blocks[~blocks["matched"]])
    # On whole numbers, neighbouring squares share their edges exactly.
    origin, side_m = centres[:1].sum(axis=0), BLOCK_PX * inputs.gsd_m
    col, row = np.round((centres - origin) / side_m).T
    squares = shapely.union_all(shapely.box(col - 0.5, row - 0.5, col + 0.5, row + 0.5))
    obscured = shapely.transform(squares, lambda corner: origin + corner * side_m)
    obscured = (inputs.footprint & obscured) | inputs.raised
    return {"seen": inputs.footprint - obscured, "obscured": obscured}


def coverage_rows(states: dict[str, shapely.Geometry]) -> gpd.GeoDataFrame:
    shapes = {state: shape.buffer(0) for state, shape in states.items() if shape.area > 0}
    return gpd.GeoDataFrame({"state": list(shapes)}, geometry=list(shapes.values()))


def movement(blocks: pd.DataFrame, inputs: EpochInputs) -> gpd.GeoDataFrame:
    """A vector, true to scale, for each block in a patch of ground that moved past the limit."""
    limit_m, gsd_m = inputs.movement_limit_m or np.inf, inputs.gsd_m
    moved = blocks[blocks["matched"] & (np.hypot(blocks["east_m"], blocks["north_m"]) > limit_m)]
    together = cluster_points(xy(moved), 1.5 * BLOCK_PX * gsd_m)
    moved = moved[np.bincount(together)[together] >= MIN_MOVING_BLOCKS]
    ends, shifts = xy(moved), moved[["east_m", "north_m"]].to_numpy()
    columns = {
        "east_mm": 1000 * shifts[:, 0],
        "north_mm": 1000 * shifts[:, 1],
        "limit_mm": 1000 * limit_m,
        "since_date": inputs.dates_of(moved["since"]),
        "speed_mm_per_day": 1000 * np.hypot(*shifts.T) / inputs.days_since(moved["since"]),
    }
    return gpd.GeoDataFrame(
        columns, geometry=shapely.linestrings(np.stack([ends - shifts, ends], axis=1))
    )
