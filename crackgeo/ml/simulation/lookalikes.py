"""Things that are not cracks, but are long, dark or sharp. Each changes an image at random."""

import cv2
import numpy as np

from crackgeo.core.arrays import Array
from crackgeo.ml.simulation.fractures import random_path
from crackgeo.ml.simulation.textures import Shape, blend, blur, clouds, noise, with_grass


def across_line(rng: np.random.Generator, shape: Shape) -> Array:
    """Return each pixel's signed distance from a random straight or gently curved line."""
    angle = rng.uniform(0, np.pi) if rng.random() < 0.7 else np.pi / 2 * rng.integers(2)
    rows, cols = (np.arange(side, dtype=np.float32) - rng.uniform(0, side) for side in shape)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    bend = rng.normal(0, 4e-4) * (rng.random() < 0.4)
    along = rows[:, None] * cos - cols * sin
    return np.asarray(rows[:, None] * sin + cols * cos + bend * along**2)


def band(distance_px: Array, width_px: float, edge_px: float = 1.0) -> Array:
    """Return the cover, from 0 to 1, of a soft-edged band about a line."""
    return np.asarray(((width_px / 2 - np.abs(distance_px)) / edge_px + 0.5).clip(0, 1))


def paint(image: Array, rng: np.random.Generator) -> Array:
    """Add a worn road marking, single or double."""
    shape, width = image.shape[:2], rng.uniform(5, 45)
    distance = across_line(rng, shape) + rng.uniform(0, 0.7) * noise(rng, shape, 3)
    if rng.random() < 0.4:  # a double line, whose gap is a thin dark line
        distance = np.abs(distance) - width / 2 - rng.uniform(1.5, 10)
    wear = (rng.uniform(0.6, 1.6) + rng.uniform(0, 0.4) * clouds(rng, shape, 9)).clip(0, 1)
    colour = np.array([(0.85, 0.85, 0.82), (0.8, 0.68, 0.3)][rng.integers(2)], np.float32)
    grain = (image / image.mean(axis=(0, 1)).clip(0.05)).clip(0) ** 0.5
    return blend(image, colour * grain * rng.uniform(0.8, 1.1), band(distance, width) * wear)


def wire_or_joint(image: Array, rng: np.random.Generator) -> Array:
    """Add a thin, dark, regular line, or a row of them."""
    distance = across_line(rng, image.shape[:2])
    if rng.random() < 0.3:
        spacing = rng.uniform(12, 90)
        distance = distance % spacing - spacing / 2
    line = band(distance, rng.uniform(1, 5), rng.uniform(1, 3))
    return blend(image, 0.0, line * rng.uniform(0.15, 0.5))


def tyre_tracks(image: Array, rng: np.random.Generator) -> Array:
    """Add two parallel dark ruts."""
    shape = image.shape[:2]
    distance = np.abs(across_line(rng, shape)) - rng.uniform(10, 70)
    rut = band(distance, rng.uniform(4, 25), rng.uniform(2, 8))
    return blend(image, 0.0, rut * (rng.uniform(0.1, 0.35) + 0.06 * clouds(rng, shape, 12)))


def seam(image: Array, rng: np.random.Generator) -> Array:
    """Add the edge where two photos or two surfacings meet."""
    other = np.roll(image, rng.integers(-40, 40, 2), axis=(0, 1)) * rng.uniform(0.65, 1.35)
    return blend(image, other, (across_line(rng, image.shape[:2]) + 0.5).clip(0, 1))


def shadow(image: Array, rng: np.random.Generator) -> Array:
    """Add a bluish shadow, as a blotch or as a band."""
    shape = image.shape[:2]
    if rng.random() < 0.5:
        shade = (clouds(rng, shape, rng.uniform(25, 200)) > rng.uniform(-1, 1)).astype(np.float32)
    else:
        shade = band(across_line(rng, shape), rng.uniform(10, 200))
    skylight = np.array([0.85, 1, 1.2], np.float32) ** rng.random() * rng.uniform(0.2, 0.8)
    flat = max(rng.uniform(-0.3, 0.5), 0)  # without the sun, relief casts no shading of its own
    shaded = (1 - flat) * blur(image, 0.3 + 1.4 * flat) + flat * blur(image, 6)
    return blend(image, shaded * skylight, blur(shade, rng.uniform(0.8, 6)))


def stain(image: Array, rng: np.random.Generator) -> Array:
    """Add dark spots, as of oil or damp."""
    shape = image.shape[:2]
    spots = (clouds(rng, shape, rng.uniform(8, 40)) - rng.uniform(1.3, 2.2)).clip(0, 0.25) * 4
    return blend(image, 0.0, spots * rng.uniform(0.2, 0.6))


