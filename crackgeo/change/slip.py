"""How the two sides of a crack have moved, measured from the texture beside it."""

import numpy as np

from crackgeo.core.arrays import FloatArray, IntArray, Points
from crackgeo.core.pictures import Picture
from crackgeo.registration.chips import CORRELATION, SHIFT, find_chips
from crackgeo.registration.correspondence import Correspondence
from crackgeo.vectorize.ridges import neighbour_means, normals_of
from crackgeo.vectorize.stations import rolling_mean

CHIP_PX, REACH_PX = 32, 10
CHIP_EVERY = 8  # stations
MIN_CORRELATION = 0.3


def measure_slip(
    now: Picture,
    earlier: Picture,
    blocks: Correspondence,
    points_px: Points,
    paths: IntArray,
    widths_px: FloatArray,
) -> FloatArray:
    """Per station, its opening and its shear in pixels, or NaN where a side is not recognised.

    Shear is positive if the far side moved to the right.
    """
    probed = (np.arange(len(paths)) % CHIP_EVERY == 0) | (np.diff(paths, prepend=-1) != 0)
    normals = normals_of(points_px, neighbour_means(points_px, 7))[probed]
    outwards = np.stack([normals, -normals], axis=1)
    clear_px = CHIP_PX / 2 + 3 + np.nan_to_num(rolling_mean(paths, widths_px, 8), nan=2)[probed] / 2
    chips = points_px[probed, None] + outwards * clear_px[:, None, None]
    guesses = blocks.shift_at(chips + outwards * CHIP_PX / 2)
    found = find_chips(now.texture, earlier.texture, chips, CHIP_PX, guesses, REACH_PX)
    left, right = found[SHIFT].transpose(1, 0, 2)
    slip = ((right - left) @ (1, 1j)) / (normals @ (1, 1j))
    slip[found[CORRELATION].min(axis=1) < MIN_CORRELATION] = complex(np.nan, np.nan)
    slips_px = np.full((len(paths), 2), np.nan)
    slips_px[probed] = np.column_stack([slip.real, slip.imag])
    return rolling_mean(paths, slips_px, CHIP_EVERY)
