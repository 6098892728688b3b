"""Outline what stands above the ground in a flight: trees, shrubs, vehicles and the like.

It shows in two ways. A solid object is matched, and stands out of the heights with steep sides all
round. Foliage, and anything tall or moving, looks different from each photo and is not matched.
"""

from dataclasses import replace

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine
from skimage.morphology import reconstruction

from crackgeo.core.arrays import Array, FloatArray, Mask
from crackgeo.core.fields import GroundField
from crackgeo.photogrammetry.dense_matching import (
    SAMPLE_PX,
    SHRINK,
    DenseMatches,
    median_rises,
)
from crackgeo.photogrammetry.flight import Flight

MIN_CELL_M = 0.25
WIDEST_OBJECT_M = 5.0  # a wider one with a top that can be matched is a terrace, or a roof
STEEPEST_GROUND = 1.0  # rise over run, of the sides of a mound or a bank
MIN_HEIGHT_M = 0.35  # by which an object outdoes that slope. Kerbs and stones do not
MIN_MISMATCH_SHARE = 0.4
MIN_CHECKS = 0.3  # per node. Fewer say too little
MIN_AREA_M2 = 0.5


def find_objects(heights_m: FloatArray, cell_m: float) -> Mask:
    """Mark the nodes of a surface (rows, cols) that belong to objects standing on it.

    This is a progressive morphological filter. Openings with ever wider windows wear the surface
    down to the bare earth. A mound loses a little at each, but an object goes all at once. Opening
    by reconstruction leaves whole whatever joins higher ground, such as the edge of a scarp.
    """
    objects = np.zeros(heights_m.shape, bool)
    surface_m: Array = heights_m
    eroded_m = surface_m
    for _ in range(round(WIDEST_OBJECT_M / 2 / cell_m)):
        eroded_m = cv2.erode(eroded_m, np.ones((3, 3), np.uint8))
        opened_m = reconstruction(eroded_m, surface_m)  # type: ignore[no-untyped-call]
        objects |= surface_m - opened_m > MIN_HEIGHT_M + STEEPEST_GROUND * cell_m
        surface_m = opened_m
    return objects


def find_mismatched(matches: DenseMatches, nodes: GroundField) -> Mask:
    """Mark the nodes around which the photos often disagree.

    Where no two photos were compared, as at the rim of a flight, the nearest node decides.
    """
    rows, cols, _ = nodes.values.shape
    col, row = ((matches.checked_m - nodes.origin_m) / nodes.cell_m + 0.5).T

    def count(chosen: Mask | slice) -> Array:
        counts = np.histogram2d(row[chosen], col[chosen], (rows, cols), ((0, rows), (0, cols)))[0]
        return cv2.GaussianBlur(counts, (5, 5), 1.0)

    checked = count(slice(None))
    shares = count(matches.is_mismatched) / np.where(checked > MIN_CHECKS, checked, np.nan)
    filled = replace(nodes, values=shares[..., None]).filled()
    return np.asarray(filled.values[..., 0] > MIN_MISMATCH_SHARE)


def outline_nodes(chosen: Mask, nodes: GroundField) -> shapely.Geometry:
    """Return polygons around the chosen nodes, without specks, and with narrow gaps closed."""
    cell_m = nodes.cell_m
    transform = Affine.translation(*(nodes.origin_m - cell_m / 2)) @ Affine.scale(cell_m)
    shapes = rasterio.features.shapes(chosen.astype(np.uint8), chosen, transform=transform)
    polygons = [shapely.geometry.shape(shape) for shape, _ in shapes]
    large = shapely.MultiPolygon([one for one in polygons if one.area >= MIN_AREA_M2])
    # It shrinks by less than it grew, to take in the object's own edge, which looks like a crack.
    return large.buffer(2 * cell_m, quad_segs=2).buffer(-cell_m, quad_segs=2).simplify(cell_m / 4)


def outline_raised(flight: Flight, matches: DenseMatches) -> shapely.Geometry:
    """Return polygons, in the survey's own frame, around all that stands above the ground."""
    cell_m = max(MIN_CELL_M, SAMPLE_PX * SHRINK * flight.grid.gsd_m)
    rises = median_rises(matches.points_m, flight.terrain, flight.footprint, cell_m)
    heights_m = (flight.terrain(rises.nodes_m()) + np.nan_to_num(rises.values))[..., 0]
    despeckled_m = np.asarray(cv2.medianBlur(heights_m.astype(np.float32), 3), np.float32)
    raised = find_objects(despeckled_m, rises.cell_m) | find_mismatched(matches, rises)
    return (outline_nodes(raised, rises) & flight.footprint).buffer(0)
