"""Batches for VCDH-Net: each mosaic is drawn from one view, and drone views at every bearing."""

import cv2
import numpy as np

from crackgeo.arrays import Array, Image
from crackgeo.training.shards import Example
from crackgeo.training.sources import PAVEMENT_CLASSES

VIEWS = ("ground", "drone")
MOSAIC_UNTIL = 0.8
ALONG, ACROSS = PAVEMENT_CLASSES.index("D00"), PAVEMENT_CLASSES.index("D10")


def recolour(image: Image, rng: np.random.Generator) -> Image:
    levels = np.linspace(0, 1, 256)[:, None] ** rng.uniform(0.75, 1.3)
    levels = 255 * levels * rng.uniform(0.75, 1.25) * rng.uniform(0.95, 1.05, 3)
    return cv2.LUT(image, levels.clip(0, 255).astype(np.uint8)[None])


def mosaic(examples: list[Example], side_px: int) -> tuple[Image, Array]:
    """One or four photos on a square canvas, with rows of class, left, top, right, bottom."""
    across = round(len(examples) ** 0.5)
    canvas = np.empty((across * side_px, across * side_px, 3), np.uint8)
    rows = []
    for slot, example in enumerate(examples):
        top, left = slot // across * side_px, slot % across * side_px
        photo = example.image()
        canvas[top : top + side_px, left : left + side_px] = cv2.resize(photo, (side_px, side_px))
        scale = np.tile(side_px / np.array(photo.shape[1::-1]), 2)
        rows += [
            (PAVEMENT_CLASSES.index(label), *(scale * box + (left, top, left, top)))
            for label, *box in example.boxes
        ]
    return canvas, np.array(rows).reshape(-1, 5)


def move_boxes(rows: Array, matrix: Array, side_px: int) -> Array:
    """Rows of class, centre and size in 0..1. A crack fills its box as an ellipse would."""
    centre = (rows[:, 1:3] + rows[:, 3:]) / 2 @ matrix[:, :2].T + matrix[:, 2]
    size = np.sqrt((rows[:, 3:] - rows[:, 1:3]) ** 2 @ (matrix[:, :2] ** 2).T)
    low, high = (centre - size / 2).clip(0, side_px), (centre + size / 2).clip(0, side_px)
    kept = ((high - low).min(axis=1) > 3) & ((high - low).prod(axis=1) > 0.15 * size.prod(axis=1))
    labels = rows[:, 0]
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):  # nearer a quarter turn than upright
        labels = np.where(labels <= ACROSS, ALONG + ACROSS - labels, labels)
    return np.column_stack([labels, (low + high) / 2 / side_px, (high - low) / side_px]).compress(
        kept, 0
    )


class PavementBoxes:
    def __init__(self, examples: list[Example], batch_size: int, side_px: int) -> None:
        self.by_view = [[e for e in examples if e.kind == view] for view in VIEWS]
        self.batch_size, self.side_px = batch_size, side_px

    def one(self, view: int, tiled: bool, rng: np.random.Generator) -> tuple[Image, Array]:
        pool, side = self.by_view[view], self.side_px
        picks = rng.integers(len(pool), size=4 if tiled else 1)
        zoom = rng.uniform(0.7, 1.35) if tiled else rng.uniform(0.85, 1.2)
        canvas, rows = mosaic([pool[pick] for pick in picks], round(side * zoom))
        degrees = 0.0
        if VIEWS[view] == "drone":
            degrees = rng.uniform(0, 360) if rng.random() < 0.25 else 90.0 * rng.integers(4)
        centre = np.round(len(canvas) / 2 + side * rng.uniform(-1, 1, 2) * (0.3 if tiled else 0.08))
        matrix: Array = cv2.getRotationMatrix2D(centre.tolist(), degrees, 1.0)
        matrix[:, 2] += side / 2 - centre
        if rng.random() < 0.5:
            matrix[0] = (0, 0, side - 1) - matrix[0]
        image = cv2.warpAffine(canvas, matrix, (side, side), borderValue=(114, 114, 114))
        return recolour(image, rng), move_boxes(rows, matrix, side)

    def __call__(self, rng: np.random.Generator, done: float) -> dict[str, Array]:
        # A fixed split keeps tensor shapes, and so the CPU's compiled kernels, the same.
        views = (np.arange(self.batch_size) >= 0.375 * self.batch_size).astype(np.int64)
        tiled = rng.random(self.batch_size) < (0.6 if done < MOSAIC_UNTIL else 0)
        drawn = [self.one(view, tiles, rng) for view, tiles in zip(views, tiled, strict=True)]
        return {**box_batch(drawn), "view": views}


def box_batch(drawn: list[tuple[Image, Array]]) -> dict[str, Array]:
    """Images and their rows of class and box, under the names that Ultralytics' losses read."""
    rows = np.concatenate([boxes for _, boxes in drawn]).astype(np.float32)
    owners = np.repeat(np.arange(len(drawn), dtype=np.float32), [len(b) for _, b in drawn])
    images = np.stack([image for image, _ in drawn])
    return {"img": images, "batch_idx": owners, "cls": rows[:, 0], "bboxes": rows[:, 1:]}
