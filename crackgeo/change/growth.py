"""Which lines are growth, and how likely that is."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import expit, logit

from crackgeo.change.schema import NO_EPOCH, Evidence
from crackgeo.core.arrays import FloatArray, Mask
from crackgeo.vectorize.stations import (
    SPACING_PX,
    cluster_points,
    is_between,
    rolling_mean,
    run_numbers,
    xy,
)

MIN_GROWTH_PX = 30  # grit and stains line up into anything shorter
SAME_GROWTH_PX = 22  # pieces this close are judged together
ON_LINE_PX = 3
LONGEST_GAP_PX = 60
LIKELY, UNLIKELY = 0.5, 0.15
SMOOTHING_STATIONS = 15  # to each side
MIN_PARTING_PX = 2
# A line's depth is the share of the ground's brightness that it has lost.
MIN_FOLLOWED_DEPTH, MIN_BOLD_DEPTH = 0.38, 0.53
MIN_STAIN_PX, MAX_STAIN_DEPTH = 3.5, 0.5
# A logistic regression on the measures of `measure_pieces`, from `benchmarks.accuracy.confidence`.
# Its sites have no true openings and no grass, so the last three weights were then set by hand.
CONFIDENCE_WEIGHTS = {
    "intercept": -1.3,
    "log_odds": 0.75,
    "log_length": 1.3,
    "traced": 0.8,
    "opened": -4.0,
    "sealed": -8.0,
}
MIN_CONFIDENCE = 0.5
BOLD_ODDS = 4
MAX_SLOW_LIMITS = 2  # growth of more length limits than this was not slow, and was judged before


def smooth_along(stations: pd.DataFrame, column: pd.Series) -> pd.Series:
    """The mean of a column over each station's neighbours on its path, leaving out NaN."""
    means = rolling_mean(stations["path"].to_numpy(), column.to_numpy(float), SMOOTHING_STATIONS)
    return pd.Series(means, stations.index)


def has_parted(stations: pd.DataFrame) -> pd.Series:
    """Whether the two sides have moved apart, by the same amount all along a stretch.

    Blurred ground gives chance matches, which disagree with each other.
    """
    opening_px = smooth_along(stations, stations["opening_px"])
    agrees = (stations["opening_px"] - opening_px).abs() < MIN_PARTING_PX / 2
    agrees &= (opening_px > MIN_PARTING_PX) & (stations["shear_px"].abs() < 2 * opening_px)
    return smooth_along(stations, agrees) > 1 - UNLIKELY


def summarise_looks(evidence: Evidence, gsd_m: float) -> pd.DataFrame:
    """The stations, with the probabilities `p_<class>` against the last survey to show each one.

    `last_visible` is that survey's epoch. `p_grown` is the probability that the line was added
    or has opened since, and `p_grown_twice` the lower of that and the same against the survey
    before. `p_sealed` is the higher of those two surveys', and `p_ever_opened` the highest of all.

    `parted` says that the ground on the two sides has moved apart. Where it has not, a line under
    tar is no growth, and a broad, shallow band is a damp margin or the like: `is_stain`.
    """
    stations, looks = (
        evidence.stations,
        evidence.looks.sort_values("epoch", ascending=False, kind="stable"),
    )
    parted = has_parted(stations)
    width_mm, darkness_mm = (
        smooth_along(stations, stations[name]) for name in ("width_mm", "darkness_mm")
    )
    is_stain = (
        (width_mm > 1000 * MIN_STAIN_PX * gsd_m)
        & (darkness_mm < MAX_STAIN_DEPTH * width_mm)
        & ~parted
    )
    opened = looks["opened"] * ~is_stain.to_numpy()[looks["station"]]
    looks = looks.assign(
        opened=opened, sealed=looks["sealed"] * ~parted.to_numpy()[looks["station"]]
    )
    looks["grown"] = (looks["added"] + opened).clip(upper=1) * (1 - looks["sealed"])
    last_two = looks.groupby("station").head(2).groupby("station")
    stations = stations.join(last_two.first().add_prefix("p_")).assign(
        p_grown_twice=last_two["grown"].min(),
        # Slow widening shows only against an older survey, so every look counts.
        p_ever_opened=looks.groupby("station")["opened"].max(),
        p_sealed=last_two["sealed"].max(),  # tar can hide in the damp of one earlier survey
        parted=parted,
        is_stain=is_stain,
    )
    stations["last_visible"] = stations.pop("p_epoch").fillna(NO_EPOCH).astype(int)
    return stations


