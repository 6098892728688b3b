"""LTCCD's equation 17: step the last widths forward in time, and lean today's towards them.

The paper gives no coefficients and no scheme, so these are ours.
"""

import numpy as np
import pandas as pd
from scipy.linalg import solve_banded

from crackgeo.core.arrays import Array
from crackgeo.vectorize.stations import rolling_mean

DIFFUSION_STATIONS2_PER_DAY = 0.5
GROWTH_MM_PER_DAY = 0.005
STRONG_EDGE = 0.4  # the crack's depth, as a share of the ground's brightness
PRIOR_SHARE = 0.3


def stepped(paths: Array, widths_mm: Array, depths: Array, days: Array) -> Array:
    """One implicit step, stable for any interval. Nothing diffuses past a gap or a path's end."""
    known = np.isfinite(widths_mm)
    joined = (paths[1:] == paths[:-1]) & known[1:] & known[:-1]
    flow = np.pad(DIFFUSION_STATIONS2_PER_DAY * days[1:] * joined, 1)
    bands = np.stack([-flow[:-1], 1 + flow[:-1] + flow[1:], -flow[1:]])
    source_mm = GROWTH_MM_PER_DAY * days * (depths > STRONG_EDGE)
    solved = solve_banded((1, 1), bands, np.nan_to_num(widths_mm) + source_mm)
    return np.where(known, solved, np.nan)


def regularise_widths(stations: pd.DataFrame, days: Array) -> Array:
    """Each station's `width_mm`, leant towards what its `last_width_mm` predicts after `days`."""
    paths, now_mm = stations["path"].to_numpy(), stations["width_mm"].to_numpy()
    depths = rolling_mean(paths, stations["darkness_mm"].to_numpy() / now_mm, 4)
    last_mm = stations["last_width_mm"].to_numpy()
    expected_mm = stepped(paths, last_mm, depths, np.nan_to_num(days))
    return np.asarray(now_mm + PRIOR_SHARE * np.nan_to_num(expected_mm - now_mm))
