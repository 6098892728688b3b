"""Tie points: places that were recognised both in the site's frame and in a survey's own."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import shapely

from crackgeo.core.arrays import Mask, Points


@dataclass(frozen=True)
class TiePoints:
    """The ground at `site_m` in the site's frame lies at `site_m + shifts_m` in the survey's."""

    site_m: Points  # (n, 2)
    shifts_m: Points  # (n, 2)

    @classmethod
    def empty(cls) -> "TiePoints":
        return cls(np.empty((0, 2)), np.empty((0, 2)))

    @classmethod
    def concatenate(cls, parts: Iterable["TiePoints"]) -> "TiePoints":
        parts = [cls.empty(), *parts]
        return cls(
            np.concatenate([part.site_m for part in parts]),
            np.concatenate([part.shifts_m for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.site_m)

    def __getitem__(self, chosen: Mask) -> "TiePoints":
        return TiePoints(self.site_m[chosen], self.shifts_m[chosen])

    def within(self, ground: shapely.Geometry | None) -> "TiePoints":
        """Keep the points that lie on `ground`, or all of them if it is None."""
        return self if ground is None else self[shapely.contains_xy(ground, *self.site_m.T)]
