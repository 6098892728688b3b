"""Each photo's own distortion, as a rolling shutter or an image stabiliser leaves.

One lens for a whole flight bends the ground to fit. The bends differ from flight to flight, and
pass for movement.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from crackgeo.core.arrays import Array
from crackgeo.photogrammetry.shots import Shot, Solution, cubic_terms

USUAL_PX = 2.5  # of a term, in errors of one sighting. It keeps the flight's overall shape
POINTS_PER_PHOTO = 1000
NUDGE_M = 0.001


def slopes(shot: Shot, points_m: Array) -> Array:
    """How each point's pixel moves with it: (point, 2, 3)."""
    moved = shot.project(points_m[:, None] + NUDGE_M * np.eye(3))
    return np.asarray((moved - shot.project(points_m)[:, None]).transpose(0, 2, 1) / NUDGE_M)


def rows_of(blocks: Array, columns: Array, count: int) -> sparse.bsr_array:
    """A matrix with one block in each row of blocks."""
    shape = (len(blocks) * blocks.shape[1], count * blocks.shape[2])
    return sparse.bsr_array((blocks, columns, np.arange(len(blocks) + 1)), shape)


def well_seen(sightings: list[Array]) -> Array:
    """Points that many photos see tie them best, and the rest add little but time."""
    views = np.bincount(np.concatenate(sightings))
    merit = views * np.random.default_rng(0).random(len(views))
    return np.concatenate([seen[np.argsort(-merit[seen])[:POINTS_PER_PHOTO]] for seen in sightings])


def steadied(solution: Solution, pixels: list[Array]) -> Solution:
    """One linear adjustment of all wobbles and points. `pixels` are where each shot saw its own."""
    shots, seen, points_m = solution.shots, solution.sightings, solution.points_m
    photo, point = np.repeat(np.arange(len(shots)), [*map(len, seen)]), np.concatenate(seen)
    views = list(zip(shots, seen, pixels, strict=True))
    misses = np.concatenate([at - shot.project(points_m[some]) for shot, some, at in views])
    by_point = np.concatenate([slopes(shot, points_m[some]) for shot, some, _ in views])
    terms = np.concatenate([cubic_terms(at, shot.size_px) for shot, _, at in views])
    sizes = np.linalg.norm(np.nan_to_num(misses, copy=False), axis=1, keepdims=True)
    weights = 1 / np.hypot(1, sizes / (2 * np.median(sizes) + 1e-6))
    np.nan_to_num(by_point, copy=False)
    misses *= weights  # in place, since a large flight has millions of sightings
    by_point *= weights[..., None]
    terms *= weights
    firmness = np.tile(1e-6 * np.eye(3), (len(points_m), 1, 1))
    np.add.at(firmness, point, by_point.mT @ by_point)
    give = rows_of(np.linalg.inv(firmness), np.arange(len(points_m)), len(points_m))

    # The points are eliminated, which leaves a small system in the wobbles alone.
    used = np.isin(point, well_seen(seen))
    by_photo = np.einsum("ab,nk->nakb", np.eye(2), terms[used]).reshape(used.sum(), 2, -1)
    wobbling = rows_of(by_photo, photo[used], len(shots))
    moving, missed = rows_of(by_point[used], point[used], len(points_m)), misses[used].ravel()
    coupling = wobbling.T @ moving
    normal = wobbling.T @ wobbling - coupling @ give @ coupling.T
    pull = wobbling.T @ missed - coupling @ (give @ (moving.T @ missed))
    normal += sparse.eye_array(len(pull)) / USUAL_PX**2
    wobbles = spsolve(sparse.csc_array(normal), pull, "MMD_AT_PLUS_A").reshape(len(shots), -1, 2)

    left = misses - rows_of(terms[:, None], photo, len(shots)) @ wobbles.reshape(-1, 2)
    moves_m = give @ (rows_of(by_point, point, len(points_m)).T @ left.ravel())
    return replace(
        solution,
        shots=[replace(shot, wobble_px=one) for shot, one in zip(shots, wobbles, strict=True)],
        points_m=points_m + moves_m.reshape(-1, 3),
    )
