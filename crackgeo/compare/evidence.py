"""Does an earlier picture show the ground under today's crack, and show it uncracked?"""

import cv2
import numpy as np
import pandas as pd

from crackgeo.arrays import Array, Mask, Points
from crackgeo.cracks.stations import along
from crackgeo.detect.networks import crack_probability
from crackgeo.detect.ridges import neighbour_means, normals_of, sample
from crackgeo.detect.runtime import Models
from crackgeo.place.correspondence import MARGIN_PX, Correspondence, find_chip, log_grey, texture
from crackgeo.place.source import Picture, warp

CHIP_PX = 32
CHIP_REACH_PX = 6
CHIP_EVERY = 5  # stations
LEAST_SIDE_CORRELATION = 0.3
SEAM_PX = 6
BLURS_PX = (0.5, 0.7, 1.0, 1.4, 2.0, 3.0)
ACROSS_PX = np.arange(-14, 15)
TRACER_MARGIN_PX = 32


def crispness(grey: Array) -> float:
    """Fine detail over coarser detail. It falls with blur, and does not change with contrast."""
    soft, softer, softest = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 1.5, 4))
    return float(np.abs(soft - softer).mean() / (np.abs(softer - softest).mean() + 1e-6))


def evening_blurs(now: Array, then: Array, blocks: Correspondence) -> tuple[float, float]:
    """The blur for each of two aligned greys that makes the sharper look like the other."""
    corners = blocks.centres_px[blocks.matched] - 32
    if not len(corners):
        return 0.0, 0.0
    corners = corners[:: -(-len(corners) // 16)]
    strips = [
        np.vstack([g[top : top + 64, left : left + 64] for left, top in corners])
        for g in (now, then)
    ]
    sharper = int(crispness(strips[1]) > crispness(strips[0]))
    target, strip = crispness(strips[1 - sharper]), strips[sharper]
    options = {0.0: strip} | {sigma: cv2.GaussianBlur(strip, (0, 0), sigma) for sigma in BLURS_PX}
    sigma = min(options, key=lambda sigma: abs(crispness(options[sigma]) - target))
    return (0.0, sigma) if sharper else (sigma, 0.0)


def blurred(picture: Picture, sigma_px: float) -> Picture:
    return (
        Picture(cv2.GaussianBlur(picture.rgb, (0, 0), sigma_px), picture.view)
        if sigma_px
        else picture
    )


def near_seam(picture: Picture, points: Points) -> Mask:
    """Where photos meet, an error in the terrain can swallow a crack or show it twice."""
    around = points[:, None] + SEAM_PX * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])
    views = sample(picture.view, around, cv2.INTER_NEAREST)
    return np.asarray((views != views[:, :1]).any(axis=1) | (views[:, 0] == 0))


def flanks(
    now: Array,
    then: Array,
    points: Points,
    normals: Points,
    paths: Array,
    widths_px: Array,
    wanted: Mask,
) -> tuple[Array, Points]:
    """How well the worse side of each station matches, and the shift that is left at the crack.

    Each side is matched alone, because a crack that opens moves them apart.
    """
    match, shift = np.full(len(points), np.nan), np.full((len(points), 2), np.nan)
    probed = (np.arange(len(points)) % CHIP_EVERY == 0) | (np.diff(paths, prepend=-1) != 0)
    for at in np.flatnonzero(probed & (along(paths, wanted * 1.0, CHIP_EVERY) > 0)):
        reach = normals[at] * (CHIP_PX / 2 + 3 + widths_px[at] / 2)
        sides = [
            find_chip(
                now[top : top + CHIP_PX, left : left + CHIP_PX], then, left, top, CHIP_REACH_PX
            )
            for left, top in np.round(points[at] + [reach, -reach] - CHIP_PX / 2).astype(int)
        ]
        match[at] = min(side[2] for side in sides)
        if match[at] > LEAST_SIDE_CORRELATION:
            shift[at] = np.mean(sides, axis=0)[:2]
    shift = np.column_stack([along(paths, axis, CHIP_EVERY) for axis in shift.T])
    return np.nan_to_num(along(paths, match, CHIP_EVERY - 1)), np.nan_to_num(shift)


