"""From a day's ground to the pixels of an aligned survey."""

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Image
from crackgeo.core.pictures import NODATA_GREY, warp
from crackgeo.ml.simulation.lookalikes import across_line
from crackgeo.ml.simulation.pairs.day import Day, log_uniform, shifted
from crackgeo.ml.simulation.textures import as_bytes, blend, blur, noise


def misalign(day: Day, rng: np.random.Generator) -> None:
    """What alignment leaves: mostly under a pixel, but more on relief or where ground has moved."""
    error_px = log_uniform(rng, 0.15, 0.8) if rng.random() < 0.85 else rng.uniform(0.8, 2.4)
    rows, cols = np.indices(day.shape, np.float32)
    size_px = rng.uniform(25, 120)
    places = [axis + error_px * noise(rng, day.shape, size_px) for axis in (cols, rows)]
    day.image = warp(day.image, np.dstack(places))


def seam(day: Day, rng: np.random.Generator) -> None:
    """Where two photos of a mosaic meet, with another exposure and a small step in position."""
    raggedness = rng.choice([0, 8]) * noise(rng, day.shape, 25)
    side = (across_line(rng, day.shape) + raggedness + 0.5).clip(0, 1)
    other = shifted(day.image, rng.normal(0, 1.2, 2)) * rng.uniform(0.75, 1.25)
    day.image = blend(day.image, other, side)


def edge_of_survey(day: Day, rng: np.random.Generator) -> None:
    outside = across_line(rng, day.shape) + rng.choice([0, 4]) * noise(rng, day.shape, 8) > 20
    day.image[outside] = NODATA_GREY / 255
    day.hidden |= outside


def photograph(image: Array, rng: np.random.Generator) -> Image:
    """Blur, the camera's own sharpening, noise and JPEG."""
    image = blur(image, rng.uniform(0.3, 0.9) if rng.random() < 0.85 else rng.uniform(0.9, 1.6))
    if rng.random() < 0.3:
        image = image + rng.uniform(0.3, 1.3) * (image - blur(image, rng.uniform(1, 2.5)))
    grain = rng.standard_normal((*image.shape[:2], 1), np.float32) * rng.uniform(0.002, 0.014)
    photo = as_bytes(image + grain)
    if rng.random() < 0.5:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(65, 96))]
        photo = np.asarray(cv2.imdecode(cv2.imencode(".jpg", photo, quality)[1], cv2.IMREAD_COLOR))
    return photo
