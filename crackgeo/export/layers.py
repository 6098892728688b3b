"""From the history's rows to the published ones: readable ids, and each crack as last known."""

import pandas as pd

from crackgeo.export.rendering import day
from crackgeo.export.schema import CHANGES
from crackgeo.vectorize.measures import form_of, measure_cracks
from crackgeo.vectorize.stations import select_stations


def labelled(prefix: str, numbers: pd.Series) -> pd.Series:
    return prefix + numbers.astype("Int64").astype("string")


def survivors(lineage: pd.DataFrame) -> dict[int, int]:
    """For each crack that joined another, the one that it is part of now."""
    now: dict[int, int] = {}
    for parent, number in lineage.query("event == 'join'")[["parent", "number"]].to_numpy()[::-1]:
        now[parent] = now.get(number, number)
    return now


def last_known(
    known: pd.DataFrame, observations: pd.DataFrame, lineage: pd.DataFrame
) -> pd.DataFrame:
    joined = survivors(lineage)
    history = observations.assign(number=observations["number"].map(lambda n: joined.get(n, n)))
    dates = history[history["length_m"].notna()].groupby("number")["survey_date"]
    facts = {
        "status": history.groupby("number")["status"].last(),
        "cut": history.groupby("number")["cut"].last(),
        "first_seen": dates.min(),
        "last_seen": dates.max(),
    }
    cracks = measure_cracks(select_stations(known, known["current"]), "number").join(
        pd.DataFrame(facts), on="number"
    )
    return cracks.assign(form=[form_of(lines) for lines in cracks.geometry])


def histories(observations: pd.DataFrame, wanted: pd.Series) -> pd.Series:
    """For the wanted crack ids, a line of text per survey."""
    rows = observations[observations["crack_id"].isin(wanted)]
    lines = [
        f"{day(row.survey_date)}  {row.status.replace('_', ' ')}"
        + f", {row.length_m:.2f} m" * pd.notna(row.length_m)
        + f", {row.width_mm:.0f} mm wide" * pd.notna(row.width_mm)
        + f", narrower than {row.width_below_mm:.0f} mm" * pd.notna(row.width_below_mm)
        for row in rows.itertuples()
    ]
    return pd.Series(lines, rows["crack_id"], object).groupby(level=0).agg("\n".join)


def with_ids(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    named = {
        name: table.assign(crack_id=labelled("C", table["number"])) if "number" in table else table
        for name, table in tables.items()
    }
    named["distress_areas"]["area_id"] = labelled("A", named["distress_areas"]["number"])
    named["lineage"]["parent_id"] = labelled("C", named["lineage"]["parent"])
    for name in CHANGES:
        ids = named[name]["crack_id"]
        named[name]["history"] = ids.map(histories(named["observations"], ids))
        named[name]["change_id"] = (
            named[name]["crack_id"] + "@" + named[name]["survey"].astype("string")
        )
    return named
