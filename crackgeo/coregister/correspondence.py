"""Find the same ground in two pictures of one tile, by the texture of its blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from scipy import ndimage

from crackgeo.core.arrays import Array, Mask, Points
from crackgeo.core.pictures import Picture, Placed, texture
from crackgeo.core.tiles import Tile
from crackgeo.coregister.chips import find_chips

BLOCK_PX = 64
MARGIN_PX = 128  # around a patch; also the largest shift that can be found
COARSE_SHRINK = 4
FAR_ZOOM = 4
FINE_REACH_PX = 8
MIN_CORRELATION = 0.2  # unrelated blocks reach about 0.15 by chance
SURE_CORRELATION = 0.4


def block_centres(side_px: int, margin_px: int, step_px: int) -> Array:
    steps = np.arange(margin_px + step_px // 2, side_px - margin_px, step_px)
    return np.stack(np.meshgrid(steps, steps), axis=-1)


def believed(found: Array, agreement_px: float) -> Mask:
    """Of a grid of found chips, those that correlate and that two neighbours agree with."""
    shifts = np.where(found[..., 2:] > MIN_CORRELATION, found[..., :2], np.nan)
    padded = np.pad(shifts, ((1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    neighbours = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(0, 1))
    apart = np.linalg.norm(neighbours - shifts[..., None, None], axis=2)
    return np.asarray((apart < agreement_px).sum(axis=(2, 3)) >= 3)


def filled(found: Array, good: Mask) -> Points:
    """Each block's shift, or the nearest good block's."""
    if not good.any():
        return np.zeros_like(found[..., :2])
    nearest = ndimage.distance_transform_edt(~good, return_distances=False, return_indices=True)
    return np.asarray(found[tuple(nearest)][..., :2])


@dataclass(frozen=True)
class Correspondence:
    """Per block of a patch. Shifts are never blended, since the ground may jump across a crack."""

    centres_px: Points
    shifts_px: Points  # where a block is not `matched`, a neighbour's
    matched: Mask
    shared: Mask  # both pictures have data there

    def shift_at(self, points_px: Points) -> Points:
        cells = ((points_px - MARGIN_PX) // BLOCK_PX).astype(int).clip(0, len(self.matched) - 1)
        return np.asarray(self.shifts_px[cells[..., 1], cells[..., 0]])

    def ties(self, tile: Tile) -> tuple[Points, Array]:
        """World positions of the matched blocks, and their shifts in metres."""
        shifts_m = self.shifts_px[self.matched] * (tile.gsd_m, -tile.gsd_m)
        return tile.to_world(self.centres_px[self.matched] - 0.5), shifts_m


def coarse_shifts(now: Picture, then: Picture) -> Points:
    """One for every two blocks each way, out to `MARGIN_PX`."""
    side, step = len(now.view) // COARSE_SHRINK, MARGIN_PX // COARSE_SHRINK
    small_now, small_then = (
        texture(
            cv2.resize(picture.log_grey, (side, side), interpolation=cv2.INTER_AREA),
            picture.valid[::COARSE_SHRINK, ::COARSE_SHRINK],
        )
        for picture in (now, then)
    )
    centres = block_centres(side, step, step)
    found = find_chips(small_now, small_then, centres, step * 3 // 2, np.zeros(2), step)
    return COARSE_SHRINK * filled(found, believed(found, 2.5))


def correspond(now: Picture, then: Picture) -> Correspondence:
    """Both pictures show one patch grown by `MARGIN_PX`."""
    textures, centres = (
        (now.texture, then.texture),
        block_centres(len(now.view), MARGIN_PX, BLOCK_PX),
    )
    found = np.zeros((*centres.shape[:2], 3))
    tried: list[Points] = []
    shown = now.valid[centres[..., 1], centres[..., 0]]

    def guesses() -> Iterator[Points]:
        """No shift, then the coarse one, then a neighbour's, as at the edge of a slide."""
        yield np.zeros(centres.shape)
        around = np.pad(coarse_shifts(now, then), ((1, 1), (1, 1), (0, 0)), "edge")
        rows, cols = np.indices(shown.shape) // 2
        for down, right in product((1, 0, 2), repeat=2):
            yield around[rows + down, cols + right]

    for guess in guesses():
        wanted = shown & (found[..., 2] < SURE_CORRELATION)
        for before in tried:
            wanted &= np.abs(guess - before).max(axis=-1) > FINE_REACH_PX - 3
        tried.append(np.where(wanted[..., None], guess, np.inf))
        again = find_chips(*textures, centres[wanted], BLOCK_PX, guess[wanted], FINE_REACH_PX)
        found[wanted] = np.where(again[:, 2:] > found[wanted, 2:], again, found[wanted])
        if (found[shown, 2] >= SURE_CORRELATION).all():
            break
    matched = believed(found, 3.0)
    shifts = filled(found, matched)
    there = (centres + shifts).astype(int).clip(0, len(now.view) - 1)
    shared = shown & then.valid[there[..., 1], there[..., 0]]
    return Correspondence(centres, shifts, matched & shared, shared)


def far_shift_m(now: Placed, then: Placed, tile: Tile) -> Points | None:
    """How far ground in the tile has moved, if beyond the reach of `correspond`."""
    reach_m, side = (
        (FAR_ZOOM - 1) * MARGIN_PX * tile.gsd_m,
        tile.cols // FAR_ZOOM + 3 * MARGIN_PX // 2,
    )
    wide = Tile(tile.west_m - reach_m, tile.north_m + reach_m, FAR_ZOOM * tile.gsd_m, side, side)
    ours, theirs = now.read_resampled(wide), then.read_resampled(wide)
    centres = block_centres(side, MARGIN_PX, BLOCK_PX // 2)
    found = find_chips(ours.texture, theirs.texture, centres, BLOCK_PX, np.zeros(2), MARGIN_PX)
    shifts_px = FAR_ZOOM * found[believed(found, 2.5), :2]
    far = shifts_px[np.abs(shifts_px).max(axis=1, initial=0) > 0.8 * MARGIN_PX]
    return np.median(far, axis=0) * (-tile.gsd_m, tile.gsd_m) if len(far) else None
