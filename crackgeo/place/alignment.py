"""Placement: the smooth shift that lays a survey on those placed before it.

It is fitted on stable ground only, and stiff on slopes, so that movement is not aligned away.
"""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import shapely

from crackgeo.arrays import Array, Points
from crackgeo.errors import PlacementError
from crackgeo.place.correspondence import MARGIN_PX, correspond, texture
from crackgeo.place.fields import Field, fit_field
from crackgeo.place.source import Source
from crackgeo.place.tiles import Tile, in_batches
from crackgeo.workers import Pool

GNSS_REACH_M = 10.0
PROBE_PX = 1400
MOST_PROBES = 24
LEAST_PROBE_MATCHES = 15
LEAST_TIES = 20
PAVEMENT_CELL_PX = 128


@dataclass(frozen=True)
class Alignment:
    placement: Field
    error_m: float  # the median miss at tie points that were left out of the fit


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
    return tiles[:: -(-len(tiles) // MOST_PROBES)]


def features(source: Source, tile: Tile) -> tuple[Points, Array]:
    (picture,) = source.draw([tile], Field.no_shift())
    detail = texture(picture.log_grey, picture.valid)
    grey = (128 + 50 * detail).clip(0, 255).astype(np.uint8)
    keys, descriptors = cv2.SIFT.create(5000).detectAndCompute(grey, picture.view)
    return tile.to_world(np.reshape([key.pt for key in keys], (-1, 2))), descriptors


def match_probe(source: Source, anchor: Source, tile: Tile) -> Array:
    """Rows of x, y in the site's frame and the shift from there to the survey."""
    (site_m, wanted), (own_m, offered) = features(anchor, tile), features(source, tile)
    if min(len(site_m), len(own_m)) < LEAST_PROBE_MATCHES:
        return np.empty((0, 4))
    pairs = cv2.BFMatcher().knnMatch(wanted, offered, k=2)
    clear = [(a.queryIdx, a.trainIdx) for a, b in pairs if a.distance < 0.85 * b.distance]
    if len(clear) < LEAST_PROBE_MATCHES:
        return np.empty((0, 4))
    site_m, own_m = site_m[[a for a, _ in clear]], own_m[[b for _, b in clear]]
    matrix, inliers = cv2.estimateAffinePartial2D(
        tile.to_pixels(site_m), tile.to_pixels(own_m), ransacReprojThreshold=6, maxIters=20_000
    )
    agreed = inliers.ravel() > 0
    if agreed.sum() < LEAST_PROBE_MATCHES or np.abs(matrix[:, :2] - np.eye(2)).max() > 0.35:
        return np.empty((0, 4))
    return np.hstack([site_m[agreed], (own_m - site_m)[agreed]])


def tie_patches(
    source: Source, anchors: list[Source], rough: Field, cells: list[tuple[int, int]]
) -> Array:
    """Rows as from `match_probe`, for every block of these patches that an anchor shows too."""
    tiles = [source.grid.patch(*cell).grown(MARGIN_PX) for cell in cells]
    rows = [np.empty((0, 4))]
    for tile, picture in zip(tiles, source.draw(tiles, rough), strict=True):
        wanting = picture.valid[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX].mean()
        for anchor in (a for a in anchors if wanting and a.footprint.intersects(tile.outline)):
            (earlier,) = anchor.draw([tile], Field.no_shift())
            blocks = correspond(picture, earlier)
            rough_m, to_site_m = blocks.ties(tile)
            rows.append(np.hstack([rough_m + to_site_m, rough(rough_m) - to_site_m]))
            if blocks.matched.mean() > wanting / 2:
                break
    return np.concatenate(rows)


def align(
    source: Source,
    anchors: list[Source],
    stable: shapely.Geometry | None,
    moving: bool,
    pool: Pool,
    name: str,
) -> Alignment:
    """`anchors` come most trusted first. `moving` says that some of the ground may have slid."""
    gsd_m = source.grid.gsd_m
    reach = source.footprint.buffer(GNSS_REACH_M)
    anchors = [anchor for anchor in anchors if anchor.footprint.intersects(reach)]
    if not anchors:
        raise PlacementError(
            f"{name} does not overlap the site's other surveys. Move it to its own site's folder."
        )
    ties = np.empty((0, 4))
    for anchor in anchors:
        near = reach & anchor.footprint.buffer(GNSS_REACH_M) & (source.footprint | anchor.footprint)
        tiles = probes(near, max(gsd_m, anchor.grid.gsd_m))
        ties = np.concatenate(
            pool.map(partial(match_probe, source, anchor), tiles, f"{name}: locating", False)
        )
        if len(ties):
            break
    unmatched = PlacementError(
        f"{name} cannot be aligned: its ground matches none of the site's other surveys. Check "
        "that it shows this site, in focus, and is georeferenced to within 10 m."
    )
    if not len(ties):
        raise unmatched
    bounds = source.footprint.buffer(np.abs(ties[:, 2:]).max() + 1).bounds
    rough = fit_field(ties[:, :2], ties[:, 2:], bounds, 1024 * gsd_m, 3.0, 8 * gsd_m)

    batches = in_batches(source.grid.patches_over(placed(source.footprint, rough)))
    ties = np.concatenate(
        pool.map(partial(tie_patches, source, anchors, rough), batches, f"{name}: aligning", False)
    )
    if stable is not None:
        ties = ties[shapely.contains_xy(stable, ties[:, 0], ties[:, 1])]
    if len(ties) < LEAST_TIES:
        raise unmatched
    extent_m = max(np.subtract(bounds[2:], bounds[:2]))
    cell_m, stiffness = (
        (extent_m / 5, len(ties) / 1000) if moving else (PAVEMENT_CELL_PX * gsd_m, 0.3)
    )
    fit = partial(fit_field, bounds_m=bounds, cell_m=cell_m, stiffness=stiffness, noise=gsd_m)
    held_out = np.arange(len(ties)) % 7 == 0
    placement = fit(ties[~held_out, :2], ties[~held_out, 2:])
    misses_m = np.linalg.norm(placement(ties[held_out, :2]) - ties[held_out, 2:], axis=1)
    return Alignment(placement, float(np.median(misses_m)))


def placed(footprint: shapely.Geometry, placement: Field) -> shapely.Geometry:
    """A survey's own footprint, moved into the site's frame."""

    def undo(own_m: Points) -> Points:
        site_m = own_m
        for _ in range(6):
            site_m = own_m - placement(site_m)
        return site_m

    return shapely.transform(footprint.segmentize(footprint.length / 200), undo).buffer(0)
