"""Refine the terrain by matching each photo densely with its neighbours.

The solved points are too sparse: between them, a bump breaks a crack where two photos meet. Both
photos of a pair are drawn on the rough terrain, and the optical flow between the two drawings is
the parallax that the terrain has yet to explain.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from crackgeo.core.arrays import Array, FloatArray, Mask, Points
from crackgeo.core.fields import GroundField
from crackgeo.core.photo_files import read_photo
from crackgeo.core.pictures import local_detail, texture, texture_as_bytes, warp
from crackgeo.core.tiles import Tile
from crackgeo.core.workers import Pool, batched
from crackgeo.photogrammetry.flight import UNSEEN, Flight
from crackgeo.photogrammetry.shots import FARTHEST, Shot

SHRINK = 2
SAMPLE_PX = 8  # between the places that are matched, in shrunken pixels
CELL_PX = 24
MAX_NODES = 4e6
PARTNERS = 2
CANDIDATES = 12
PHOTOS_PER_TASK = 5
BEST_BASE = 0.3  # the tangent between two photos: enough to tell height, little enough to match
MAX_MISS_PX = 1.0
WINDOW_PX = 15  # over which two drawings are compared
MIN_LIKENESS = 0.5
MIN_CONTRAST = 0.03  # in log brightness. Plainer ground can fail to match for want of detail
PRIOR_WEIGHT = 0.02  # of the fallback in a blur, which decides only far from any measured cell
NO_SHOT = -1  # in place of a shot's number


@dataclass(frozen=True)
class DenseMatches:
    """What the photos say at places `SAMPLE_PX` apart, in the survey's own frame."""

    points_m: FloatArray  # (n, 3): one for each partner that agrees with a photo at a place
    checked_m: Points  # (m, 2): where the photo that will be drawn was compared with a partner
    is_mismatched: Mask  # (m,): that photo has clear detail there, and no partner agrees with it

    @classmethod
    def concatenate(cls, parts: Sequence["DenseMatches"]) -> "DenseMatches":
        return cls(
            np.concatenate([part.points_m for part in parts]),
            np.concatenate([part.checked_m for part in parts]),
            np.concatenate([part.is_mismatched for part in parts]),
        )


def plan_tiles(flight: Flight) -> dict[int, Tile]:
    """Return, by each shot's number, a tile around the ground that it shows best."""
    spacing_m = np.sqrt(flight.footprint.area / len(flight.shots)) / 8
    xy_m = Tile.around(flight.footprint.bounds, spacing_m / 16).lattice().reshape(-1, 2)
    xy_m = xy_m[shapely.contains_xy(flight.footprint, *xy_m.T)]
    xyz_m, tree = np.hstack([xy_m, flight.terrain(xy_m)]), KDTree(xy_m)
    least_cost, best = np.full(len(xy_m), np.inf), np.full(len(xy_m), NO_SHOT)
    for number, shot in enumerate(flight.shots):
        reach_m = FARTHEST * flight.grid.gsd_m * shot.size_px.max()
        near = np.array(tree.query_ball_point(shot.centre_m[:2], reach_m), int)
        cost = np.where(shot.shows(shot.project(xyz_m[near])), shot.pixel_m(xyz_m[near]), np.inf)
        best[near[cost < least_cost[near]]] = number
        least_cost[near] = np.minimum(least_cost[near], cost)
    tiles = {}
    for number in np.unique(best[best != NO_SHOT]).tolist():
        ground = shapely.MultiPoint(xy_m[best == number]).envelope.buffer(spacing_m)
        tiles[number] = Tile.around(ground.bounds, SHRINK * flight.grid.gsd_m).grown(32)
    return tiles


def read_grey(path: Path) -> Array:
    return cv2.cvtColor(read_photo(path, SHRINK), cv2.COLOR_RGB2GRAY)


