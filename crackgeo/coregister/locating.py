"""Find roughly where a survey lies on another, by features, across any error of GNSS."""

import cv2
import numpy as np
import shapely

from crackgeo.core.arrays import Array, Points
from crackgeo.core.fields import GroundField
from crackgeo.core.pictures import Picture, Placed, Source
from crackgeo.core.tiles import Tile

GNSS_REACH_M = 10.0
PROBE_PX = 1400
MAX_PROBES = 24
MAX_FEATURES = 5000
MIN_PROBE_MATCHES, PLENTY_OF_MATCHES = 15, 60


def probes(overlap: shapely.Geometry, gsd_m: float) -> list[Tile]:
    """Coarse tiles over the shared ground, each wide enough to span a GNSS error."""
    west, south, east, north = overlap.bounds
    wanted_m = max(4 * gsd_m, 3 * GNSS_REACH_M / PROBE_PX)
    probe_gsd_m = max(min(wanted_m, max(east - west, north - south) / PROBE_PX), 2 * gsd_m)
    across, down = (
        int(np.ceil(s / probe_gsd_m / PROBE_PX - 0.2)) or 1 for s in (east - west, north - south)
    )
    xs, ys = np.linspace(west, east, across + 1), np.linspace(south, north, down + 1)
    tiles = [
        Tile.around((xs[i], ys[j], xs[i + 1], ys[j + 1]), probe_gsd_m)
        for i in range(across)
        for j in range(down)
    ]
    tiles = [tile for tile in tiles if overlap.intersects(tile.outline)]
    return tiles[:: -(-len(tiles) // MAX_PROBES)]


def features(picture: Picture, tile: Tile, shrink: int) -> tuple[Points, Array]:
    small = picture.resized(1 / shrink)
    grey = (128 + 50 * small.texture).clip(0, 255).astype(np.uint8)
    keys, descriptors = cv2.SIFT.create(MAX_FEATURES // shrink).detectAndCompute(grey, small.view)
    col_row = (np.reshape([key.pt for key in keys], (-1, 2)) + 0.5) * shrink - 0.5
    return tile.to_world(col_row), descriptors


def match_probe(source: Source, anchor: Placed, tile: Tile) -> Array:
    """Rows of x, y in the site's frame and the shift from there to the survey.

    Half the size takes a quarter of the time, and is enough unless the ground is very plain.
    """
    site, own = anchor.read_resampled(tile), next(source.draw([tile], GroundField.no_shift()))
    for shrink in (2, 1):
        ties = agreeing(
            *features(site, anchor.nearest(tile), shrink), *features(own, tile, shrink), tile
        )
        if len(ties) >= PLENTY_OF_MATCHES:
            break
    return ties


def agreeing(site_m: Points, wanted: Array, own_m: Points, offered: Array, tile: Tile) -> Array:
    if min(len(site_m), len(own_m)) < MIN_PROBE_MATCHES:
        return np.empty((0, 4))
    pairs = cv2.BFMatcher().knnMatch(wanted, offered, k=2)
    clear = [(a.queryIdx, a.trainIdx) for a, b in pairs if a.distance < 0.85 * b.distance]
    if len(clear) < MIN_PROBE_MATCHES:
        return np.empty((0, 4))
    site_m, own_m = site_m[[a for a, _ in clear]], own_m[[b for _, b in clear]]
    matrix, inliers = cv2.estimateAffinePartial2D(
        tile.to_pixels(site_m), tile.to_pixels(own_m), ransacReprojThreshold=6, maxIters=20_000
    )
    agreed = inliers.ravel() > 0
    if agreed.sum() < MIN_PROBE_MATCHES or np.abs(matrix[:, :2] - np.eye(2)).max() > 0.35:
        return np.empty((0, 4))
    return np.hstack([site_m[agreed], (own_m - site_m)[agreed]])
