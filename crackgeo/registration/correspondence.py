"""Find the same ground in two pictures of one tile, by the texture of its blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from crackgeo.core.arrays import Array, IntArray, Mask, Points
from crackgeo.core.pictures import Picture, Placed, texture
from crackgeo.core.tiles import Tile
from crackgeo.registration.chips import CORRELATION, SHIFT, find_chips

BLOCK_PX = 64
MARGIN_PX = 128  # around a patch; also the largest shift that can be found
COARSE_SHRINK = 4
FAR_SHRINK = 4
FINE_REACH_PX = 8
SEARCHED_PX = FINE_REACH_PX - 3  # a guess this near to an earlier one would find the same peak
MIN_CORRELATION = 0.2  # unrelated blocks reach about 0.15 by chance
SURE_CORRELATION = 0.4
MIN_AGREEING_NEIGHBOURS = 2
COARSE_AGREEMENT_PX, FINE_AGREEMENT_PX = 2.5, 3.0


def block_centres(side_px: int, margin_px: int, step_px: int) -> IntArray:
    """Return the columns and rows (n, n, 2) of the blocks that fill a square inside its margin."""
    steps = np.arange(margin_px + step_px // 2, side_px - margin_px, step_px)
    return np.stack(np.meshgrid(steps, steps), axis=-1)


def inlier_mask(found: Array, agreement_px: float) -> Mask:
    """Mark the chips in a grid from `find_chips` that correlate and agree with neighbours."""
    correlates = found[CORRELATION] > MIN_CORRELATION
    shifts = np.where(correlates[..., None], found[SHIFT], np.nan)
    padded = np.pad(shifts, ((1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    neighbourhoods = sliding_window_view(padded, (3, 3), axis=(0, 1))
    apart_px = np.linalg.norm(neighbourhoods - shifts[..., None, None], axis=2)
    agreeing = (apart_px < agreement_px).sum(axis=(2, 3)) - 1  # a chip agrees with itself
    return np.asarray(agreeing >= MIN_AGREEING_NEIGHBOURS)


def fill_outliers(found: Array, inliers: Mask) -> Points:
    """Return each inlier's own shift, and for every other chip the nearest inlier's."""
    if not inliers.any():
        return np.zeros_like(found[SHIFT])
    nearest = ndimage.distance_transform_edt(~inliers, return_distances=False, return_indices=True)
    return np.asarray(found[tuple(nearest)][SHIFT])


@dataclass(frozen=True)
class Correspondence:
    """Where each block of a patch lies in an earlier picture. The arrays are (rows, cols, ...).

    Shifts are never blended, since the ground may jump across a crack.
    """

    centres_px: Points
    shifts_px: Points  # from the later picture to the earlier; a neighbour's where not `matched`
    matched: Mask
    shared: Mask  # both pictures have data there

    def shift_at(self, points_px: Points) -> Points:
        """Return the shift of the block that holds each point, or that is nearest to it."""
        cells = ((points_px - MARGIN_PX) // BLOCK_PX).astype(int).clip(0, len(self.matched) - 1)
        return np.asarray(self.shifts_px[cells[..., 1], cells[..., 0]])

    def ties(self, tile: Tile) -> tuple[Points, Points]:
        """Return the world positions of the matched blocks, and their shifts in metres."""
        shifts_m = self.shifts_px[self.matched] * (tile.gsd_m, -tile.gsd_m)
        return tile.to_world(self.centres_px[self.matched] - 0.5), shifts_m


def coarse_shifts(now: Picture, then: Picture) -> Points:
    """Return a shift of up to `MARGIN_PX` for every two blocks each way, from shrunken pictures."""
    side, step = len(now.valid) // COARSE_SHRINK, MARGIN_PX // COARSE_SHRINK

    def shrunken_texture(picture: Picture) -> Array:
        grey = cv2.resize(picture.log_grey, (side, side), interpolation=cv2.INTER_AREA)
        return texture(grey, picture.valid[::COARSE_SHRINK, ::COARSE_SHRINK])

    centres = block_centres(side, step, step)
    found = find_chips(
        shrunken_texture(now), shrunken_texture(then), centres, step * 3 // 2, np.zeros(2), step
    )
    return COARSE_SHRINK * fill_outliers(found, inlier_mask(found, COARSE_AGREEMENT_PX))


def guess_shifts(now: Picture, then: Picture, shape: tuple[int, ...]) -> Iterator[Points]:
    """Yield guesses for a grid of blocks: no shift, the coarse shift, and then its neighbours.

    At the edge of a slide, a block may have moved as the coarse cell beside its own did.
    """
    yield np.zeros((*shape, 2))
    padded = np.pad(coarse_shifts(now, then), ((1, 1), (1, 1), (0, 0)), "edge")
    rows, cols = np.indices(shape) // 2 + 1
    for down, right in product((0, -1, 1), repeat=2):
        yield padded[rows + down, cols + right]


def correspond(now: Picture, then: Picture) -> Correspondence:
    """Match the blocks of `now` in `then`. Both pictures show one patch grown by `MARGIN_PX`."""
    side_px = len(now.valid)
    centres = block_centres(side_px, MARGIN_PX, BLOCK_PX)
    shown = now.valid[centres[..., 1], centres[..., 0]]
    found = np.zeros((*shown.shape, 3))
    tried: list[Points] = []
    for guess in guess_shifts(now, then, shown.shape):
        wanted = shown & (found[CORRELATION] < SURE_CORRELATION)
        for earlier_guess in tried:
            wanted &= np.abs(guess - earlier_guess).max(axis=-1) > SEARCHED_PX
        tried.append(np.where(wanted[..., None], guess, np.inf))
        again = find_chips(
            now.texture, then.texture, centres[wanted], BLOCK_PX, guess[wanted], FINE_REACH_PX
        )
        is_better = again[CORRELATION] > found[wanted][CORRELATION]
        found[wanted] = np.where(is_better[:, None], again, found[wanted])
        if (found[shown][CORRELATION] >= SURE_CORRELATION).all():
            break
    matched = inlier_mask(found, FINE_AGREEMENT_PX)
    shifts = fill_outliers(found, matched)
    there = (centres + shifts).astype(int).clip(0, side_px - 1)
    shared = shown & then.valid[there[..., 1], there[..., 0]]
    return Correspondence(centres, shifts, matched & shared, shared)


def far_shift_m(now: Placed, then: Placed, tile: Tile) -> Points | None:
    """Return how far east and north ground in `tile` has moved, if `correspond` cannot reach it.

    The result is None if no ground has moved that far.
    """
    reach_m = (FAR_SHRINK - 1) * MARGIN_PX * tile.gsd_m
    side = tile.cols // FAR_SHRINK + 3 * MARGIN_PX // 2
    wide = Tile(tile.west_m - reach_m, tile.north_m + reach_m, FAR_SHRINK * tile.gsd_m, side, side)
    later, earlier = now.read_resampled(wide), then.read_resampled(wide)
    centres = block_centres(side, MARGIN_PX, BLOCK_PX // 2)
    found = find_chips(later.texture, earlier.texture, centres, BLOCK_PX, np.zeros(2), MARGIN_PX)
    shifts_px = FAR_SHRINK * found[inlier_mask(found, COARSE_AGREEMENT_PX)][SHIFT]
    far = shifts_px[np.abs(shifts_px).max(axis=1, initial=0) > 0.8 * MARGIN_PX]
    return np.median(far, axis=0) * (-tile.gsd_m, tile.gsd_m) if len(far) else None