def vegetation(image: Array, rng: np.random.Generator) -> Array:
    """Add grass, or the crown of a tree with dark gaps and boughs between its leaves."""
    shape = image.shape[:2]
    cover = (6 * (clouds(rng, shape, rng.uniform(30, 120), 5) - rng.uniform(-1.2, 1.2))).clip(0, 1)
    if rng.random() < 0.4:
        return with_grass(image, cover, rng)
    leaves = noise(rng, shape, rng.uniform(2, 6)) + clouds(rng, shape, rng.uniform(8, 30))
    for _ in range(rng.integers(4)):
        bough = random_path(rng, rng.uniform(0, 1, 2) * shape[::-1], rng.uniform(0, 6.3), 110, 0.3)
        gap = cv2.polylines(np.zeros(shape, np.float32), [bough.astype(np.int32)], False, 1.0, 4)
        leaves -= rng.uniform(1, 3) * blur(gap, 1.5)
    green = np.array([rng.uniform(0.65, 0.95), 1, rng.uniform(0.35, 0.7)]) * rng.uniform(0.3, 0.55)
    return blend(image, green * (1 + 0.75 * np.tanh(0.6 * leaves))[..., None], cover)


def boulders(image: Array, rng: np.random.Generator) -> Array:
    """Add faceted rocks, alone or heaped, and the hard shadows that they cast on each other."""
    shape, size_px = image.shape[:2], rng.uniform(12, 45)
    heap, cast = rng.uniform(0.2, 0.8, 2) * shape[::-1], rng.normal(0, size_px / 5, 2)
    stone = rng.uniform(0.4, 0.75) * rng.uniform(0.92, 1.08, 3)
    rocks, shade = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for _ in range(rng.choice([1, 3, 8, 20])):
        peak = heap + rng.normal(0, 1.6 * size_px, 2)
        corners = peak + size_px * rng.uniform(-1, 1, (9, 2)) * rng.uniform(0.4, 1.3, 2)
        outline = cv2.convexHull(corners.astype(np.int32)).reshape(-1, 2)
        shadow = cv2.convexHull(np.vstack([outline, outline + cast]).astype(np.int32))
        cv2.fillConvexPoly(shade, shadow, 1.0)
        cv2.fillConvexPoly(shade, outline, 0.0)
        for a, b in zip(outline, np.roll(outline, 1, axis=0), strict=True):
            light = 1 - 0.4 * np.tanh(((a + b) / 2 - peak) @ cast / size_px**2 * 8)
            cv2.fillConvexPoly(
                rocks, np.array([a, b, outline.mean(axis=0)], np.int32), float(light)
            )
    mottled = rocks * (1 + 0.08 * clouds(rng, shape, 10))
    image = blend(image, stone * mottled[..., None], rocks > 0)
    return blend(image, image * rng.uniform(0.15, 0.45), blur(shade, 0.8))


def objects(image: Array, rng: np.random.Generator) -> Array:
    """Add stones, boxes and pale sticks, each outlined on one side by its own thin shadow."""
    shape, cast = image.shape[:2], rng.integers(-5, 6, 2)
    for _ in range(rng.integers(1, 7)):
        body, centre = np.zeros(shape, np.float32), rng.uniform(0, 1, 2) * shape[::-1]
        box = (centre.tolist(), rng.uniform(10, 80, 2).tolist(), rng.uniform(0, 180))
        colour, kind = rng.uniform(0.3, 0.9) * rng.uniform(0.8, 1.2, 3), rng.integers(3)
        if kind == 0:
            stick = random_path(rng, centre, rng.uniform(0, 6.3), 120, 0.15).astype(np.int32)
            cv2.polylines(body, [stick], False, 1.0, int(rng.integers(2, 6)))
            colour = np.full(3, rng.uniform(0.75, 0.95))
        elif kind == 1:
            cv2.fillConvexPoly(body, cv2.boxPoints(box).astype(np.int32), 1.0)
        else:
            cv2.ellipse(body, box, 1.0, -1)
            body = (blur(body, 5) + 0.1 * noise(rng, shape, 10) > 0.5).astype(np.float32)
        body = blur(body, 0.6)
        image = blend(image, 0.35 * image, np.roll(body, cast, axis=(0, 1)))
        image = blend(image, colour * (1 + 0.08 * clouds(rng, shape, 12))[..., None], body)
    return image


def blank(image: Array, rng: np.random.Generator) -> Array:
    """Cover part of the image in plain colour, as a vehicle's roof or the imagery's edge does."""
    shape = image.shape[:2]
    distance = across_line(rng, shape) + rng.choice([0, 4]) * noise(rng, shape, 8)
    colour = [np.zeros(3), np.ones(3), np.full(3, 0.45), rng.uniform(0.1, 0.9, 3)][rng.integers(4)]
    return blend(image, colour, (distance - 30).clip(0, 1))
