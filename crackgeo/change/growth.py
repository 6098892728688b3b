"""Which stretches of today's cracks are longer or wider than was last reported."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crackgeo.catalog.sites import Ltccd
from crackgeo.change.limits import spread
from crackgeo.core.arrays import Array, Mask
from crackgeo.vectorize.measures import MIN_WIDTH_PX
from crackgeo.vectorize.stations import cluster_points, is_between, rolling_mean, run_numbers, xy

LIKELY_ABSENT, SURELY_ABSENT = 0.45, 0.65
MIN_SCORE = 0.55
MIN_DARKENING = 0.06  # a camera's noise filter can erase a fainter line altogether
MIN_END_DARKENING = 0.04
MIN_WEIGHT_PX = 6  # length times darkening, as far as both are sure
MIN_PIECE_PX = 12
GAP_PX, COMPANY_PX = 14, 50
LONGEST_LAPSE = 20  # stations
MIN_WIDENED_PX = 80
WIDTH_REACH = 15  # stations to each side


def per_cluster(
    stations: pd.DataFrame, chosen: Mask, gsd_m: float, *values: Array, gap_px: float = GAP_PX
) -> list[Array]:
    """The length of the cluster that each chosen station is in, then its mean of each value."""
    cluster = cluster_points(xy(stations)[chosen], gap_px * gsd_m)
    steps = stations["step_m"].to_numpy()[chosen]
    lengths = np.bincount(cluster, steps)
    means = [
        np.bincount(cluster, steps * np.nan_to_num(value[chosen])) / lengths for value in values
    ]
    results = np.zeros((1 + len(values), len(stations)))
    results[:, chosen] = np.array([lengths, *means])[:, cluster]
    return list(results)


def closed(paths: Array, chosen: Mask, allowed: Mask, gap: int) -> Mask:
    """`chosen`, with the short runs filled in that touch it along a path."""
    run = run_numbers(paths, chosen)
    touches = np.bincount(run, rolling_mean(paths, chosen * 1.0, 1))[run] > 0
    short = (np.bincount(run) <= gap) & (np.bincount(run, ~allowed) == 0)
    return np.asarray(chosen | (touches & short[run]))


def lengthening(today: pd.DataFrame, gsd_m: float) -> tuple[Mask, Mask]:
    """The stations to report as added, and those that were absent but do not yet add up.

    `absence` is what the imagery says; `recorded` marks ground where the history has a crack.
    """
    paths, absence = today["path"].to_numpy(), today["absence"].to_numpy()
    possible = ~(today["recorded"] | today["sealed"]).to_numpy()
    steady = rolling_mean(paths, np.where(possible, absence, 0), 4)
    fresh = possible & np.isfinite(absence) & (steady > LIKELY_ABSENT)
    length_m, sureness, score, darkening = per_cluster(
        today, fresh, gsd_m, *today[["absence", "score", "darkening"]].to_numpy().T
    )
    plausible = fresh & (sureness > SURELY_ABSENT) & (darkening > MIN_DARKENING)
    long = plausible & (length_m >= today["length_limit_m"].to_numpy()) & (score > MIN_SCORE)

    # The fainter the line, the more of it there must be. Pieces near each other count together.
    points, group = xy(today), np.zeros(len(today), int)
    group[plausible] = 1 + cluster_points(points[plausible], COMPANY_PX * gsd_m)
    weight_px = today["step_m"].to_numpy() / gsd_m * sureness * score * darkening * plausible
    proven = long & (np.bincount(group, weight_px)[group] >= MIN_WEIGHT_PX)
    beside = KDTree(points[proven]).query(points, distance_upper_bound=COMPANY_PX * gsd_m)[0]
    _, share_beside = per_cluster(today, fresh, gsd_m, np.isfinite(beside))
    added = proven | ((share_beside > 0) & (length_m > MIN_PIECE_PX * gsd_m))
    added = closed(paths, added, possible, LONGEST_LAPSE)

    # The tracer runs on a little past a tip, over ground that has not changed.
    dark = added & ~(rolling_mean(paths, today["darkening"].to_numpy(), 3) < MIN_END_DARKENING)
    added &= dark | is_between(paths, dark)
    return added, plausible & ~added


def widening(today: pd.DataFrame, gsd_m: float, rules: Ltccd) -> tuple[Mask, Array, Array]:
    """The widened stations, each station's change in width, and its limit.

    Blur widens a line but does not darken it, and a low sun darkens it but does not widen it:
    an opening must do both.
    """
    paths = today["path"].to_numpy()
    usable = (
        today[["width_mm", "darkness_mm", "base_width_mm", "base_darkness_mm"]].notna().all(axis=1)
    )

    def steady(column: pd.Series) -> Array:
        return rolling_mean(paths, column.where(usable).to_numpy(float), WIDTH_REACH)

    change_mm = steady(today["width_mm"] - today["base_width_mm"])
    change_mm[rolling_mean(paths, usable.to_numpy(float), WIDTH_REACH) < 0.6] = np.nan
    pixel_mm = 1000 * np.fmax(today["base_gsd_m"].to_numpy(), gsd_m)
    limit_mm = np.maximum(rules.zeta_px * pixel_mm, 3 * spread(-change_mm[change_mm < 0]))
    # Where widths scatter along the crack, as in coarse stone, their mean is less sure.
    scatter_mm = steady((today["width_mm"] - today["base_width_mm"] - change_mm).abs())
    limit_mm = np.fmax(limit_mm, 1.5 * scatter_mm)
    wider = (change_mm > limit_mm) & (steady(today["width_mm"]) >= MIN_WIDTH_PX * pixel_mm)
    base_darkness = steady(today["base_darkness_mm"])
    least_darker = np.maximum(rules.eta, 0.5 * change_mm / steady(today["base_width_mm"]))
    wider &= steady(today["darkness_mm"]) > (1 + least_darker) * base_darkness
    wider &= today["darkening"].notna().to_numpy()  # nothing has been put down beside it
    # Most of a run must agree, since one pothole or junction can lift a mean.
    wider &= steady(1.0 * (today["width_mm"] - today["base_width_mm"] > limit_mm / 2)) > 0.75
    # A shadow's edge or a painted line hides the width for a while, but does not end the stretch.
    stretch = closed(paths, wider, np.isnan(change_mm), len(paths))
    length_m, share = per_cluster(today, stretch, gsd_m, wider, gap_px=COMPANY_PX)
    wider &= length_m * share >= MIN_WIDENED_PX * gsd_m
    return (
        closed(paths, wider, np.nan_to_num(change_mm) > limit_mm / 2, len(paths)),
        change_mm,
        limit_mm,
    )
