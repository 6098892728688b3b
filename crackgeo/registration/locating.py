"""Find roughly where a survey lies on another, across any error of GNSS.

Both surveys are drawn on a few coarse tiles, the probes. A matcher proposes pairs of places in the
two pictures of a probe, and the pairs that agree on one similarity transform become tie points.
"""

import math
from collections.abc import Callable
from itertools import product

import cv2
import numpy as np
import shapely

from crackgeo.core.arrays import Array, FloatArray, IntArray, Points
from crackgeo.core.fields import GroundField
from crackgeo.core.pictures import Picture, Placed, Source, texture_as_bytes
from crackgeo.core.tiles import Tile
from crackgeo.registration.tie_points import TiePoints

GNSS_REACH_M = 10.0
PROBE_PX = 1400
MAX_PROBES = 24

MAX_FEATURES = 5000
MIN_FEATURE_MATCHES = 15
PLENTY_OF_MATCHES = 60
MAX_DISTANCE_RATIO = 0.85  # of the best descriptor's distance to the second best's

TEMPLATES_PER_PROBE = 48
MIN_TEMPLATE_PX, MAX_TEMPLATE_PX = 48, 128
MIN_TEMPLATE_MATCHES = 8  # fewer than of features, since no two templates share a pixel
MAX_PEAK_RATIO = 0.85  # of the second highest peak of correlation to the highest

INLIER_PX = 6
MAX_DISTORTION = 0.35  # how far a transform's matrix may be from the identity: about 20 degrees

Matcher = Callable[[Source, Placed, Tile], TiePoints]


def plan_probes(overlap: shapely.Geometry, gsd_m: float) -> list[Tile]:
    """Cover the ground that two surveys may share with tiles wide enough to span a GNSS error."""
    west, south, east, north = overlap.bounds
    width_m, height_m = east - west, north - south
    wanted_gsd_m = max(4 * gsd_m, 3 * GNSS_REACH_M / PROBE_PX)
    whole_site_gsd_m = max(width_m, height_m) / PROBE_PX
    probe_gsd_m = max(min(wanted_gsd_m, whole_site_gsd_m), 2 * gsd_m)

    def count_probes(side_m: float) -> int:
        """A probe may grow by a fifth, which saves a second one for a sliver."""
        return max(math.ceil(side_m / probe_gsd_m / PROBE_PX - 0.2), 1)

    across, down = count_probes(width_m), count_probes(height_m)
    xs, ys = np.linspace(west, east, across + 1), np.linspace(south, north, down + 1)
    tiles = [
        Tile.around((xs[i], ys[j], xs[i + 1], ys[j + 1]), probe_gsd_m)
        for i, j in product(range(across), range(down))
    ]
    tiles = [tile for tile in tiles if overlap.intersects(tile.outline)]
    return tiles[:: math.ceil(len(tiles) / MAX_PROBES)]


def draw_probe(source: Source, anchor: Placed, tile: Tile) -> tuple[Picture, Picture]:
    """Return the anchor's picture of `anchor.nearest(tile)`, and the survey's of `tile`."""
    return anchor.read_resampled(tile), next(source.draw([tile], GroundField.no_shift()))


def keep_consensus(site_m: Points, own_m: Points, tile: Tile, min_matches: int) -> TiePoints:
    """Keep the matches that RANSAC finds to share one plausible transform, if there are enough."""
    if len(site_m) < min_matches:
        return TiePoints.empty()
    matrix, inliers = cv2.estimateAffinePartial2D(
        tile.to_pixels(site_m),
        tile.to_pixels(own_m),
        ransacReprojThreshold=INLIER_PX,
        maxIters=20_000,
    )
    agreed = inliers.ravel() > 0
    if agreed.sum() < min_matches or np.abs(matrix[:, :2] - np.eye(2)).max() > MAX_DISTORTION:
        return TiePoints.empty()
    return TiePoints(site_m, own_m - site_m)[agreed]


