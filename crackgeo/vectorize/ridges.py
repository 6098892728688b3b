"""Thin crack probability to ridges one pixel wide, and measure the crack's width at each pixel."""

import cv2
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from crackgeo.core.arrays import Array, Mask, Points
from crackgeo.core.pictures import Picture, warp
from crackgeo.vectorize.tables import Ridges

FAINT_SHARE = 0.5  # of the threshold: a line may run on this faintly if it is strong elsewhere
NODATA_MARGIN_PX = 4
NEIGHBOURHOOD_PX = 6.0
LARGEST_HOLE_PX2 = 20
EVEN_LIGHT = 0.8  # with one side darker than this share of the other, a line runs along shade
PROFILE_STEP_PX = 0.5
PROFILE_OFFSETS_PX = np.arange(-18, 18.1, PROFILE_STEP_PX)
BROADEST_PROFILED_PX = 16  # across a broader trace, the profile is stretched to match
CENTRE = len(PROFILE_OFFSETS_PX) // 2
MIN_HALF_DEPTH = 0.03  # of the ground's brightness. A shallower valley has no width to measure
MAX_RECENTRING_PX = 1.5


def faint_mask(probability: Array, threshold: float) -> Mask:
    """Mark where the smoothed probability is at least faintly that of a crack."""
    return cv2.GaussianBlur(probability, (5, 5), 0.8) > FAINT_SHARE * threshold


def small_holes(mask: Mask) -> Mask:
    """Mark the small holes in a mask. Thinning would go round each, and count the line twice."""
    _, gaps, stats, _ = cv2.connectedComponentsWithStats((~mask).view(np.uint8), connectivity=4)
    small = stats[:, cv2.CC_STAT_AREA] < LARGEST_HOLE_PX2
    return np.asarray(small[gaps.astype(int)]) if small[1:].any() else np.zeros_like(mask)


def thin_mask(mask: Mask) -> tuple[Array, Array, Array]:
    """Return the rows and columns of a mask's skeleton, and the mask's breadth at each.

    Empty rows and columns are packed away first, since thinning them takes as long as any other.
    """
    rows, cols = (
        np.flatnonzero(np.convolve(mask.any(axis=axis), (1, 1, 1), "same")) for axis in (1, 0)
    )
    if not len(rows):
        return rows, cols, np.empty(0)
    packed = np.ascontiguousarray(mask[rows][:, cols])
    packed |= small_holes(packed)
    at = np.nonzero(skeletonize(packed))  # type: ignore[no-untyped-call]
    inland_px = cv2.distanceTransform(packed.view(np.uint8), cv2.DIST_L2, 3)[at]
    return rows[at[0]], cols[at[1]], 2 * inland_px.clip(max=len(mask))


def sample(image: Array, col_row: Points, method: int = cv2.INTER_LINEAR) -> Array:
    """Return the image's values at (n, m, 2) positions, in chunks that OpenCV can take."""
    chunks = [
        warp(image, col_row[at : at + 30_000], method) for at in range(0, len(col_row), 30_000)
    ]
    return np.concatenate(chunks) if chunks else np.empty(col_row.shape[:2], image.dtype)


def profile_positions(points: Points, normals: Points, offsets_px: Array) -> Points:
    """Return the positions (point, offset, 2) at these offsets along each point's normal.

    NumPy is slow along an axis of two, so they are worked out as complex numbers.
    """
    middles, ways = (
        np.ascontiguousarray(a, np.float32).view(np.complex64) for a in (points, normals)
    )
    return np.asarray(middles + ways * offsets_px.astype(np.float32))[..., None].view(np.float32)


def neighbour_means(points: Points, radius: float) -> sparse.csr_array:
    """Return the matrix that averages each point's value with those within `radius` of it."""
    pairs = KDTree(points).query_pairs(radius, output_type="ndarray")
    links = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(len(points),) * 2)
    links = links + links.T + sparse.eye_array(len(points))
    return sparse.csr_array(links / links.sum(axis=1)[:, None])


def normals_of(points: Points, means: sparse.csr_array) -> Points:
    """Return the unit vector across the line at each point, from its neighbours' covariance."""
    centre = means @ points
    xx, yy = (means @ points**2 - centre**2).T
    xy = means @ points.prod(axis=1) - centre.prod(axis=1)
    along = 0.5 * np.arctan2(2 * xy, xx - yy)
    return np.column_stack([-np.sin(along), np.cos(along)])


def mean_profiles(profiles: Array, normals: Points, means: sparse.csr_array) -> Array:
    """Average along the crack, turning round each neighbour whose normal points the other way."""
    links = means.tocoo()
    same = (normals[links.row] * normals[links.col]).sum(axis=1) >= 0
    forward, backward = (
        sparse.csr_array((links.data * side, links.coords), links.shape) for side in (same, ~same)
    )
    return np.asarray(forward @ profiles + backward @ profiles[:, ::-1])


