"""Sealing and resurfacing, and the splits that they cause."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crackgeo.change.growth import LIKELY
from crackgeo.change.identity import MIN_PARENT_PX
from crackgeo.change.schema import NO_EPOCH, NO_NUMBER, EpochInputs
from crackgeo.core.arrays import IntArray, Mask
from crackgeo.registration.correspondence import BLOCK_PX
from crackgeo.vectorize.assemble import SAME_CRACK_PX, SURE_REPAIR, box_score
from crackgeo.vectorize.stations import (
    SPACING_PX,
    cluster_points,
    is_between,
    rolling_mean,
    run_numbers,
    xy,
)
from crackgeo.vectorize.strokes import MIN_MAIN_PX

MIN_TAR_MM = 25  # by which a band of sealant is wider than its crack
REPAIRED_SHARE = 0.7  # of a crack's length, for all of it to count as repaired


def find_repairs(
    missing: pd.DataFrame, marks: pd.DataFrame, blocks: pd.DataFrame, inputs: EpochInputs
) -> pd.DataFrame:
    """Known stations that were not traced today, with `repaired` and `covered_at` up to date.

    Sealant or a patch is a repair at once. Any other cover is one if the next survey matches it
    as ground, which it never does for a vehicle or a container, however long that stands.
    """
    away_m, nearest = KDTree(xy(blocks)).query(xy(missing))
    under = blocks.reset_index(drop=True).reindex(nearest).set_axis(missing.index)
    flown, matched = away_m < BLOCK_PX * inputs.gsd_m, under["matched"].eq(True)
    lasting = flown & matched & missing["covered_at"].between(0, under["since"])
    sealed = is_sealed(missing, marks["sealed"])
    boxed = box_score(xy(missing), inputs.boxes, ("repair",)) > SURE_REPAIR
    covered_at = missing["covered_at"].mask(flown & ~lasting, NO_EPOCH)
    paved_over = (sealed | lasting) & (inputs.surface == "pavement")
    return missing.assign(
        covered_at=covered_at.mask(flown & ~matched, inputs.epoch),
        repaired=missing["repaired"] | boxed | paved_over,
    )


def is_sealed(stations: pd.DataFrame, probability: pd.Series) -> Mask:
    """Stretches where sealant is plausible throughout, and likely somewhere."""
    paths = stations["path"].to_numpy()
    steady = rolling_mean(paths, probability.to_numpy(float), 8)
    run = run_numbers(paths, plausible := steady > LIKELY / 2)
    sealed = plausible & (np.bincount(run, steady > LIKELY)[run] > 0)
    return np.asarray(sealed | (is_between(paths, sealed) & np.isnan(steady)))


def is_tar_band(today: pd.DataFrame) -> Mask:
    """A crack cannot open far unless its sides part. One that seems to is under a band of tar."""
    band = (today["width_change_mm"] > MIN_TAR_MM) & ~today["parted"] & ~today["is_stain"]
    return np.asarray(band)


def find_split_parts(known: pd.DataFrame, growing: IntArray, gsd_m: float) -> IntArray:
    """A label for each part that leaves a partly repaired crack, and NO_NUMBER elsewhere.

    The longest open part stays. The repaired line leaves, and so does any that it cuts off. A
    crack that is mostly repaired stays whole, unless its number is among those still `growing`.
    """
    parts, label = np.full(len(known), NO_NUMBER), 0
    current = known.reset_index(drop=True).query("current")
    # Line under a new cover counts neither way until the next survey shows what the cover is.
    decided = current[current["repaired"] | (current["covered_at"] == NO_EPOCH)]
    share = current["number"].map(decided.groupby("number")["repaired"].mean()).astype(float)
    is_open = (share <= REPAIRED_SHARE) | current["number"].isin(growing)
    for _, crack in current[(share > 0) & is_open].groupby("number"):
        whole = cluster_points(xy(crack), SAME_CRACK_PX * gsd_m)
        open_line = crack.assign(whole=whole)[~crack["repaired"]]
        pieces = open_line.assign(piece=cluster_points(xy(open_line), SAME_CRACK_PX * gsd_m))
        sizes = pieces[pieces["covered_at"] == NO_EPOCH].value_counts(["whole", "piece"])
        is_cut_off = sizes.index.get_level_values("whole").duplicated()
        cut_off = sizes.index[is_cut_off & (sizes * SPACING_PX >= MIN_PARENT_PX)]
        leaving = [pieces["piece"] == piece for _, piece in cut_off]
        if crack["repaired"].sum() * SPACING_PX >= MIN_MAIN_PX:
            leaving.append(crack["repaired"])
        for chosen in leaving:
            parts[chosen.index[chosen]], label = label, label + 1
    return parts
