"""One epoch of a site's history: from what was known before it and its evidence, to its rows."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from crackgeo.change import ground, ledger, repairs, rows
from crackgeo.change.decide import decide
from crackgeo.change.distress import distress_areas
from crackgeo.change.growth import LIKELY, ON_LINE_PX, near
from crackgeo.change.identity import identify
from crackgeo.change.linking import SAME_PLACE_PX
from crackgeo.change.registry import Registry
from crackgeo.change.schema import (
    BASES,
    KNOWN,
    NO_EPOCH,
    NO_NUMBER,
    REPORTED,
    EpochInputs,
    Evidence,
    Tables,
    empty_table,
    stack_lines,
)
from crackgeo.core.arrays import Array
from crackgeo.vectorize.stations import select_stations, xy


def nothing_known() -> Tables:
    """The tables that each epoch hands on to the next, as they are before the first."""
    ended = empty_table({"number": int})
    return {
        "known": empty_table(KNOWN),
        "reported": empty_table(REPORTED),
        "ended": ended,
        "known_areas": gpd.GeoDataFrame(ended, geometry=[]),
    }


def update_known(today: pd.DataFrame, missing: pd.DataFrame, epoch: int) -> pd.DataFrame:
    """Today's stations, and then the known ones that today does not replace."""
    rebased = today["wider"] | today["added"] | today["sealed"] | today["base_width_mm"].isna()
    today = today.assign(time=epoch, covered_at=NO_EPOCH, current=True, repaired=today["sealed"])
    bases = {name: today[name].mask(rebased, today[name.removeprefix("base_")]) for name in BASES}
    return stack_lines(today.assign(**bases)[list(KNOWN)], missing[list(KNOWN)]).astype(KNOWN)


def split_at_repairs(
    known: pd.DataFrame, growing: Array, ended: Array, registry: Registry, gsd_m: float
) -> pd.Series:
    """The stations' numbers, with new ones for the parts that a repair has cut off."""
    parts, numbers = repairs.find_split_parts(known, growing, gsd_m), known["number"].copy()
    cut, taken = parts != NO_NUMBER, np.union1d(numbers, ended)
    numbers[cut] = registry.numbers_for(
        xy(known)[cut], parts[cut], taken, 2 * SAME_PLACE_PX * gsd_m
    )
    return numbers


def undo_withdrawn(known: pd.DataFrame, withdrawn: pd.DataFrame, gsd_m: float) -> pd.DataFrame:
    """Forget the line that withdrawn changes had added, and any crack that was little else."""
    added = withdrawn[withdrawn["base_width_mm"].isna()]
    is_gone = pd.Series(near(known, added, ON_LINE_PX * gsd_m), known.index)
    left_share = 1 - is_gone.groupby(known["number"]).transform("mean")
    return select_stations(known, ~is_gone & (left_share >= rows.NEW_IF_OLD_SHARE_UNDER))


def next_epoch(
    before: Tables, inputs: EpochInputs, evidence: Evidence, cracks: Registry, areas: Registry
) -> Tables:
    """The tables of `nothing_known`, brought up to date, and this survey's rows of each layer."""
    gsd_m, blocks = inputs.gsd_m, evidence.blocks
    if "reported" not in before:
        # Release 0.1 kept no list of what it had reported, so any line that it knew may have been.
        lines = before["known"].assign(epoch=NO_EPOCH, state="seen_again")
        before = before | {"reported": lines[list(REPORTED)]}
    known, reported = (
        ground.move_with_ground(before[name], blocks, gsd_m) for name in ("known", "reported")
    )
    today = decide(evidence, inputs, known, reported[reported["state"] != "withdrawn"])

    states = ledger.check_reported(
        reported, today, ground.marks_at(reported, evidence.marks, gsd_m), gsd_m
    )
    checked = reported.assign(state=states)[states != reported["state"]]
    numbers_before, known = (
        known["number"],
        undo_withdrawn(known, checked.query("state == 'withdrawn'"), gsd_m),
    )
    ended = np.append(before["ended"]["number"], np.setdiff1d(numbers_before, known["number"]))
    today["number"] = today["number"].where(today["number"].isin(known["number"]), NO_NUMBER)

    away_m = KDTree(xy(today)).query(xy(known))[0]
    untraced = away_m > SAME_PLACE_PX * np.maximum(known["gsd_m"].to_numpy(), gsd_m)
    identities = identify(today, known, untraced, ended, cracks, gsd_m)
    today["number"], known["number"] = identities.numbers, known["number"].replace(identities.joins)
    joins = pd.DataFrame(list(identities.joins.items()), columns=["parent", "number"], dtype=int)
    ended = np.append(ended, joins["parent"])

    coverage = ground.coverage(inputs, blocks)
    missing = select_stations(known, untraced)
    marks = ground.marks_at(missing, evidence.marks, gsd_m)
    was_repaired = pd.concat([today["was_repaired"], missing["repaired"]], ignore_index=True)
    missing = repairs.find_repairs(missing, marks, blocks, inputs)
    missing["hidden"] = ~shapely.contains_xy(coverage["seen"], *xy(missing).T)
    missing["seen"] = marks["old"] > LIKELY  # by the change network, though not by the tracer
    is_lost = ~missing["number"].isin(today["number"])
    missing["current"] &= missing[["hidden", "seen", "repaired"]].any(axis=1) | is_lost

    known = update_known(today, missing, inputs.epoch)
    growing = today["number"][today["added"] | today["wider"]].to_numpy()
    numbers = split_at_repairs(known, growing, ended, cracks, gsd_m)
    splits = pd.DataFrame({"parent": known["number"], "number": numbers}).query("parent != number")
    known["number"], today["number"] = numbers, numbers.to_numpy()[: len(today)]
    lineage = pd.concat(
        [joins.assign(event="join"), splits.drop_duplicates().assign(event="split")]
    )

    status = rows.classify_cracks(today, known, first_survey=not inputs.earlier_dates)
    missing["number"] = numbers.to_numpy()[len(today) :]
    lost = select_stations(missing, ~missing["number"].isin(today["number"]) & missing["current"])
    repaired = known[known["current"] & known["repaired"] & ~was_repaired]
    distress, known_areas = distress_areas(inputs, before["known_areas"], today, areas)
    return {
        "known": known,
        "reported": stack_lines(
            reported.assign(state=states), ledger.newly_reported(today, inputs.epoch)
        ),
        "ended": pd.DataFrame({"number": ended}),
        "known_areas": known_areas,
        "ledger": ledger.record_events(today, status, checked, repaired, lineage, inputs),
        **rows.change_rows(today, status, inputs),
        "observations": rows.observations(today, status, lost, inputs),
        "distress_areas": distress,
        "detections": inputs.boxes.assign(number=rows.box_owners(inputs.boxes, today)),
        "coverage": ground.coverage_rows(coverage),
        "movement": ground.movement(blocks, inputs),
        "lineage": lineage,
    }
