"""Set today's stations against the history: which are added, which wider, and which sealed."""

import numpy as np
import pandas as pd

from crackgeo.change import ground, width_model
from crackgeo.change.growth import (
    LIKELY,
    MIN_GROWTH_PX,
    SAME_GROWTH_PX,
    UNLIKELY,
    find_slow_growth,
    smooth_along,
    splice_growth,
    summarise_looks,
)
from crackgeo.change.linking import link
from crackgeo.change.repairs import is_sealed, is_tar_band
from crackgeo.change.schema import BASES, NO_NUMBER, EpochInputs, Evidence
from crackgeo.change.widening import find_widening
from crackgeo.vectorize.stations import cluster_points, select_stations, xy


def add_limits(stations: pd.DataFrame, blocks: pd.DataFrame, inputs: EpochInputs) -> pd.DataFrame:
    """Each station's `position_limit_mm`, and its `length_limit_m`: the least growth reported."""
    position_m = ground.position_limits_m(stations, blocks, inputs)
    # NO_EPOCH is -1, and so picks the zero at the end.
    coarser_m = np.fmax(np.append(inputs.earlier_gsds_m, 0)[stations["last_visible"]], inputs.gsd_m)
    return stations.assign(
        position_limit_mm=1000 * position_m,
        length_limit_m=np.maximum(MIN_GROWTH_PX * coarser_m, 3 * position_m),
    )


def drop_lookalikes(today: pd.DataFrame) -> pd.DataFrame:
    """Leave out unknown lines that the tracer took for cracks, but the pair of dates does not."""
    p_crack = (today["p_old"] + today["p_added"]).fillna(1)
    p_crack = p_crack.mask((today["number"] != NO_NUMBER) | (today["confidence"] > 0), 1)
    return select_stations(today, p_crack.groupby(today["crack"]).transform("mean") > UNLIKELY)


def drop_scraps(today: pd.DataFrame, changed: pd.Series, gsd_m: float) -> pd.Series:
    """The changed stations, without any that a repair has left in a piece under the limit."""
    lines = today[changed]
    pieces = lines.groupby(cluster_points(xy(lines), SAME_GROWTH_PX * gsd_m))
    is_long = pieces["step_m"].transform("sum") >= pieces["length_limit_m"].transform("mean")
    return is_long.reindex(today.index, fill_value=False).astype(bool)


def add_past(today: pd.DataFrame, known: pd.DataFrame, inputs: EpochInputs) -> pd.DataFrame:
    """Each station's `number`, and what the history held in its place."""
    links = link(today, known, inputs.gsd_m, inputs.rules.delta)
    twins = known.reset_index(drop=True).reindex(links.twin).set_axis(today.index)
    today = today.assign(
        **twins[BASES],
        number=links.number,
        gsd_m=inputs.gsd_m,
        last_width_mm=twins["width_mm"],
        was_clear=twins["clear"].eq(True),
        was_repaired=twins["repaired"].eq(True),
    )
    if inputs.rules.pde:
        today["width_mm"] = width_model.regularise_widths(
            today, inputs.days_since(today["last_visible"])
        )
    return today


def decide(
    evidence: Evidence, inputs: EpochInputs, known: pd.DataFrame, reported: pd.DataFrame
) -> pd.DataFrame:
    """Today's stations, with their past, their limits, and `added`, `wider` and `sealed`.

    `number` is the known crack that a station lies on, or NO_NUMBER. `last_visible` is the last
    epoch that showed its ground or, for slow growth, showed it uncracked. `since` is the epoch that
    its change is counted from.
    """
    gsd_m, looks = inputs.gsd_m, evidence.looks
    stations = add_limits(summarise_looks(evidence, gsd_m), evidence.blocks, inputs)
    today = drop_lookalikes(add_past(splice_growth(stations, known, gsd_m), known, inputs))
    today[["confidence", "last_visible"]] = find_slow_growth(today, looks, known, reported, gsd_m)

    def steady(column: pd.Series) -> pd.Series:
        return smooth_along(today, column)

    # A hairline that opens is a widening if it was on record, and otherwise is added line.
    grown, was_known = today["confidence"] > 0, steady(today["was_clear"]) > LIKELY
    opened = grown & was_known & (steady(today["p_opened"] - today["p_added"]) > UNLIKELY)
    today = today.assign(**find_widening(today, gsd_m, inputs.rules))
    p_opening = steady(today["p_ever_opened"]).mask(today["parted"], 1 - UNLIKELY).fillna(LIKELY)
    today["confidence"] = np.fmax(today["confidence"], p_opening.clip(LIKELY) * today["wider"])
    still_repaired = today["was_repaired"] & ~(steady(today["p_old"]) > 1 - UNLIKELY)
    today["sealed"] |= still_repaired | is_sealed(today, today["p_sealed"] * ~today["is_stain"])
    today["sealed"] &= ~grown
    if inputs.surface == "pavement":
        today["sealed"] |= is_tar_band(today)
    changed = drop_scraps(today, (grown | today["wider"]) & ~today["sealed"], gsd_m)
    today["added"] = changed & grown & ~opened
    today["wider"] = changed & ~today["added"]
    # Widening is counted from the last reported width, but may all have come since the last look.
    earlier_mm = steady(today["last_width_mm"] - today["base_width_mm"])
    is_slow = today["wider"] & (earlier_mm > today["width_change_mm"] / 4)
    today["since"] = today["base_time"].where(is_slow, today["last_visible"])
    return today.reset_index(drop=True)
