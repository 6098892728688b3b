"""Lay out the report's small charts of one crack's size over time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class ChartPoint:
    """One measurement. `x`, `y` and `error` are shares of the axes' lengths, from 0 to 1."""

    date: pd.Timestamp
    value: float
    x: float
    y: float
    error: float
    is_joined: bool  # to the point before, which it is unless a survey between had no value


@dataclass(frozen=True)
class Chart:
    """The vertical axis runs from 0 to `top`, and the horizontal one from `first` to `last`."""

    title: str
    top: float
    first: pd.Timestamp
    last: pd.Timestamp
    points: list[ChartPoint]


def round_up(value: float) -> float:
    """Return a round number, such as 2, 40 or 150, that is at least the positive `value`."""
    decade = 10.0 ** np.floor(np.log10(value))
    return float(decade * min(s for s in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if s * decade >= value))


def lay_out_chart(
    title: str, observations: pd.DataFrame, field: str, error_field: str, dates: pd.Series
) -> Chart:
    """Chart a field of one crack's `observations`, on an axis that spans all of `dates`."""
    first, last = dates.min(), dates.max()
    values, errors = observations[field], observations[error_field].fillna(0)
    is_measured = values.notna()
    if not is_measured.any():
        return Chart(title, 0, first, last, [])
    top = round_up((values + errors).max())
    span = max(last - first, pd.Timedelta(days=1))
    points = pd.DataFrame(
        {
            "date": observations["survey_date"],
            "value": values,
            "x": (observations["survey_date"] - first) / span,
            "y": values / top,
            "error": errors.clip(upper=values) / top,
            "is_joined": is_measured.shift(fill_value=False),
        }
    )
    rows = points[is_measured].to_dict("records")
    return Chart(title, top, first, last, [ChartPoint(**row) for row in rows])
