"""Lay an earlier picture of one patch on today's, and run the change network on the two."""

from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from crackgeo.core.arrays import Array, FloatArray, Mask
from crackgeo.core.pictures import Picture, sharpness, warp
from crackgeo.detect.networks import change_probability
from crackgeo.detect.runtime import Models
from crackgeo.ml.networks.weights import CHANGE_CLASSES
from crackgeo.registration.correspondence import BLOCK_PX, MARGIN_PX, Correspondence

CELL_PX = 2  # the network gives one value for each square of this side
CONTEXT_PX = 32  # that it needs around the ground that it judges
JUMP_PX = 4  # a larger difference between neighbouring blocks is a break in the ground
SEAM_PX = 6
BLURS_PX = (0.0, 1.0, 1.4, 2.0, 3.0)  # the network has learnt to bear a smaller difference
WIDE_SHRINK = 3
NEIGHBOURHOOD_BLOCKS, MIN_MATCHED_SHARE = 5, 0.15
ADDED, OLD, OPENED, GONE, SEALED, HIDDEN = range(len(CHANGE_CLASSES))


def per_pixel(blocks: FloatArray, method: int, block_px: int = BLOCK_PX) -> FloatArray:
    """Spread a value per block over the patch and its margin."""
    margin = MARGIN_PX // BLOCK_PX
    padded = cv2.copyMakeBorder(
        blocks.astype(np.float32), margin, margin, margin, margin, cv2.BORDER_REPLICATE
    )
    return np.asarray(cv2.resize(padded, None, fx=block_px, fy=block_px, interpolation=method))


def trust_neighbours(blocks: Correspondence) -> Correspondence:
    """Count a block as matched if enough around it are. This holds where the ground cannot move.

    Smooth ground, and blocks full of new cracks or tar, seldom match by themselves. Whether
    something covers them is left to the network.
    """
    share = ndimage.uniform_filter(1.0 * blocks.matched, NEIGHBOURHOOD_BLOCKS)
    return replace(blocks, matched=blocks.matched | (blocks.shared & (share > MIN_MATCHED_SHARE)))


def lay_over(earlier: Picture, blocks: Correspondence) -> Picture:
    """The earlier picture, with each piece of ground where today's picture has it."""
    shifts_px = per_pixel(blocks.shifts_px, cv2.INTER_LINEAR)
    if np.ptp(blocks.shifts_px, axis=(0, 1)).max() > JUMP_PX:
        steps_px = per_pixel(blocks.shifts_px, cv2.INTER_NEAREST)
        jumps = (
            ndimage.morphological_gradient(blocks.shifts_px, (3, 3, 1)).max(axis=2) > 2 * JUMP_PX
        )
        at_jump = per_pixel(jumps * 1.0, cv2.INTER_NEAREST) > 0
        shifts_px[at_jump] = steps_px[at_jump]
    pixels = np.arange(len(shifts_px), dtype=np.float32)
    shifts_px[..., 0] += pixels
    shifts_px[..., 1] += pixels[:, None]
    return Picture(
        warp(earlier.rgb, shifts_px), warp(earlier.photo_numbers, shifts_px, cv2.INTER_NEAREST)
    )


def match_blur(pictures: list[Picture], blocks: Correspondence) -> Array:
    """Both pictures as six channels, with the sharper one blurred to look like the other."""
    centres_px = blocks.centres_px[blocks.matched] - 0.5
    centres = centres_px[:: -(-len(centres_px) // 16)].tolist()
    samples = [
        np.vstack([cv2.getRectSubPix(one.log_grey, (BLOCK_PX,) * 2, at) for at in centres])
        for one in pictures
    ]

    def blur(image: Array, sigma_px: float) -> Array:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma_px)) if sigma_px else image

    softer, sharper = np.argsort([sharpness(sample) for sample in samples])
    target = sharpness(samples[softer])
    sigma_px = min(BLURS_PX, key=lambda px: abs(sharpness(blur(samples[sharper], px)) - target))
    return np.dstack([blur(one.rgb, sigma_px * (n == sharper)) for n, one in enumerate(pictures)])


def away_from_seams(picture: Picture) -> Mask:
    """Where photos meet, an error in the terrain can swallow a crack or show it twice."""
    photos, around = (
        picture.photo_numbers[::CELL_PX, ::CELL_PX],
        np.ones((SEAM_PX + 1,) * 2, np.uint8),
    )
    return np.asarray((cv2.morphologyEx(photos, cv2.MORPH_GRADIENT, around) == 0) & (photos > 0))


def windows_over(wanted: Mask) -> list[tuple[slice, slice]]:
    """Rectangles of cells that hold all the wanted ones, with context around them."""
    step = CONTEXT_PX // CELL_PX
    coarse = cv2.resize(
        wanted.astype(np.float32), None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA
    )
    groups = ndimage.label(ndimage.binary_dilation(coarse > 0, np.ones((3, 3))))[0]
    return [
        (np.s_[step * rows.start : step * rows.stop], np.s_[step * cols.start : step * cols.stop])
        for rows, cols in ndimage.find_objects(groups)
    ]


def judge_cells(models: Models, pair: Array, wanted: Mask) -> FloatArray:
    """The network's probabilities for the wanted cells and some around them, and NaN elsewhere."""
    found = np.full((*wanted.shape, len(CHANGE_CLASSES)), np.nan, np.float32)
    windows, inner = windows_over(wanted), np.s_[CONTEXT_PX // CELL_PX : -CONTEXT_PX // CELL_PX]
    crops = [
        pair[CELL_PX * rows.start : CELL_PX * rows.stop, CELL_PX * cols.start : CELL_PX * cols.stop]
        for rows, cols in windows
    ]
    for window, probability in zip(windows, change_probability(models, crops), strict=True):
        found[window][inner, inner] = probability[inner, inner]
    return found


def compare_pair(
    models: Models,
    now: Picture,
    earlier: Picture,
    blocks: Correspondence,
    wanted: Mask,
    wide: Mask,
    watched: Mask,
) -> FloatArray:
    """Probabilities (rows, cols, class) per cell, and NaN where the pair cannot say.

    Only `wanted` cells are judged. The `wide` ones lie on cracks too wide for the network, and
    are judged from farther away. The `watched` ones are also judged with the dates swapped, since
    whatever passed for added crack will do so again when time runs backwards.
    """
    earlier = lay_over(earlier, blocks)
    matched = per_pixel(blocks.matched * 1.0, cv2.INTER_NEAREST, BLOCK_PX // CELL_PX) > 0
    wanted = wanted & (matched | wide) & away_from_seams(now) & away_from_seams(earlier)
    pair = match_blur([earlier, now], blocks)
    found = judge_cells(models, pair, wanted)
    if (wanted & watched).any():
        backwards = judge_cells(models, np.roll(pair, 3, axis=2), wanted & watched)
        found[..., GONE] = np.fmax(found[..., GONE], backwards[..., ADDED])
    if (wanted & wide).any():
        side_px = len(pair) // WIDE_SHRINK // CELL_PX * CELL_PX
        dates = [
            cv2.resize(rgb, (side_px,) * 2, interpolation=cv2.INTER_AREA)
            for rgb in np.dsplit(pair, 2)
        ]
        (from_afar,) = change_probability(models, [np.dstack(dates)])
        found[wide] = cv2.resize(from_afar, wanted.shape)[wide]
    found[~wanted] = np.nan
    return found
