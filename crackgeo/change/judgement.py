"""Set today's stations against the history and the imagery: which are added, and which wider."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crackgeo.change import growth, limits, repairs, width_model
from crackgeo.change.linking import link
from crackgeo.change.look_back import LookBack
from crackgeo.change.visit import EpochInputs
from crackgeo.core.arrays import Mask
from crackgeo.vectorize.stations import (
    cluster_points,
    is_path_end,
    rolling_mean,
    select_stations,
    xy,
)

Look = Callable[[pd.DataFrame, int | None], LookBack]
CREEP_PX = (1.5, 14)  # a tip that moves this far is too near the old one for one look to judge
BASES = ["base_width_mm", "base_darkness_mm", "base_gsd_m", "base_time"]


def awaited_since(visit: EpochInputs, known: pd.DataFrame, twins: pd.DataFrame) -> pd.Series:
    """For line that may be growth, but is too short to tell, the last survey without it."""
    away_m, nearest = KDTree(xy(known)).query(xy(visit.stations))
    at_tip = np.append(is_path_end(known["path"].to_numpy()), False)[nearest]
    crept = at_tip & (away_m > CREEP_PX[0] * visit.gsd_m) & (away_m < CREEP_PX[1] * visit.gsd_m)
    since = twins["awaited_since"].fillna(-1).astype(int)
    return since.mask(crept & (since < 0) & visit.stations["clear"], visit.time - 1)


def looked_again(today: pd.DataFrame, look: Look, gsd_m: float) -> tuple[pd.DataFrame, Mask]:
    """Once awaited line has added up, the survey from before it began decides. Also says where."""
    since = today["awaited_since"].to_numpy()
    chosen = (since >= 0) | (~today["recorded"] & (today["absence"] > growth.LIKELY_ABSENT))
    some = today[chosen].assign(since=np.where(since >= 0, since, np.inf)[chosen])
    groups = some.groupby(cluster_points(xy(some), growth.GAP_PX * gsd_m))
    began = groups["since"].transform("min")
    due = (groups["step_m"].transform("sum") >= some["length_limit_m"]) & (began < some["witness"])
    due &= some["since"] < np.inf
    for time, rows in some[due].groupby(began[due]):
        found = look(select_stations(today, today.index.isin(rows.index)), int(time)).stations
        today.loc[found.index, ["absence", "darkening", "witness"]] = found
        today.loc[found.index, "recorded"] = False
    return today, today.index.isin(some.index[due])


def judged(visit: EpochInputs, first: LookBack, look: Look, known: pd.DataFrame) -> pd.DataFrame:
    """Today's stations, with their past, their limits, and `added`, `wider` and `sealed`."""
    links, gsd_m = link(visit.stations, known, visit.gsd_m, visit.rules.delta), visit.gsd_m
    twins = known.reset_index(drop=True).reindex(links.twin).set_axis(visit.stations.index)
    position_m = limits.position_limits_m(visit, first.blocks)
    today = visit.stations.assign(
        **first.stations,
        **twins[BASES],
        number=links.number,
        gsd_m=gsd_m,
        awaited_since=awaited_since(visit, known, twins),
        was_repaired=twins["repaired"].eq(True),
        position_limit_mm=1000 * position_m,
        length_limit_m=limits.length_limits_m(visit, known, first.stations["witness"], position_m),
    )
    today["recorded"] = (today["number"] >= 0) & ~today["was_repaired"]
    today, decided = looked_again(today, look, gsd_m)
    if visit.rules.pde:
        today["width_mm"] = width_model.regularised(
            today["path"].to_numpy(),
            today["width_mm"].to_numpy(),
            twins["width_mm"].to_numpy(),
            (today["darkness_mm"] / today["width_mm"]).to_numpy(),
            visit.days_since(today["witness"]),
        )
    today["wider"], today["width_change_mm"], today["width_limit_mm"] = growth.widening(
        today, gsd_m, visit.rules
    )
    # Widening is counted from the last reported width, but may all have come since the last look.
    before_mm = rolling_mean(
        today["path"].to_numpy(),
        (twins["width_mm"] - today["base_width_mm"]).to_numpy(),
        growth.WIDTH_REACH,
    )
    sudden = today["wider"] & (before_mm < today["width_change_mm"] / 4) & (today["witness"] >= 0)
    today["base_time"] = today["base_time"].mask(sudden, today["witness"])
    today["sealed"] |= repairs.tarred(today, visit)
    today["added"], short = growth.lengthening(today, gsd_m)
    today["wider"] &= ~today["added"] & ~today["sealed"]
    waiting = today["awaited_since"].mask(decided | today["added"], -1)
    today["awaited_since"] = waiting.mask(short & (waiting < 0), today["witness"])
    # The box is a second opinion: it can close half of the tracer's doubt.
    seen = 1 - (1 - today["score"]) * (1 - today["box_score"] / 2)
    today["confidence"] = seen * today["absence"].where(today["added"], 1).fillna(0.5)
    return today
