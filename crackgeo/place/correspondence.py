"""Find the same ground in two pictures of one tile, by the texture of its blocks."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from crackgeo.arrays import Array, Mask, Points
from crackgeo.place.source import Picture, warp
from crackgeo.place.tiles import Tile

BLOCK_PX = 64
MARGIN_PX = 128  # around a patch; also the largest shift that can be found
COARSE_SHRINK = 4
LEAST_CORRELATION = 0.2  # unrelated blocks reach about 0.15 by chance


def log_grey(picture: Picture) -> Array:
    """In logarithms, shade is an offset and a crack's contrast is the same in sun and shadow."""
    table = np.log(np.arange(256, dtype=np.float32) + 8)
    return cv2.LUT(cv2.cvtColor(picture.rgb, cv2.COLOR_RGB2GRAY), table)


def texture(grey: Array, valid: Mask) -> Array:
    """Detail of even strength, so that a shadow's edge or a new crack counts no more than grit."""
    detail = cv2.GaussianBlur(grey, (5, 5), 1.0) - cv2.blur(grey, (11, 11))
    return np.asarray(detail / np.sqrt(cv2.blur(detail * detail, (13, 13)) + 2e-5) * valid)


def find_chip(
    chip: Array, image: Array, left: int, top: int, reach: int
) -> tuple[float, float, float]:
    """How far from (left, top) the chip lies in the image, and its correlation there."""
    side = len(chip)
    around = image[
        max(top - reach, 0) : top + side + reach, max(left - reach, 0) : left + side + reach
    ]
    if min(around.shape) < side + 2 or not chip.any():
        return 0.0, 0.0, 0.0
    scores = cv2.matchTemplate(around, chip, cv2.TM_CCORR_NORMED)
    _, best, _, (col, row) = cv2.minMaxLoc(scores)
    if not (0 < col < scores.shape[1] - 1 and 0 < row < scores.shape[0] - 1):
        return 0.0, 0.0, 0.0
    (west, _, east), (north, _, south) = (
        scores[row, col - 1 : col + 2],
        scores[row - 1 : row + 2, col],
    )
    right = col - min(reach, left) + (east - west) / (2 * (2 * best - west - east) + 1e-6)
    down = row - min(reach, top) + (south - north) / (2 * (2 * best - north - south) + 1e-6)
    return float(right), float(down), best


def match_blocks(
    now: Array, then: Array, starts: Array, side: int, reach: int, agreement_px: float
) -> tuple[Array, Mask]:
    """Shifts (rows, cols, 2) from `now` to `then`, and which of them are believed."""
    found = np.array(
        [
            [
                find_chip(now[top : top + side, left : left + side], then, left, top, reach)
                for left in starts
            ]
            for top in starts
        ]
    )
    shifts = np.where(found[..., 2:] > LEAST_CORRELATION, found[..., :2], np.nan)
    padded = np.pad(shifts, ((1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    neighbours = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(0, 1))
    apart = np.linalg.norm(neighbours - shifts[..., None, None], axis=2)
    return shifts, (apart < agreement_px).sum(axis=(2, 3)) >= 3


def filled(shifts: Array, believed: Mask) -> Array:
    if not believed.any():
        return np.zeros_like(shifts)
    nearest = ndimage.distance_transform_edt(~believed, return_distances=False, return_indices=True)
    return np.asarray(shifts[tuple(nearest)])


def dense(shifts: Array, side_px: int) -> Array:
    """For every pixel of a patch and its margin, where it lies in the other picture."""
    extra = MARGIN_PX * len(shifts) // (side_px - 2 * MARGIN_PX)
    padded = np.pad(shifts.astype(np.float32), ((extra, extra), (extra, extra), (0, 0)), "edge")
    mapping = cv2.resize(padded, (side_px, side_px))
    mapping[..., 0] += np.arange(side_px, dtype=np.float32)
    mapping[..., 1] += np.arange(side_px, dtype=np.float32)[:, None]
    return mapping


@dataclass(frozen=True)
class Correspondence:
    """Per block of a patch. Where a block is not `matched`, its shift is a neighbour's."""

    centres_px: Points
    shifts_px: Array
    matched: Mask
    shared: Mask  # both pictures have data there

    def mapping(self) -> Array:
        return dense(self.shifts_px, len(self.shifts_px) * BLOCK_PX + 2 * MARGIN_PX)

    def ties(self, tile: Tile) -> tuple[Points, Array]:
        """World positions of the matched blocks, and their shifts in metres."""
        shifts_m = self.shifts_px[self.matched] * (tile.gsd_m, -tile.gsd_m)
        return tile.to_world(self.centres_px[self.matched]), shifts_m


def correspond(now: Picture, then: Picture) -> Correspondence:
    """Both pictures show one patch grown by `MARGIN_PX`."""
    side = len(now.view)
    greys, valids = (log_grey(now), log_grey(then)), (now.valid, then.valid)
    small_now, small_then = (
        texture(
            cv2.resize(grey, (side // COARSE_SHRINK,) * 2, interpolation=cv2.INTER_AREA),
            valid[::COARSE_SHRINK, ::COARSE_SHRINK],
        )
        for grey, valid in zip(greys, valids, strict=True)
    )
    step = MARGIN_PX // COARSE_SHRINK
    starts = np.arange(step, len(small_now) - step, step) - step // 4
    coarse = COARSE_SHRINK * filled(
        *match_blocks(small_now, small_then, starts, step * 3 // 2, step, 2.5)
    )
    mapping = dense(coarse, side)
    then_valid = warp(then.view, mapping, cv2.INTER_NEAREST) > 0
    then_texture = texture(warp(greys[1], mapping, cv2.INTER_LINEAR), then_valid)

    starts = np.arange(MARGIN_PX, side - MARGIN_PX, BLOCK_PX)
    fine, matched = match_blocks(
        texture(greys[0], valids[0]), then_texture, starts, BLOCK_PX, 8, 3.0
    )
    middle = np.ix_(starts + BLOCK_PX // 2, starts + BLOCK_PX // 2)
    centres = np.stack(np.meshgrid(starts, starts), axis=-1) + BLOCK_PX // 2
    shared = now.valid[middle] & then_valid[middle]
    shifts = mapping[middle] - centres + filled(fine, matched)
    return Correspondence(centres, shifts, matched & shared, shared)
