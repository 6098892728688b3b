"""Everything but growth that can differ between two visits, and how often it is drawn."""

from collections.abc import Callable, Collection

import numpy as np

from crackgeo.ml.simulation.pairs import camera, light, litter, weather
from crackgeo.ml.simulation.pairs.day import Day

Difference = Callable[[Day, np.random.Generator], None]

# In the order in which they come to lie on the ground. The numbers are chances per date.
FAMILIES: dict[str, dict[Difference, float]] = {
    "water": {
        weather.damp_margins: 0.3,
        weather.pale_margins: 0.03,
        weather.damp_patches: 0.1,
        weather.trickle: 0.04,
        weather.puddles: 0.015,
    },
    "marks": {litter.tyre_marks: 0.06, litter.paint_or_scratch: 0.04, litter.road_marking: 0.015},
    "drifts": {weather.snow_or_sand: 0.02},
    "litter": {
        litter.weeds_in_cracks: 0.02,
        litter.straw: 0.04,
        litter.leaves_or_stones: 0.1,
        litter.twigs: 0.2,
    },
    "cables": {litter.cable: 0.05},
    "shadows": {
        light.bare_tree_shadow: 0.22,
        light.wire_shadows: 0.1,
        light.fence_shadow: 0.02,
        light.broad_shadow: 0.16,
        light.uneven_light: 0.4,
    },
    "mosaic": {camera.seam: 0.05, camera.edge_of_survey: 0.015},
}


def add_differences(day: Day, rng: np.random.Generator, without: Collection[str] = ()) -> None:
    """Alter one date at random, with all the `FAMILIES` but those named in `without`."""
    for family, differences in FAMILIES.items():
        for alter, chance in differences.items():
            if family not in without and rng.random() < chance:
                alter(day, rng)
