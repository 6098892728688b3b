"""What people do to a site between surveys: seal it, patch it, and leave things on it."""

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Mask
from crackgeo.ml.simulation import textures
from crackgeo.ml.simulation.lookalikes import across_line, band
from crackgeo.ml.simulation.pairs.day import (
    Day,
    distance_to,
    draw_rectangle,
    log_uniform,
    patches,
)
from crackgeo.ml.simulation.textures import blur, clouds, noise


def seal(days: list[Day], cracks: Mask, rng: np.random.Generator) -> Mask:
    """Run an opaque band of tar along `cracks`, on each of the days. Returns the band."""
    shape = cracks.shape[0], cracks.shape[1]
    # The applicator cuts the corners of a jagged crack.
    course = blur(cracks.astype(np.float32), 1.5) > 0.2
    unevenness = rng.uniform(0, 0.2) * noise(rng, shape, rng.uniform(8, 40))
    cover = (log_uniform(rng, 2.5, 10) * (1 + unevenness) - distance_to(course)).clip(0, 1)
    brightness, show_through = rng.uniform(0.07, 0.28), rng.uniform(0, 0.7)
    for day in days:
        grain = 1 + show_through * (day.image / (day.image.mean() + 0.01) - 1)
        gloss = 1 + rng.uniform(0, 0.15) * clouds(rng, shape, 10)[..., None]
        brightness = min(brightness, 0.42 * float(day.image.mean()))
        day.lay(brightness * grain * gloss * rng.uniform(0.97, 1.08, 3), blur(cover, 0.6))
    return np.asarray(cover > 0.5)


def patch(day: Day, rng: np.random.Generator) -> Mask:
    """Lay new asphalt, level with the old, often with a tarred joint. Returns its area."""
    area = draw_rectangle(rng, day.shape, (50, 300))
    new = textures.asphalt(rng, day.shape, rng.uniform(1.3, 4), rng.uniform(0.1, 0.6), day.sun_rad)
    darker = np.float32(rng.uniform(0.35, 0.8) * day.image.mean() / new.mean())
    day.lay(darker * new, area)
    if rng.random() < 0.5:
        joint = cv2.morphologyEx(area, cv2.MORPH_GRADIENT, np.ones((rng.integers(2, 8),) * 2))
        day.multiply(rng.uniform(0.3, 0.7), joint)
    return np.asarray(area > 0.5)


def park(days: list[Day], rng: np.random.Generator) -> None:
    """A vehicle, container or sheet, which may have ribs or panel gaps, on each of the days."""
    shape = days[0].shape
    body = draw_rectangle(rng, shape, (40, 400))
    colour = rng.uniform(0.08, 0.95, 3) if rng.random() < 0.6 else np.full(3, rng.uniform(0.08, 1))
    surface: Array = 1 + max(rng.uniform(-0.08, 0.08), 0) * noise(rng, shape, 50)
    if rng.random() < 0.4:
        spacing_px = log_uniform(rng, 10, 200)
        ribs = band(across_line(rng, shape) % spacing_px - spacing_px / 2, rng.uniform(1, 6))
        surface = surface * (1 - rng.uniform(0.1, 0.7) * ribs)
    for day in days:
        day.lay(colour * surface[..., None], body, rng.uniform(1, 25) * (rng.random() < 0.6))
        day.hidden |= body > 0.5


def overgrow(day: Day, foliage: Array, rng: np.random.Generator) -> None:
    """Plants or spoil that hide the ground. `foliage` is a picture of them."""
    cover = patches(rng, day.shape, rng.uniform(30, 140), 10)
    greener = np.array([0.85, 1, 0.6], np.float32) ** rng.uniform(0, 1.3)
    day.lay(foliage * greener, cover, rng.uniform(0, 8))
    day.hidden |= cover > 0.6
