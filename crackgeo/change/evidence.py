"""Does an earlier picture show the ground under today's crack, and show it uncracked?"""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Mask, Points
from crackgeo.core.pictures import Picture, sharpness
from crackgeo.coregister.chips import find_chips
from crackgeo.coregister.correspondence import BLOCK_PX, Correspondence
from crackgeo.detect.networks import crack_probability
from crackgeo.detect.runtime import Models
from crackgeo.vectorize.ridges import neighbour_means, normals_of, profile_positions, sample
from crackgeo.vectorize.stations import rolling_mean

FIGURES = ["absence", "darkening", "opening_px", "shear_px"]
CHIP_PX = 32
CHIP_REACH_PX = {"pavement": 6, "slope": 10}
CHIP_EVERY = 5  # stations
MIN_SIDE_CORRELATION = 0.3
SEAM_PX = 6
BLURS_PX = (0.5, 0.7, 1.0, 1.4, 2.0, 3.0)
ACROSS_PX = np.arange(-16, 17)
WIDEST_PROFILED_PX = 20  # across anything wider, the profile is stretched to match
WINDOW_PX, CONTEXT_PX = 192, 32  # the tracer looks again only in windows, with this much around
STILL_DARK = 0.9  # a line that was this dark before was there, whatever the tracer would say
MIN_DOUBT = 0.2


@dataclass(frozen=True)
class Lines:
    """Today's stations in a picture's pixels."""

    points: Points
    normals: Points
    paths: Array
    widths_px: Array

    @classmethod
    def of(cls, points: Points, paths: Array, widths_px: Array) -> "Lines":
        normals = normals_of(points, neighbour_means(points, 7))
        flips = np.cumsum((normals * np.roll(normals, 1, axis=0)).sum(axis=1) < 0)
        normals[flips % 2 == 1] *= -1  # left and right stay the same along a path
        widths_px = np.nan_to_num(rolling_mean(paths, widths_px, 8), nan=2.0)
        return cls(points, normals, paths, widths_px)


def evening_blurs(now: Picture, then: Picture, blocks: Correspondence) -> tuple[float, float]:
    """The blur for each picture that makes the sharper one look like the other."""
    centres = blocks.centres_px[blocks.matched]
    centres = centres[:: -(-len(centres) // 16)]
    strips = [
        np.vstack(
            [
                cv2.getRectSubPix(picture.log_grey, (BLOCK_PX,) * 2, at)
                for at in (places.round() - 0.5).tolist()
            ]
        )
        for picture, places in ((now, centres), (then, centres + blocks.shift_at(centres)))
    ]
    sharper = int(sharpness(strips[1]) > sharpness(strips[0]))
    target, strip = sharpness(strips[1 - sharper]), strips[sharper]
    misses = {0.0: sharpness(strip) - target}
    for sigma in BLURS_PX:
        misses[sigma] = sharpness(cv2.GaussianBlur(strip, (0, 0), sigma)) - target
        if misses[sigma] < 0:
            break
    sigma = min(misses, key=lambda sigma: abs(misses[sigma]))
    return (0.0, sigma) if sharper else (sigma, 0.0)


def blurred(picture: Picture, sigma_px: float) -> Picture:
    if not sigma_px:
        return picture
    return Picture(cv2.GaussianBlur(picture.rgb, (0, 0), sigma_px), picture.view)


def near_seam(picture: Picture, points: Points) -> Mask:
    """Where photos meet, an error in the terrain can swallow a crack or show it twice."""
    around = points[:, None] + SEAM_PX * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])
    views = sample(picture.view, around, cv2.INTER_NEAREST)
    return np.asarray((views != views[:, :1]).any(axis=1) | (views[:, 0] == 0))


def flanks(
    now: Picture, then: Picture, blocks: Correspondence, lines: Lines, wanted: Mask, reach_px: int
) -> tuple[Mask, Points, Points]:
    """Whether the ground on both sides of each station is recognised, and where it was before.

    Each side is matched alone, because a crack that opens moves them apart. The last result is
    by how much, in pixels: across the crack, and along it with the far side moving to the right.
    """
    points, paths = lines.points, lines.paths
    match, shift = np.full(len(points), np.nan), np.full(points.shape, np.nan)
    apart = shift.copy()
    outwards = np.stack([lines.normals, -lines.normals], axis=1)
    chips = points[:, None] + outwards * (CHIP_PX / 2 + 3 + lines.widths_px / 2)[:, None, None]
    guesses = blocks.shift_at(chips + outwards * CHIP_PX / 2)
    probed = (np.arange(len(points)) % CHIP_EVERY == 0) | (np.diff(paths, prepend=-1) != 0)
    probed &= rolling_mean(paths, wanted * 1.0, CHIP_EVERY) > 0
    found = find_chips(now.texture, then.texture, chips[probed], CHIP_PX, guesses[probed], reach_px)
    match[probed] = found[..., 2].min(axis=1)
    left, right = found[match[probed] > MIN_SIDE_CORRELATION, :, :2].transpose(1, 0, 2)
    good = match > MIN_SIDE_CORRELATION
    shift[good], apart[good] = (left + right) / 2, right - left
    shift = rolling_mean(paths, shift, CHIP_EVERY)
    passed = np.where(np.isnan(match), np.nan, match > MIN_SIDE_CORRELATION)
    recognised = rolling_mean(paths, passed, CHIP_EVERY - 1) == 1  # the probes before and after it
    slip = (apart @ (1, 1j)) / (lines.normals @ (1, 1j))
    earlier = points + np.where(np.isnan(shift), blocks.shift_at(points), shift)
    return recognised, earlier, np.column_stack([slip.real, slip.imag])


