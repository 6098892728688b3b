"""Join ridge pixels into smooth lines, held as arrays of LineStrings in pixels.

All of a survey is joined at once, so patches leave no mark.
"""

from collections.abc import Callable

import numpy as np
import shapely
from scipy.spatial import KDTree

from crackgeo.core.arrays import Array, Points
from crackgeo.vectorize.stations import connected_groups, is_path_end, rolling_mean

STEPS_AT_ONCE = 20_000
SPUR_PX = 9.0
USUAL_BREADTH_PX = 11  # of a trace, at a junction
BRIDGE_PX = 12.0
STRAIGHT_BRIDGE_PX = 20.0
MIN_FACING, MIN_STRAIGHT_FACING = 0.4, 0.9  # cosines between a gap and the tips on its sides
HEADING_PX = 8


def merge_lines(lines: Array) -> Array:
    """Break the lines only at junctions, and put them in an order that depends on shape alone."""
    whole = shapely.normalize(shapely.line_merge(shapely.multilinestrings(lines)))
    return np.asarray(shapely.get_parts(whole))


def link_pixels(tree: KDTree) -> Array:
    """Link each of the tree's pixels to its neighbours, and return the lines that this makes."""
    pairs = tree.query_pairs(1.5, output_type="ndarray")
    steps = tree.data[pairs]
    # A diagonal step is a shortcut, not a link, where its two pixels share a straight neighbour.
    shortcut = (steps[:, 0] != steps[:, 1]).all(axis=1)
    corners = steps[shortcut]
    corners[..., 1] = corners[:, ::-1, 1].copy()
    shortcut[shortcut] = (tree.query(corners, distance_upper_bound=0.5)[0] == 0).any(axis=1)
    # A step takes a kilobyte while it is merged, so only some of the separate pieces go at a time.
    count = 1 + len(steps) // STEPS_AT_ONCE
    batch = connected_groups(tree.n, pairs)[pairs[:, 0]] % count
    parts = (shapely.linestrings(steps[~shortcut & (batch == number)]) for number in range(count))
    return merge_lines(np.hstack([merge_lines(part) for part in parts]))


def end_points(lines: Array) -> Points:
    """Return the first and the last point (n, 2, 2) of every line."""
    return np.stack([shapely.get_coordinates(shapely.get_point(lines, i)) for i in (0, -1)], 1)


def find_tips(lines: Array) -> tuple[Points, Array]:
    """Return the `end_points`, and whether each (n, 2) is a tip that meets no other line."""
    points = end_points(lines)
    _, node, meeting = np.unique(
        points.reshape(-1, 2), axis=0, return_inverse=True, return_counts=True
    )
    return points, (meeting[node] == 1).reshape(-1, 2)


def remove_spurs(lines: Array, breadth_at: Callable[[Points], Array]) -> Array:
    """Remove the short dead ends that thinning leaves at each corner of a broad trace."""
    points, is_tip = find_tips(lines)
    shortest_px = np.maximum(SPUR_PX, 3 * (breadth_at(points).max(axis=1) - USUAL_BREADTH_PX))
    return merge_lines(lines[(is_tip.sum(axis=1) != 1) | (shapely.length(lines) >= shortest_px)])


def bridge_gaps(lines: Array) -> Array:
    """Join tips that face each other over a short gap, as where grit lies in a crack."""
    points, is_tip = find_tips(lines)
    back = [shapely.line_interpolate_point(lines, reach) for reach in (HEADING_PX, -HEADING_PX)]
    heading = (points - np.stack([shapely.get_coordinates(b) for b in back], axis=1))[is_tip]
    heading /= np.maximum(np.linalg.norm(heading, axis=1, keepdims=True), 1e-9)
    tips, owner = points[is_tip], np.nonzero(is_tip)[0]
    a, b = KDTree(tips).query_pairs(STRAIGHT_BRIDGE_PX, output_type="ndarray").T
    gap = tips[b] - tips[a]
    length = np.linalg.norm(gap, axis=1)
    facing = np.minimum((gap * heading[a]).sum(axis=1), -(gap * heading[b]).sum(axis=1)) / length
    min_facing = np.where(length <= BRIDGE_PX, MIN_FACING, MIN_STRAIGHT_FACING)
    joinable = (facing > min_facing) & (owner[a] != owner[b])
    taken: set[int] = set()
    bridges = []
    for pair in np.lexsort((b, a, length)):
        if joinable[pair] and not {a[pair], b[pair]} & taken:
            taken |= {a[pair], b[pair]}
            bridges.append(shapely.LineString(tips[[a[pair], b[pair]]]))
    return merge_lines(np.array([*lines, *bridges], object))


def vertices(lines: Array) -> tuple[Points, Array]:
    """Return points about a pixel apart along the lines, and the number of each one's line."""
    points, paths = shapely.get_coordinates(shapely.segmentize(lines, 1.5), return_index=True)
    return points, paths


def smooth_lines(points: Points, paths: Array) -> Array:
    """Draw lines without the pixel staircase, which adds up to 8% to a length. Ends stay put."""
    origin = points.min(axis=0)
    smooth = points - origin
    for _ in range(2):
        smooth = rolling_mean(paths, smooth, 1)
    smooth = np.where(is_path_end(paths)[:, None], points, smooth + origin)
    return np.asarray(shapely.linestrings(smooth, indices=paths))
