"""Crack probability and boxes for batches of images."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Image
from crackgeo.core.pictures import NODATA_GREY, SHRINK_FROM
from crackgeo.detect.boxes import Boxes, suppressed
from crackgeo.detect.runtime import Models, Network

STRIDE_PX = 32  # of every network


def padded(images: list[Image], border: int) -> Array:
    below, right = (-side % STRIDE_PX for side in images[0].shape[:2])
    grey = (NODATA_GREY,) * 3
    return np.stack([cv2.copyMakeBorder(i, 0, below, 0, right, border, value=grey) for i in images])


def outputs(models: Models, network: Network, images: list[Image], border: int) -> Iterator[Any]:
    """Per image. A GPU wants the whole batch; a CPU is faster on what fits its cache."""
    alike = (list(group) for _, group in groupby(images, np.shape))
    for group in alike if models.cuda else ([image] for image in images):
        yield from zip(*network(padded(group, border)), strict=True)


def crack_probability(models: Models, images: list[Image]) -> list[Array]:
    found = outputs(models, models.network(models.tracer), images, cv2.BORDER_REPLICATE)
    return [
        chance[: len(image), : image.shape[1]]
        for image, (chance,) in zip(images, found, strict=True)
    ]


def find_boxes(
    models: Models, images: list[Image], zoom: float, min_score: float, view: str | None
) -> list[Boxes]:
    fulls = np.array([image.shape[1::-1] for image in images])
    sizes = np.maximum((fulls * zoom).round(), 1).astype(int)
    method = cv2.INTER_AREA if zoom * SHRINK_FROM < 1 else cv2.INTER_LINEAR
    small = [
        cv2.resize(image, size, interpolation=method)
        for image, size in zip(images, sizes.tolist(), strict=True)
    ]
    found = outputs(models, models.network(models.detector, view), small, cv2.BORDER_CONSTANT)
    classes = np.array(models.detector.card.classes)
    return [
        suppressed(rows.T, classes, min_score, scale, "drone" if drone else "ground")
        for (rows, drone), scale in zip(found, fulls / sizes, strict=True)
    ]
