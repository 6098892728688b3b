"""Which stretches of known cracks have opened wider than was last reported."""

import numpy as np
import pandas as pd

from crackgeo.catalog.sites import Ltccd
from crackgeo.change.growth import UNLIKELY, smooth_along
from crackgeo.core.arrays import FloatArray
from crackgeo.vectorize.measures import MIN_WIDTH_PX
from crackgeo.vectorize.stations import cluster_points, is_between, xy

MIN_WIDENED_PX, SAME_WIDENING_PX = 80, 50
MIN_OPENED = 0.7  # for a width that has doubled. A slighter widening is harder to see


def one_sided_spread(errors: FloatArray) -> float:
    """The standard deviation of errors about zero, from those on one side of it."""
    return float(1.48 * np.median(errors)) if len(errors) >= 5 else 0.0


def find_widening(today: pd.DataFrame, gsd_m: float, rules: Ltccd) -> pd.DataFrame:
    """Per station: its `width_change_mm`, its `width_limit_mm`, and whether it is `wider`.

    Blur widens a line but does not darken it, and a damp margin does both but opens nothing. So
    the width and the darkness must both grow, and the network must see an opening or the
    sides must have parted.
    Cracks do not heal, so those that seem to narrow show how large the noise is.
    """
    paths = today["path"].to_numpy()
    usable = (
        today[["width_mm", "darkness_mm", "base_width_mm", "base_darkness_mm"]].notna().all(axis=1)
    )

    def steady(column: pd.Series) -> FloatArray:
        return np.array(smooth_along(today, column.where(usable)))

    change_mm = steady(today["width_mm"] - today["base_width_mm"])
    change_mm[smooth_along(today, usable) < 0.6] = np.nan
    pixel_mm = 1000 * np.fmax(today["base_gsd_m"].to_numpy(), gsd_m)
    limit_mm = np.maximum(rules.zeta_px * pixel_mm, 3 * one_sided_spread(-change_mm[change_mm < 0]))
    # Where widths scatter along the crack, as in coarse stone, their mean is less sure.
    scatter_mm = steady((today["width_mm"] - today["base_width_mm"] - change_mm).abs())
    limit_mm = np.fmax(limit_mm, 1.5 * scatter_mm)
    wider = (change_mm > limit_mm) & (steady(today["width_mm"]) >= MIN_WIDTH_PX * pixel_mm)
    wider &= steady(today["darkness_mm"]) > (1 + rules.eta) * steady(today["base_darkness_mm"])
    least_opened = MIN_OPENED * (change_mm / steady(today["base_width_mm"])).clip(max=1)
    wider &= today["parted"].to_numpy() | (steady(today["p_ever_opened"]) > least_opened)
    wider &= ~(steady(today["p_sealed"]) > UNLIKELY)

    stretches = cluster_points(xy(today)[wider], SAME_WIDENING_PX * gsd_m)
    wider[wider] = (
        np.bincount(stretches, today["step_m"][wider])[stretches] >= MIN_WIDENED_PX * gsd_m
    )
    wider |= is_between(paths, wider) & ~(change_mm < limit_mm / 2)
    columns = {"wider": wider, "width_change_mm": change_mm, "width_limit_mm": limit_mm}
    return pd.DataFrame(columns, today.index)
