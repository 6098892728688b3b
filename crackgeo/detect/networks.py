"""Crack probability and boxes for batches of images."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Image
from crackgeo.core.pictures import NODATA_GREY, SHRINK_FROM
from crackgeo.detect.boxes import Boxes, select_boxes
from crackgeo.detect.runtime import Models, Weights


def pad_images(images: list[Image], stride_px: int, border: int) -> Array:
    """Stack images of one size, padded below and to the right to multiples of `stride_px`."""
    below, right = (-side % stride_px for side in images[0].shape[:2])
    grey = (NODATA_GREY,) * 3
    return np.stack([cv2.copyMakeBorder(i, 0, below, 0, right, border, value=grey) for i in images])


def run_network(
    models: Models, weights: Weights, images: list[Image], border: int, view: str | None = "drone"
) -> Iterator[Any]:
    """Yield a network's outputs for each image. `border` is the OpenCV mode to pad with.

    A GPU takes images of one size together. A CPU is faster on one at a time, which fits its cache.
    """
    network = models.network(weights, view)
    alike = (list(group) for _, group in groupby(images, np.shape))
    for batch in alike if models.cuda else ([image] for image in images):
        yield from zip(*network(pad_images(batch, weights.card.stride_px, border)), strict=True)


def crack_probability(models: Models, images: list[Image]) -> list[Array]:
    """Return the tracer's probability of a crack (row, column) for each image."""
    outputs = run_network(models, models.tracer, images, cv2.BORDER_REPLICATE)
    return [
        probability[: image.shape[0], : image.shape[1]]
        for image, (probability,) in zip(images, outputs, strict=True)
    ]


def change_probability(models: Models, pairs: list[Array]) -> list[Array]:
    """Return the change network's probabilities (row / 2, column / 2, class) for each pair.

    A pair has six bands: the earlier date's RGB, and then the later's.
    """
    outputs = run_network(models, models.change, pairs, cv2.BORDER_REPLICATE)
    return [
        probability[: pair.shape[0] // 2, : pair.shape[1] // 2]
        for pair, (probability,) in zip(pairs, outputs, strict=True)
    ]


def find_boxes(
    models: Models, images: list[Image], zoom: float, min_score: float, view: str | None
) -> list[Boxes]:
    """Return each image's boxes, in its own pixels. The detector sees it resized by `zoom`."""
    sizes_px = np.array([image.shape[1::-1] for image in images])
    zoomed_px = np.maximum((sizes_px * zoom).round(), 1).astype(int)
    method = cv2.INTER_AREA if zoom * SHRINK_FROM < 1 else cv2.INTER_LINEAR
    zoomed = [
        cv2.resize(image, size, interpolation=method)
        for image, size in zip(images, zoomed_px.tolist(), strict=True)
    ]
    outputs = run_network(models, models.detector, zoomed, cv2.BORDER_CONSTANT, view)
    classes = models.detector.card.classes
    return [
        select_boxes(candidates.T, classes, min_score, scale, "drone" if is_drone else "ground")
        for (candidates, is_drone), scale in zip(outputs, sizes_px / zoomed_px, strict=True)
    ]
