"""From judged stations to a survey's rows: each crack's status, size and change."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crackgeo.change.growth import LIKELY
from crackgeo.change.repairs import REPAIRED_SHARE
from crackgeo.change.schema import NO_EPOCH, EpochInputs, Tables
from crackgeo.core.arrays import Array
from crackgeo.vectorize.measures import measure_cracks
from crackgeo.vectorize.stations import points_in_polygons, select_stations, xy

NEW_IF_OLD_SHARE_UNDER = 0.2
MIN_SLIP_PX = 1.0
RIM_PX = 20
LIMITS = ["position_limit_mm", "length_limit_m", "width_limit_mm"]


def classify_cracks(today: pd.DataFrame, known: pd.DataFrame, first_survey: bool) -> pd.Series:
    """The status of each crack in `today`, by its number. `known` is up to date with today."""

    def length_m(stations: pd.DataFrame, chosen: pd.Series) -> pd.Series:
        lengths_m = (stations["step_m"] * chosen).groupby(stations["number"]).sum()
        return lengths_m.reindex(np.unique(today["number"]))

    added_m = length_m(today, today["added"])
    was_there = ~today["added"] & ((today["p_old"] > LIKELY) | today["was_clear"])
    untraced_m = length_m(known, known["current"] & known["clear"]) - length_m(
        today, today["clear"]
    )
    old_m = length_m(today, was_there | today["was_repaired"]) + untraced_m
    small_m = today.groupby("number")["length_limit_m"].max()
    rules = {
        "repaired": (added_m == 0)
        & (
            length_m(known, known["current"] & known["repaired"])
            > REPAIRED_SHARE * length_m(known, known["current"])
        ),
        "baseline": added_m.notna() & first_survey,
        "new": (added_m > 0)
        & (old_m < np.maximum(small_m, NEW_IF_OLD_SHARE_UNDER * (added_m + old_m))),
        "extended": length_m(today, today["added"] | today["wider"]) > 0,
        "stable": length_m(today, was_there | today["last_width_mm"].notna()) > 0,
    }
    status = np.select(list(rules.values()), list(rules), "first_observed")
    return pd.Series(status, added_m.index, "str")


def slips(stations: pd.DataFrame, inputs: EpochInputs) -> pd.DataFrame:
    """Each crack's opening and shear since the last survey that showed it, where they stand out."""
    cracks, mm_per_px = stations.groupby("number"), 1000 * inputs.gsd_m
    slip_px = cracks[["opening_px", "shear_px"]].median()
    scatter_px = cracks["opening_px"].quantile(0.75) - cracks["opening_px"].quantile(0.25)
    limit_px = np.fmax(
        2 * scatter_px, max(MIN_SLIP_PX, 2 * inputs.alignment_error_m / inputs.gsd_m)
    )
    slip_mm = mm_per_px * slip_px.where(slip_px.abs().gt(limit_px, axis=0))
    return slip_mm.set_axis(["opening_mm", "shear_mm"], axis=1).assign(
        slip_limit_mm=mm_per_px * limit_px.where(scatter_px.notna())
    )


def change_rows(today: pd.DataFrame, status: pd.Series, inputs: EpochInputs) -> Tables:
    """The tables `new_cracks` and `extended_cracks`."""
    kind, changed = today["number"].map(status), today["added"] | today["wider"]
    today = today.assign(since=today["since"].where(today["since"] != NO_EPOCH))
    today["days"] = inputs.days_since(today["since"])
    changes, wider = today[changed].groupby("number"), today[today["wider"]].groupby("number")
    added_lines = measure_cracks(select_stations(today, today["added"]), "number")
    facts = (
        changes[LIMITS]
        .median()
        .assign(
            confidence=changes["confidence"].max(),
            last_absent_date=inputs.dates_of(changes["since"].quantile(0.5, "lower")),
            width_change_mm=wider["width_change_mm"].median(),
            added_length_m=added_lines.set_index("number")["length_m"],
        )
    )
    facts["widening_mm_per_day"] = facts["width_change_mm"] / wider["days"].median()
    longer, widened = (changes[how].any() for how in ("added", "wider"))
    facts["growth"] = np.select([longer & widened, widened], ["both", "wider"], "longer")
    facts = facts.fillna({"added_length_m": 0}).join(slips(today[changed], inputs))
    new, extended = (
        measure_cracks(select_stations(today, changed & (kind == status)), "number").join(
            facts, on="number"
        )
        for status in ("new", "extended")
    )
    for rows, length_m in (new, new["length_m"]), (extended, extended["added_length_m"]):
        days = (pd.Timestamp(inputs.date) - rows["last_absent_date"]).dt.days
        rows["growth_mm_per_day"] = 1000 * length_m.where(length_m > 0) / days.where(days > 0)
    return {"new_cracks": new, "extended_cracks": extended}


def observations(
    today: pd.DataFrame, status: pd.Series, lost: pd.DataFrame, inputs: EpochInputs
) -> gpd.GeoDataFrame:
    """A `lost` crack, of which today traced nothing, is drawn as last seen but has no size."""
    limits = today.groupby("number")[LIMITS].median()
    facts = limits.join(slips(today, inputs)).assign(status=status)
    shares = lost.groupby("number")[["repaired", "hidden", "seen"]].mean() > 0.5
    why = np.select(shares.to_numpy().T, ["repaired", "not_observed", "stable"], "not_found")
    untraced = measure_cracks(lost, "number")[["number", "geometry"]]
    untraced["status"] = untraced["number"].map(pd.Series(why, shares.index, "str"))
    traced = measure_cracks(today, "number").join(facts, on="number")
    shapely.prepare(rim := inputs.footprint.boundary)
    traced["cut"] = 1.0 * shapely.dwithin(rim, traced.geometry.to_numpy(), RIM_PX * inputs.gsd_m)
    return pd.concat([traced, untraced], ignore_index=True)


def box_owners(boxes: gpd.GeoDataFrame, today: pd.DataFrame) -> Array:
    """The crack with the most line in each box."""
    held, holders = points_in_polygons(xy(today), boxes.geometry.to_numpy())
    pairs = pd.DataFrame({"box": holders, "number": today["number"].to_numpy()[held]})
    best = pairs.value_counts().reset_index().drop_duplicates("box").set_index("box")["number"]
    return np.asarray(best.reindex(range(len(boxes))))
