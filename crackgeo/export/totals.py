"""Add up a site's cracks for the report: what is there now, and how the total has changed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from crackgeo.export.changes import select_open_cracks
from crackgeo.export.schema import Tables

SEVERITIES = ("high", "medium", "low", "not graded")


class Balance(NamedTuple):
    """The metres that lead from the previous survey's total of crack length to this survey's."""

    before: float
    new_cracks: float
    extensions: float
    first_seen: float  # the baseline, and cracks that no earlier survey could show or trace
    repaired: float  # zero or negative
    remeasured: float  # the remainder, from the same cracks being traced longer or shorter
    after: float


def balance_lengths(tables: Tables, changes: pd.DataFrame) -> dict[str, Balance]:
    """Give each survey's balance, rounded so that it adds up as printed.

    `changes` comes from `list_changes`, without the rejected ones. A hidden crack counts at its
    last measured length, and a rejected crack does not count.
    """
    cracks, lineage = tables["cracks"], tables["lineage"]
    rejected_ids = cracks["crack_id"][cracks["review"].isin(["rejected"])]
    balances = {}
    lengths_m, before_m = pd.Series(dtype=float), 0.0  # of each open crack, and of them all
    for survey, observed in tables["observations"].groupby("survey", sort=False):
        observed = observed[~observed["crack_id"].isin(rejected_ids)].set_index("crack_id")
        grown = changes[(changes["survey"] == survey) & changes["crack_id"].isin(observed.index)]
        events = lineage[lineage["survey"] == survey]
        repaired_ids = observed.index[observed["status"] == "repaired"]
        accounted_ids = [*lengths_m.index, *events["crack_id"], *repaired_ids]
        newcomers = observed.drop(accounted_ids, errors="ignore")
        added_m, is_new = grown["added_length_m"], grown["growth"] == "new"
        parts_m = [
            added_m[is_new].sum(),
            added_m[~is_new].sum(),
            newcomers["length_m"].sum() - added_m[grown["crack_id"].isin(newcomers.index)].sum(),
            -lengths_m.reindex(repaired_ids).sum(),
        ]
        ended_ids = [*repaired_ids, *events["parent_id"][events["event"] == "join"]]
        lengths_m = observed["length_m"].dropna().combine_first(lengths_m)
        lengths_m = lengths_m.drop(ended_ids, errors="ignore")
        *parts_m, after_m = np.round([*parts_m, lengths_m.sum()], 2).tolist()
        remeasured_m = after_m - before_m - sum(parts_m)
        balances[survey] = Balance._make([before_m, *parts_m, remeasured_m, after_m])
        before_m = after_m
    return balances


def total_by_severity(cracks: pd.DataFrame) -> pd.DataFrame:
    """Give the `count` and `length_m` of the open cracks in each `severity` that has any."""
    cracks = select_open_cracks(cracks)
    severity = cracks["severity"].astype(object).fillna("not graded")
    totals = cracks.groupby(severity)["length_m"].agg(count="size", length_m="sum")
    return totals.reindex(SEVERITIES).dropna().reset_index()


def total_distress_areas(areas: pd.DataFrame) -> pd.DataFrame:
    """Give the `count` and `area_m2` of one survey's distress areas for each `label`.

    `unseen` counts those that no earlier survey had, the baseline's apart.
    """
    areas = areas.assign(unseen=areas["status"].isin(["new", "first_observed"]))
    totals = areas.groupby("label").agg(
        count=("area_id", "size"), unseen=("unseen", "sum"), area_m2=("area_m2", "sum")
    )
    return totals.reset_index()


def find_largest_movements(movement: pd.DataFrame) -> pd.DataFrame:
    """Pick each survey's longest row of `movement`. Adds its `distance_mm` and `bearing_deg`."""
    east_mm, north_mm = movement["east_mm"].astype(float), movement["north_mm"].astype(float)
    movement = movement.assign(
        distance_mm=np.hypot(east_mm, north_mm),
        bearing_deg=np.degrees(np.arctan2(east_mm, north_mm)) % 360,
    )
    return movement.loc[movement.groupby("survey", sort=False)["distance_mm"].idxmax()]
