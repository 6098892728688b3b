"""A photo with a known lens and pose."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pycolmap

from crackgeo.core.arrays import Array, Image, Mask
from crackgeo.core.photo_files import open_photo

EDGE_PX = 24


def read_photo(path: Path, shrink: float = 1) -> Image:
    """Pixels as stored, since lenses are solved that way. JPEG decodes faster when shrunk."""
    with open_photo(path) as photo:
        photo.draft("RGB", (int(photo.width / shrink), int(photo.height / shrink)))
        return np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB"))


def cubic_terms(col_row: Array, size_px: Array) -> Array:
    """The ten terms of a cubic over the frame. They level off just outside it."""
    x, y = np.moveaxis((2 * col_row / size_px - 1).clip(-1.1, 1.1), -1, 0)
    xx, yy = x * x, y * y
    return np.stack([1 + 0 * x, x, y, xx, x * y, yy, xx * x, xx * y, x * yy, yy * y], axis=-1)


@dataclass(frozen=True)
class Shot:
    path: Path
    lens: pycolmap.Camera
    rotation: Array  # world to camera, whose x is right, y down and z forward
    centre_m: Array
    wobble_px: Array | None = None  # (10, 2): this photo's own distortion, per cubic term

    @property
    def size_px(self) -> Array:
        return np.array([self.lens.width, self.lens.height])

    @cached_property
    def widest(self) -> float:
        """The tangent past which the lens polynomial folds back, and would land in the frame."""
        tangents = np.linspace(0, 4, 400)
        rays = np.column_stack([tangents, 0 * tangents, 1 + 0 * tangents])
        out_px = np.asarray(self.lens.img_from_cam(rays))[:, 0] - self.lens.principal_point_x
        sound = (np.diff(out_px) > 0) & (out_px[1:] < 0.65 * np.linalg.norm(self.size_px))
        return float(tangents[np.argmin(np.append(sound, False))])

    def project(self, xyz_m: Array) -> Array:
        """Pixel positions, or NaN well outside the view. Pixel centres lie on whole numbers."""
        rays = (xyz_m - self.centre_m).reshape(-1, 3) @ self.rotation.T
        rays[np.hypot(rays[:, 0], rays[:, 1]) >= self.widest * rays[:, 2]] = np.nan
        col_row = np.reshape(self.lens.img_from_cam(rays) - 0.5, (*xyz_m.shape[:-1], 2))
        if self.wobble_px is not None:
            col_row += cubic_terms(col_row, self.size_px) @ self.wobble_px
        return col_row

    def shows(self, col_row: Array) -> Mask:
        return np.asarray(((col_row > EDGE_PX) & (col_row < self.size_px - EDGE_PX)).all(axis=-1))

    def pixel_m(self, xyz_m: Array) -> Array:
        """A far or slanting view is coarser, and more displaced by any error in the terrain."""
        ray = xyz_m - self.centre_m
        return np.asarray(
            (ray**2).sum(axis=-1) / np.abs(ray[..., 2]) / self.lens.mean_focal_length()
        )


@dataclass(frozen=True)
class Solution:
    """Photos that join up."""

    shots: list[Shot]
    points_m: Array
    sightings: list[Array]  # per shot, the rows of `points_m` that it sees
    control_error_m: float | None = None
    remarks: tuple[str, ...] = ()

    def depths_m(self) -> list[Array]:
        pairs = zip(self.shots, self.sightings, strict=True)
        return [(self.points_m[seen] - shot.centre_m) @ shot.rotation[2] for shot, seen in pairs]
