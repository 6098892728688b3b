"""The shapes of cracks, and how they mark the ground."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Points
from crackgeo.ml.simulation.textures import Shape, blur, noise, relief_shading

STEP_PX = 2.0
SUPERSAMPLING = 4
FORMS = ("penetrative", "discontinuous", "branched", "cross-linked")


@dataclass(frozen=True)
class Stroke:
    """One unbranched stretch of crack. Pixel centres lie on whole numbers."""

    points_px: Points
    widths_px: Array


def smooth_noise(rng: np.random.Generator, count: int, period: float) -> Array:
    """Return `count` random values that change smoothly, over about `period` of them."""
    knots = rng.standard_normal(int(count / period) + 2)
    return np.asarray(np.interp(np.arange(count) / period, np.arange(len(knots)), knots))


def random_path(
    rng: np.random.Generator, start_px: Points, heading_rad: float, length_px: float, jag: float
) -> Points:
    """Return a path that keeps its bearing, but zigzags at every scale as a crack does."""
    count = max(int(length_px / STEP_PX), 3)
    turns = jag * (smooth_noise(rng, count, 2) + smooth_noise(rng, count, 6)) + 0.3 * smooth_noise(
        rng, count, 30
    )
    steps = STEP_PX * np.column_stack([np.cos(heading_rad + turns), np.sin(heading_rad + turns)])
    return np.asarray(start_px + np.cumsum(steps, axis=0))


def vary_width(rng: np.random.Generator, points_px: Points, width_px: float) -> Stroke:
    """Give a path a width that swells and narrows, and tapers at both tips."""
    count = len(points_px)
    swell = np.exp(0.25 * smooth_noise(rng, count, 4) + 0.25 * smooth_noise(rng, count, 25))
    to_tip = np.minimum(np.arange(count), np.arange(count)[::-1])
    return Stroke(points_px, width_px * swell * np.minimum(0.6 + to_tip / 20, 1))


def crack(rng: np.random.Generator, shape: Shape, width_px: float, form: str) -> list[Stroke]:
    """Draw a crack of one of the four `FORMS`, somewhere in an image."""
    jag, heading = rng.uniform(0.08, 0.55), rng.uniform(0, 2 * np.pi)
    length = max(shape) * rng.uniform(0.35, 1.8)
    middle = rng.uniform(0.1, 0.9, 2) * shape[::-1]
    start = middle - 0.45 * length * np.array([np.cos(heading), np.sin(heading)])
    trunk = random_path(rng, start, heading, length, jag)
    if form == "discontinuous":
        pieces = np.array_split(trunk, max(1, min(int(rng.integers(2, 5)), len(trunk) // 25)))
        return [vary_width(rng, piece[6:] + rng.normal(0, 3, 2), width_px) for piece in pieces]
    strokes = [vary_width(rng, trunk, width_px)]
    for _ in range({"penetrative": 0, "branched": 2, "cross-linked": 5}[form]):
        parent = strokes[rng.integers(len(strokes))].points_px
        turn = rng.choice([-1, 1]) * rng.uniform(0.5, 1.7)
        reach = length * rng.uniform(0.1, 0.45)
        limb = random_path(rng, parent[rng.integers(len(parent))], heading + turn, reach, jag)
        strokes.append(vary_width(rng, limb, width_px * rng.uniform(0.55, 1)))
    return strokes


def network(
    rng: np.random.Generator, shape: Shape, width_px: float, cell_px: float
) -> list[Stroke]:
    """Draw alligator cracking or dried mud: the borders of uneven cells, some still unbroken."""
    reach = int(max(shape) + 2 * cell_px)
    cells = cv2.Subdiv2D((-reach, -reach, 3 * reach, 3 * reach))
    lattice = np.mgrid[-cell_px:reach:cell_px, -cell_px:reach:cell_px].reshape(2, -1).T
    cells.insert((lattice + rng.uniform(-0.5, 0.5, lattice.shape) * cell_px).tolist())
    borders = {
        tuple(sorted((tuple(a), tuple(b))))
        for facet in cells.getVoronoiFacetList([])[0]
        for a, b in zip(facet, np.roll(facet, 1, axis=0), strict=True)
    }
    stretch, broken = np.array([rng.uniform(1, 1.8), 1]), rng.uniform(0.55, 0.95)
    jag, strokes = rng.uniform(0.2, 0.55), []
    for ends in np.array(sorted(borders)) * stretch:
        outside = (ends.max(axis=0) < 0).any() or (ends.min(axis=0) > shape[::-1]).any()
        length = float(np.linalg.norm(ends[1] - ends[0]))
        if outside or length > 4 * cell_px or rng.random() > broken:
            continue
        heading = np.arctan2(*(ends[1] - ends[0])[::-1])
        path = np.vstack([ends[0], random_path(rng, ends[0], heading, 1.15 * length, jag)])
        path += np.linspace(0, 1, len(path))[:, None] * (ends[1] - path[-1])
        swell = np.exp(0.3 * smooth_noise(rng, len(path), 4) + rng.normal(0, 0.25))
        strokes.append(Stroke(path, width_px * swell))
    return strokes


def opening(strokes: list[Stroke], shape: Shape) -> Array:
    """Return the share of each pixel that is open crack, true to the strokes' widths."""
    cover = np.zeros(shape, np.float32)
    for stroke in strokes:
        margin = stroke.widths_px.max() + 2
        low = np.maximum(stroke.points_px.min(axis=0) - margin, 0).astype(int)
        high = np.minimum(stroke.points_px.max(axis=0) + margin, shape[::-1]).astype(int)
        if (high <= low).any():
            continue
        fine = np.zeros((high - low)[::-1] * SUPERSAMPLING, np.uint8)
        middle = (stroke.points_px - low + 0.5) * SUPERSAMPLING - 0.5
        along = np.gradient(middle, axis=0)
        across = along[:, ::-1] * (1, -1) / np.maximum(np.hypot(*along.T), 1e-6)[:, None]
        # OpenCV's fill includes its outline, which adds one fine pixel to the width.
        half = across * np.maximum(stroke.widths_px * SUPERSAMPLING - 1, 0)[:, None] / 2
        left, right = middle + half, middle - half
        quads = np.stack([left[:-1], left[1:], right[1:], right[:-1]], axis=1)
        for quad in np.round(quads * 16).astype(np.int32):
            cv2.fillConvexPoly(fine, quad, 255, shift=4)
        window = cover[low[1] : high[1], low[0] : high[0]]
        coarse = cv2.resize(fine, window.shape[::-1], interpolation=cv2.INTER_AREA)
        np.maximum(window, coarse / np.float32(255), out=window)
    return cover


