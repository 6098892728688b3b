"""Estimate each photo's own distortion, as a rolling shutter or an image stabiliser leaves it.

One lens for a whole flight bends the ground to fit. The bends differ from flight to flight, and
pass for movement.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from crackgeo.core.arrays import Array, IntArray, Points
from crackgeo.photogrammetry.shots import Shot, Solution, cubic_terms

USUAL_PX = 2.5  # of a term, in errors of one observation. It keeps the flight's overall shape
POINTS_PER_PHOTO = 1000
NUDGE_M = 0.001


def projection_jacobians(shot: Shot, points_m: Array) -> Array:
    """Return how each point's pixel moves with the point, as (point, 2, 3)."""
    moved = shot.project(points_m[:, None] + NUDGE_M * np.eye(3))
    return np.asarray((moved - shot.project(points_m)[:, None]).transpose(0, 2, 1) / NUDGE_M)


def block_rows(blocks: Array, columns: IntArray, count: int) -> sparse.bsr_array:
    """Build a matrix `count` blocks wide whose nth row of blocks has only `blocks[n]`."""
    shape = (len(blocks) * blocks.shape[1], count * blocks.shape[2])
    return sparse.bsr_array((blocks, columns, np.arange(len(blocks) + 1)), shape)


def choose_points(observations: list[IntArray]) -> IntArray:
    """Choose some points in each photo, favouring those that many photos see, which tie best."""
    counts = np.bincount(np.concatenate(observations))
    merit = counts * np.random.default_rng(0).random(len(counts))
    chosen = [seen[np.argsort(-merit[seen])[:POINTS_PER_PHOTO]] for seen in observations]
    return np.concatenate(chosen)


def correct_rolling_shutter(solution: Solution, pixels: list[Points]) -> Solution:
    """Adjust every photo's distortion and every point together, in one linear step.

    `pixels` holds, per shot, where it saw each of its `observations`.
    """
    shots, observations, points_m = solution.shots, solution.observations, solution.points_m
    # These have a row for each observation.
    photo = np.repeat(np.arange(len(shots)), [len(seen) for seen in observations])
    point = np.concatenate(observations)
    per_shot = list(zip(shots, observations, pixels, strict=True))
    misses = np.concatenate([at - shot.project(points_m[seen]) for shot, seen, at in per_shot])
    by_point = np.concatenate(
        [projection_jacobians(shot, points_m[seen]) for shot, seen, _ in per_shot]
    )
    terms = np.concatenate([cubic_terms(at, shot.size_px) for shot, _, at in per_shot])

    sizes = np.linalg.norm(np.nan_to_num(misses, copy=False), axis=1, keepdims=True)
    weights = 1 / np.hypot(1, sizes / (2 * np.median(sizes) + 1e-6))
    np.nan_to_num(by_point, copy=False)
    misses *= weights  # in place, since a large flight has millions of observations
    by_point *= weights[..., None]
    terms *= weights
    point_normals = np.tile(1e-6 * np.eye(3), (len(points_m), 1, 1))
    np.add.at(point_normals, point, by_point.mT @ by_point)
    covariance = block_rows(np.linalg.inv(point_normals), np.arange(len(points_m)), len(points_m))

    # The Schur complement eliminates the points, and leaves a small system in the distortions.
    used = np.isin(point, choose_points(observations))
    by_photo = np.einsum("ab,nk->nakb", np.eye(2), terms[used]).reshape(used.sum(), 2, -1)
    photo_jacobian = block_rows(by_photo, photo[used], len(shots))
    point_jacobian = block_rows(by_point[used], point[used], len(points_m))
    residuals = misses[used].ravel()
    coupling = photo_jacobian.T @ point_jacobian
    normal = photo_jacobian.T @ photo_jacobian - coupling @ covariance @ coupling.T
    gradient = photo_jacobian.T @ residuals
    gradient -= coupling @ (covariance @ (point_jacobian.T @ residuals))
    normal += sparse.eye_array(len(gradient)) / USUAL_PX**2
    distortions = spsolve(sparse.csc_array(normal), gradient, "MMD_AT_PLUS_A")
    distortions = distortions.reshape(len(shots), -1, 2)

    remaining = misses - block_rows(terms[:, None], photo, len(shots)) @ distortions.reshape(-1, 2)
    moves_m = covariance @ (block_rows(by_point, point, len(points_m)).T @ remaining.ravel())
    corrected = [
        replace(shot, distortion_px=distortion)
        for shot, distortion in zip(shots, distortions, strict=True)
    ]
    return replace(solution, shots=corrected, points_m=points_m + moves_m.reshape(-1, 3))
