"""Find the same ground in two pictures of one tile, by the texture of its blocks."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from crackgeo.arrays import Array, Mask, Points
from crackgeo.place.fields import Field
from crackgeo.place.source import Picture, Source
from crackgeo.place.tiles import Tile

BLOCK_PX = 64
MARGIN_PX = 128  # around a patch; also the largest shift that can be found
COARSE_SHRINK = 4
FAR_ZOOM = 4
FINE_REACH_PX = 8
LEAST_CORRELATION = 0.2  # unrelated blocks reach about 0.15 by chance


def texture(grey: Array, valid: Mask) -> Array:
    """Detail of even strength, so that a shadow's edge or a new crack counts no more than grit."""
    detail = cv2.subtract(cv2.GaussianBlur(grey, (5, 5), 1.0), cv2.blur(grey, (11, 11)))
    strength = cv2.sqrt(cv2.blur(detail * detail, (13, 13)) + np.float32(2e-5))
    return np.divide(detail, strength, out=np.zeros_like(detail), where=valid)


def find_chip(
    now: Array, then: Array, centre_px: Points, side: int, guess_px: Points, reach: int
) -> Array:
    """The shift near `guess_px` that takes a chip of `now` to `then`, and their correlation."""
    (col_px, row_px), (right_px, down_px) = centre_px.tolist(), guess_px.tolist()
    left, top = round(col_px - side / 2), round(row_px - side / 2)
    west, north = max(left + round(right_px) - reach, 0), max(top + round(down_px) - reach, 0)
    chip = now[top : top + side, left : left + side]
    around = then[north : north + side + 2 * reach, west : west + side + 2 * reach]
    if min(around.shape) < side + 2 or not cv2.hasNonZero(chip):
        return np.zeros(3)
    scores = cv2.matchTemplate(around, chip, cv2.TM_CCORR_NORMED)
    _, best, _, (col, row) = cv2.minMaxLoc(scores)
    if not (0 < col < scores.shape[1] - 1 and 0 < row < scores.shape[0] - 1):
        return np.zeros(3)
    (_, above, _), (before, _, after), (_, below, _) = scores[
        row - 1 : row + 2, col - 1 : col + 2
    ].tolist()
    right = (after - before) / (2 * (2 * best - before - after) + 1e-6)
    down = (below - above) / (2 * (2 * best - above - below) + 1e-6)
    return np.array([west + col + right - left, north + row + down - top, best])


def block_centres(side_px: int, margin_px: int, step_px: int) -> Points:
    steps = np.arange(margin_px + step_px // 2, side_px - margin_px, step_px)
    return np.stack(np.meshgrid(steps, steps), axis=-1)


def believed(found: Array, agreement_px: float) -> Mask:
    """Of a grid of `find_chip` results, those that correlate and that two neighbours agree with."""
    shifts = np.where(found[..., 2:] > LEAST_CORRELATION, found[..., :2], np.nan)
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
    textures: tuple[Array, Array]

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
    found = np.array(
        [
            [
                find_chip(small_now, small_then, centre, step * 3 // 2, np.zeros(2), step)
                for centre in row
            ]
            for row in block_centres(side, step, step)
        ]
    )
    return COARSE_SHRINK * filled(found, believed(found, 2.5))


def correspond(now: Picture, then: Picture) -> Correspondence:
    """Both pictures show one patch grown by `MARGIN_PX`."""
    textures = texture(now.log_grey, now.valid), texture(then.log_grey, then.valid)
    centres, coarse = block_centres(len(now.view), MARGIN_PX, BLOCK_PX), coarse_shifts(now, then)
    found = np.zeros((*centres.shape[:2], 3))
    for row, col in np.ndindex(centres.shape[:2]):
        at = row // 2, col // 2
        found[row, col] = find_chip(
            *textures, centres[row, col], BLOCK_PX, coarse[at], FINE_REACH_PX
        )
        if found[row, col, 2] >= 2 * LEAST_CORRELATION:
            continue
        # At the edge of a slide, a neighbour's coarse shift may be the right one.
        around = coarse[max(at[0] - 1, 0) : at[0] + 2, max(at[1] - 1, 0) : at[1] + 2].reshape(-1, 2)
        guesses = around[np.abs(around - coarse[at]).max(axis=1) > FINE_REACH_PX - 2]
        while len(guesses) and found[row, col, 2] < 2 * LEAST_CORRELATION:
            tried = find_chip(*textures, centres[row, col], BLOCK_PX, guesses[0], FINE_REACH_PX)
            if tried[2] > found[row, col, 2]:
                found[row, col] = tried
            guesses = guesses[np.abs(guesses - guesses[0]).max(axis=1) > FINE_REACH_PX - 2]
    matched = believed(found, 3.0)
    shifts = filled(found, matched)
    there = (centres + shifts).astype(int).clip(0, len(now.view) - 1)
    shared = now.valid[centres[..., 1], centres[..., 0]] & then.valid[there[..., 1], there[..., 0]]
    return Correspondence(centres, shifts, matched & shared, shared, textures)


def far_shift_m(now: Source, then: Source, tile: Tile) -> Points | None:
    """How far ground in the tile has moved, if beyond the reach of `correspond`."""
    reach_m, side = (
        (FAR_ZOOM - 1) * MARGIN_PX * tile.gsd_m,
        tile.cols // FAR_ZOOM + 3 * MARGIN_PX // 2,
    )
    wide = Tile(tile.west_m - reach_m, tile.north_m + reach_m, FAR_ZOOM * tile.gsd_m, side, side)
    textures = [
        texture(picture.log_grey, picture.valid)
        for source in (now, then)
        for picture in source.draw([wide], Field.no_shift())
    ]
    found = np.array(
        [
            [
                find_chip(textures[0], textures[1], at, BLOCK_PX, np.zeros(2), MARGIN_PX)
                for at in row
            ]
            for row in block_centres(side, MARGIN_PX, BLOCK_PX // 2)
        ]
    )
    shifts_px = FAR_ZOOM * found[believed(found, 2.5), :2]
    far = shifts_px[np.abs(shifts_px).max(axis=1, initial=0) > 0.8 * MARGIN_PX]
    return np.median(far, axis=0) * (-tile.gsd_m, tile.gsd_m) if len(far) else None