def near(stations: pd.DataFrame, others: pd.DataFrame, reach_m: float | FloatArray) -> Mask:
    return np.asarray(KDTree(xy(others)).query(xy(stations))[0] <= reach_m)


def measure_pieces(lines: pd.DataFrame, probability: pd.Series, gsd_m: float) -> pd.DataFrame:
    """Find the stretches where `probability` is high, and join those that are close into pieces.

    Returns a row for each station of a piece that is over the length limit. It holds the `piece`,
    its log odds, the log of its length over the limit, the share that the tracer found too, and
    its mean probabilities of having only opened and of being sealed.
    """
    paths = lines["path"].to_numpy()
    likely = rolling_mean(paths, probability.to_numpy(), 3) > LIKELY
    lines = lines.assign(p=probability.fillna(0))[likely | is_between(paths, likely)]
    lines["piece"] = cluster_points(xy(lines), SAME_GROWTH_PX * gsd_m)
    means = lines.groupby("piece")[
        ["p", "is_traced", "p_opened", "p_sealed", "length_limit_m"]
    ].transform("mean")
    length_in_limits = lines.groupby("piece")["step_m"].transform("sum") / means["length_limit_m"]
    measures = lines[["piece"]].assign(
        intercept=1.0,
        log_odds=logit(means["p"].clip(0.01, 0.99)),
        log_length=np.log(length_in_limits),
        traced=means["is_traced"],
        sealed=means["p_sealed"].fillna(0),
        opened=means["p_opened"].fillna(0),
    )
    return measures[length_in_limits >= 1]


def rate_pieces(measures: pd.DataFrame) -> pd.Series:
    """The `confidence` of the stations of those pieces that are sure enough to report."""
    confidence = expit(measures[list(CONFIDENCE_WEIGHTS)] @ pd.Series(CONFIDENCE_WEIGHTS))
    return confidence[confidence >= MIN_CONFIDENCE]


def measure_marked(stations: pd.DataFrame, known: pd.DataFrame, gsd_m: float) -> pd.DataFrame:
    """`measure_pieces` for the lines that the change network marks as growth.

    A crack that comes through a repair was there before it, so only the last survey is asked.
    """
    traced, marked = stations[~stations["from_pair"]], stations[stations["from_pair"]]
    reopened = near(marked, known[known["repaired"]], 2 * ON_LINE_PX * gsd_m)
    marked = marked.assign(is_traced=1.0 * near(marked, traced, ON_LINE_PX * gsd_m))
    probability = marked["p_grown"].where(reopened, marked["p_grown_twice"])
    # The network may take a wide, clean crack for a shadow, but thin shadows are seldom so dark.
    odds = probability * np.where(
        is_dark(marked, MIN_BOLD_DEPTH) & (marked["p_sealed"] < UNLIKELY), BOLD_ODDS, 1
    )
    return measure_pieces(marked, odds / (odds + 1 - probability), gsd_m)


def is_dark(stations: pd.DataFrame, min_depth: float) -> Mask:
    """Which stations are on a clear line that has lost `min_depth` of its ground's brightness."""
    depth = smooth_along(stations, stations["darkness_mm"] / stations["width_mm"])
    return np.asarray((depth > min_depth) & (stations["clear"].eq(True) | stations["from_pair"]))


