"""Batches from photos with boxes: each mosaic from one view, and drone views at every bearing."""

from collections import Counter

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Image
from crackgeo.ml.datasets.examples import Box, Example
from crackgeo.ml.datasets.moving import transform_boxes
from crackgeo.ml.networks.weights import Card
from crackgeo.ml.training.batches import Crops, box_batch, oriented_row, recolour

VIEWS = ("ground", "drone")
GROUND_SHARE = 0.4
SLANTED_SHARE = 0.3
RARE_SHARE = 0.3


def chances(examples: list[Example]) -> Array:
    """A photo with a rare class, such as a pothole, is drawn more often."""
    labels = [{box.label for box in example.boxes or []} for example in examples]
    photos = Counter(label for some in labels for label in some)
    rarest = np.array([min((photos[label] for label in some), default=np.inf) for some in labels])
    weights = np.sqrt(RARE_SHARE * len(examples) / rarest).clip(1)
    return np.asarray(weights / weights.sum())


class PhotoBoxes:
    def __init__(self, examples: list[Example], card: Card, crops: Crops) -> None:
        boxed = [example for example in examples if example.boxes is not None]
        self.by_view = [[e for e in boxed if e.kind == view] for view in VIEWS]
        self.chances = [chances(pool) if pool else None for pool in self.by_view]
        self.card, self.crops, self.oriented = card, crops, card.oriented
        # A fixed split keeps tensor shapes, and so the CPU's compiled kernels, the same.
        share = GROUND_SHARE if all(self.by_view) else float(bool(self.by_view[0]))
        self.views = (np.arange(crops.per_batch) >= share * crops.per_batch).astype(np.int64)

    def crop(self, view: int, size_px: Array, rng: np.random.Generator) -> tuple[Image, list[Box]]:
        """Resampled once, because each resampling fades a hairline, and mostly around a box."""
        example = self.by_view[view][rng.choice(len(self.by_view[view]), p=self.chances[view])]
        photo, zoom = example.image(), self.card.zoom * rng.uniform(0.72, 1.28)
        degrees = 0.0
        if VIEWS[view] == "drone":
            slanted = rng.random() < SLANTED_SHARE
            degrees = rng.uniform(0, 360) if slanted else 90.0 * rng.integers(4)
        whole = np.array(photo.shape[1::-1])
        centre = whole * rng.random(2)
        if example.boxes and rng.random() < 0.85:
            middle = example.boxes[rng.integers(len(example.boxes))].bounds_px.mean(axis=0)
            centre = middle + size_px / zoom * rng.uniform(-0.3, 0.3, 2)
        margin = np.minimum(size_px.mean() / zoom / 2, whole / 2)
        centre = centre.clip(margin, whole - margin) + rng.uniform(-20, 20, 2)
        matrix: Array = cv2.getRotationMatrix2D(centre.tolist(), degrees, zoom)
        matrix[:, 2] += size_px / 2 - centre
        if rng.random() < 0.5:
            matrix[0] = (0, 0, size_px[0] - 1) - matrix[0]
        image = cv2.warpAffine(photo, matrix, size_px.tolist(), borderValue=(114, 114, 114))
        return recolour(image, rng), transform_boxes(
            example.boxes or [], matrix, size_px, self.oriented
        )

    def mosaic(self, view: int, side_px: int, rng: np.random.Generator) -> tuple[Image, list[Box]]:
        canvas, boxes = np.empty((side_px, side_px, 3), np.uint8), []
        col, row = (side_px * rng.uniform(0.3, 0.7, 2)).astype(int)
        for top, bottom in (0, row), (row, side_px):
            for left, right in (0, col), (col, side_px):
                image, some = self.crop(view, np.array([right - left, bottom - top]), rng)
                canvas[top:bottom, left:right] = image
                boxes += [Box(box.label, box.outline_px + (left, top)) for box in some]
        return canvas, boxes

    def row(self, box: Box) -> list[float]:
        upright = [*box.bounds_px.mean(axis=0), *np.ptp(box.bounds_px, axis=0)]
        shape = oriented_row(box.outline_px) if self.oriented else upright
        return [self.card.classes.index(box.label), *shape]

    def __call__(self, rng: np.random.Generator, done: float) -> dict[str, Array]:
        early, side_px = done < self.crops.last_stage, self.crops.side_px
        side_px = side_px if early else 32 * round(self.crops.last_growth * side_px / 32)
        drawn = []
        for view in self.views:
            if early and rng.random() < self.crops.mosaic_share:
                image, boxes = self.mosaic(view, side_px, rng)
            else:
                image, boxes = self.crop(view, np.array([side_px, side_px]), rng)
            rows = np.reshape([self.row(box) for box in boxes], (-1, 5 + self.oriented))
            drawn.append((image, rows))
        return {**box_batch(drawn), "view": self.views}
