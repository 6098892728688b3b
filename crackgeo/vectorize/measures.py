"""Length, width, bearing and form of cracks, from their stations."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crackgeo.vectorize.skeleton import end_points
from crackgeo.vectorize.stations import centre_lines, connected_groups, xy

MIN_WIDTH_PX = 3  # under this, blur decides the answer
WIDTH_BIAS_PX = 0.5
STEADY_STATIONS = 9


def form_of(lines: shapely.MultiLineString) -> str:
    """One of the four forms, from the graph that a crack's lines make."""
    parts = shapely.get_parts(lines)
    nodes, edges = np.unique(end_points(parts).reshape(-1, 2).round(5), axis=0, return_inverse=True)
    pieces = connected_groups(len(nodes), edges.reshape(-1, 2)).max() + 1
    if len(parts) - len(nodes) + pieces > 0 or np.bincount(edges).max() > 3:
        return "cross-linked"
    if np.bincount(edges).max() == 3:
        return "branched"
    return "discontinuous" if pieces > 1 else "penetrative"


def measure_cracks(stations: pd.DataFrame, key: str) -> gpd.GeoDataFrame:
    """A row per value of `key`. Stations also need `gsd_m`, and `z` (NaN without terrain)."""
    finest_m = stations["gsd_m"].min() if len(stations) else 0
    lines = centre_lines(stations, key, 0.3 * finest_m)
    same_path = stations["path"].diff() == 0
    plan_m = pd.Series(np.hypot(*np.diff(xy(stations), axis=0, prepend=np.nan).T), stations.index)
    steady = stations["width_mm"].rolling(STEADY_STATIONS, center=True).median()
    groups = stations.assign(
        plan_m=plan_m.where(same_path),
        surface_m=np.hypot(plan_m, stations["z"].diff()).where(same_path),
        steady_mm=steady.where(
            stations["path"].diff(STEADY_STATIONS - 1).shift(-(STEADY_STATIONS // 2)) == 0
        ),
    ).groupby(key)
    width_mm, least_mm = groups["width_mm"].median(), 1000 * MIN_WIDTH_PX * groups["gsd_m"].max()
    # Neighbouring stations share their profiles, so only about one in six is a new measurement.
    quartiles_mm = groups["width_mm"].quantile(0.75) - groups["width_mm"].quantile(0.25)
    scatter_mm = 1.8 * quartiles_mm / np.sqrt(groups["width_mm"].count() / 6)
    error_mm = np.hypot(scatter_mm, 1000 * WIDTH_BIAS_PX * groups["gsd_m"].max())
    widest_mm = np.fmax(groups["steady_mm"].max(), width_mm)
    east, north = (stations[axis] - groups[axis].transform("mean") for axis in ("x", "y"))
    doubled = ((north + 1j * east) ** 2).groupby(stations[key]).sum()
    table = pd.DataFrame(
        {
            "slope_factor": groups["surface_m"].sum(min_count=1) / groups["plan_m"].sum(),
            "width_mm": width_mm.where(width_mm >= least_mm),
            "width_error_mm": error_mm.where(width_mm >= least_mm),
            "width_below_mm": least_mm.where(width_mm < least_mm),
            "max_width_mm": widest_mm.where(widest_mm >= least_mm),
            "azimuth_deg": pd.Series(np.degrees(np.angle(doubled)) / 2 % 180, doubled.index),
        }
    ).loc[lines.index]
    table["length_m"] = shapely.length(lines.to_numpy())
    table["surface_length_m"] = table["length_m"] * table.pop("slope_factor")
    return gpd.GeoDataFrame(table, geometry=gpd.GeoSeries(lines)).rename_axis(key).reset_index()