def follow_growth(traced: pd.DataFrame, on_growth: Mask) -> Mask:
    """The tracer's clear stations that carry growth on, unbroken, over ground with no old crack.

    A smooth stretch of a bold crack can pass for a shadow when the network sees only that stretch.
    """
    paths = traced["path"].to_numpy()
    was_there = rolling_mean(paths, (traced["p_old"] + traced["p_sealed"]).to_numpy(), 2)
    fresh = on_growth | (is_dark(traced, MIN_FOLLOWED_DEPTH) & (was_there < UNLIKELY))
    # No survey shows the ground at a seam, but growth on both sides of one runs across it.
    gap = run_numbers(paths, fresh)
    is_short = np.bincount(gap)[gap] * SPACING_PX <= LONGEST_GAP_PX
    is_unseen = np.bincount(gap, traced["last_visible"] == NO_EPOCH) > np.bincount(gap) / 2
    fresh |= is_between(paths, fresh) & is_short & is_unseen[gap]
    run = run_numbers(paths, fresh)
    return np.asarray(fresh & (np.bincount(run, on_growth) > np.bincount(run) / 4)[run])


def splice_growth(stations: pd.DataFrame, known: pd.DataFrame, gsd_m: float) -> pd.DataFrame:
    """The tracer's stations, with the change network's in their place wherever there is growth.

    `confidence` is 0 wherever there is none.
    """
    measures, traced = measure_marked(stations, known, gsd_m), stations[~stations["from_pair"]]
    confidence = rate_pieces(measures)
    grown = stations.assign(crack=len(traced) + measures["piece"], clear=True, sealed=False)
    grown = grown.loc[confidence.index].assign(confidence=confidence)
    reach_m = np.fmax(ON_LINE_PX * gsd_m, traced["width_mm"].to_numpy() / 2000)
    away_m, nearest = KDTree(xy(grown)).query(xy(traced))
    carried_on = np.append(confidence, 0)[nearest] * follow_growth(traced, away_m <= reach_m)
    today = pd.concat([traced.assign(confidence=carried_on)[away_m > reach_m], grown])
    starts_path = (today["path"].diff() != 0) | (today.index.diff() != 1)
    return today.assign(path=starts_path.cumsum()).astype(
        {"crack": int, "clear": bool, "sealed": bool}
    )


def find_slow_growth(
    today: pd.DataFrame,
    looks: pd.DataFrame,
    known: pd.DataFrame,
    reported: pd.DataFrame,
    gsd_m: float,
) -> pd.DataFrame:
    """The `confidence` and `last_visible` of growth that was under the limit in each interval.

    It is absent from an older survey, has not been reported, and has only now passed the limit:
    some of it is beyond the known line, and what was known of it was too short to report.
    """
    unreported = (today["confidence"] == 0) & ~near(today, reported, ON_LINE_PX * gsd_m)
    # The end of a faint line flickers, so there the network must have seen the last step too.
    is_fresh = ~near(today, known, ON_LINE_PX * gsd_m / 2)
    is_fresh &= is_dark(today, MIN_BOLD_DEPTH) | (today["p_added"] > UNLIKELY).to_numpy()
    lines = today.assign(is_traced=1.0, is_fresh=is_fresh)
    found = today[["confidence", "last_visible"]].copy()
    for epoch, look in reversed(list(looks.groupby("epoch"))):
        added = look.set_index("station")["added"].reindex(today.index)
        measures = measure_pieces(
            lines, added.where(unreported & (today["last_visible"] > epoch), 0), gsd_m
        )
        is_fresh = lines["is_fresh"].groupby(measures["piece"]).transform("any")
        is_due = is_fresh.loc[measures.index].astype(bool) & (
            np.exp(measures["log_length"]) < MAX_SLOW_LIMITS
        )
        confidence = rate_pieces(measures[is_due])
        found.loc[confidence.index, "confidence"] = confidence
        found.loc[confidence.index, "last_visible"] = epoch
        unreported[confidence.index] = False
    return found
