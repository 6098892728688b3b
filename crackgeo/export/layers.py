"""Turn the history's rows into the published ones, with readable ids and each crack as last known.

In the history, a crack or an area has an integer `number`. It is published as an id such as `C12`.
"""

from typing import Any

import pandas as pd

from crackgeo.export.rendering import format_day
from crackgeo.export.schema import CHANGES, Tables
from crackgeo.vectorize.measures import form_of, measure_cracks
from crackgeo.vectorize.stations import select_stations


def format_ids(prefix: str, numbers: pd.Series) -> pd.Series:
    return prefix + numbers.astype("Int64").astype("string")


def follow_joins(lineage: pd.DataFrame) -> dict[int, int]:
    """Map the number of each crack that joined another to the crack that it is part of now."""
    joins = lineage.query("event == 'join'")[["parent", "number"]].to_numpy()
    current: dict[int, int] = {}
    for ended, survivor in joins[::-1]:  # the latest first, since a survivor may join again
        current[ended] = current.get(survivor, survivor)
    return current


def build_cracks_layer(
    known: pd.DataFrame, observations: pd.DataFrame, lineage: pd.DataFrame
) -> pd.DataFrame:
    """Build the rows of the `cracks` layer: one per crack, with its size, form and dates.

    `known` holds the stations on record after the last survey, which are points along the cracks.
    `observations` and `lineage` hold the rows of every survey, in order of date. A crack's dates
    include those of the cracks that joined it.
    """
    joined = follow_joins(lineage)
    history = observations.assign(number=observations["number"].map(lambda n: joined.get(n, n)))
    traced_dates = history[history["length_m"].notna()].groupby("number")["survey_date"]
    facts = {
        "status": history.groupby("number")["status"].last(),
        "cut": history.groupby("number")["cut"].last(),
        "first_seen": traced_dates.min(),
        "last_seen": traced_dates.max(),
    }
    cracks = measure_cracks(select_stations(known, known["current"]), "number")
    cracks = cracks.join(pd.DataFrame(facts), on="number")
    return cracks.assign(form=[form_of(lines) for lines in cracks.geometry])


def describe_observation(row: Any) -> str:
    """Write one row of `observations` as a line of a change's `history` field."""
    words = [f"{format_day(row.survey_date)}  {row.status.replace('_', ' ')}"]
    if pd.notna(row.length_m):
        words.append(f"{row.length_m:.2f} m")
    if pd.notna(row.width_mm):
        words.append(f"{row.width_mm:.0f} mm wide")
    if pd.notna(row.width_below_mm):
        words.append(f"narrower than {row.width_below_mm:.0f} mm")
    return ", ".join(words)


def describe_histories(observations: pd.DataFrame, crack_ids: pd.Series) -> pd.Series:
    """Give each of these cracks a text with one line per survey. The index is the crack's id."""
    rows = observations[observations["crack_id"].isin(crack_ids)]
    lines = [describe_observation(row) for row in rows.itertuples()]
    return pd.Series(lines, rows["crack_id"], object).groupby(level=0).agg("\n".join)


def add_ids(tables: Tables) -> Tables:
    """Add the published ids to the history's tables, and the `history` text to each change."""
    named = {
        name: table.assign(crack_id=format_ids("C", table["number"]))
        if "number" in table
        else table
        for name, table in tables.items()
    }
    named["distress_areas"]["area_id"] = format_ids("A", named["distress_areas"]["number"])
    named["lineage"]["parent_id"] = format_ids("C", named["lineage"]["parent"])
    for layer in CHANGES:
        changes = named[layer]
        crack_ids = changes["crack_id"]
        changes["history"] = crack_ids.map(describe_histories(named["observations"], crack_ids))
        changes["change_id"] = crack_ids + "@" + changes["survey"].astype("string")
    return named
