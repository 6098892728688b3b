"""One survey's chapter of the history: what was known before it, and what it adds."""

import datetime as dt
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from crackgeo.arrays import Array, Mask
from crackgeo.compare import ground, growth
from crackgeo.compare.distress import distress_areas
from crackgeo.compare.identity import identify
from crackgeo.compare.linking import SAME_PLACE_PX, Links, carried, link
from crackgeo.compare.look_back import LookBack
from crackgeo.compare.registry import Registry
from crackgeo.cracks.assemble import SURE_REPAIR, box_score
from crackgeo.cracks.measures import measure
from crackgeo.cracks.stations import inside, subset, xy

Tables = dict[str, pd.DataFrame]

KNOWN = {
    **dict.fromkeys(["x", "y", "z", "step_m", "gsd_m", "width_mm"], float),
    **dict.fromkeys(["base_width_mm", "base_darkness_mm", "base_gsd_m"], float),  # as last reported
    **dict.fromkeys(["path", "number"], int),
    "awaited_since": int,  # for growth too small to report yet, the last survey without it, else -1
    "current": bool,  # part of the crack as last known, not a trace that came and went
    "clear": bool,
    "repaired": bool,
}
NEW_IF_OLD_SHARE_UNDER = 0.2


@dataclass(frozen=True)
class Visit:
    """What one survey found, and when the surveys before it were flown and how finely."""

    stations: pd.DataFrame
    boxes: gpd.GeoDataFrame
    footprint: shapely.Geometry
    gsd_m: float
    movement_limit_m: float | None  # None where movement is not measured
    earlier_dates: list[dt.date]
    earlier_gsds_m: list[float]


def nothing_known() -> Tables:
    known = pd.DataFrame({name: np.empty(0, kind) for name, kind in KNOWN.items()})
    ended = pd.DataFrame({"number": np.empty(0, int)})
    return {"known": known, "ended": ended, "known_areas": gpd.GeoDataFrame(ended, geometry=[])}


def judged(visit: Visit, look: LookBack, known: pd.DataFrame, links: Links) -> pd.DataFrame:
    """Today's stations, with their past and whether each is `added`, `awaited` or `wider`."""
    twins = known.reset_index(drop=True).reindex(links.twin).set_axis(visit.stations.index)
    awaited = twins["awaited_since"] >= 0
    witness = look.stations["witness"].mask(awaited, twins["awaited_since"]).astype(int)
    today = visit.stations.assign(
        number=links.number,
        gsd_m=visit.gsd_m,
        witness=witness,
        absence=look.stations["absence"].mask(awaited, growth.SURELY_ABSENT + 0.05),
        darkening=look.stations["darkening"].mask(awaited, growth.LEAST_DARKENING + 0.01),
        recorded=(links.number >= 0) & ~awaited,
        length_limit_m=growth.LEAST_GROWTH_PX
        * np.fmax(np.append(visit.earlier_gsds_m, 0)[witness], visit.gsd_m),
        **twins[["base_width_mm", "base_darkness_mm", "base_gsd_m"]],
    )
    today["added"], today["awaited"] = growth.lengthening(today, visit.gsd_m)
    today["wider"], today["width_change_mm"], today["width_limit_mm"] = growth.widening(
        today, visit.gsd_m
    )
    today["wider"] &= ~today["added"]
    # The box is a second opinion: it can close half of the tracer's doubt.
    seen = 1 - (1 - today["score"]) * (1 - today["box_score"] / 2)
    today["confidence"] = seen * today["absence"].where(today["added"], 1)
    return today


def statuses(today: pd.DataFrame, first_survey: bool) -> pd.Series:
    def length_m(which: pd.Series) -> pd.Series:
        return (today["step_m"] * which).groupby(today["number"]).sum()

    fresh = today["added"] | today["awaited"]
    whole, old = (
        length_m(today["step_m"] > 0),
        length_m(~fresh & today["clear"] & ~(today["absence"] > growth.LIKELY_ABSENT)),
    )
    there_before = length_m(
        ~fresh & (today["recorded"] | (today["absence"] < growth.LIKELY_ABSENT))
    )
    small_m = today.groupby("number")["length_limit_m"].max()
    grew = length_m(today["added"]) > 0
    rules = {
        "repaired": length_m(today["sealed"]) > 0.8 * whole,
        "baseline": whole.notna() & first_survey,
        "new": grew & (old < np.maximum(small_m, NEW_IF_OLD_SHARE_UNDER * whole)),
        "extended": grew | (length_m(today["wider"]) > 0),
        "stable": there_before > 0,
    }
    return pd.Series(
        np.select(list(rules.values()), list(rules), "first_observed"), whole.index, "str"
    )


