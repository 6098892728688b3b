"""Water, frost and dust. They gather along cracks, but never move a crack's sides."""

import cv2
import numpy as np

from crackgeo.core.arrays import Array
from crackgeo.ml.simulation import fractures
from crackgeo.ml.simulation.pairs.day import (
    Day,
    crossing_curve,
    distance_to,
    draw_lines,
    log_uniform,
    patches,
)
from crackgeo.ml.simulation.textures import blur, clouds, noise


def margin_of_cracks(day: Day, rng: np.random.Generator) -> Array:
    """A ragged band along the day's cracks, from 0 outside to 1 inside.

    It may be hardly wider than a hairline, and may follow a crack that is too fine to see.
    """
    inland_px = distance_to(~day.crack)
    lines = day.crack & (inland_px > cv2.dilate(inland_px, np.ones((3, 3), np.uint8)) - 0.5)
    if rng.random() < 0.25:
        lines = day.crack
    if rng.random() < (0.2 if lines.any() else 0.5):
        unseen = fractures.crack(rng, day.shape, 1, str(rng.choice(fractures.FORMS)))
        lines = lines | (fractures.centre_lines(unseen, day.shape) > 0)
    unevenness = rng.uniform(0.05, 0.6) * clouds(rng, day.shape, rng.uniform(10, 90))
    reach_px, softness_px = log_uniform(rng, 1.6, 10) * (1 + unevenness), log_uniform(rng, 0.5, 1.8)
    return blur((reach_px - distance_to(lines)).clip(0, 1), softness_px)


def damp_margins(day: Day, rng: np.random.Generator) -> None:
    """Cracks hold water, so the ground beside them dries last."""
    margin = margin_of_cracks(day, rng)
    # A thin margin has nearly dried, so it is never as dark as an open crack.
    day.multiply(rng.uniform(0.5, 0.83), margin * (0.45 + blur(margin, 3)).clip(0, 1))


def pale_margins(day: Day, rng: np.random.Generator) -> None:
    """Salt, frost, or fines that traffic has pumped out of the cracks."""
    day.multiply(rng.uniform(1.1, 1.5), margin_of_cracks(day, rng))


def damp_patches(day: Day, rng: np.random.Generator) -> None:
    wet = patches(rng, day.shape, log_uniform(rng, 12, 160), log_uniform(rng, 1, 12))
    day.multiply(rng.uniform(0.5, 0.85), wet)


def trickle(day: Day, rng: np.random.Generator) -> None:
    """Water or oil that has run across the ground, and left its texture showing."""
    course = crossing_curve(rng, day.shape, rng.uniform(0.2, 1))
    distance_px = distance_to(draw_lines(day.shape, [(course, 1)]) > 0)
    reach_px = log_uniform(rng, 2, 9) * (1 + 0.3 * noise(rng, day.shape, 25))
    day.multiply(rng.uniform(0.5, 0.85), blur((reach_px - distance_px).clip(0, 1), 1))


def puddles(day: Day, rng: np.random.Generator) -> None:
    """Standing water mirrors the sky, and has a dark rim."""
    water = patches(rng, day.shape, rng.uniform(50, 160), 15)
    day.multiply(rng.uniform(0.5, 0.9), (3 * blur(water, rng.uniform(1, 4))).clip(0, 1))
    day.lay(rng.uniform(0.2, 0.8) * np.array([0.9, 1, rng.uniform(0.8, 1.2)]), 0.93 * water)
    day.hidden |= water > 0.6


def snow_or_sand(day: Day, rng: np.random.Generator) -> None:
    """A drift, often with the dark line of a wheel or of melt water through it."""
    drift = patches(rng, day.shape, rng.uniform(25, 160), log_uniform(rng, 2, 15))
    if rng.random() < 0.4:
        track = [(crossing_curve(rng, day.shape, 0.3), rng.uniform(2, 20))]
        drift = drift * (1 - draw_lines(day.shape, track))
    colour = np.array([(0.9, 0.92, 0.96), (0.7, 0.62, 0.48), (0.36, 0.29, 0.2)][rng.integers(3)])
    day.lay(colour * (1 + 0.04 * clouds(rng, day.shape, 8))[..., None], drift)
    day.hidden |= drift > 0.6
