"""Detection limits, at 95%, measured from each survey's own scatter.

Cracks do not heal, so what seems to shrink shows how large noise can make them seem to grow.
"""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crackgeo.change.visit import EpochInputs
from crackgeo.core.arrays import Array, Mask
from crackgeo.vectorize.stations import is_path_end, xy

MIN_GROWTH_PX = 30  # grit and stains line up into anything shorter
MIN_POSITION_ERROR_PX = 0.5
NEARBY_BLOCKS = 9
FARTHEST_RETREAT_PX = 60


def spread(one_sided: Array) -> float:
    """The standard deviation of errors about zero, from those on one side of it."""
    return float(1.48 * np.median(one_sided)) if len(one_sided) >= 5 else 0.0


def position_limits_m(visit: EpochInputs, blocks: pd.DataFrame) -> Array:
    """Per station: the survey's alignment error, and how unevenly the ground fits around it."""
    matched, local_m = blocks[blocks["matched"]], np.zeros(len(visit.stations))
    if len(matched) >= NEARBY_BLOCKS:
        nearest = KDTree(xy(matched)).query(xy(visit.stations), NEARBY_BLOCKS)[1]
        shifts_m = matched[["east_m", "north_m"]].to_numpy()[nearest]
        uneven_m = np.linalg.norm(shifts_m - np.median(shifts_m, axis=1, keepdims=True), axis=2)
        local_m = np.median(uneven_m, axis=1)
    survey_m = max(visit.alignment_error_m, MIN_POSITION_ERROR_PX * visit.gsd_m)
    return np.asarray(2.1 * np.hypot(survey_m, local_m))  # from the median of a circular error


def tip_noise_m(visit: EpochInputs, known: pd.DataFrame) -> float:
    tips: Mask = (
        is_path_end(known["path"].to_numpy()) & (known["clear"] & known["current"]).to_numpy()
    )
    retreat_px = KDTree(xy(visit.stations)).query(xy(known)[tips])[0] / visit.gsd_m
    return visit.gsd_m * spread(retreat_px[(retreat_px > 1) & (retreat_px < FARTHEST_RETREAT_PX)])


def length_limits_m(
    visit: EpochInputs, known: pd.DataFrame, witness: Array, position_m: Array
) -> Array:
    coarser_m = np.fmax(np.append(visit.earlier_gsds_m, 0)[witness], visit.gsd_m)
    noise_m = 3 * (tip_noise_m(visit, known) + position_m)
    return np.asarray(np.maximum(MIN_GROWTH_PX * coarser_m, noise_m))
