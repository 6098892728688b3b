"""What every network's batches share."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Image

FRESH_SHARE = 0.35
REMEMBERED = 4000

Sampler = Callable[[np.random.Generator, float], dict[str, Array]]
"""Draws a batch, given the share of the training that is done. `img` is uint8, channels last."""


@dataclass(frozen=True)
class Crops:
    """The size and makeup of a network's batches."""

    side_px: int
    per_batch: int = 16
    mosaic_share: float = 0.2
    last_stage: float = 0.85  # from this share of the training on, there are no mosaics
    last_growth: float = 1.3  # and crops are this much larger, to hold long cracks whole


class Replay:
    """Recent crops, each reused since simulating one costs as much as learning from it."""

    def __init__(self, fresh: Callable[[np.random.Generator], Array], per_batch: int) -> None:
        self.fresh, self.per_batch = fresh, per_batch
        self.recent: deque[Array] = deque(maxlen=REMEMBERED)

    def __call__(self, rng: np.random.Generator) -> Array:
        """Return a batch of crops, each turned, flipped and recoloured anew. RGB comes first."""
        wanted = max(round(FRESH_SHARE * self.per_batch), 10 * self.per_batch - len(self.recent))
        self.recent.extend(self.fresh(rng) for _ in range(wanted))
        crops = np.stack(
            [
                np.rot90(self.recent[pick], int(rng.integers(4)))[:: rng.choice([-1, 1])]
                for pick in rng.integers(len(self.recent), size=self.per_batch)
            ]
        )
        for crop in crops:
            crop[..., :3] = recolour(np.ascontiguousarray(crop[..., :3]), rng)
        return crops


def recolour(image: Image, rng: np.random.Generator) -> Image:
    """Change an image's gamma, brightness and colour balance at random."""
    levels = np.linspace(0, 1, 256)[:, None] ** rng.uniform(0.75, 1.3)
    levels = 255 * levels * rng.uniform(0.75, 1.25) * rng.uniform(0.95, 1.05, 3)
    return cv2.LUT(image, levels.clip(0, 255).astype(np.uint8)[None])


def oriented_row(outline_px: Array) -> list[float]:
    """Return an outline's centre, size and angle, the last in the range of Ultralytics' head."""
    centre, (long, short), degrees = cv2.minAreaRect(outline_px.astype(np.float32))
    if short > long:
        long, short, degrees = short, long, degrees + 90
    return [*centre, long, short, np.radians((degrees + 45) % 180 - 45)]


def box_batch(drawn: list[tuple[Image, Array]]) -> dict[str, Array]:
    """Stack images and their rows of class and box, under the names that Ultralytics reads."""
    rows = np.concatenate([boxes for _, boxes in drawn]).astype(np.float32)
    owners = np.repeat(np.arange(len(drawn), dtype=np.float32), [len(b) for _, b in drawn])
    images = np.stack([image for image, _ in drawn])
    rows[:, 1:5] /= images.shape[1]
    return {"img": images, "batch_idx": owners, "cls": rows[:, 0], "bboxes": rows[:, 1:]}
