"""Lay a solved model on the map, by GNSS, gimbal tags and ground control."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from crackgeo.catalog.photo_tags import Tags
from crackgeo.core.arrays import FloatArray, IntArray, Mask

GNSS_ERROR_M = (0.5, 1.0)  # across and up, from photo to photo. What all share is aligned away
CONTROL_ERROR_M = 0.02
GIMBAL_ERROR_RAD = np.radians(1.5)
UNTAGGED_TILT_RAD = np.radians(20)
LANDING_S = 120
BLUNDER_M, BLUNDER_TIMES = 0.15, 4  # a bad point misses by both: this far, and this many medians
MIN_POINTS_FOR_BLUNDERS = 4
EAST_NORTH_UP = [0, 0, 1]  # spreads a pair of errors, across and up, over the three axes


@dataclass(frozen=True)
class Ties:
    """The same places (n, 3) in the model and on the map, where NaN is unknown."""

    model: FloatArray
    world_m: FloatArray

    def __getitem__(self, chosen: Mask) -> "Ties":
        return Ties(self.model[chosen], self.world_m[chosen])

    def misses_m(self) -> FloatArray:
        """Return how far apart each pair is, on the known axes, once the model is on the map."""
        return np.asarray(np.linalg.norm(np.nan_to_num(self.model - self.world_m), axis=1))


@dataclass(frozen=True)
class Similarity:
    """A scaling, a rotation and then a shift. Call it with points (n, 3)."""

    scale: float
    rotation: Rotation
    shift_m: FloatArray

    def __call__(self, points: FloatArray) -> FloatArray:
        return np.asarray(self.scale * points @ self.rotation.as_matrix().T + self.shift_m)


def number_sorties(tagged: list[Tags]) -> IntArray:
    """Number each photo by its take-off, since a barometer starts anew at each."""
    times = np.array([tags.taken.timestamp() if tags.taken else 0 for tags in tagged])
    order = times.argsort(kind="stable")
    landings = np.cumsum(np.diff(times[order], prepend=0) > LANDING_S)[order.argsort()]
    # Another folder is another card, and RTK heights have another datum than a barometer's.
    keys = [
        f"{landing} {tags.path.parent} {tags.error_m is None}"
        for landing, tags in zip(landings, tagged, strict=True)
    ]
    return np.unique(keys, return_inverse=True)[1]


def interquartile_mean(rows: FloatArray) -> FloatArray:
    """Return each column's mean without its NaNs or its outer quarters, or 0 if nothing is left."""
    means = []
    for column in rows.T:
        values = np.sort(column[np.isfinite(column)])
        quarter = len(values) // 4
        means.append(values[quarter : len(values) - quarter].mean() if len(values) else 0.0)
    return np.array(means)


def first_guess(ties: Ties, axes: FloatArray) -> FloatArray:
    """Guess the log of the scale and the rotation vector, as one array of four.

    The cameras are taken to look down, which settles the roll about a straight strip.
    """
    local = ties.model - ties.model.mean(axis=0)
    world = ties.world_m - np.nan_to_num(np.median(ties.world_m, axis=0))
    world[:, 2] = 0  # heights may be wild, and the fit will bring them in
    scale = np.median(np.linalg.norm(world, axis=1)) / np.median(np.linalg.norm(local, axis=1))
    down = np.tile((0, 0, -world.std()), (len(axes), 1))
    turn = Rotation.align_vectors(np.vstack([world, down]), np.vstack([local * scale, axes]))[0]
    return np.array([np.log(scale), *turn.as_rotvec()])


def fit_similarity(
    cameras: Ties, axes: FloatArray, tagged: list[Tags], control: Ties
) -> tuple[Similarity, float]:
    """Fit the transform from model to map. Also return its robust cost, in half squared errors.

    `axes` (n, 3) are the ways the cameras look in the model. Yaw tags are never used, since they
    can be half a turn out.
    """
    pitches_deg = np.array([tags.pitch_deg or np.nan for tags in tagged])
    pitches_rad = np.radians(np.nan_to_num(pitches_deg, nan=-90))
    # A gimbal's error is shared by all its photos, so together they count as a few.
    tilt_errors = np.where(np.isnan(pitches_deg), UNTAGGED_TILT_RAD, GIMBAL_ERROR_RAD)
    tilt_errors *= np.sqrt(len(axes) / 3)
    errors_m = np.array([tags.error_m or GNSS_ERROR_M for tags in tagged])[:, EAST_NORTH_UP]
    sorties = number_sorties(tagged)

    def unshifted(parameters: FloatArray) -> Similarity:
        rotation = Rotation.from_rotvec(parameters[1:])
        return Similarity(float(np.exp(parameters[0])), rotation, np.zeros(3))

    def residuals(parameters: FloatArray) -> FloatArray:
        move = unshifted(parameters)
        offsets_m = move(cameras.model) - cameras.world_m
        for sortie in np.unique(sorties):
            offsets_m[sorties == sortie, 2] -= interquartile_mean(offsets_m[sorties == sortie])[2]
        offsets_m[:, :2] -= interquartile_mean(offsets_m)[:2]
        misses_m = move(control.model) - control.world_m
        misses_m -= interquartile_mean(misses_m)
        tilts_rad = np.arcsin(move.rotation.apply(axes)[:, 2].clip(-1, 1)) - pitches_rad
        parts = offsets_m / errors_m, misses_m / CONTROL_ERROR_M, tilts_rad / tilt_errors
        return np.asarray(np.nan_to_num(np.concatenate([part.ravel() for part in parts])))

    has_fix = np.isfinite(cameras.world_m[:, 0])
    guess = first_guess(cameras[has_fix] if has_fix.sum() >= 3 else control, axes)
    best = least_squares(residuals, guess, loss="soft_l1")
    move = unshifted(best.x)
    # The control gives the datum on each axis that it has, and the cameras on the others.
    shift_m = np.where(
        np.isfinite(control.world_m).any(axis=0),
        interquartile_mean(control.world_m - move(control.model)),
        interquartile_mean(cameras.world_m - move(cameras.model)),
    )
    return replace(move, shift_m=shift_m), float(best.cost)


def georeference(
    cameras: Ties, axes: FloatArray, tagged: list[Tags], control: Ties
) -> tuple[Similarity, Mask]:
    """Fit as `fit_similarity` does, without the control's blunders. Also mark the points kept."""
    kept = np.ones(len(control.model), bool)
    while True:
        move, _ = fit_similarity(cameras, axes, tagged, control[kept])
        if kept.sum() < MIN_POINTS_FOR_BLUNDERS:
            return move, kept
        misses_m = Ties(move(control.model), control.world_m).misses_m() * kept
        if misses_m.max() < max(BLUNDER_M, BLUNDER_TIMES * np.median(misses_m[kept])):
            return move, kept
        kept[misses_m.argmax()] = False
