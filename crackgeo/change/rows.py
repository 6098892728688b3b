"""From judged stations to a survey's rows: each crack's status, size and change."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crackgeo.change.growth import LIKELY_ABSENT
from crackgeo.change.visit import EpochInputs
from crackgeo.core.arrays import Array
from crackgeo.vectorize.measures import measure_cracks
from crackgeo.vectorize.stations import points_in_polygons, select_stations, xy

NEW_IF_OLD_SHARE_UNDER = 0.2
MIN_SLIP_PX = 1.0
RIM_PX = 20
LIMITS = ["position_limit_mm", "length_limit_m", "width_limit_mm"]


def statuses(today: pd.DataFrame, first_survey: bool) -> pd.Series:
    def length_m(which: pd.Series) -> pd.Series:
        return (today["step_m"] * which).groupby(today["number"]).sum()

    fresh, absent = today["added"] | (today["awaited_since"] >= 0), today["absence"] > LIKELY_ABSENT
    whole = length_m(today["step_m"] > 0)
    old = length_m((~fresh & today["clear"] & ~absent) | today["was_repaired"])
    there_before = length_m(~fresh & (today["recorded"] | (today["absence"] < LIKELY_ABSENT)))
    small_m = today.groupby("number")["length_limit_m"].max()
    grew = length_m(today["added"]) > 0
    rules = {
        "repaired": length_m(today["sealed"]) > 0.8 * whole,
        "baseline": whole.notna() & first_survey,
        "new": grew & (old < np.maximum(small_m, NEW_IF_OLD_SHARE_UNDER * whole)),
        "extended": grew | (length_m(today["wider"]) > 0),
        "stable": there_before > 0,
    }
    status = np.select(list(rules.values()), list(rules), "first_observed")
    return pd.Series(status, whole.index, "str")


def slips(stations: pd.DataFrame, visit: EpochInputs) -> pd.DataFrame:
    """Each crack's opening and shear since the last survey that showed it, where they stand out."""
    cracks, mm_per_px = stations.groupby("number"), 1000 * visit.gsd_m
    slip_px = cracks[["opening_px", "shear_px"]].median()
    scatter_px = cracks["opening_px"].quantile(0.75) - cracks["opening_px"].quantile(0.25)
    limit_px = np.fmax(2 * scatter_px, max(MIN_SLIP_PX, 2 * visit.alignment_error_m / visit.gsd_m))
    slip_mm = mm_per_px * slip_px.where(slip_px.abs().gt(limit_px, axis=0))
    return slip_mm.set_axis(["opening_mm", "shear_mm"], axis=1).assign(
        slip_limit_mm=mm_per_px * limit_px.where(scatter_px.notna())
    )


def change_rows(
    today: pd.DataFrame, status: pd.Series, visit: EpochInputs
) -> dict[str, pd.DataFrame]:
    kind, changed = today["number"].map(status), today["added"] | today["wider"]
    # Slow widening is counted from the last reported width, and slow growth from its start.
    since = today["base_time"].where(today["wider"], today["witness"].where(today["witness"] >= 0))
    days = pd.Series(visit.days_since(since), today.index)
    changes = today.assign(since=since)[changed].groupby("number")
    added, wider = (
        today.assign(days=days)[today[how]].groupby("number") for how in ("added", "wider")
    )
    facts = (
        changes[LIMITS]
        .median()
        .assign(
            confidence=changes["confidence"].mean(),
            last_absent_date=visit.dates_of(changes["since"].quantile(0.5, "lower")),
            width_change_mm=wider["width_change_mm"].median(),
            added_length_m=measure_cracks(select_stations(today, today["added"]), "number")
            .set_index("number")
            .length_m,
        )
    )
    facts["growth_mm_per_day"] = 1000 * facts["added_length_m"] / added["days"].median()
    facts["widening_mm_per_day"] = facts["width_change_mm"] / wider["days"].median()
    longer, widened = facts["added_length_m"].notna(), facts["width_change_mm"].notna()
    facts["growth"] = np.select([longer & widened, widened], ["both", "wider"], "longer")
    facts = facts.fillna({"added_length_m": 0}).join(slips(today[changed], visit))
    new, extended = (
        select_stations(today, kind == "new"),
        select_stations(today, changed & (kind == "extended")),
    )
    return {
        "new_cracks": measure_cracks(new, "number").join(facts, on="number"),
        "extended_cracks": measure_cracks(extended, "number").join(facts, on="number"),
    }


def observations(
    today: pd.DataFrame, status: pd.Series, lost: pd.DataFrame, visit: EpochInputs
) -> gpd.GeoDataFrame:
    """A `lost` crack, of which today traced nothing, is drawn as last seen but has no size."""
    limits = today.groupby("number")[LIMITS].median()
    facts = limits.join(slips(today, visit)).assign(status=status)
    shares = lost.groupby("number")[["repaired", "hidden"]].mean() > 0.5
    why = np.select(
        [shares["repaired"], shares["hidden"]], ["repaired", "not_observed"], "not_found"
    )
    untraced = measure_cracks(lost, "number")[["number", "geometry"]]
    untraced["status"] = untraced["number"].map(pd.Series(why, shares.index, "str"))
    traced = measure_cracks(today, "number").join(facts, on="number")
    shapely.prepare(rim := visit.footprint.boundary)
    traced["cut"] = 1.0 * shapely.dwithin(rim, traced.geometry.to_numpy(), RIM_PX * visit.gsd_m)
    return pd.concat([traced, untraced], ignore_index=True)


def box_owners(boxes: gpd.GeoDataFrame, today: pd.DataFrame) -> Array:
    """The crack with the most line in each box."""
    held, holders = points_in_polygons(xy(today), boxes.geometry.to_numpy())
    pairs = pd.DataFrame({"box": holders, "number": today["number"].to_numpy()[held]})
    best = pairs.value_counts().reset_index().drop_duplicates("box").set_index("box")["number"]
    return np.asarray(best.reindex(range(len(boxes))))
