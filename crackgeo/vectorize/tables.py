"""The two tables that describe a survey's cracks, with their columns and units.

`Ridges` has a row for each pixel on the centre line of a trace, in no particular order.

`Stations` has a row for each point along a centre line, about `stations.SPACING_PX` apart. Its
order matters: the rows of one unbranched stretch share a `path` number, and follow each other along
it. So filter it with `stations.select_stations`, which starts a new path after each gap.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

Ridges: TypeAlias = pd.DataFrame  # has the `RIDGE_COLUMNS`
Stations: TypeAlias = pd.DataFrame  # has the `TRACED_COLUMNS`, and later the `STATION_COLUMNS`


class Column(NamedTuple):
    """The declaration of one column. Its unit is in its name or its meaning."""

    dtype: type  # of any width
    meaning: str


RIDGE_COLUMNS = {
    "col": Column(int, "The pixel's column."),
    "row": Column(int, "The pixel's row."),
    "d_col": Column(float, "Pixels to the right, from the pixel to the middle of the crack."),
    "d_row": Column(float, "Pixels downwards, from the pixel to the middle of the crack."),
    "score": Column(float, "The tracer's probability, or 0 along the edge of a shadow."),
    "width_px": Column(float, "The crack's width at half its depth; NaN if it cannot be measured."),
    "darkness_px": Column(float, "The width of pure black that would be as dark; NaN likewise."),
    "breadth_px": Column(float, "The breadth of the trace, which is more than the crack's width."),
}

TRACED_COLUMNS = {
    "x": Column(float, "Metres east, in the site's CRS."),
    "y": Column(float, "Metres north, in the site's CRS."),
    "path": Column(int, "The number of the unbranched stretch of line that the station is on."),
    "step_m": Column(float, "The length of line that the station stands for."),
    "score": Column(float, "The nearest ridge's score, or 0 on a bridge over a gap."),
    "width_mm": Column(float, "The nearest ridge's width; NaN if unmeasured, bridged or sealed."),
    "darkness_mm": Column(float, "The nearest ridge's darkness; NaN likewise."),
}

STATION_COLUMNS = TRACED_COLUMNS | {
    "box_score": Column(float, "The best score of the crack boxes that hold the station, or 0."),
    "sealed": Column(bool, "Whether a sure box of a repair holds the station."),
    "clear": Column(bool, "Whether the tracer is sure of this stretch of the line."),
    "crack": Column(int, "The number of the station's crack, within this survey alone."),
}


def empty_table(columns: dict[str, Column]) -> pd.DataFrame:
    """Return a table of these columns that has no rows."""
    return pd.DataFrame({name: np.empty(0, column.dtype) for name, column in columns.items()})