def depths(picture: Picture, points: Points, lines: Lines) -> Array:
    """How much darker the line is than the ground on its left and on its right, as a share."""
    stretch = np.maximum(lines.widths_px / WIDEST_PROFILED_PX, 1)[:, None]
    profiles = sample(
        picture.log_grey, profile_positions(points, stretch * lines.normals, ACROSS_PX)
    )
    profiles = rolling_mean(lines.paths, profiles, 5)
    clear_px = lines.widths_px[:, None] / stretch / 2 + 2
    sides = [(way * ACROSS_PX >= clear_px) & (way * ACROSS_PX <= clear_px + 6) for way in (-1, 1)]
    ground = np.column_stack([(profiles * side).sum(axis=1) / side.sum(axis=1) for side in sides])
    return np.asarray(ground - profiles[:, np.abs(ACROSS_PX) <= 1].min(axis=1, keepdims=True))


def traced_near(models: Models, picture: Picture, points: Points, wanted: Mask) -> Array:
    """The tracer's best probability within two pixels of each wanted point, else NaN."""
    best, last = np.full(len(points), np.nan), np.subtract(picture.view.shape[::-1], WINDOW_PX)
    reach, waiting, windows = WINDOW_PX / 2 - CONTEXT_PX, np.flatnonzero(wanted), []
    while len(waiting):
        around = points[waiting] - points[waiting[0]]
        middle = (
            around[np.abs(around).max(axis=1) < 2 * reach].mean(axis=0).clip(1 - reach, reach - 1)
        )
        inside = np.abs(around - middle).max(axis=1) < reach
        corner = (points[waiting[0]] + middle - WINDOW_PX / 2).astype(int).clip(0, last)
        windows.append((corner, waiting[inside]))
        waiting = waiting[~inside]
    images = [picture.rgb[y : y + WINDOW_PX, x : x + WINDOW_PX] for (x, y), _ in windows]
    for (corner, some), chance in zip(windows, crack_probability(models, images), strict=True):
        nearby = cv2.dilate(chance, np.ones((5, 5), np.uint8))
        best[some] = sample(nearby, (points[some] - corner)[:, None])[:, 0]
    return best


def weigh(
    models: Models,
    now: Picture,
    then: Picture,
    blocks: Correspondence,
    lines: Lines,
    scores: Array,
    wanted: Mask,
    traced_then: Mask,
) -> Array:
    """`FIGURES` for each `wanted` station, all NaN where the earlier picture cannot say.

    `absence` runs from 0 (the crack was there) to 1 (bare ground). `darkening` is the share of
    the ground's brightness that the line has lost since.
    """
    points, paths, reach_px = lines.points, lines.paths, CHIP_REACH_PX[models.surface]
    recognised, earlier, slip_px = flanks(now, then, blocks, lines, wanted, reach_px)
    blur_now, blur_then = evening_blurs(now, then, blocks)
    now, then = blurred(now, blur_now), blurred(then, blur_then)
    depth_now, depth_then = depths(now, points, lines), depths(then, earlier, lines)
    dark = depth_then.mean(axis=1) / depth_now.mean(axis=1).clip(0.01)
    visible = recognised & ~near_seam(now, points) & ~near_seam(then, earlier)
    visible &= depth_then.max(axis=1) > -0.2  # else something pale lay just there

    doubtful = wanted & visible & ~traced_then & (dark < STILL_DARK)
    doubtful &= rolling_mean(paths, doubtful * 1.0, 4) > MIN_DOUBT
    if blur_now > 0.6:
        scores = np.where(doubtful, traced_near(models, now, points, doubtful), scores)
    traced_now = rolling_mean(paths, scores, 4)
    traced = np.where(traced_then, scores, traced_near(models, then, earlier, doubtful))
    traced = np.where(doubtful, rolling_mean(paths, traced, 4) / traced_now.clip(0.05), 1)
    visible &= traced_now > 0.15  # else the crack is too fine for the coarser survey to have shown
    figures = [
        (1 - np.maximum(traced, dark)).clip(0, 1),
        # A shadow's edge darkens the line against one side only, and a crack against both.
        np.where(visible, (depth_now - depth_then).min(axis=1), np.nan),
        *rolling_mean(paths, slip_px, CHIP_EVERY).T,
    ]
    return np.where(wanted & (visible | traced_then), figures, np.nan).T
