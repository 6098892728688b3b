"""What one survey brings to the history."""

import datetime as dt
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crackgeo.catalog.sites import Ltccd, Surface
from crackgeo.core.arrays import Array


@dataclass(frozen=True)
class EpochInputs:
    """A `time` anywhere in this package counts in `earlier_dates`, and is -1 for none."""

    stations: pd.DataFrame
    boxes: gpd.GeoDataFrame
    footprint: shapely.Geometry
    date: dt.date
    gsd_m: float
    alignment_error_m: float
    movement_limit_m: float | None  # None where movement is not measured
    earlier_dates: list[dt.date]
    earlier_gsds_m: list[float]
    surface: Surface
    rules: Ltccd

    @property
    def time(self) -> int:
        return len(self.earlier_dates)

    def dates_of(self, times: pd.Series) -> Array:
        dates = np.array([*self.earlier_dates, self.date, None], "datetime64[s]")
        return np.asarray(dates[times.fillna(-1).to_numpy(int)])

    def days_since(self, times: pd.Series) -> Array:
        """NaN for the same day, over which there is no rate."""
        days = (pd.Timestamp(self.date) - pd.DatetimeIndex(self.dates_of(times))).days
        return np.where(days > 0, days, np.nan)
