"""Lasting ids. The registry only grows, so an id is never given to anything else."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crackgeo.core.arrays import Array, Points
from crackgeo.core.files import atomically

MIN_SHARED_POINTS = 3


class Registry:
    """Remembers where each number was first given, to give it again when history is rebuilt."""

    def __init__(self, path: Path) -> None:
        self.path = path
        empty = pd.DataFrame({"x": [], "y": [], "number": np.empty(0, int)})
        self.places = pd.read_parquet(path) if path.exists() else empty

    def numbers_for(self, points: Points, owners: Array, taken: Array, reach_m: float) -> Array:
        """A number for each point, the same for all points of one owner."""
        free = self.places[~self.places["number"].isin(taken)]
        away, nearest = KDTree(free[["x", "y"]]).query(points, distance_upper_bound=reach_m)
        near = np.isfinite(away)
        votes = pd.DataFrame(
            {"number": free["number"].to_numpy()[nearest[near]], "owner": owners[near]}
        )
        counts = votes.value_counts().sort_index()
        given: dict[int, int] = {}
        used = set()
        for number, owner in counts[counts >= MIN_SHARED_POINTS].index:  # oldest first
            if owner not in given and number not in used:
                given[owner] = number
                used.add(number)

        first = int(self.places["number"].to_numpy().max(initial=0)) + 1
        unnamed = [owner for owner in pd.unique(owners) if owner not in given]
        given |= {owner: first + count for count, owner in enumerate(unnamed)}
        numbers: Array = pd.Series(owners).map(given).to_numpy(int)
        if unnamed:
            places = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "number": numbers})
            self.places = pd.concat([self.places, places[numbers >= first]], ignore_index=True)
            with atomically(self.path) as draft:
                self.places.to_parquet(draft)
        return numbers
