"""Simulated bare ground. Images here are float32 RGB, with 1 as white."""

import cv2
import numpy as np

from crackgeo.core.arrays import Array

Shape = tuple[int, int]


def noise(rng: np.random.Generator, shape: Shape, size_px: float) -> Array:
    """Return smooth noise of about unit spread, with features of about `size_px`."""
    size_px = max(size_px, 1.0)
    coarse = rng.standard_normal([int(side / size_px) + 3 for side in shape], dtype=np.float32)
    fine = cv2.resize(coarse, None, fx=size_px, fy=size_px, interpolation=cv2.INTER_CUBIC)
    return fine[: shape[0], : shape[1]]


def clouds(rng: np.random.Generator, shape: Shape, size_px: float, octaves: int = 3) -> Array:
    """Return fractal noise: features of `size_px`, with finer and fainter ones on top."""
    layers = [noise(rng, shape, size_px / 2.3**octave) * 0.6**octave for octave in range(octaves)]
    return np.asarray(0.8 * np.sum(layers, axis=0))


def blur(image: Array, sigma_px: float) -> Array:
    """Apply a Gaussian blur."""
    return cv2.GaussianBlur(image, (0, 0), sigma_px)


def relief_shading(height_px: Array, sun_rad: float, strength: float) -> Array:
    """Return the factor by which a low sun brightens or darkens each pixel of a relief."""
    slope = np.float32(np.cos(sun_rad)) * cv2.Sobel(height_px, cv2.CV_32F, 1, 0, ksize=1)
    slope += np.float32(np.sin(sun_rad)) * cv2.Sobel(height_px, cv2.CV_32F, 0, 1, ksize=1)
    shading = np.tanh(slope * 0.5)
    return np.asarray(1 + strength * np.where(shading > 0, 0.65 * shading, shading))


def asphalt(
    rng: np.random.Generator, shape: Shape, grain_px: float, roughness: float, sun_rad: float
) -> Array:
    """Draw stones in binder, and pits. `roughness` runs from 0 (new) to 1 (ravelled)."""
    stones = noise(rng, shape, grain_px) + 0.6 * noise(rng, shape, grain_px * 0.57)
    wear = (1 + 0.35 * noise(rng, shape, 70)).clip(0.3, 2)
    pits = np.maximum(noise(rng, shape, grain_px * 1.3) + 0.4 * stones - rng.uniform(0.6, 2), 0)
    height = (rng.uniform(0.3, 1) * np.tanh(stones) - 2 * pits) * wear * grain_px**0.7 * roughness
    tone = 1 + 0.03 * noise(rng, shape, 1) + rng.uniform(0.01, 0.07) * clouds(rng, shape, 60)
    tone += rng.uniform(0.01, 0.08) * stones - rng.uniform(0.1, 0.4) * roughness * np.tanh(pits)
    tone += rng.uniform(0, 0.5) * np.maximum(noise(rng, shape, grain_px * 0.8) - 1.3, 0)
    warmth = rng.uniform(-0.05, 0.16)
    colour = rng.uniform(0.35, 0.68) * np.array([1 + warmth, 1, 1 - 1.2 * warmth], np.float32)
    return np.asarray(
        (tone * relief_shading(height, sun_rad, rng.uniform(0.3, 0.8)))[..., None] * colour
    )


def soil(rng: np.random.Generator, shape: Shape, sun_rad: float) -> Array:
    """Draw earth with clods and patches of grass."""
    clods = clouds(rng, shape, rng.uniform(6, 20)) * rng.uniform(0.5, 2)
    tone = 1 + 0.08 * clouds(rng, shape, 90, 4) + 0.04 * noise(rng, shape, 1.5)
    redness = rng.uniform(0.1, 0.3)
    colour = rng.uniform(0.38, 0.6) * np.array([1 + redness, 0.97, 1 - redness], np.float32)
    earth = (tone * relief_shading(clods, sun_rad, 0.5))[..., None] * colour
    return with_grass(earth, (clouds(rng, shape, 110, 4) - 1.2).clip(0, 0.3) / 0.3, rng)


def with_grass(image: Array, cover: Array, rng: np.random.Generator) -> Array:
    """Grow grass over an image, as thickly as `cover` says from 0 to 1."""
    shape = cover.shape
    blades = 1 + 0.22 * noise(rng, shape, rng.uniform(1.5, 4)) + 0.15 * noise(rng, shape, 9)
    grass = blades[..., None] * np.array([0.26, 0.34, 0.16], np.float32) * rng.uniform(0.7, 1.4)
    return blend(image, grass, cover)


def blend(below: Array, above: Array | float, cover: Array) -> Array:
    """Lay one image over another, with `cover` (row, column) as its opacity."""
    return np.asarray(below + cover[..., None] * (above - below), dtype=np.float32)


def as_bytes(image: Array) -> Array:
    """Convert an image from 0..1 to uint8."""
    return np.asarray((image * 255 + 0.5).clip(0, 255), dtype=np.uint8)