def detect_features(picture: Picture, tile: Tile, shrink: int) -> tuple[Points, Array]:
    """Return the world positions (n, 2) and descriptors (n, 128) of a picture's SIFT features."""
    small = picture.resized(1 / shrink)
    sift = cv2.SIFT.create(MAX_FEATURES // shrink)
    keys, descriptors = sift.detectAndCompute(texture_as_bytes(small.texture), small.photo_numbers)
    col_row = (np.reshape([key.pt for key in keys], (-1, 2)) + 0.5) * shrink - 0.5
    return tile.to_world(col_row), descriptors


def match_descriptors(wanted: Array, offered: Array) -> IntArray:
    """Return the indices (n, 2) of the pairs of descriptors that pass Lowe's ratio test."""
    pairs = [
        (best.queryIdx, best.trainIdx)
        for best, second in cv2.BFMatcher().knnMatch(wanted, offered, k=2)
        if best.distance < MAX_DISTANCE_RATIO * second.distance
    ]
    return np.array(pairs, int).reshape(-1, 2)


def match_features(source: Source, anchor: Placed, tile: Tile) -> TiePoints:
    """Tie a probe by SIFT features, which is quick and bears a turn of the survey.

    Half the size takes a quarter of the time, and is enough unless the ground is very plain.
    """
    site, own = draw_probe(source, anchor, tile)
    for shrink in (2, 1):
        site_m, wanted = detect_features(site, anchor.nearest(tile), shrink)
        own_m, offered = detect_features(own, tile, shrink)
        ties = TiePoints.empty()
        if min(len(site_m), len(own_m)) >= MIN_FEATURE_MATCHES:
            in_site, in_own = match_descriptors(wanted, offered).T
            ties = keep_consensus(site_m[in_site], own_m[in_own], tile, MIN_FEATURE_MATCHES)
        if len(ties) >= PLENTY_OF_MATCHES:
            break
    return ties


def find_distinct_peak(scores: FloatArray) -> tuple[int, int] | None:
    """Return the column and row of the highest score, unless another place scores nearly as high.

    A painted line or a row of slabs fits in many places, and so ties nothing.
    """
    _, highest, _, (col, row) = cv2.minMaxLoc(scores)
    elsewhere = np.ones(scores.shape, np.uint8)
    cv2.circle(elsewhere, (col, row), INLIER_PX, 0, cv2.FILLED)
    second = cv2.minMaxLoc(scores, elsewhere)[1]
    return (col, row) if second < MAX_PEAK_RATIO * highest else None


def match_templates(source: Source, anchor: Placed, tile: Tile) -> TiePoints:
    """Tie a probe by correlating large squares of the survey's texture with all of the anchor's.

    Under another sun, too few features look the same. A square sums the little that is unchanged
    over thousands of pixels, so its peak still stands out. This is slower than matching features,
    and bears a turn of only a degree or two.
    """
    site, own = draw_probe(source, anchor, tile)
    step = max(math.isqrt(int(own.valid.sum()) // TEMPLATES_PER_PROBE), MIN_TEMPLATE_PX)
    side = min(step, MAX_TEMPLATE_PX)
    site_px, own_px = [], []
    for left, top in product(
        range(0, tile.cols - side + 1, step), range(0, tile.rows - side + 1, step)
    ):
        square = np.s_[top : top + side, left : left + side]
        if own.valid[square].mean() > 0.5:
            # Texture has no mean and an even strength, so the scores need no normalising.
            scores = cv2.matchTemplate(site.texture, own.texture[square], cv2.TM_CCORR)
            if corner := find_distinct_peak(np.asarray(scores, np.float32)):
                site_px.append(corner)
                own_px.append((left, top))
    to_centre = (side - 1) / 2
    site_m = anchor.nearest(tile).to_world(np.reshape(site_px, (-1, 2)) + to_centre)
    own_m = tile.to_world(np.reshape(own_px, (-1, 2)) + to_centre)
    return keep_consensus(site_m, own_m, tile, MIN_TEMPLATE_MATCHES)
