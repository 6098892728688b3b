"""One survey's chapter of the history: what was known before it, and what it adds."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from crackgeo.change import ground, repairs, rows
from crackgeo.change.distress import distress_areas
from crackgeo.change.identity import identify
from crackgeo.change.judgement import BASES, Look, judged
from crackgeo.change.linking import SAME_PLACE_PX, carried
from crackgeo.change.registry import Registry
from crackgeo.change.visit import EpochInputs
from crackgeo.core.arrays import Array
from crackgeo.vectorize.stations import select_stations, xy

Tables = dict[str, pd.DataFrame]

KNOWN = {
    **dict.fromkeys(["x", "y", "z", "step_m", "gsd_m", "width_mm"], float),
    **dict.fromkeys(BASES, float),  # as last reported
    **dict.fromkeys(["path", "number"], int),
    "awaited_since": int,  # for growth too small to report yet, the last survey without it, else -1
    "covered_at": int,  # the survey in which something came to lie on it, else -1
    "current": bool,  # part of the crack as last known, not a trace that came and went
    "clear": bool,
    "repaired": bool,
}


def nothing_known() -> Tables:
    known = pd.DataFrame({name: np.empty(0, kind) for name, kind in KNOWN.items()})
    ended = pd.DataFrame({"number": np.empty(0, int)})
    return {"known": known, "ended": ended, "known_areas": gpd.GeoDataFrame(ended, geometry=[])}


def remembered(today: pd.DataFrame, missing: pd.DataFrame, visit: EpochInputs) -> pd.DataFrame:
    """Today's stations, and the known ones that today does not replace."""
    rebased = today["wider"] | today["added"] | today["sealed"] | today["base_width_mm"].isna()
    today = today.assign(time=visit.time, covered_at=-1, current=True, repaired=today["sealed"])
    bases = {name: today[name].mask(rebased, today[name.removeprefix("base_")]) for name in BASES}
    missing = missing.assign(path=missing["path"] + today["path"].to_numpy().max(initial=0) + 1)
    both = [today.assign(**bases)[list(KNOWN)], missing[list(KNOWN)]]
    return pd.concat(both, ignore_index=True).astype(KNOWN)


def split(known: pd.DataFrame, ended: Array, registry: Registry, gsd_m: float) -> pd.Series:
    """The stations' numbers, with new ones for the parts that a repair has cut off."""
    parts, numbers = repairs.severed(known, gsd_m), known["number"].copy()
    cut, taken = parts >= 0, np.union1d(numbers, ended)
    numbers[cut] = registry.numbers_for(
        xy(known)[cut], parts[cut], taken, 2 * SAME_PLACE_PX * gsd_m
    )
    return numbers


def next_epoch(
    before: Tables, visit: EpochInputs, look: Look, cracks: Registry, areas: Registry
) -> Tables:
    """The tables that `nothing_known` starts, brought up to date, and this survey's rows."""
    first, gsd_m = look(visit.stations, None), visit.gsd_m
    known = carried(before["known"], first.blocks, gsd_m)
    today = judged(visit, first, look, known)
    away = KDTree(xy(today)).query(xy(known))[0]
    unseen = away > SAME_PLACE_PX * np.maximum(known["gsd_m"].to_numpy(), gsd_m)
    identities = identify(today, known, unseen, before["ended"]["number"].to_numpy(), cracks, gsd_m)
    today["number"] = identities.numbers
    known["number"] = known["number"].replace(identities.joins)
    joins = pd.DataFrame(list(identities.joins.items()), columns=["parent", "number"], dtype=int)
    ended = np.append(before["ended"]["number"], joins["parent"])

    coverage = ground.coverage(visit.footprint, first.blocks, gsd_m)
    missing = repairs.covered(select_stations(known, unseen), first.blocks, visit)
    missing["hidden"] = ~shapely.contains_xy(coverage["seen"], *xy(missing).T)
    untraced = ~missing["number"].isin(today["number"])
    missing["current"] &= missing["hidden"] | untraced

    known = remembered(today, missing, visit)
    numbers = split(known, ended, cracks, gsd_m)
    splits = pd.DataFrame({"parent": known["number"], "number": numbers}).query("parent != number")
    known["number"], today["number"] = numbers, numbers.to_numpy()[: len(today)]

    status = rows.statuses(today, first_survey=not visit.earlier_dates)
    lost = select_stations(missing, untraced & missing["current"])
    distress, known_areas = distress_areas(visit, before["known_areas"], today, areas)
    return {
        "known": known,
        "ended": pd.DataFrame({"number": ended}),
        "known_areas": known_areas,
        **rows.change_rows(today, status, visit),
        "observations": rows.observations(today, status, lost, visit),
        "distress_areas": distress,
        "detections": visit.boxes.assign(number=rows.box_owners(visit.boxes, today)),
        "coverage": ground.coverage_rows(coverage),
        "movement": ground.movement(first.blocks, visit),
        "lineage": pd.concat(
            [joins.assign(event="join"), splits.drop_duplicates().assign(event="split")]
        ),
    }
