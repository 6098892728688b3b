"""One date of a simulated pair, and the drawing tools that the look-alikes share."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Mask, Points
from crackgeo.ml.simulation.textures import Shape, blend, blur, clouds

FRACTION_BITS = 4  # OpenCV draws between pixels when coordinates are fixed-point numbers


@dataclass
class Day:
    """The ground on one date. Each look-alike alters it in place."""

    image: Array  # (rows, cols, 3) float32 RGB, with 1 as white
    crack: Mask  # the cracks that exist on this date
    hidden: Mask  # ground that something covers
    sun_rad: float  # the direction in which shadows fall

    @property
    def shape(self) -> Shape:
        return self.image.shape[0], self.image.shape[1]

    def multiply(self, factor: Array | float, cover: Array) -> None:
        """Darken or tint the ground under `cover` (0 to 1), and keep its texture."""
        self.image = self.image * (1 + cover[..., None] * np.float32(np.subtract(factor, 1)))

    def lay(self, colour: Array, cover: Array, shadow_px: float = 0) -> None:
        """Put something opaque on the ground, with a shadow that is `shadow_px` long."""
        if shadow_px:
            shadow = shifted(cover, shadow_px * direction(self.sun_rad))
            self.multiply(0.45, blur(shadow, 0.5 + shadow_px / 10))
        self.image = blend(self.image, np.asarray(colour, np.float32), cover)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def direction(angle_rad: float) -> Points:
    return np.array([np.cos(angle_rad), np.sin(angle_rad)])


def anywhere(rng: np.random.Generator, shape: Shape) -> Points:
    return np.asarray(rng.random(2) * shape[::-1])


def shifted(image: Array, shift_px: Points) -> Array:
    matrix = np.column_stack([np.eye(2), shift_px])
    return cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def dilated(mask: Mask, radius_px: float) -> Mask:
    return distance_to(mask) <= radius_px


def distance_to(mask: Mask) -> Array:
    """Each pixel's distance from the mask, in pixels."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3).clip(max=1e4)


def patches(rng: np.random.Generator, shape: Shape, size_px: float, edge: float = 4) -> Array:
    """Irregular areas, from 0 outside to 1 inside. A larger `edge` gives them a harder outline."""
    return np.asarray((edge * (clouds(rng, shape, size_px) - rng.uniform(-0.6, 1.2))).clip(0, 1))


def smooth_curve(
    rng: np.random.Generator, start_px: Points, heading_rad: float, length_px: float, bend: float
) -> Points:
    """A line whose heading drifts by about `bend` radians in 100 px, with no fine zigzag."""
    count = max(int(length_px / 4), 2)
    knots = np.cumsum(rng.normal(0, bend / 2, count // 6 + 2))
    headings = heading_rad + np.interp(np.arange(count) / 6, np.arange(len(knots)), knots)
    steps = 4 * np.column_stack([np.cos(headings), np.sin(headings)])
    return np.asarray(start_px + np.cumsum(steps, axis=0) - steps[0])


def crossing_curve(rng: np.random.Generator, shape: Shape, bend: float) -> Points:
    """A smooth line that runs right across the picture."""
    curve = smooth_curve(rng, np.zeros(2), rng.uniform(0, 2 * np.pi), 2.5 * max(shape), bend)
    return np.asarray(curve - curve[len(curve) // 2] + anywhere(rng, shape))


def kinked_line(
    rng: np.random.Generator, start_px: Points, heading_rad: float, length_px: float
) -> Points:
    """A few straight pieces, as a twig or a bough has between its buds."""
    piece_px = rng.uniform(10, 40)
    headings = heading_rad + np.cumsum(
        rng.normal(0, rng.uniform(0.04, 0.35), int(length_px / piece_px) + 1)
    )
    steps = piece_px * np.column_stack([np.cos(headings), np.sin(headings)])
    return np.vstack([start_px, start_px + np.cumsum(steps, axis=0)])


def branching(
    rng: np.random.Generator,
    start_px: Points,
    heading_rad: float,
    length_px: float,
    width_px: float,
    forks: int,
) -> list[tuple[Points, float]]:
    """A limb and its ever thinner side limbs, `forks` levels deep, each with its width."""
    if rng.random() < 0.6:
        limb = kinked_line(rng, start_px, heading_rad, length_px)
    else:
        limb = smooth_curve(rng, start_px, heading_rad, length_px, rng.uniform(0.1, 0.8))
    limbs = [(limb, width_px)]
    for _ in range(rng.integers(1, 4) if forks else 0):
        turn_rad = rng.choice([-1, 1]) * rng.uniform(0.25, 1.1)
        fork_px, smaller = limb[rng.integers(1, len(limb))], rng.uniform(0.4, 0.8)
        limbs += branching(
            rng, fork_px, heading_rad + turn_rad, smaller * length_px, 0.7 * width_px, forks - 1
        )
    return limbs


def draw_lines(shape: Shape, lines: list[tuple[Points, float]]) -> Array:
    """The share of each pixel that the lines cover. Each comes with its width in pixels."""
    canvas = np.zeros((2 * shape[0], 2 * shape[1]), np.uint8)
    for points_px, width_px in lines:
        fixed = np.round(2 * points_px * 2**FRACTION_BITS).astype(np.int32)
        thickness = max(round(2 * width_px) - 1, 1)
        cv2.polylines(canvas, [fixed], False, 255, thickness, shift=FRACTION_BITS)
    return cv2.resize(canvas, shape[::-1], interpolation=cv2.INTER_AREA) / np.float32(255)


def draw_spots(rng: np.random.Generator, shape: Shape, centres_px: Points, size_px: float) -> Array:
    """Ellipses of about `size_px`, such as leaves or drops."""
    canvas = np.zeros(shape, np.float32)
    for centre_px in centres_px.tolist():
        axes_px = (size_px * rng.uniform(0.6, 1.5), size_px * rng.uniform(0.25, 0.9))
        cv2.ellipse(canvas, (centre_px, axes_px, rng.uniform(0, 180)), 1.0, -1)
    return blur(canvas, 0.5)


def draw_rectangle(rng: np.random.Generator, shape: Shape, side_px: tuple[float, float]) -> Array:
    """A rectangle at any place and bearing, whose sides lie in the given range."""
    box = (anywhere(rng, shape).tolist(), rng.uniform(*side_px, 2).tolist(), rng.uniform(0, 180))
    corners = cv2.boxPoints(box).astype(np.int32)
    return cv2.fillConvexPoly(np.zeros(shape, np.float32), corners, 1.0)
