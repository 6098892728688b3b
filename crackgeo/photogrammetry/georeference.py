"""Lay a solved model on the map, by GNSS, gimbal tags and ground control."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from crackgeo.catalog.photo_tags import Tags
from crackgeo.core.arrays import Array

GNSS_ERROR_M = (0.5, 1.0)  # across and up, from photo to photo. What all share is aligned away
CONTROL_ERROR_M = 0.02
GIMBAL_ERROR_RAD = np.radians(1.5)
UNTAGGED_TILT_RAD = np.radians(20)
LANDING_S = 120
BLUNDER_M, BLUNDER_TIMES = 0.15, 4  # a bad point misses by both: this far, and this many medians


@dataclass(frozen=True)
class Ties:
    """The same places in the model and on the map, where NaN is unknown."""

    model: Array
    world_m: Array

    def kept(self, which: Array) -> "Ties":
        return Ties(self.model[which], self.world_m[which])


@dataclass(frozen=True)
class Similarity:
    scale: float
    turn: Rotation
    shift_m: Array

    def __call__(self, points: Array) -> Array:
        return np.asarray(self.scale * points @ self.turn.as_matrix().T + self.shift_m)


def sorties(tagged: list[Tags]) -> Array:
    """A number for each take-off, since a barometer starts anew at each."""
    times = np.array([tags.taken.timestamp() if tags.taken else 0 for tags in tagged])
    order = times.argsort(kind="stable")
    landings = np.cumsum(np.diff(times[order], prepend=0) > LANDING_S)[order.argsort()]
    keys = [
        f"{n} {t.path.parent} {t.error_m is None}" for n, t in zip(landings, tagged, strict=True)
    ]
    return np.unique(keys, return_inverse=True)[1]


def first_guess(ties: Ties, axes: Array) -> Array:
    """The cameras look down, which settles the roll about a straight strip."""
    local = ties.model - ties.model.mean(axis=0)
    world = ties.world_m - np.nan_to_num(np.median(ties.world_m, axis=0))
    world[:, 2] = 0  # heights may be wild, and the fit will bring them in
    scale = np.median(np.linalg.norm(world, axis=1)) / np.median(np.linalg.norm(local, axis=1))
    down = np.tile((0, 0, -world.std()), (len(axes), 1))
    turn = Rotation.align_vectors(np.vstack([world, down]), np.vstack([local * scale, axes]))[0]
    return np.array([np.log(scale), *turn.as_rotvec()])


def fit(cameras: Ties, axes: Array, tagged: list[Tags], control: Ties) -> Similarity:
    """Yaw tags are never used: they can be half a turn out."""
    pitches_deg = np.array([tags.pitch_deg or np.nan for tags in tagged])
    pitch_rad = np.radians(np.nan_to_num(pitches_deg, nan=-90))
    # A gimbal's error is shared by all its photos, so together they count as a few.
    tilt_error = np.where(np.isnan(pitches_deg), UNTAGGED_TILT_RAD, GIMBAL_ERROR_RAD)
    tilt_error *= np.sqrt(len(axes) / 3)
    error_m = np.array([tags.error_m or GNSS_ERROR_M for tags in tagged])[:, [0, 0, 1]]
    sortie, located = sorties(tagged), np.isfinite(cameras.world_m[:, 0])

    def misfit(guess: Array) -> Array:
        rotation = Rotation.from_rotvec(guess[1:])
        move = Similarity(np.exp(guess[0]), rotation, np.zeros(3))
        offsets_m, misses_m = (move(ties.model) - ties.world_m for ties in (cameras, control))
        for number in np.unique(sortie):
            offsets_m[sortie == number, 2] -= middle(offsets_m[sortie == number])[2]
        offsets_m[:, :2] -= middle(offsets_m)[:2]
        tilts = (np.arcsin(rotation.apply(axes)[:, 2].clip(-1, 1)) - pitch_rad) / tilt_error
        parts = offsets_m / error_m, (misses_m - middle(misses_m)) / CONTROL_ERROR_M, tilts
        return np.asarray(np.nan_to_num(np.concatenate([part.ravel() for part in parts])))

    guess = first_guess(cameras.kept(located) if located.sum() >= 3 else control, axes)
    best = least_squares(misfit, guess, loss="soft_l1").x
    move = Similarity(float(np.exp(best[0])), Rotation.from_rotvec(best[1:]), np.zeros(3))
    datum = control if len(control.model) else cameras
    return replace(move, shift_m=middle(datum.world_m - move(datum.model)))


def middle(rows: Array) -> Array:
    """Each column's mean without its outer quarters or its NaNs. It is zero for none."""
    columns = [np.sort(column[np.isfinite(column)]) for column in rows.T]
    return np.array(
        [c[len(c) // 4 : len(c) - len(c) // 4].mean() if len(c) else 0 for c in columns]
    )


def georeference(
    cameras: Ties, axes: Array, tagged: list[Tags], control: Ties
) -> tuple[Similarity, Array]:
    """The fit, and which control points it keeps."""
    kept = np.ones(len(control.model), bool)
    while True:
        move = fit(cameras, axes, tagged, control.kept(kept))
        misses_m = np.linalg.norm(move(control.model) - control.world_m, axis=1) * kept
        if kept.sum() < 4 or misses_m.max() < max(
            BLUNDER_M, BLUNDER_TIMES * np.median(misses_m[kept])
        ):
            return move, kept
        kept[misses_m.argmax()] = False