def ground_levels(profiles: Array) -> Array:
    """Return the median brightness (2, n) at the two ends of each profile."""
    return np.asarray(np.sort([profiles[:, :16], profiles[:, -16:]])[..., 7:9].mean(axis=2))


def measure_valleys(profiles: Array) -> tuple[Array, Array, Array]:
    """Return each brightness profile's width at half depth, darkness, and offset from the centre.

    All are in pixels, and NaN where there is no valley to measure. Darkness is the valley's area
    relative to the ground. Unlike width, blur does not change it.
    """
    rows, steps = np.arange(len(profiles)), np.arange(profiles.shape[1])
    ground = ground_levels(profiles)
    level = ground[0][:, None] + np.outer(ground[1] - ground[0], steps / steps[-1])
    dark = 1 - profiles / np.maximum(level, 1)
    deepest = CENTRE - 4 + dark[:, CENTRE - 4 : CENTRE + 5].argmax(axis=1)
    half = dark[rows, deepest] / 2
    shallow = dark < half[:, None]
    left = np.where(shallow & (steps < deepest[:, None]), steps, 0).max(axis=1)
    right = np.where(shallow & (steps > deepest[:, None]), steps, steps[-1]).min(axis=1)

    def cross_half_depth(edge: Array, inwards: int) -> Array:
        """Interpolate between the last shallow step of a side and the one inside it."""
        outer, inner = dark[rows, edge], dark[rows, edge + inwards]
        return np.asarray(edge + inwards * ((half - outer) / (inner - outer + 1e-9)).clip(0, 1))

    start, end = cross_half_depth(left, 1), cross_half_depth(right, -1)
    within = (steps > left[:, None] - 4) & (steps < right[:, None] + 4)
    measurable = (half > MIN_HALF_DEPTH) & (left > 0) & (right < steps[-1])
    measurable &= ground.min(axis=0) > EVEN_LIGHT * ground.max(axis=0)
    in_steps = [end - start, (dark * within).sum(axis=1), (start + end) / 2 - CENTRE]
    width, darkness, offset = np.where(measurable, in_steps, np.nan) * PROFILE_STEP_PX
    return width, darkness, offset


def is_step(profiles: Array) -> Mask:
    """Mark the profiles that go from light to dark and stay there, as at a shadow's edge."""
    ground = ground_levels(profiles)
    deepest = profiles[:, CENTRE - 6 : CENTRE + 7].min(axis=1)
    return np.asarray(
        (ground.min(axis=0) < EVEN_LIGHT * ground.max(axis=0))
        & (deepest > 0.88 * ground.min(axis=0))
    )


def ridge_pixels(picture: Picture, probability: Array, threshold: float, halo_px: int) -> Ridges:
    """Find and measure the ridges of `probability`, which has the picture's own pixels.

    Those within `halo_px` of the rim are left to the neighbouring patch.
    """
    inland = (
        cv2.erode(picture.photo_numbers, np.ones((2 * NODATA_MARGIN_PX + 1,) * 2, np.uint8)) > 0
    )
    rows, cols, breadth_px = thin_mask(faint_mask(probability, threshold) & inland)
    points = np.column_stack([cols, rows]).astype(float)
    means = neighbour_means(points, NEIGHBOURHOOD_PX)
    normals = normals_of(points, means)
    stretch = np.maximum(means @ breadth_px / BROADEST_PROFILED_PX, 1)
    ways = normals * stretch[:, None]
    grey = cv2.cvtColor(picture.rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)

    def profiles(middles: Points) -> Array:
        return sample(grey, profile_positions(middles, ways, PROFILE_OFFSETS_PX), cv2.INTER_CUBIC)

    # Centre each profile on its own valley first, or averaging them would widen it.
    _, _, offset = measure_valleys(profiles(points))
    offset = np.nan_to_num(offset).clip(-MAX_RECENTRING_PX, MAX_RECENTRING_PX) * stretch
    means_across = mean_profiles(profiles(points + offset[:, None] * normals), normals, means)
    width, darkness, _ = measure_valleys(means_across)
    score = cv2.dilate(probability, np.ones((3, 3), np.uint8))[rows, cols]
    table = pd.DataFrame(
        {
            "col": cols,
            "row": rows,
            "d_col": offset * normals[:, 0],
            "d_row": offset * normals[:, 1],
            "score": score * ~is_step(means_across),
            "width_px": width * stretch,
            "darkness_px": darkness * stretch,
            "breadth_px": breadth_px,
        }
    )
    size_px = np.array(probability.shape[::-1])
    inside = ((points >= halo_px) & (points < size_px - halo_px)).all(axis=1)
    return table[inside].reset_index(drop=True)
