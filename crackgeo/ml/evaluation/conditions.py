"""Worse conditions to score a model under. Each is the same for the same photo every time."""

from dataclasses import replace

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Image
from crackgeo.ml.datasets.examples import UNKNOWN, Box
from crackgeo.ml.datasets.moving import transform_boxes
from crackgeo.ml.simulation import textures

CONDITIONS = ("blur", "haze", "noise", "shadow", "turned")
BLUR_PX, HAZE_SHARE, NOISE_LEVELS, SHADE = 1.5, 0.5, 12, 0.5


def degraded(image: Image, condition: str) -> Image:
    rng, light = np.random.default_rng(int(image.sum())), image.astype(np.float32)
    if condition == "blur":
        light = textures.blur(light, BLUR_PX)
    elif condition == "haze":
        light += HAZE_SHARE * (220 - light)
    elif condition == "noise":
        light += NOISE_LEVELS * rng.standard_normal(image.shape, np.float32)
    elif condition == "shadow":
        shaded = (textures.clouds(rng, image.shape[:2], 120) > 0.2).astype(np.float32)
        light *= 1 - SHADE * textures.blur(shaded, 2)[..., None]
    return textures.as_bytes(light / 255)


def unslanted(label: str) -> str:
    """At 45 degrees, along the road and across it are the same thing."""
    return "D00" if label == "D10" else label


def turned(
    image: Image, mask: Array, boxes: list[Box], oriented: bool
) -> tuple[Image, Array, list[Box]]:
    size_px = np.array(image.shape[1::-1])
    matrix = cv2.getRotationMatrix2D((size_px / 2).tolist(), 45, 1)
    size = size_px.tolist()
    return (
        cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC, borderValue=(114,) * 3),
        cv2.warpAffine(mask, matrix, size, flags=cv2.INTER_NEAREST, borderValue=(UNKNOWN,)),
        [
            replace(b, label=unslanted(b.label))
            for b in transform_boxes(boxes, matrix, size_px, oriented)
        ],
    )
