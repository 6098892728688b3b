"""The tables of a site's history. An *epoch* is a survey's place in date order, counted from 0."""

import datetime as dt
from dataclasses import dataclass
from typing import TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crackgeo.catalog.sites import Ltccd, Surface
from crackgeo.core.arrays import Array

Tables: TypeAlias = dict[str, pd.DataFrame]
Columns: TypeAlias = dict[str, type]

NO_EPOCH = NO_NUMBER = -1
# Every table of stations has these. See `crackgeo.vectorize.stations`.
LINE: Columns = dict.fromkeys(["x", "y", "z", "step_m", "width_mm"], float) | {"path": int}
# A station's state when its width was last reported. Widening is counted from it.
# `base_time` is the epoch of that report.
BASES = ["base_width_mm", "base_darkness_mm", "base_gsd_m", "base_time"]

KNOWN: Columns = LINE | {
    **dict.fromkeys(["gsd_m", *BASES], float),
    "number": int,  # of its crack
    "covered_at": int,  # the epoch in which something came to lie on it, or NO_EPOCH
    "current": bool,  # it is part of the crack as last known, not a trace that came and went
    "clear": bool,  # the line is beyond doubt
    "repaired": bool,
}
REPORTED: Columns = LINE | {  # the stations of each change, kept so that later surveys can check it
    "gsd_m": float,
    "number": int,  # of its crack, when it was reported
    "epoch": int,  # in which it was reported
    "base_width_mm": float,  # the width before, if it widened. NaN if it was added
    "state": str,  # unchecked, seen_again or withdrawn
}
LOOKS: Columns = {  # a row per station and earlier survey that shows its ground
    "station": int,  # the row of `Evidence.stations`
    "epoch": int,
    **dict.fromkeys(["added", "old", "opened", "sealed"], float),  # the network's probabilities
}
# Points on a lattice, wherever the network marks one of these since the last survey to show it.
MARKS: Columns = dict.fromkeys(["x", "y", "old", "gone", "sealed"], float)
BLOCKS: Columns = {  # a row per square of ground that an earlier survey flew too
    **dict.fromkeys(["x", "y", "east_m", "north_m"], float),  # its centre, and how far it moved
    "since": int,  # the epoch that it was compared with
    "matched": bool,  # both show the same ground, and nothing hides it
}
LEDGER: Columns = {  # a row per event
    "event": str,  # appeared, grew, widened, join, split, repaired, seen_again or withdrawn
    "number": int,  # of the crack
    "parent": int,  # the crack that a join ended or a split came from, or NO_NUMBER
    "epoch": int,  # of the event or, for seen_again and withdrawn, of the change that it is about
    "length_m": float,  # of the line concerned
}


def empty_table(columns: Columns) -> pd.DataFrame:
    return pd.DataFrame({name: np.empty(0, kind) for name, kind in columns.items()})


def stack_lines(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Two tables of stations as one, with their paths kept apart."""
    second = second.assign(path=second["path"] + first["path"].to_numpy().max(initial=0) + 1)
    return pd.concat([first, second], ignore_index=True)


@dataclass(frozen=True)
class Evidence:
    """All that the imagery says about one survey and those before it. It depends on no rule.

    `stations` are the tracer's, followed by those along what the change network marks as growth,
    which have `from_pair` set. `opening_px` and `shear_px` say how their two sides have moved.
    """

    stations: pd.DataFrame
    looks: pd.DataFrame
    marks: pd.DataFrame
    blocks: pd.DataFrame


@dataclass(frozen=True)
class EpochInputs:
    """The facts about one survey, and the site's settings, that the rules need."""

    boxes: gpd.GeoDataFrame
    footprint: shapely.Geometry
    raised: shapely.Geometry  # the part of it that stands above the ground
    date: dt.date
    gsd_m: float
    alignment_error_m: float
    movement_limit_m: float | None  # None where movement is not measured
    earlier_dates: list[dt.date]
    earlier_gsds_m: list[float]
    surface: Surface
    rules: Ltccd

    @property
    def epoch(self) -> int:
        return len(self.earlier_dates)

    def dates_of(self, epochs: pd.Series) -> Array:
        """Each epoch's date, and NaT for NaN or NO_EPOCH."""
        dates = np.array([*self.earlier_dates, self.date, None], "datetime64[s]")
        return np.asarray(dates[epochs.fillna(NO_EPOCH).to_numpy(int)])

    def days_since(self, epochs: pd.Series) -> Array:
        """NaN for the same day, over which there is no rate."""
        days = (pd.Timestamp(self.date) - pd.DatetimeIndex(self.dates_of(epochs))).days
        return np.where(days > 0, days, np.nan)