def draw_log_grey(shot: Shot, grey: Array, tile: Tile, xyz_m: Array) -> tuple[Array, Mask]:
    """Draw a photo on a tile whose lattice lies at `xyz_m`. Also mark where the photo reaches."""
    col_row, zoom = shot.project(xyz_m), grey.shape[1] / shot.size_px[0]
    drawn = warp(grey, tile.fill((np.nan_to_num(col_row) + 0.5) * zoom - 0.5), cv2.INTER_LINEAR)
    return np.log(drawn + np.float32(8)), tile.fill(shot.shows(col_row)) > 0.99


def choose_partners(shot: Shot, shots: list[Shot], ground_m: FloatArray) -> list[Shot]:
    """Choose the shots that show most of `ground_m` (n, 3) from about `BEST_BASE` away."""
    baselines_m = np.linalg.norm([other.centre_m - shot.centre_m for other in shots], axis=1)
    bases = baselines_m / np.linalg.norm(ground_m.mean(axis=0) - shot.centre_m)
    nearest = np.argsort(np.abs(bases - BEST_BASE))[:CANDIDATES]
    candidates = [shots[number] for number in nearest if bases[number] > BEST_BASE / 4]

    def quarters_shown(other: Shot) -> int:
        return round(4 * float(other.shows(other.project(ground_m)).mean()))

    return sorted(candidates, key=quarters_shown, reverse=True)[:PARTNERS]


