"""How a network is trained: for the shipped weights, on a user's data, or as in the papers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from crackgeo.ml.datasets.examples import Example
from crackgeo.ml.networks.weights import CHANGE_CLASSES, Card
from crackgeo.ml.training.batches import Crops, Sampler
from crackgeo.ml.training.change_pairs import ChangePairs
from crackgeo.ml.training.mask_boxes import MaskBoxes
from crackgeo.ml.training.photo_boxes import PhotoBoxes
from crackgeo.ml.training.tracer_crops import TracerCrops

Optimiser = Literal["muon", "sgd", "adamw"]
WARM_UP_SHARES: dict[Optimiser, float] = {"muon": 0.02, "sgd": 3 / 300, "adamw": 0.02}


def cosine_decay(done: float) -> float:
    """Return the papers' share of the learning rate, which falls from 1 to a hundredth."""
    return 0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2


def late_decay(done: float) -> float:
    """Return a share of the learning rate that holds at 1 at first, and then falls in a line."""
    return min(1.0, 0.02 + 1.6 * (1 - done))


@dataclass(frozen=True)
class Recipe:
    """Everything that fixes a training run, except its examples and its starting weights."""

    card: Card
    sampler: Callable[[list[Example], Card, Crops], Sampler]
    crops: Crops
    steps: int
    learning_rate: float
    optimiser: Optimiser = "muon"
    # If this is not None, a detector trains under `Retention` and keeps these classes.
    kept_classes: tuple[str, ...] | None = None

    def rate_at(self, done: float) -> float:
        """Return the learning rate once the share `done` of the steps is taken."""
        warm_up = (done + 1e-4) / WARM_UP_SHARES[self.optimiser]
        decay = late_decay if self.optimiser == "muon" else cosine_decay
        return self.learning_rate * min(warm_up, decay(done))


@dataclass(frozen=True)
class Preset:
    """The settings that `crackgeo train --preset` names. Without a `zoom`, the start's is kept."""

    crops: dict[str, Crops]  # by network
    epochs: int
    learning_rate: float
    optimiser: Optimiser
    zoom: float | None = None


def paper_crops(plain_epochs: int) -> dict[str, Crops]:
    """Return the papers' batches: mosaics of 640 px, but none in the last of their 300 epochs."""
    crops = Crops(640, mosaic_share=1, last_stage=(300 - plain_epochs) / 300, last_growth=1)
    return {"vcdh": crops, "lcfnet": crops}


FINE_TUNING_CROPS = {
    "tracer": Crops(192),
    "vcdh": Crops(320),
    "lcfnet": Crops(256),
    "change": Crops(160, per_batch=12),
}
PRESETS = {
    "fine-tune": Preset(FINE_TUNING_CROPS, 30, 0.001, "muon"),
    "vcdh-paper": Preset(paper_crops(10), 300, 0.01, "sgd", 640 / 512),
    "lcfnet-paper": Preset(paper_crops(50), 300, 0.001, "adamw", 640 / 512),
}
TRACER = Card("tracer", ["crack"], threshold=0.5, zoom=1.0)
VCDH = Card(
    "vcdh", ["D00", "D10", "D20", "D40", "Repair"], 0.25, zoom=0.8125, gsd_mm=6.0, normalised=True
)
LCFNET = Card(
    "lcfnet", ["crack"], threshold=0.25, zoom=0.625, gsd_mm=6.0, oriented=True, equivariant=True
)
CHANGE = Card("change", list(CHANGE_CLASSES), threshold=0.5, zoom=1.0)
RECIPES = {
    "change": Recipe(CHANGE, ChangePairs, Crops(160, per_batch=12), 16000, 0.003),
    "tracer": Recipe(TRACER, TracerCrops, Crops(192), 4000, 0.004),
    "vcdh": Recipe(VCDH, PhotoBoxes, Crops(320, last_stage=0.75), 8000, 0.003),
    "lcfnet": Recipe(LCFNET, MaskBoxes, Crops(256), 2000, 0.003),
}
