"""Measure the length, width, bearing and form of cracks from their stations."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crackgeo.vectorize.skeleton import end_points
from crackgeo.vectorize.stations import centre_lines, connected_groups, xy
from crackgeo.vectorize.tables import Stations

MIN_WIDTH_PX = 3  # under this, blur decides the answer
WIDTH_BIAS_PX = 0.5
STEADY_STATIONS = 9  # over which a width must hold to be a crack's greatest
STATIONS_PER_MEASUREMENT = 6  # neighbours share their profiles, so are not independent


def form_of(lines: shapely.MultiLineString) -> str:
    """Name a crack's form, from the graph that its lines make.

    It is "cross-linked" with a loop or a crossing, "branched" with a fork, "discontinuous" in
    several pieces, and "penetrative" as one unbroken line.
    """
    parts = shapely.get_parts(lines)
    nodes, edges = np.unique(end_points(parts).reshape(-1, 2).round(5), axis=0, return_inverse=True)
    pieces = connected_groups(len(nodes), edges.reshape(-1, 2)).max() + 1
    loops = len(parts) - len(nodes) + pieces
    max_degree = np.bincount(edges).max()
    if loops > 0 or max_degree > 3:
        return "cross-linked"
    if max_degree == 3:
        return "branched"
    return "discontinuous" if pieces > 1 else "penetrative"


def measure_widths(stations: Stations, key: str) -> pd.DataFrame:
    """Return the four columns of width for each value of `key`.

    A width too fine to measure is NaN, and `width_below_mm` then gives the limit.
    """
    window_is_on_one_path = (
        stations["path"].diff(STEADY_STATIONS - 1).shift(-(STEADY_STATIONS // 2)) == 0
    )
    steady_mm = stations["width_mm"].rolling(STEADY_STATIONS, center=True).median()
    groups = stations.assign(steady_mm=steady_mm.where(window_is_on_one_path)).groupby(key)
    widths_mm, gsd_m = groups["width_mm"], groups["gsd_m"].max()
    width_mm, limit_mm = widths_mm.median(), 1000 * MIN_WIDTH_PX * gsd_m
    quartiles_mm = widths_mm.quantile(0.75) - widths_mm.quantile(0.25)
    # For normal errors, 95% of medians lie within 1.8 interquartile ranges over the root count.
    scatter_mm = 1.8 * quartiles_mm / np.sqrt(widths_mm.count() / STATIONS_PER_MEASUREMENT)
    error_mm = np.hypot(scatter_mm, 1000 * WIDTH_BIAS_PX * gsd_m)
    widest_mm = np.fmax(groups["steady_mm"].max(), width_mm)
    return pd.DataFrame(
        {
            "width_mm": width_mm.where(width_mm >= limit_mm),
            "width_error_mm": error_mm.where(width_mm >= limit_mm),
            "width_below_mm": limit_mm.where(width_mm < limit_mm),
            "max_width_mm": widest_mm.where(widest_mm >= limit_mm),
        }
    )


def measure_azimuths_deg(stations: Stations, key: str) -> pd.Series:
    """Return the bearing of each crack's principal axis, from 0 to 180 clockwise from north."""
    groups = stations.groupby(key)
    east = stations["x"] - groups["x"].transform("mean")
    north = stations["y"] - groups["y"].transform("mean")
    # Squaring doubles each angle, so that opposite directions add up and do not cancel.
    doubled = ((north + 1j * east) ** 2).groupby(stations[key]).sum()
    return pd.Series(np.degrees(np.angle(doubled)) / 2 % 180, doubled.index)


def measure_slope_factors(stations: Stations, key: str) -> pd.Series:
    """Return each crack's length on the ground over its length in plan, or NaN without terrain."""
    steps_m = np.hypot(*np.diff(xy(stations), axis=0, prepend=np.nan).T)
    plan_m = pd.Series(steps_m, stations.index).where(stations["path"].diff() == 0)
    surface_m = np.hypot(plan_m, stations["z"].diff())
    groups = stations.assign(plan_m=plan_m, surface_m=surface_m).groupby(key)
    return groups["surface_m"].sum(min_count=1) / groups["plan_m"].sum()


def measure_cracks(stations: Stations, key: str) -> gpd.GeoDataFrame:
    """Return a row for each value of the column `key`, with its lines, widths, bearing and lengths.

    The stations also need `gsd_m`, the pixel size that each was seen at, and `z`, its height in
    metres or NaN.
    """
    finest_m = stations["gsd_m"].min() if len(stations) else 0
    lines = centre_lines(stations, key, 0.3 * finest_m)
    table = measure_widths(stations, key).loc[lines.index]
    table["azimuth_deg"] = measure_azimuths_deg(stations, key).loc[lines.index]
    table["length_m"] = shapely.length(lines.to_numpy())
    slope_factors = measure_slope_factors(stations, key).loc[lines.index]
    table["surface_length_m"] = table["length_m"] * slope_factors
    return gpd.GeoDataFrame(table, geometry=gpd.GeoSeries(lines)).rename_axis(key).reset_index()
