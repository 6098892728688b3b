"""Low plants. They count as ground, but their shadows and their parallax differ on every date."""

import cv2
import numpy as np

from crackgeo.core.arrays import Array
from crackgeo.ml.simulation.pairs.day import Day, direction, log_uniform, shifted
from crackgeo.ml.simulation.textures import Shape, blur, clouds


def draw_stalks(rng: np.random.Generator, shape: Shape, length_px: float) -> Array:
    """Blades and stalks that spread from tufts, as the share of each pixel that they cover."""
    count = int(log_uniform(rng, 0.06, 0.45) * shape[0] * shape[1] / length_px)
    tufts_px = rng.random((max(count // int(rng.integers(2, 30)), 1), 2)) * shape
    roots_px = tufts_px[rng.integers(len(tufts_px), size=count)] + rng.normal(0, 3, (count, 2))
    tips_px = (
        roots_px + rng.normal(0, length_px / 1.5, (count, 2)) + rng.normal(0, length_px / 4, 2)
    )
    lines = np.stack([roots_px, tips_px], axis=1).astype(np.int32)
    return blur(cv2.polylines(np.zeros(shape, np.float32), list(lines), False, 1.0), 0.6)


def grow_grass(days: list[Day], rng: np.random.Generator) -> None:
    """The same dry or green grass on each day, in layers, each of which shades those below."""
    shape, length_px = days[0].shape, log_uniform(rng, 4, 22)
    hue = np.array([1.05, 1, 0.88]) if rng.random() < 0.7 else np.array([0.8, 1, 0.5])
    colour = hue * rng.uniform(0.45, 0.85) * (1 + 0.15 * clouds(rng, shape, 30))[..., None]
    shadows_px = [log_uniform(rng, 1, 7) * direction(day.sun_rad) for day in days]
    shades, leans_px = rng.uniform(0.2, 0.85, len(days)), rng.normal(0, 0.3, (len(days), 2))
    for height in (1, 2, 3):
        stalks = draw_stalks(rng, shape, length_px)
        for day, shadow_px, shade, lean_px in zip(days, shadows_px, shades, leans_px, strict=True):
            day.multiply(shade, (1.5 * shifted(stalks, height * shadow_px)).clip(0, 1))
            day.lay(colour * rng.uniform(0.75, 1.1), shifted(stalks, height * lean_px))