def intersect_rays(
    eye_m: FloatArray, through_m: FloatArray, other_eye_m: FloatArray, other_through_m: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return where along each first ray the second passes nearest, and by how far it misses."""
    ray, other, base = through_m - eye_m, other_through_m - other_eye_m, other_eye_m - eye_m
    normal = np.cross(ray, other)
    size = np.linalg.norm(normal, axis=1)
    along = (np.cross(base, other) * normal).sum(axis=1) / size**2
    return eye_m + along[:, None] * ray, np.abs(normal @ base) / size


def fills_window(mask: Mask) -> Mask:
    """Mark the pixels whose whole window of `WINDOW_PX` lies in `mask`."""
    return cv2.erode(mask.view(np.uint8), np.ones((WINDOW_PX, WINDOW_PX), np.uint8)) > 0


def is_drawn_from(flight: Flight, number: int, xyz_m: Array) -> Mask:
    """Mark the points (m, n, 3) that the flight draws from the shot of this number."""
    costs = {chosen: cost for chosen, (_, cost) in flight.choose_photos(xyz_m).items()}
    if number not in costs:
        return np.zeros(xyz_m.shape[:2], bool)
    least_cost = np.min(list(costs.values()), axis=0)
    return np.asarray((costs[number] == least_cost) & (least_cost < UNSEEN))


def match_photo(
    flight: Flight, read: Callable[[Path], Array], number: int, tile: Tile
) -> DenseMatches:
    """Match the shot of this number with its partners, over one tile."""
    shot, terrain = flight.shots[number], flight.terrain
    xyz_m = np.dstack([tile.lattice(), terrain(tile.lattice())])
    grey, shown = draw_log_grey(shot, read(shot.path), tile, xyz_m)
    ours = texture(grey, shown)
    pixels = np.dstack(np.meshgrid(np.arange(tile.cols), np.arange(tile.rows))).astype(np.float32)
    samples = np.s_[SAMPLE_PX // 2 :: SAMPLE_PX, SAMPLE_PX // 2 :: SAMPLE_PX]

    def on_terrain(col_row: Points) -> FloatArray:
        xy_m = tile.to_world(col_row)
        return np.hstack([xy_m, terrain(xy_m)])

    points_m: list[FloatArray] = [np.empty((0, 3))]
    compared, agreed = np.zeros((2, *shown[samples].shape), bool)
    for partner in choose_partners(shot, flight.shots, xyz_m[::4, ::4].reshape(-1, 3)):
        their_grey, also_shown = draw_log_grey(partner, read(partner.path), tile, xyz_m)
        theirs = texture(their_grey, also_shown)
        flow: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        there = pixels + flow.calc(texture_as_bytes(ours), texture_as_bytes(theirs), None)
        likeness = cv2.blur(ours * warp(theirs, there, cv2.INTER_LINEAR), (WINDOW_PX, WINDOW_PX))
        alike = (shown & also_shown & (likeness > MIN_LIKENESS))[samples]
        ours_m, theirs_m = on_terrain(pixels[samples][alike]), on_terrain(there[samples][alike])
        found_m, miss_m = intersect_rays(shot.centre_m, ours_m, partner.centre_m, theirs_m)
        points_m.append(found_m[miss_m < MAX_MISS_PX * SHRINK * flight.grid.gsd_m])
        compared |= fills_window(shown & also_shown)[samples]
        agreed |= alike
    # Beside a lone crack in smooth concrete, a window is mostly noise, and never matches.
    has_detail = fills_window(local_detail(grey)[1] > MIN_CONTRAST**2)[samples]
    checked = compared & (tile.fill(is_drawn_from(flight, number, xyz_m))[samples] > 0.5)
    checked_m = tile.to_world(pixels[samples][checked])
    return DenseMatches(np.concatenate(points_m), checked_m, (has_detail & ~agreed)[checked])


def match_batch(flight: Flight, tiles: Sequence[tuple[int, Tile]]) -> DenseMatches:
    read = cache(read_grey)  # neighbours share their partners
    return DenseMatches.concatenate([match_photo(flight, read, *tile) for tile in tiles])


def match_densely(flight: Flight, pool: Pool, name: str) -> DenseMatches:
    """Match all the ground of a flight whose terrain is roughly right."""
    batches = batched(list(plan_tiles(flight).items()), PHOTOS_PER_TASK)
    task = partial(match_batch, flight)
    return DenseMatches.concatenate(pool.map(task, batches, f"{name}: matching terrain"))


def median_rises(
    points_m: FloatArray, terrain: GroundField, ground: shapely.Geometry, cell_m: float
) -> GroundField:
    """Return how far the points around each node lie above `terrain`, or NaN if there are none."""
    origin_m, far_corner_m = np.reshape(ground.bounds, (2, 2))
    extent_m = far_corner_m - origin_m
    cell_m = max(cell_m, float(np.sqrt(extent_m.prod() / MAX_NODES)))
    cols, rows = (extent_m / cell_m).astype(int) + 2
    col, row = np.round((points_m[:, :2] - origin_m) / cell_m).astype(int).T
    within = (col >= 0) & (col < cols) & (row >= 0) & (row < rows)
    rises_m = pd.Series((points_m[:, 2] - terrain(points_m[:, :2])[:, 0])[within])
    medians_m = rises_m.groupby((row * cols + col)[within]).median()
    values = np.full(rows * cols, np.nan, np.float32)
    values[medians_m.index] = medians_m
    return GroundField(origin_m, cell_m, values.reshape(rows, cols, 1))


def refine_terrain(flight: Flight, matches: DenseMatches) -> GroundField:
    """Add the relief that the matches show to the flight's terrain, with a node every `CELL_PX`."""
    cell_m = CELL_PX * flight.grid.gsd_m
    rises = median_rises(matches.points_m, flight.terrain, flight.footprint, cell_m)
    known = np.isfinite(rises.values[..., 0])

    def blur_known(values_m: Array, sigma: float, fallback_m: Array | float) -> Array:
        total = cv2.GaussianBlur(np.where(known, values_m, 0), (0, 0), sigma)
        weight = cv2.GaussianBlur(known.astype(np.float32), (0, 0), sigma)
        return np.asarray((total + PRIOR_WEIGHT * fallback_m) / (weight + PRIOR_WEIGHT))

    measured_m = rises.values[..., 0]
    rise_m = cv2.medianBlur(np.where(known, measured_m, blur_known(measured_m, 3, 0)), 3)
    heights_m = flight.terrain(rises.nodes_m()) + blur_known(rise_m, 0.7, rise_m)[..., None]
    return GroundField(rises.origin_m, rises.cell_m, heights_m.astype(np.float32))
