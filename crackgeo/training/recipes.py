"""How each shipped network is trained."""

from collections.abc import Callable
from dataclasses import dataclass

from crackgeo.models.weights import Card
from crackgeo.training.loop import Sampler, Schedule
from crackgeo.training.pavement_boxes import PavementBoxes
from crackgeo.training.shards import Example
from crackgeo.training.slope_boxes import SLOPE_CLASSES, SlopeBoxes
from crackgeo.training.sources import PAVEMENT_CLASSES
from crackgeo.training.tracer_crops import TracerCrops


@dataclass(frozen=True)
class Recipe:
    card: Card
    sampler: Callable[[list[Example], int, int], Sampler]
    side_px: int
    schedule: Schedule


RECIPES = {
    "tracer": Recipe(Card("tracer", ["crack"], 0.5, 1.0), TracerCrops, 192, Schedule(4000, 0.004)),
    "vcdh": Recipe(
        Card("vcdh", list(PAVEMENT_CLASSES), 0.25, 0.625), PavementBoxes, 320, Schedule(8000, 0.003)
    ),
    "lcfnet": Recipe(
        Card("lcfnet", list(SLOPE_CLASSES), 0.25, 0.625), SlopeBoxes, 256, Schedule(2000, 0.003)
    ),
}
