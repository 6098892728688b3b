"""A new baseline in the same history, for the first survey after the surface was renewed."""

from collections.abc import Callable

import geopandas as gpd
import numpy as np
import pandas as pd

from crackgeo.change.history import nothing_known
from crackgeo.change.schema import Tables
from crackgeo.vectorize.measures import measure_cracks
from crackgeo.vectorize.stations import select_stations


def new_baseline(before: Tables, first_epoch: Callable[[Tables], Tables]) -> Tables:
    """Return the epoch in which every known crack is `repaired`, and the survey's are `baseline`.

    `before` is the last epoch of the old surface. `first_epoch` is `next_epoch` for this survey
    with no earlier ones. The old cracks' numbers end here, so a crack that comes through the new
    surface in the same place gets a number of its own and none of the old one's reviews.
    """
    known = before["known"]
    ended = pd.DataFrame({"number": np.union1d(before["ended"]["number"], known["number"])})
    epoch = first_epoch(nothing_known() | {"ended": ended})
    covered = measure_cracks(select_stations(known, known["current"]), "number")
    repaired = covered[["number", "geometry"]].assign(status="repaired")
    observations = pd.concat([epoch["observations"], repaired], ignore_index=True)
    return epoch | {"observations": gpd.GeoDataFrame(observations)}
