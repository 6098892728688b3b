"""Batches from photos with boxes: each mosaic from one view, and drone views at every bearing."""

from collections import Counter

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Image
from crackgeo.ml.datasets.examples import Box, Example
from crackgeo.ml.datasets.moving import QUARTER_TURNED, transform_boxes
from crackgeo.ml.networks.weights import Card
from crackgeo.ml.training.batches import Crops, box_batch, oriented_row, recolour

VIEWS = ("ground", "drone")
GROUND_SHARE = 0.3
SLANTED_SHARE = 0.5  # of the drone views; the rest are turned by right angles only
DIAGONAL_WITHIN_DEG = 20  # so near 45 degrees, a crack is neither along nor across
BLURRED_SHARE, SHADED_SHARE = 0.15, 0.2
RARE_SHARE = 0.3  # a class in fewer of the photos than this is drawn more often
NODATA_GREY = 114


def draw_probabilities(examples: list[Example]) -> Array:
    """Return each photo's probability of being drawn, which is higher if it has a rare class."""
    labels = [{box.label for box in example.boxes or []} for example in examples]
    photos = Counter(label for some in labels for label in some)
    rarest = np.array([min((photos[label] for label in some), default=np.inf) for some in labels])
    weights = np.sqrt(RARE_SHARE * len(examples) / rarest).clip(1)
    return np.asarray(weights / weights.sum())


def add_blur(image: Image, rng: np.random.Generator) -> Image:
    """Smear an image along a short line, as a moving camera does."""
    kernel, reach_px = np.zeros((7, 7), np.uint8), rng.integers(-3, 4, 2)
    cv2.line(
        kernel, (3 - reach_px).tolist(), (3 + reach_px).tolist(), (1,), int(rng.integers(1, 3))
    )
    return np.asarray(cv2.filter2D(image, -1, kernel / kernel.sum()))


def add_shadow(image: Image, rng: np.random.Generator) -> Image:
    """Cast the bluish, soft-edged shadow of a random polygon over an image."""
    shadow = np.zeros(image.shape[:2], np.float32)
    corners_px = rng.uniform(-0.3, 1.3, (rng.integers(3, 9), 2)) * image.shape[1::-1]
    cv2.fillPoly(shadow, [corners_px.astype(np.int32)], (1,))
    soft = cv2.blur(shadow, (int(rng.integers(2, 14)),) * 2)
    depth = (rng.uniform(0.25, 0.65) * np.array([1, 0.96, 0.88])).astype(np.float32)
    return np.asarray(image * (1 - soft[..., None] * depth), np.uint8)


class PhotoBoxes:
    """A `Sampler` of crops and mosaics from photos that are labelled with boxes."""

    def __init__(self, examples: list[Example], card: Card, crops: Crops) -> None:
        boxed = [example for example in examples if example.boxes is not None]
        self.by_view = [[e for e in boxed if e.kind == view] for view in VIEWS]
        self.probabilities = [draw_probabilities(pool) if pool else None for pool in self.by_view]
        self.card, self.crops, self.oriented = card, crops, card.oriented
        # A fixed split keeps tensor shapes, and so the CPU's compiled kernels, the same.
        share = GROUND_SHARE if all(self.by_view) else float(bool(self.by_view[0]))
        self.views = (np.arange(crops.per_batch) >= share * crops.per_batch).astype(np.int64)

    def crop(
        self, view: int, slant_deg: float, size_px: Array, rng: np.random.Generator
    ) -> tuple[Image, list[Box]]:
        """Cut a random crop, mostly around a box. A drone's is turned by `slant_deg` and more.

        It is resampled only once, because each resampling fades a hairline.
        """
        example = self.by_view[view][
            rng.choice(len(self.by_view[view]), p=self.probabilities[view])
        ]
        photo, zoom = example.image(), self.card.zoom * rng.uniform(0.72, 1.28)
        degrees = slant_deg + 90.0 * rng.integers(4) if VIEWS[view] == "drone" else 0.0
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
        image = cv2.warpAffine(photo, matrix, size_px.tolist(), borderValue=(NODATA_GREY,) * 3)
        if rng.random() < SHADED_SHARE:
            image = add_shadow(image, rng)
        if rng.random() < BLURRED_SHARE:
            image = add_blur(image, rng)
        return recolour(image, rng), transform_boxes(
            example.boxes or [], matrix, size_px, self.oriented
        )

    def mosaic(
        self, view: int, slant_deg: float, side_px: int, rng: np.random.Generator
    ) -> tuple[Image, list[Box]]:
        """Join four crops of one view and one slant into a square."""
        canvas, boxes = np.empty((side_px, side_px, 3), np.uint8), []
        col, row = (side_px * rng.uniform(0.3, 0.7, 2)).astype(int)
        for top, bottom in (0, row), (row, side_px):
            for left, right in (0, col), (col, side_px):
                image, some = self.crop(
                    view, slant_deg, np.array([right - left, bottom - top]), rng
                )
                canvas[top:bottom, left:right] = image
                boxes += [Box(box.label, box.outline_px + (left, top)) for box in some]
        return canvas, boxes

    def label_row(self, box: Box) -> list[float]:
        """Return a box's class number, centre and size in pixels, and its angle if it has one."""
        upright = [*box.bounds_px.mean(axis=0), *np.ptp(box.bounds_px, axis=0)]
        shape = oriented_row(box.outline_px) if self.oriented else upright
        return [self.card.classes.index(box.label), *shape]

    def __call__(self, rng: np.random.Generator, done: float) -> dict[str, Array]:
        """Return a `box_batch` with each image's `view`, and the classes it cannot tell apart."""
        early, side_px = done < self.crops.last_stage, self.crops.side_px
        side_px = side_px if early else 32 * round(self.crops.last_growth * side_px / 32)
        drawn, either_class = [], []
        directed = np.isin(self.card.classes, list(QUARTER_TURNED))
        for view in self.views:
            slanted = VIEWS[view] == "drone" and rng.random() < SLANTED_SHARE
            slant_deg = rng.uniform(0, 90) if slanted else 0.0
            if early and rng.random() < self.crops.mosaic_share:
                image, boxes = self.mosaic(view, slant_deg, side_px, rng)
            else:
                image, boxes = self.crop(view, slant_deg, np.array([side_px, side_px]), rng)
            rows = np.reshape([self.label_row(box) for box in boxes], (-1, 5 + self.oriented))
            either = directed & (abs(slant_deg - 45) < DIAGONAL_WITHIN_DEG)
            rows[either[rows[:, 0].astype(int)], 0] = either.argmax()
            drawn.append((image, rows))
            either_class.append(either)
        return {**box_batch(drawn), "view": self.views, "either_class": np.array(either_class)}
