"""The ledger of events, and the check that each later survey makes of the changes reported."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crackgeo.change.growth import LIKELY, ON_LINE_PX
from crackgeo.change.schema import LEDGER, NO_NUMBER, REPORTED, EpochInputs
from crackgeo.vectorize.stations import select_stations, xy

CHANGE = ["number", "epoch"]  # the columns that name a change
MIN_GONE = 0.3


def check_reported(
    reported: pd.DataFrame, today: pd.DataFrame, marks: pd.DataFrame, gsd_m: float
) -> pd.Series:
    """The new `state` of each reported station. `marks` has a row for each, from `marks_at`.

    A change is withdrawn only if this survey shows most of it gone, and not merely fails to find
    it. A widening is gone if the crack is nearer its width before than the width reported.
    """
    away_m, nearest = KDTree(xy(today)).query(xy(reported), distance_upper_bound=ON_LINE_PX * gsd_m)
    is_traced, is_widening = np.isfinite(away_m), reported["base_width_mm"].notna()
    width_mm = np.append(today["width_mm"].mask(today["sealed"]), np.nan)[nearest]
    midway_mm = (reported["width_mm"] + reported["base_width_mm"]) / 2
    there = (marks["old"] > np.maximum(marks["gone"], LIKELY)) | (is_traced & (marks["gone"] == 0))
    gone = (marks["gone"] > np.maximum(marks["old"], MIN_GONE)) & (marks["sealed"] < LIKELY)
    votes = pd.DataFrame(
        {
            "seen_again": there.mask(is_widening, width_mm > midway_mm),
            "withdrawn": gone.mask(is_widening, width_mm <= midway_mm),
        },
        dtype=float,
    )
    shares = votes.groupby([reported[name] for name in CHANGE]).transform("mean")
    # A crack that one later survey has confirmed is real, even if dust then fills it.
    is_decided = (reported["state"] == "unchecked") & (shares.max(axis=1) > 0.5)
    verdict = np.where(shares["withdrawn"] > 0.5, "withdrawn", "seen_again")
    return reported["state"].mask(is_decided, verdict)


def newly_reported(today: pd.DataFrame, epoch: int) -> pd.DataFrame:
    changed = select_stations(today, today["added"] | today["wider"])
    before_mm = changed["base_width_mm"].where(changed["wider"])
    return changed.assign(epoch=epoch, base_width_mm=before_mm, state="unchecked")[list(REPORTED)]


def record_events(
    today: pd.DataFrame,
    status: pd.Series,
    checked: pd.DataFrame,
    repaired: pd.DataFrame,
    lineage: pd.DataFrame,
    inputs: EpochInputs,
) -> pd.DataFrame:
    """This survey's rows of the `LEDGER`.

    `checked` are the reported stations whose state it decided, and `repaired` the known ones that
    it found repaired.
    """
    is_new = today["number"].map(status) == "new"
    growth = np.select(
        [is_new & today["added"], today["added"], today["wider"]],
        ["appeared", "grew", "widened"],
        "",
    )
    stations = [
        today.assign(event=growth, epoch=inputs.epoch)[growth != ""],
        repaired.assign(event="repaired", epoch=inputs.epoch),
        checked.assign(event=checked["state"]),
    ]
    lines = pd.concat([some[["event", *CHANGE, "step_m"]] for some in stations])
    events = lines.groupby(["event", *CHANGE], as_index=False).agg(length_m=("step_m", "sum"))
    both = [events.assign(parent=NO_NUMBER), lineage.assign(epoch=inputs.epoch, length_m=0.0)]
    return pd.concat(both, ignore_index=True)[list(LEDGER)].astype(LEDGER)
