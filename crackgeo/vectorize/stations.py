"""Operations on the table of stations, which `tables` declares.

Functions that take `paths` take its `path` column, and return a value for each station.
"""

import numpy as np
import pandas as pd
import shapely
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from crackgeo.core.arrays import Array, Mask, Points
from crackgeo.vectorize.tables import Stations

SPACING_PX = 2.0


def xy(stations: Stations) -> Points:
    """Return the positions (n, 2) of the stations, or of any table with `x` and `y`."""
    return np.asarray(stations[["x", "y"]].to_numpy(float))


def run_numbers(paths: Array, chosen: Mask) -> Array:
    """Number each unbroken run of chosen, or of other, stations along a path."""
    breaks = (paths[1:] != paths[:-1]) | (chosen[1:] != chosen[:-1])
    return np.concatenate([[0], np.cumsum(breaks)])[: len(paths)].astype(int)


def is_path_end(paths: Array) -> Mask:
    """Mark the first and the last station of each path."""
    is_first = np.diff(paths, prepend=np.nan) != 0
    is_last = np.diff(paths, append=np.nan) != 0
    return np.asarray(is_first | is_last)


def select_stations(stations: Stations, chosen: Mask) -> Stations:
    """Keep the chosen stations, and start a new path wherever others were left out."""
    chosen = np.asarray(chosen)
    return stations.assign(path=run_numbers(stations["path"].to_numpy(), chosen))[chosen]


def rolling_mean(paths: Array, values: Array, reach: int) -> Array:
    """Average each value, or row, with up to `reach` on each side on its path, skipping NaN."""
    starts = np.flatnonzero(np.diff(paths, prepend=np.nan) != 0)
    counts, index = np.diff(starts, append=len(paths)), np.arange(len(paths))
    low = np.maximum(index - reach, np.repeat(starts, counts))
    high = np.minimum(index + reach + 1, np.repeat(starts + counts, counts))
    finite, sums = np.isfinite(values), np.zeros((len(paths) + 1, *values.shape[1:]))

    def summed(parts: Array) -> Array:
        np.cumsum(parts, axis=0, dtype=float, out=sums[1:])
        return np.asarray(sums[high] - sums[low])

    total, known = summed(np.where(finite, values, 0)), summed(finite)
    return np.asarray(total / np.where(known > 0, known, np.nan))


def is_between(paths: Array, chosen: Mask) -> Mask:
    """Mark the stations that are not chosen, but lie between chosen ones on their path."""
    run = run_numbers(paths, chosen)
    touching = np.diff(chosen.astype(int)) * (paths[1:] == paths[:-1])
    follows, precedes = run[1:][touching < 0], run[:-1][touching > 0]
    return np.isin(run, np.intersect1d(follows, precedes))


def connected_groups(count: int, pairs: Array) -> Array:
    """Give a group number to each of `count` things, of which `pairs` (n, 2) belong together."""
    graph = sparse.coo_array((np.ones(len(pairs), bool), pairs.T), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def cluster_points(points: Points, gap: float) -> Array:
    """Give a group number to each point, joining those that are at most `gap` apart."""
    return connected_groups(len(points), KDTree(points).query_pairs(gap, output_type="ndarray"))


def points_in_polygons(points: Points, polygons: Array) -> tuple[Array, Array]:
    """Return the indices of a point and of a polygon, for each polygon that holds a point."""
    if not len(polygons):
        return np.empty(0, int), np.empty(0, int)
    low, high = np.hsplit(shapely.bounds(polygons), 2)
    near = KDTree(points).query_ball_point((low + high) / 2, (high - low).max(axis=1) / 2, p=np.inf)
    held = np.concatenate(near).astype(int)
    holders = np.repeat(np.arange(len(near)), [len(indices) for indices in near])
    shapely.prepare(polygons)
    within = shapely.contains_xy(polygons[holders], *points[held].T)
    return held[within], holders[within]


def centre_lines(stations: Stations, key: str, tolerance_m: float) -> pd.Series:
    """Draw a MultiLineString for each value of the column `key`, true to `tolerance_m`."""
    owners, names = pd.factorize(stations[key])
    stretch = run_numbers(stations["path"].to_numpy() * (len(names) + 1) + owners, owners < 0)
    # One station makes no line, and nor does a loop so small that simplifying would close it.
    starts = xy(stations)[np.searchsorted(stretch, stretch)]
    far = np.abs(xy(stations) - starts).max(axis=1, initial=0) > tolerance_m
    drawn = np.bincount(stretch, far)[stretch] > 0
    if not drawn.any():
        return pd.Series([], index=names[:0], dtype=object)
    _, first, numbers = np.unique(stretch[drawn], return_index=True, return_inverse=True)
    lines = shapely.simplify(shapely.linestrings(xy(stations)[drawn], indices=numbers), tolerance_m)
    order = np.argsort(owners[drawn][first], kind="stable")
    present, groups = np.unique(owners[drawn][first][order], return_inverse=True)
    return pd.Series(shapely.multilinestrings(lines[order], indices=groups), index=names[present])