def centre_lines(strokes: list[Stroke], shape: Shape) -> Array:
    """Return a uint8 image that is 1 on the strokes' centre lines."""
    lines = [np.round(stroke.points_px * 16).astype(np.int32) for stroke in strokes]
    return cv2.polylines(np.zeros(shape, np.uint8), lines, False, 1, shift=4)


def cut_cracks(
    image: Array, cover: Array, rng: np.random.Generator, depth: float, sun_rad: float
) -> Array:
    """Cut cracks as they look outdoors: partly filled, with a sunlit lip and a stained margin."""
    shape = cover.shape
    filled = 1 + max(rng.uniform(-0.1, 0.7), 0) * noise(rng, shape, rng.uniform(3, 9))
    groove = cover * (filled + 0.25 * noise(rng, shape, 30)).clip(0.0, 2.0)
    tone = (1 - depth * groove).clip(0.08, 1)
    if rng.random() < 0.65:
        relief = -blur(groove, rng.uniform(0.6, 1.4)) * rng.uniform(1, 5)
        tone *= relief_shading(relief, sun_rad, min(0.08 + depth * rng.uniform(0.3, 1.5), 0.8))
    if rng.random() < 0.4:
        margin = np.tanh(4 * blur(cover, rng.uniform(1.2, 6))) * filled.clip(0)
        tone *= 1 + rng.uniform(-0.12, 0.3) * margin
    if rng.random() < 0.15:  # dust has filled it in places, and is paler than the ground
        dust = (noise(rng, shape, 14) + rng.uniform(0, 1)).clip(0, 1)
        tone += dust * (1 + min(depth, 0.45) * np.tanh(2 * blur(cover, 1.2)) - tone)
    return np.asarray(image * tone[..., None], dtype=np.float32)
