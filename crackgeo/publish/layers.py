"""From the history's rows to the published ones: readable ids, and each crack as last known."""

import numpy as np
import pandas as pd
import shapely

from crackgeo.cracks.measures import form_of, measure
from crackgeo.cracks.stations import subset

LONGITUDINAL_WITHIN_DEG = 45


def labelled(prefix: str, numbers: pd.Series) -> pd.Series:
    return prefix + numbers.astype("Int64").astype("string")


def survivors(lineage: pd.DataFrame) -> dict[int, int]:
    """For each crack that joined another, the one that it is part of now."""
    now: dict[int, int] = {}
    for parent, number in zip(lineage["parent"][::-1], lineage["number"][::-1], strict=True):
        now[parent] = now.get(number, number)
    return now


def along_road(cracks: pd.DataFrame, centreline: shapely.Geometry) -> pd.DataFrame:
    """The detector's D00 and D10 assume a road that runs up the image, so they are no guide."""
    chainage_m = shapely.line_locate_point(
        centreline, shapely.centroid(cracks["geometry"].to_numpy())
    )
    behind, ahead = (
        shapely.get_coordinates(
            shapely.line_interpolate_point(centreline, (chainage_m + step).clip(0))
        )
        for step in (-1, 1)
    )
    turn_deg = (cracks["azimuth_deg"] - np.degrees(np.arctan2(*(ahead - behind).T)) + 90) % 180 - 90
    direction = np.where(turn_deg.abs() <= LONGITUDINAL_WITHIN_DEG, "longitudinal", "transverse")
    return cracks.assign(chainage_m=chainage_m, direction=direction)


def last_known(
    known: pd.DataFrame, observations: pd.DataFrame, lineage: pd.DataFrame
) -> pd.DataFrame:
    joined = survivors(lineage)
    history = observations.assign(number=observations["number"].map(lambda n: joined.get(n, n)))
    dates = history[history["length_m"].notna()].groupby("number")["survey_date"]
    facts = {
        "status": history.groupby("number")["status"].last(),
        "first_seen": dates.min(),
        "last_seen": dates.max(),
    }
    cracks = measure(subset(known, known["current"]), "number").join(
        pd.DataFrame(facts), on="number"
    )
    return cracks.assign(form=[form_of(lines) for lines in cracks.geometry])


def with_ids(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    named = {
        name: table.assign(crack_id=labelled("C", table["number"])) if "number" in table else table
        for name, table in tables.items()
    }
    named["distress_areas"]["area_id"] = labelled("A", named["distress_areas"]["number"])
    named["lineage"]["parent_id"] = labelled("C", named["lineage"]["parent"])
    for name in ("new_cracks", "extended_cracks"):
        named[name]["change_id"] = (
            named[name]["crack_id"] + "@" + named[name]["survey"].astype("string")
        )
    return named
