"""Which of today's stations lie on cracks that the history already has."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crackgeo.change import ltccd
from crackgeo.core.arrays import Array
from crackgeo.vectorize.stations import centre_lines, rolling_mean, xy

SAME_PLACE_PX = 4
BOX_PAD_PX = 5


@dataclass(frozen=True)
class Links:
    """Per station of today. Both are -1 where there is none."""

    twin: Array  # the row of the known station in the same place
    number: Array  # the known crack that it is part of


def link(today: pd.DataFrame, known: pd.DataFrame, gsd_m: float, delta: float) -> Links:
    """Lying along a known line links a crack however much it has grown, which no overlap does.

    What is left on both sides is matched by its boxes: a crack whose line has shifted a little.
    """
    away, nearest = KDTree(xy(known)).query(xy(today))
    coarser_m = np.maximum(np.append(known["gsd_m"], 0)[nearest], gsd_m)
    widths_m = (
        np.nan_to_num(rolling_mean(today["path"].to_numpy(), today["width_mm"].to_numpy(), 8))
        / 1000
    )
    twin = np.where(away <= np.maximum(SAME_PLACE_PX * coarser_m, 0.7 * widths_m), nearest, -1)
    number = np.append(known["number"], -1)[twin].astype(int)

    linked_share = pd.Series(twin >= 0, today.index).groupby(today["crack"]).transform("mean")
    found_share = (
        pd.Series(np.isin(np.arange(len(known)), twin), known.index)
        .groupby(known["number"])
        .transform("mean")
    )
    before = centre_lines(known[(found_share < 0.2) & known["current"]], "number", gsd_m)
    after = centre_lines(today[linked_share < 0.2], "crack", gsd_m)
    earlier, later = (
        ltccd.boxes(lines.to_numpy(), BOX_PAD_PX * gsd_m) for lines in (before, after)
    )
    old, new = ltccd.links(earlier, later, gsd_m, delta).T
    by_box = pd.Series(before.index[old], after.index[new]).groupby(level=0).min()
    return Links(
        twin, today["crack"].map(by_box).fillna(pd.Series(number, today.index)).to_numpy(int)
    )
