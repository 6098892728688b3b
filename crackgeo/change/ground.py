"""What the matched blocks say about the ground: where it could be seen, and where it moved."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crackgeo.change.visit import EpochInputs
from crackgeo.coregister.correspondence import BLOCK_PX
from crackgeo.vectorize.stations import cluster_points, xy

MIN_MOVING_BLOCKS = 6


def coverage(
    footprint: shapely.Geometry, blocks: pd.DataFrame, gsd_m: float
) -> dict[str, shapely.Geometry]:
    """Ground is obscured where it was flown before, but looks like none of the recent surveys."""
    centres = xy(blocks[~blocks["matched"]])
    # On whole numbers, neighbouring squares share their edges exactly.
    origin, side_m = centres[:1].sum(axis=0), BLOCK_PX * gsd_m
    col, row = np.round((centres - origin) / side_m).T
    squares = shapely.union_all(shapely.box(col - 0.5, row - 0.5, col + 0.5, row + 0.5))
    obscured = shapely.transform(squares, lambda corner: origin + corner * side_m)
    return {
        "seen": footprint - obscured if len(centres) else footprint,
        "obscured": footprint & obscured,
    }


def coverage_rows(states: dict[str, shapely.Geometry]) -> gpd.GeoDataFrame:
    shapes = {state: shape.buffer(0) for state, shape in states.items() if shape.area > 0}
    return gpd.GeoDataFrame({"state": list(shapes)}, geometry=list(shapes.values()))


def movement(blocks: pd.DataFrame, visit: EpochInputs) -> gpd.GeoDataFrame:
    """A vector, true to scale, for each block in a patch of ground that moved past the limit."""
    limit_m, gsd_m = visit.movement_limit_m or np.inf, visit.gsd_m
    moved = blocks[blocks["matched"] & (np.hypot(blocks["east_m"], blocks["north_m"]) > limit_m)]
    together = cluster_points(xy(moved), 1.5 * BLOCK_PX * gsd_m)
    moved = moved[np.bincount(together)[together] >= MIN_MOVING_BLOCKS]
    ends, shifts = xy(moved), moved[["east_m", "north_m"]].to_numpy()
    columns = {
        "east_mm": 1000 * shifts[:, 0],
        "north_mm": 1000 * shifts[:, 1],
        "limit_mm": 1000 * limit_m,
        "since_date": visit.dates_of(moved["since"]),
        "speed_mm_per_day": 1000 * np.hypot(*shifts.T) / visit.days_since(moved["since"]),
    }
    return gpd.GeoDataFrame(
        columns, geometry=shapely.linestrings(np.stack([ends - shifts, ends], axis=1))
    )
