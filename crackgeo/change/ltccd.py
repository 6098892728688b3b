"""LTCCD's matching: the overlap of two oriented boxes, at its best over small motions."""

from itertools import product

import numpy as np
import shapely

from crackgeo.core.arrays import Array

# Turn in degrees, scale, and shift in pixels. The paper's 24 leave out the identity, and without
# it a thin box fails to match itself.
GROUP = np.array([(0, 1, 0, 0), *product((-5, 0, 5), (0.95, 1.05), (-2, 2), (-2, 2))])


def similarity(earlier: Array, later: Array, gsd_m: float, group: Array = GROUP) -> Array:
    """Equation 16, for pairs of rectangles."""
    corners = shapely.get_coordinates(earlier).reshape(-1, 1, 5, 2) @ (1, 1j)
    centre = corners[..., :4].mean(axis=-1, keepdims=True)
    degrees, scale, east_px, north_px = group.T[..., None]
    moved = centre + (corners - centre) * scale * np.exp(1j * np.radians(degrees))
    moved += (east_px + 1j * north_px) * gsd_m
    boxes = shapely.polygons(np.stack([moved.real, moved.imag], axis=-1))
    shared = shapely.area(shapely.intersection(boxes, later[:, None]))
    union = shapely.area(boxes) + shapely.area(later)[:, None] - shared
    return np.asarray((shared / union).max(axis=1))


def boxes(shapes: Array, pad_m: float) -> Array:
    hulls = shapely.buffer(shapely.convex_hull(shapes), pad_m + 1e-6, quad_segs=1)
    return np.asarray(shapely.oriented_envelope(hulls))


def links(before: Array, after: Array, gsd_m: float, delta: float, group: Array = GROUP) -> Array:
    """Index pairs (n, 2) of the boxes that match. One box may be in many pairs."""
    old, new = shapely.STRtree(after).query(before, "dwithin", 3 * gsd_m)
    if not len(old):
        return np.empty((0, 2), int)
    return np.column_stack([old, new])[similarity(before[old], after[new], gsd_m, group) > delta]
