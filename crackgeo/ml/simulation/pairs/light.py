"""Sunlight: the shading of relief, and the shadows of things that stand nearby."""

import numpy as np

from crackgeo.core.arrays import Array
from crackgeo.ml.simulation.lookalikes import across_line, band
from crackgeo.ml.simulation.pairs.day import (
    Day,
    anywhere,
    branching,
    crossing_curve,
    direction,
    draw_lines,
    draw_rectangle,
    log_uniform,
    patches,
    shifted,
)
from crackgeo.ml.simulation.textures import blur, clouds, relief_shading


def shade_relief(day: Day, height_px: Array, strength: float, reach_px: float) -> None:
    """Light the slopes that face the sun, and cast shadows up to `reach_px` long behind them."""
    shading = relief_shading(height_px, day.sun_rad, strength)
    if reach_px:
        fall_per_px = 2.5 * float(height_px.std()) / reach_px
        horizon = [
            shifted(height_px, away_px * direction(day.sun_rad)) - np.float32(away_px * fall_per_px)
            for away_px in reach_px * np.array([0.15, 0.35, 0.65, 1])
        ]
        below_horizon = (np.max(horizon, axis=0) - height_px) / (0.3 * height_px.std() + 1e-6)
        shading *= 1 - min(1.1 * strength, 0.75) * below_horizon.clip(0, 1)
    day.image = day.image * (shading / shading.mean())[..., None]


def cast_shadow(day: Day, cover: Array, penumbra_px: float, rng: np.random.Generator) -> None:
    """Only the sky lights a shadow, so it is darker and often bluer."""
    skylight = np.array([0.85, 1, 1.2]) ** max(rng.uniform(-0.5, 1), 0) * rng.uniform(0.33, 0.8)
    day.multiply(skylight, blur(cover, penumbra_px))


def bare_tree_shadow(day: Day, rng: np.random.Generator) -> None:
    """Of a trunk, a bough or a whole crown, whose limbs cross each other."""
    limbs, heading_rad, width_px = [], rng.uniform(0, 2 * np.pi), log_uniform(rng, 1.5, 16)
    for _ in range(rng.choice([1, 1, 2, 3])):
        length_px, bearing_rad = rng.uniform(60, 260), heading_rad + rng.normal(0, 0.6)
        behind_px = rng.uniform(0.2, 0.9) * length_px * direction(bearing_rad)
        start_px, forks = anywhere(rng, day.shape) - behind_px, int(rng.integers(4))
        limbs += branching(rng, start_px, bearing_rad, length_px, width_px, forks)
    cast_shadow(day, draw_lines(day.shape, limbs), log_uniform(rng, 0.7, 3), rng)


def wire_shadows(day: Day, rng: np.random.Generator) -> None:
    """Of wires, poles and railings: long, even, and often side by side."""
    wire, width_px = crossing_curve(rng, day.shape, rng.uniform(0, 0.15)), log_uniform(rng, 1, 18)
    spacing_px = rng.normal(0, 12 + 2 * width_px, 2)
    wires = [(wire + number * spacing_px, width_px) for number in range(rng.choice([1, 1, 2, 4]))]
    cast_shadow(day, draw_lines(day.shape, wires), log_uniform(rng, 0.4, 2.5), rng)


def fence_shadow(day: Day, rng: np.random.Generator) -> None:
    spacing_px, width_px = rng.uniform(10, 60), rng.uniform(1, 5)
    bars = [
        band(across_line(rng, day.shape) % spacing_px - spacing_px / 2, width_px)
        for _ in range(rng.integers(1, 3))
    ]
    extent = band(across_line(rng, day.shape), rng.uniform(60, 400))
    cast_shadow(day, np.max(bars, axis=0) * extent, rng.uniform(0.4, 1.5), rng)


def broad_shadow(day: Day, rng: np.random.Generator) -> None:
    """Of a building, a cloud or a tree in leaf."""
    if rng.random() < 0.35:
        cover = draw_rectangle(rng, day.shape, (40, 400))
    else:
        cover = patches(rng, day.shape, log_uniform(rng, 10, 250), 20)
    for _ in range(1 + (rng.random() < 0.2)):  # under a clear sky, shade can be very deep
        cast_shadow(day, cover, log_uniform(rng, 0.7, 6), rng)


def uneven_light(day: Day, rng: np.random.Generator) -> None:
    day.image = day.image * (1 + rng.uniform(0, 0.1) * clouds(rng, day.shape, 120, 1))[..., None]
