"""Photos with a known lens and pose, and the points that they were solved with."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pycolmap

from crackgeo.core.arrays import Array, FloatArray, IntArray, Mask, Points

EDGE_PX = 24  # of a photo's rim, which is not used
FARTHEST = 3  # times the usual range. Nearer than its inverse, a photo is a take-off shot


def cubic_terms(col_row: Array, size_px: Array) -> Array:
    """Return the ten terms (..., 10) of a cubic over the frame, which level off just outside it."""
    x, y = np.moveaxis((2 * col_row / size_px - 1).clip(-1.1, 1.1), -1, 0)
    one, xx, yy = np.ones_like(x), x * x, y * y
    return np.stack([one, x, y, xx, x * y, yy, xx * x, xx * y, x * yy, yy * y], axis=-1)


@dataclass(frozen=True)
class Shot:
    """One photo, its lens, and where it was taken from in the survey's own frame."""

    path: Path
    lens: pycolmap.Camera
    rotation: Array  # world to camera, whose x is right, y down and z forward
    centre_m: Array
    distortion_px: Array | None = None  # (10, 2): this photo's own, per cubic term

    @property
    def size_px(self) -> Array:
        return np.array([self.lens.width, self.lens.height])

    @cached_property
    def max_tangent(self) -> float:
        """The tangent past which the lens polynomial folds back, and would land in the frame."""
        tangents = np.linspace(0, 4, 400)
        rays = np.column_stack([tangents, np.zeros_like(tangents), np.ones_like(tangents)])
        out_px = np.asarray(self.lens.img_from_cam(rays))[:, 0] - self.lens.principal_point_x
        sound = (np.diff(out_px) > 0) & (out_px[1:] < 0.65 * np.linalg.norm(self.size_px))
        return float(tangents[np.argmin(np.append(sound, False))])

    def project(self, xyz_m: FloatArray) -> Points:
        """Return the columns and rows of world points (..., 3), or NaN well outside the photo.

        Pixel centres lie on whole numbers.
        """
        rays = (xyz_m - self.centre_m).reshape(-1, 3) @ self.rotation.T
        rays[np.hypot(rays[:, 0], rays[:, 1]) >= self.max_tangent * rays[:, 2]] = np.nan
        col_row = np.reshape(np.asarray(self.lens.img_from_cam(rays)) - 0.5, (*xyz_m.shape[:-1], 2))
        if self.distortion_px is not None:
            col_row += cubic_terms(col_row, self.size_px) @ self.distortion_px
        return col_row

    def shows(self, col_row: Array) -> Mask:
        """Mark the projected positions that lie within the photo's rim."""
        return np.asarray(((col_row > EDGE_PX) & (col_row < self.size_px - EDGE_PX)).all(axis=-1))

    def pixel_m(self, xyz_m: Array) -> Array:
        """Return the size of a pixel on level ground at each point, as the cost of using it.

        A far or slanting photo is coarser, and more displaced by any error in the terrain.
        """
        ray = xyz_m - self.centre_m
        return np.asarray(
            (ray**2).sum(axis=-1) / np.abs(ray[..., 2]) / self.lens.mean_focal_length()
        )


@dataclass(frozen=True)
class Solution:
    """A group of photos that join up, and the points (n, 3) that tie them together."""

    shots: list[Shot]
    points_m: FloatArray
    observations: list[IntArray]  # per shot, the rows of `points_m` that it sees
    control_error_m: float | None = None
    remarks: tuple[str, ...] = ()

    def depths_m(self) -> list[Array]:
        """Return, per shot, how far in front of the camera each point that it sees is."""
        pairs = zip(self.shots, self.observations, strict=True)
        return [(self.points_m[seen] - shot.centre_m) @ shot.rotation[2] for shot, seen in pairs]
