"""Worse conditions to score a model under. Each is the same for the same photo every time."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Image
from crackgeo.core.pictures import NODATA_GREY
from crackgeo.ml.datasets.examples import UNKNOWN, Box
from crackgeo.ml.datasets.moving import transform_boxes
from crackgeo.ml.simulation import textures

FULL_LEVELS = {"blur": 1.5, "haze": 0.5, "noise": 12.0, "shadow": 0.5, "turned": 45.0}
UNITS = {
    "blur": "sigma in pixels",
    "haze": "share of the light",
    "noise": "sigma in grey levels",
    "shadow": "share of the light",
    "turned": "degrees",
}
CONDITIONS = tuple(FULL_LEVELS)
HAZE_GREY = 220


@dataclass(frozen=True)
class Condition:
    """One of `CONDITIONS`, or `clean`, at a `level` that is measured in its `UNITS`."""

    name: str
    level: float


CLEAN = Condition("clean", 0)


def at_levels(name: str, count: int) -> list[Condition]:
    """Return a condition at `count` even steps, of which the last is its full level."""
    return [Condition(name, FULL_LEVELS[name] * (step + 1) / count) for step in range(count)]


def degrade(image: Image, condition: Condition) -> Image:
    """Add blur, haze, noise or shadow to a photo."""
    rng, light = np.random.default_rng(int(image.sum())), image.astype(np.float32)
    if condition.name == "blur":
        light = textures.blur(light, condition.level)
    elif condition.name == "haze":
        light += condition.level * (HAZE_GREY - light)
    elif condition.name == "noise":
        light += condition.level * rng.standard_normal(image.shape, np.float32)
    elif condition.name == "shadow":
        shaded = (textures.clouds(rng, image.shape[:2], 120) > 0.2).astype(np.float32)
        light *= 1 - condition.level * textures.blur(shaded, 2)[..., None]
    return textures.as_bytes(light / 255)


def without_direction(label: str) -> str:
    """Give longitudinal and transverse cracks one name, since a turned road has no up or across."""
    return "D00" if label == "D10" else label


def turn(
    image: Image, mask: Array, boxes: list[Box], degrees: float, oriented: bool
) -> tuple[Image, Array, list[Box]]:
    """Turn a photo, its mask and its boxes about the centre. The corners are cut off."""
    size_px = np.array(image.shape[1::-1])
    matrix = cv2.getRotationMatrix2D((size_px / 2).tolist(), degrees, 1)
    size, moved = size_px.tolist(), transform_boxes(boxes, matrix, size_px, oriented)
    return (
        cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC, borderValue=(NODATA_GREY,) * 3),
        cv2.warpAffine(mask, matrix, size, flags=cv2.INTER_NEAREST, borderValue=(UNKNOWN,)),
        [replace(box, label=without_direction(box.label)) for box in moved],
    )
