"""Small things that lie on the ground for a while, and the marks that people leave."""

import numpy as np

from crackgeo.core.arrays import Array
from crackgeo.ml.simulation import lookalikes
from crackgeo.ml.simulation.pairs.day import (
    Day,
    anywhere,
    branching,
    crossing_curve,
    draw_lines,
    draw_spots,
    log_uniform,
    smooth_curve,
)
from crackgeo.ml.simulation.pairs.weather import margin_of_cracks
from crackgeo.ml.simulation.textures import blur, clouds, noise, with_grass


def wood_colour(rng: np.random.Generator) -> Array:
    """From wet, nearly black bark to bleached straw."""
    redness = rng.uniform(0.03, 0.4)
    return np.asarray(log_uniform(rng, 0.08, 0.65) * np.array([1 + redness, 1, 1 - redness]))


def twigs(day: Day, rng: np.random.Generator) -> None:
    for _ in range(rng.choice([1, 1, 2, 3])):
        width_px, length_px = log_uniform(rng, 1.2, 10), log_uniform(rng, 20, 200)
        start_px, forks = anywhere(rng, day.shape), int(rng.choice([0, 0, 1, 1, 2]))
        limbs = branching(rng, start_px, rng.uniform(0, 2 * np.pi), length_px, width_px, forks)
        bark = 1 + rng.uniform(0, 0.15) * noise(rng, day.shape, 4)
        shadow_px = rng.uniform(0.8, 2 + width_px) * (rng.random() < 0.75)
        day.lay(wood_colour(rng) * bark[..., None], draw_lines(day.shape, limbs), shadow_px)


def straw(day: Day, rng: np.random.Generator) -> None:
    """Mown grass, needles or stalks: many short, thin pieces."""
    length_px, width_px = log_uniform(rng, 8, 60), rng.uniform(0.7, 2.2)
    stalks = [
        (smooth_curve(rng, anywhere(rng, day.shape), heading_rad, length_px, 0.5), width_px)
        for heading_rad in rng.uniform(0, 2 * np.pi, rng.integers(3, 25))
    ]
    day.lay(wood_colour(rng), draw_lines(day.shape, stalks), rng.uniform(0, 2))


def leaves_or_stones(day: Day, rng: np.random.Generator) -> None:
    """Scattered, or swept into a row by wind or water."""
    count, size_px = rng.integers(2, 30), log_uniform(rng, 3, 18)
    centres_px = rng.random((count, 2)) * day.shape
    if rng.random() < 0.3:
        row = smooth_curve(rng, anywhere(rng, day.shape), rng.uniform(0, 2 * np.pi), 140, 0.4)
        centres_px = row[rng.integers(len(row), size=count)] + rng.normal(
            0, size_px / 2, (count, 2)
        )
    colour = wood_colour(rng) * rng.uniform(0.75, 1.35, 3)
    day.lay(colour, draw_spots(rng, day.shape, centres_px, size_px), rng.uniform(0, 3))


def weeds_in_cracks(day: Day, rng: np.random.Generator) -> None:
    tufts = margin_of_cracks(day, rng) * (2 * clouds(rng, day.shape, 14)).clip(0, 1)
    day.image = with_grass(day.image, tufts, rng)


def cable(day: Day, rng: np.random.Generator) -> None:
    """A hose, rope or lead: smooth, opaque and of one width."""
    line = (crossing_curve(rng, day.shape, rng.uniform(0.2, 1.5)), log_uniform(rng, 1.3, 10))
    colour = np.full(3, rng.uniform(0.04, 0.25)) if rng.random() < 0.7 else rng.random(3)
    day.lay(colour, draw_lines(day.shape, [line]), rng.uniform(0, 3))


def tyre_marks(day: Day, rng: np.random.Generator) -> None:
    """Rubber or mud, in as many stripes as the tread has ribs."""
    course, width_px = crossing_curve(rng, day.shape, rng.uniform(0, 0.3)), log_uniform(rng, 2, 16)
    along = course[-1] - course[0]
    rib_px = along[::-1] * (1, -1) / np.hypot(*along) * width_px * rng.uniform(1.3, 2.2)
    ribs = [(course + number * rib_px, width_px) for number in range(rng.integers(1, 6))]
    patchiness = (0.8 + 0.25 * clouds(rng, day.shape, rng.uniform(4, 40))).clip(0, 1)
    cover = blur(draw_lines(day.shape, ribs), rng.uniform(0.5, 2)) * patchiness
    day.multiply(rng.uniform(0.4, 0.85) if rng.random() < 0.8 else 1.35, cover)


def road_marking(day: Day, rng: np.random.Generator) -> None:
    """Fresh paint, which covers the cracks under it. A double line has a thin, dark gap."""
    before, day.image = day.image, lookalikes.paint(day.image, rng)
    day.hidden |= np.abs(day.image - before).max(axis=2) > 0.15


def paint_or_scratch(day: Day, rng: np.random.Generator) -> None:
    """A surveyor's spray paint, chalk, or the pale scrape of a plough."""
    start_px, length_px = anywhere(rng, day.shape), rng.uniform(40, 250)
    mark = smooth_curve(rng, start_px, rng.uniform(0, 2 * np.pi), length_px, rng.uniform(0, 1.5))
    cover = draw_lines(day.shape, [(mark, log_uniform(rng, 1, 14))])
    colour = np.full(3, 0.85) if rng.random() < 0.6 else rng.permutation([0.9, 0.2, rng.random()])
    day.lay(colour, blur(cover, rng.uniform(0.4, 1.5)) * rng.uniform(0.4, 1))
