"""How a network is trained: for the shipped weights, on a user's data, or as in the papers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from crackgeo.ml.datasets.examples import Example
from crackgeo.ml.networks.weights import Card
from crackgeo.ml.training.batches import Crops, Sampler
from crackgeo.ml.training.mask_boxes import MaskBoxes
from crackgeo.ml.training.photo_boxes import PhotoBoxes
from crackgeo.ml.training.tracer_crops import TracerCrops

Optimiser = Literal["muon", "sgd", "adamw"]
WARM_UP_SHARE = 0.02
DECAYS: dict[Optimiser, Callable[[float], float]] = {
    "muon": lambda done: min(1.0, 0.02 + 1.6 * (1 - done)),
    "sgd": lambda done: 1 - 0.99 * done,
    "adamw": lambda done: 0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2,
}


@dataclass(frozen=True)
class Recipe:
    card: Card
    sampler: Callable[[list[Example], Card, Crops], Sampler]
    crops: Crops
    steps: int
    learning_rate: float
    optimiser: Optimiser = "muon"

    def rate_at(self, done: float) -> float:
        return self.learning_rate * min((done + 1e-4) / WARM_UP_SHARE, DECAYS[self.optimiser](done))


@dataclass(frozen=True)
class Preset:
    """What a recipe fixes whatever the data. Without `zoom`, the start's is kept."""

    crops: Crops
    epochs: int
    learning_rate: float
    optimiser: Optimiser
    zoom: float | None = None


PRESETS = {
    "fine-tune": Preset(Crops(320), 30, 0.001, "muon"),
    "vcdh-paper": Preset(Crops(640, 16, 1, 290 / 300, 1), 300, 0.01, "sgd", 640 / 512),
    "lcfnet-paper": Preset(Crops(640, 16, 1, 250 / 300, 1), 300, 0.001, "adamw", 640 / 512),
}
TRACER = Card("tracer", ["crack"], threshold=0.5, zoom=1.0)
VCDH = Card("vcdh", ["D00", "D10", "D20", "D40", "Repair"], 0.25, zoom=0.8125, gsd_mm=6.0)
LCFNET = Card("lcfnet", ["crack"], threshold=0.25, zoom=0.625, gsd_mm=6.0, oriented=True)
RECIPES = {
    "tracer": Recipe(TRACER, TracerCrops, Crops(192), 4000, 0.004),
    "vcdh": Recipe(VCDH, PhotoBoxes, Crops(320), 8000, 0.003),
    "lcfnet": Recipe(LCFNET, MaskBoxes, Crops(256), 2000, 0.003),
}