def depth(
    grey: Array, points: Points, normals: Points, paths: Array, widths_px: Array, slack_px: int
) -> tuple[Array, Array]:
    """How much darker the line is than the ground beside it: at its darkest, and on the line."""
    profiles = sample(grey, points[:, None] + ACROSS_PX[:, None] * normals[:, None])
    profiles = np.column_stack([along(paths, column, 5) for column in profiles.T])
    beside = np.abs(ACROSS_PX) >= np.minimum(widths_px[:, None] / 2 + 3, 12)
    ground = (profiles * beside).sum(axis=1) / beside.sum(axis=1)
    return ground - profiles[:, np.abs(ACROSS_PX) <= slack_px].min(axis=1), ground - profiles[
        :, len(ACROSS_PX) // 2
    ]


def traced_near(models: Models, picture: Picture, points: Points, wanted: Mask) -> Array:
    """The tracer's best probability within two pixels of each point."""
    last = np.array(picture.view.shape[::-1])
    low = (points[wanted].min(axis=0) - TRACER_MARGIN_PX).clip(0) // MARGIN_PX * MARGIN_PX
    high = np.minimum(
        (points[wanted].max(axis=0) + TRACER_MARGIN_PX) // MARGIN_PX * MARGIN_PX + MARGIN_PX, last
    )
    (left, top), (right, bottom) = low.astype(int), high.astype(int)
    (probability,) = crack_probability(models, [picture.rgb[top:bottom, left:right]])
    nearby = cv2.dilate(probability, np.ones((5, 5), np.uint8))
    return sample(nearby, (points - low)[:, None])[:, 0]


def weigh(
    models: Models,
    now: Picture,
    then: Picture,
    blocks: Correspondence,
    stations: pd.DataFrame,
    wanted: Mask,
) -> pd.DataFrame:
    """Evidence for the `wanted` stations, whose `col`, `row` and `width_px` are in `now`'s pixels."""
    points, paths = stations[["col", "row"]].to_numpy(), stations["path"].to_numpy()
    widths_px = np.nan_to_num(along(paths, stations["width_px"].to_numpy(), 8), nan=2.0).clip(
        max=20
    )
    normals = normals_of(points, neighbour_means(points, 7))
    for at in np.flatnonzero((normals[1:] * normals[:-1]).sum(axis=1) < 0):
        normals[at + 1 :] *= -1  # keep left and right the same along a path
    mapping = blocks.mapping()
    then = Picture(warp(then.rgb, mapping), warp(then.view, mapping, cv2.INTER_NEAREST))
    blur_now, blur_then = evening_blurs(log_grey(now), log_grey(then), blocks)
    now, then = blurred(now, blur_now), blurred(then, blur_then)
    grey_now, grey_then = log_grey(now), log_grey(then)

    match, shift = flanks(
        texture(grey_now, now.valid),
        texture(grey_then, then.valid),
        points,
        normals,
        paths,
        widths_px,
        wanted,
    )
    earlier = points + shift
    dark_now, _ = depth(grey_now, points, normals, paths, widths_px, 1)
    dark_then, on_line_then = depth(grey_then, earlier, normals, paths, widths_px, 1)
    score = stations["score"].to_numpy()
    return pd.DataFrame(
        {
            "match": match,
            "seam": near_seam(now, points) | near_seam(then, earlier),
            "dark_now": dark_now,
            "dark_then": dark_then,
            "line_then": on_line_then,
            "p_now": traced_near(models, now, points, wanted) if blur_now > 0.6 else score,
            "p_then": traced_near(models, then, earlier, wanted),
            "path": paths,
        },
        stations.index,
    )


def absence(evidence: pd.DataFrame) -> Array:
    """From 0 (the crack was there) to 1 (bare ground), or NaN where the picture cannot say."""
    paths = evidence["path"].to_numpy()
    p_now, p_then = (along(paths, evidence[name].to_numpy(), 4) for name in ("p_now", "p_then"))
    traced = p_then / np.maximum(p_now, 0.05)
    dark = (evidence["dark_then"] / evidence["dark_now"].clip(lower=0.01)).to_numpy()
    absent = (1 - np.maximum(traced, dark)).clip(0, 1)
    visible = (evidence["match"] > LEAST_SIDE_CORRELATION) & ~evidence["seam"]
    visible &= evidence["line_then"] > -0.25  # else something pale lay just there
    visible &= p_now > 0.15  # else the crack is too fine for the coarser survey to have shown
    return np.where(visible | (traced > 0.5), absent, np.nan)
