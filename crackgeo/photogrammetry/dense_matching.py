"""Refine the terrain by matching each photo with its neighbours.

The solved points are too sparse: between them, a bump breaks a crack where two photos meet.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely

from crackgeo.core.arrays import Array
from crackgeo.core.fields import GroundField
from crackgeo.core.pictures import texture, warp
from crackgeo.core.tiles import Tile
from crackgeo.core.workers import Pool, batched
from crackgeo.photogrammetry.shots import Shot, read_photo

SHRINK = 2
CELL_PX = 24
MAX_NODES = 4e6
PARTNERS = 2
LOT = 5
BEST_BASE = 0.3  # the tangent between two views: enough to tell height, little enough to match
MAX_MISS_PX = 1.0
MIN_LIKENESS = 0.5


def grey_photo(path: Path) -> Array:
    return cv2.cvtColor(read_photo(path, SHRINK), cv2.COLOR_RGB2GRAY)


def flattened(shot: Shot, grey: Array, tile: Tile, xyz_m: Array) -> tuple[Array, Array]:
    """A photo's texture on the tile, and where it has any."""
    col_row, zoom = shot.project(xyz_m), grey.shape[1] / shot.size_px[0]
    flat = warp(grey, tile.fill((np.nan_to_num(col_row) + 0.5) * zoom - 0.5), cv2.INTER_LINEAR)
    shown = tile.fill(shot.shows(col_row)) > 0.99
    return texture(np.log(flat + np.float32(8)), shown), shown


def matched_lot(
    shots: list[Shot], terrain: GroundField, gsd_m: float, jobs: Sequence[tuple[int, Tile]]
) -> Array:
    photo = cache(grey_photo)  # neighbours share their partners
    return np.concatenate([matched_points(shots, photo, terrain, gsd_m, *job) for job in jobs])


def matched_points(
    shots: list[Shot],
    photo: Callable[[Path], Array],
    terrain: GroundField,
    gsd_m: float,
    number: int,
    tile: Tile,
) -> Array:
    """Points (n, 3) on the ground that one photo is to supply."""
    xyz_m = np.dstack([tile.lattice(), terrain(tile.lattice())])
    sparse_m = xyz_m[::4, ::4].reshape(-1, 3)
    centres_m, shot = np.array([one.centre_m for one in shots]), shots[number]
    base = np.linalg.norm(centres_m - shot.centre_m, axis=1) / np.linalg.norm(
        sparse_m.mean(axis=0) - shot.centre_m
    )
    near = [n for n in np.argsort(np.abs(base - BEST_BASE))[:12] if base[n] > BEST_BASE / 4]
    near.sort(key=lambda n: -round(4 * shots[n].shows(shots[n].project(sparse_m)).mean()))

    ours, shown = flattened(shot, photo(shot.path), tile, xyz_m)
    pixels = np.dstack(np.meshgrid(np.arange(tile.cols), np.arange(tile.rows))).astype(np.float32)
    probes, points = np.s_[4::8, 4::8], [np.empty((0, 3))]
    for partner in (shots[n] for n in near[:PARTNERS]):
        theirs, also_shown = flattened(partner, photo(partner.path), tile, xyz_m)
        a, b = ((128 + 50 * one).clip(0, 255).astype(np.uint8) for one in (ours, theirs))
        matcher: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        there = pixels + matcher.calc(a, b, None)
        likeness = cv2.blur(ours * warp(theirs, there, cv2.INTER_LINEAR), (15, 15))
        good = (likeness > MIN_LIKENESS)[probes] & (shown & also_shown)[probes]
        ends_m = [tile.to_world(at[probes][good]) for at in (pixels, there)]
        first, second = (np.hstack([xy_m, terrain(xy_m)]) for xy_m in ends_m)
        found, miss_m = crossing(shot.centre_m, first, partner.centre_m, second)
        points.append(found[miss_m < MAX_MISS_PX * SHRINK * gsd_m])
    return np.concatenate(points)


def crossing(
    eye_m: Array, through_m: Array, other_eye_m: Array, other_m: Array
) -> tuple[Array, Array]:
    """Where along each first ray the second passes nearest, and by how far it misses."""
    ray, other, base = through_m - eye_m, other_m - other_eye_m, other_eye_m - eye_m
    normal = np.cross(ray, other)
    size = np.linalg.norm(normal, axis=1)
    along = (np.cross(base, other) * normal).sum(axis=1) / size**2
    return eye_m + along[:, None] * ray, np.abs(normal @ base) / size


def refined(
    shots: list[Shot],
    tiles: dict[int, Tile],
    terrain: GroundField,
    ground: shapely.Geometry,
    gsd_m: float,
    pool: Pool,
    name: str,
) -> GroundField:
    """`tiles` holds the ground that each shot, by number, is the best view of."""
    task, lots = partial(matched_lot, shots, terrain, gsd_m), batched([*tiles.items()], LOT)
    points_m = np.concatenate(pool.map(task, lots, f"{name}: matching terrain", False))
    origin_m, extent_m = (
        np.array(ground.bounds[:2]),
        np.ptp(np.reshape(ground.bounds, (2, 2)), axis=0),
    )
    cell_m = max(CELL_PX * gsd_m, float(np.sqrt(extent_m.prod() / MAX_NODES)))
    cols, rows = (extent_m / cell_m).astype(int) + 2
    col, row = np.round((points_m[:, :2] - origin_m) / cell_m).astype(int).T
    within = (col >= 0) & (col < cols) & (row >= 0) & (row < rows)
    rises = pd.Series((points_m[:, 2] - terrain(points_m[:, :2])[:, 0])[within])
    medians = rises.groupby((row * cols + col)[within]).median()
    rise_m, known = np.zeros((2, rows * cols), np.float32)
    rise_m[medians.index], known[medians.index] = medians, 1
    rise_m, known = rise_m.reshape(rows, cols), known.reshape(rows, cols)

    def spread(sigma: float, beyond_m: Array) -> Array:
        total, weight = (cv2.GaussianBlur(part, (0, 0), sigma) for part in (rise_m * known, known))
        return np.asarray((total + 0.02 * beyond_m) / (weight + 0.02))

    rise_m = cv2.medianBlur(np.where(known > 0, rise_m, spread(3, 0 * rise_m)), 3)
    fine = GroundField(origin_m, cell_m, spread(0.7, rise_m)[..., None])
    return GroundField(origin_m, cell_m, (terrain(fine.nodes_m()) + fine.values).astype(np.float32))