def change_rows(today: pd.DataFrame, status: pd.Series, visit: Visit) -> Tables:
    kind = today["number"].map(status)
    changed = today["added"] | today["wider"]
    changes = today[changed].groupby("number")
    dates = np.array([*visit.earlier_dates, None], "datetime64[s]")
    facts = pd.DataFrame(
        {
            "confidence": changes["confidence"].mean(),
            "last_absent_date": changes["witness"].max().map(lambda time: dates[time]),
            "length_limit_m": changes["length_limit_m"].max(),
            "width_limit_mm": changes["width_limit_mm"].max(),
            "width_change_mm": today[today["wider"]].groupby("number")["width_change_mm"].median(),
            "added_length_m": measure(subset(today, today["added"]), "number").set_index("number")[
                "length_m"
            ],
        }
    ).fillna({"added_length_m": 0})
    longer, wider = facts["added_length_m"] > 0, facts["width_change_mm"].notna()
    facts["growth"] = np.select([longer & wider, wider], ["both", "wider"], "longer")
    new, extended = subset(today, kind == "new"), subset(today, changed & (kind == "extended"))
    return {
        "new_cracks": measure(new, "number").join(facts, on="number"),
        "extended_cracks": measure(extended, "number").join(facts, on="number"),
    }


def remembered(today: pd.DataFrame, missing: pd.DataFrame) -> pd.DataFrame:
    """Today's stations, and the known ones that today does not replace."""
    rebased = today["wider"] | today["added"] | today["base_width_mm"].isna()
    bases = {
        f"base_{n}": today[f"base_{n}"].mask(rebased, today[n])
        for n in ("width_mm", "darkness_mm", "gsd_m")
    }
    awaited_since = today["witness"].where(today["awaited"], -1)
    today = today.assign(
        **bases, awaited_since=awaited_since, current=True, repaired=today["sealed"]
    )
    missing = missing.assign(path=missing["path"] + today["path"].to_numpy().max(initial=0) + 1)
    return pd.concat([today[list(KNOWN)], missing[list(KNOWN)]], ignore_index=True).astype(KNOWN)


def untraced_rows(known: pd.DataFrame, hidden: Mask) -> gpd.GeoDataFrame:
    """Known cracks of which today traced nothing, drawn as last seen but with no measurements."""
    shares = known.assign(hidden=hidden).groupby("number")[["repaired", "hidden"]].mean() > 0.5
    status = np.select(
        [shares["repaired"], shares["hidden"]], ["repaired", "not_observed"], "not_found"
    )
    rows = measure(known, "number")[["number", "geometry"]]
    return rows.assign(status=rows["number"].map(pd.Series(status, shares.index, "str")))


def box_owners(boxes: gpd.GeoDataFrame, today: pd.DataFrame) -> Array:
    """The crack with the most line in each box."""
    held, holders = inside(xy(today), boxes.geometry.to_numpy())
    counts = pd.DataFrame(
        {"box": holders, "number": today["number"].to_numpy()[held]}
    ).value_counts()
    best = counts.reset_index().drop_duplicates("box").set_index("box")["number"]
    return np.asarray(best.reindex(range(len(boxes))))


def next_chapter(
    before: Tables, visit: Visit, look: LookBack, cracks: Registry, areas: Registry
) -> Tables:
    """The tables that `nothing_known` starts, brought up to date, and this survey's rows."""
    known = carried(before["known"], look.blocks, visit.gsd_m)
    today = judged(visit, look, known, link(visit.stations, known, visit.gsd_m))
    identities = identify(today, known, before["ended"]["number"].to_numpy(), cracks, visit.gsd_m)
    today["number"] = identities.numbers
    known["number"] = known["number"].map(lambda number: identities.joins.get(number, number))
    status = statuses(today, first_survey=not visit.earlier_dates)

    coverage = ground.coverage(visit.footprint, look.blocks, visit.gsd_m)
    away = KDTree(xy(today)).query(xy(known))[0]
    missing = subset(
        known, away > SAME_PLACE_PX * np.maximum(known["gsd_m"].to_numpy(), visit.gsd_m)
    )
    hidden = ~shapely.contains_xy(coverage["seen"], *xy(missing).T)
    untraced = ~missing["number"].isin(today["number"]).to_numpy()
    missing = missing.assign(
        current=missing["current"] & (hidden | untraced),
        repaired=missing["repaired"]
        | (box_score(xy(missing), visit.boxes, ("repair",)) > SURE_REPAIR),
    )
    lost = untraced & missing["current"].to_numpy()
    observed = measure(today, "number").join(status.rename("status"), on="number")
    joins = pd.DataFrame(list(identities.joins.items()), columns=["parent", "number"], dtype=int)
    distress, known_areas = distress_areas(
        visit.boxes, before["known_areas"], today, areas, visit.gsd_m, not visit.earlier_dates
    )
    return {
        "known": remembered(today, missing),
        "ended": pd.DataFrame({"number": np.append(before["ended"]["number"], joins["parent"])}),
        "known_areas": known_areas,
        **change_rows(today, status, visit),
        "observations": pd.concat(
            [observed, untraced_rows(subset(missing, lost), hidden[lost])], ignore_index=True
        ),
        "distress_areas": distress,
        "detections": visit.boxes.assign(number=box_owners(visit.boxes, today)),
        "coverage": ground.coverage_rows(coverage),
        "movement": ground.movement(
            look.blocks, visit.movement_limit_m, visit.gsd_m, visit.earlier_dates
        ),
        "lineage": joins,
    }
