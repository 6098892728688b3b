"""Sealing and resurfacing, and the splits that they cause."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crackgeo.change.growth import WIDTH_REACH, closed
from crackgeo.change.identity import MIN_PARENT_PX
from crackgeo.change.visit import EpochInputs
from crackgeo.core.arrays import Array, Mask
from crackgeo.coregister.correspondence import BLOCK_PX
from crackgeo.vectorize.assemble import SAME_CRACK_PX, SURE_REPAIR, box_score
from crackgeo.vectorize.stations import SPACING_PX, cluster_points, rolling_mean, xy

TAR_TIMES, TAR_MM = 2.5, 25.0  # a band of sealant is this much wider than its crack, by both


def tarred(today: pd.DataFrame, visit: EpochInputs) -> Mask:
    """A crack that is suddenly a broad band, though its sides have not moved apart, is sealed."""
    paths, change_mm = today["path"].to_numpy(), today["width_change_mm"].to_numpy()
    base_mm, opening_px = (
        rolling_mean(paths, today[name].to_numpy(), WIDTH_REACH)
        for name in ("base_width_mm", "opening_px")
    )
    band = (change_mm > TAR_MM) & (change_mm > (TAR_TIMES - 1) * base_mm)
    band &= 1000 * visit.gsd_m * opening_px < change_mm / 4
    band |= (
        today["was_repaired"].to_numpy()
        & (today["width_mm"] > TAR_MM).to_numpy()
        & ~(base_mm < TAR_MM)
    )
    band &= visit.surface == "pavement"
    return closed(
        paths, band, ~(rolling_mean(paths, today["width_mm"].to_numpy(), 4) < TAR_MM), len(paths)
    )


def covered(missing: pd.DataFrame, blocks: pd.DataFrame, visit: EpochInputs) -> pd.DataFrame:
    """Known stations that were not traced today, with `repaired` brought up to date.

    Cars and leaves move on. Cover that is still there at the next survey is a new surface.
    """
    away_m, nearest = KDTree(xy(blocks)).query(xy(missing))
    under = blocks.reset_index(drop=True).reindex(nearest).set_axis(missing.index)
    flown, matched = away_m < BLOCK_PX * visit.gsd_m, under["matched"].eq(True)
    lasting = flown & matched & missing["covered_at"].between(0, under["since"])
    boxed = box_score(xy(missing), visit.boxes, ("repair",)) > SURE_REPAIR
    covered_at = missing["covered_at"].mask(flown & ~lasting, -1).mask(flown & ~matched, visit.time)
    return missing.assign(
        covered_at=covered_at,
        repaired=missing["repaired"] | boxed | (lasting & (visit.surface == "pavement")),
    )


def severed(stations: pd.DataFrame, gsd_m: float) -> Array:
    """A label for each part of a crack that a repair cuts off from its longest, else -1."""
    parts, label = np.full(len(stations), -1), 0
    stations = stations.reset_index(drop=True)
    touched = stations[stations["number"].isin(stations["number"][stations["repaired"]])]
    for _, crack in touched.groupby("number"):
        whole = cluster_points(xy(crack), SAME_CRACK_PX * gsd_m)
        open_line = crack.assign(whole=whole)[~crack["repaired"]]
        pieces = open_line.assign(piece=cluster_points(xy(open_line), SAME_CRACK_PX * gsd_m))
        sizes = pieces.value_counts(["whole", "piece"])
        cut_off = sizes.index.get_level_values("whole").duplicated()
        for _, piece in sizes.index[cut_off & (sizes * SPACING_PX >= MIN_PARENT_PX)]:
            parts[pieces.index[pieces["piece"] == piece]] = label
            label += 1
    return parts
