"""Solve where each photo of a flight was taken from, in the site's frame."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pycolmap

from crackgeo.catalog.photo_tags import Tags
from crackgeo.core.arrays import Array
from crackgeo.core.errors import PlacementError
from crackgeo.core.workers import Pool
from crackgeo.photogrammetry.control import Target, located, pinned
from crackgeo.photogrammetry.features import CALIBRATED
from crackgeo.photogrammetry.georeference import Ties, georeference
from crackgeo.photogrammetry.matching import position_prior, reconstruct
from crackgeo.photogrammetry.photos import ON_THE_GROUND, Photos, in_frame, positions_m
from crackgeo.photogrammetry.rolling_shutter import steadied
from crackgeo.photogrammetry.shots import Shot, Solution

OBLIQUE_DEG = 15
FORWARD_COSINE, SWINGING_COSINE = 0.85, 0.15
MIN_SWING_RAD = 0.04  # from each photo to the next
SURVEYED_SHARE = 0.01  # of the flying height: control that misses by more must not bend the model


@dataclass
class Block:
    """One group of joined photos. Its model is kept near `origin_m`, for the solver's sake."""

    model: pycolmap.Reconstruction
    tags_of: dict[str, Tags]
    crs: str
    origin_m: Array

    @property
    def images(self) -> list[pycolmap.Image]:
        return sorted(map(self.model.image, self.model.reg_image_ids()), key=lambda i: i.name)

    @property
    def tagged(self) -> list[Tags]:
        return [self.tags_of[image.name] for image in self.images]

    def cameras(self) -> tuple[Ties, Array]:
        """Their centres, and the ways they look."""
        centres = np.array([image.projection_center() for image in self.images])
        axes = np.array([image.viewing_direction() for image in self.images])
        return Ties(centres, positions_m(self.tagged, self.crs) - self.origin_m), axes

    def lay_on_map(self, targets: list[Target]) -> tuple[Ties, Array]:
        """Returns the control's ties as they then are, and which were kept."""
        places = np.array([target.point.lon_lat_height for target in targets])
        in_model = np.reshape([target.in_model for target in targets], (-1, 3))
        control = Ties(in_model, in_frame(places, self.crs) - self.origin_m)
        move, kept = georeference(*self.cameras(), self.tagged, control)
        turn = pycolmap.Rotation3d(move.turn.as_matrix())
        self.model.transform(pycolmap.Sim3d(move.scale, turn, move.shift_m))
        return Ties(move(in_model), control.world_m), kept

    def adjust(self, held: list[int]) -> None:
        """A last bundle adjustment. Control or RTK takes out the bowl that a lens error leaves."""
        cameras, axes = self.cameras()
        slant_deg = np.degrees(np.arccos(-np.median(axes[:, 2])))
        options = pycolmap.BundleAdjustmentOptions(print_summary=False, refine_principal_point=True)
        options.refine_focal_length = bool(slant_deg > OBLIQUE_DEG)
        options.ceres.loss_function_type = pycolmap.LossFunctionType.SOFT_L1
        options.ceres.solver_options.num_threads = 1
        options.ceres.solver_options.function_tolerance = 1e-4
        config, priors = pycolmap.BundleAdjustmentConfig(), []
        for image, tags, position_m in zip(self.images, self.tagged, cameras.world_m, strict=True):
            config.add_image(image.image_id)
            if self.model.camera(image.camera_id).model_name == CALIBRATED:
                config.set_constant_cam_intrinsics(image.camera_id)
            if tags.error_m:
                priors.append(position_prior(image, position_m))
                priors[-1].position_covariance = np.diag(np.square(tags.error_m)[[0, 0, 1]])
        for point in held:
            config.add_constant_point(point)
        if len(priors) >= 3 and not held:
            robust = pycolmap.PosePriorBundleAdjustmentOptions()
            robust.ceres.prior_position_loss_function_type = pycolmap.LossFunctionType.CAUCHY
            robust.alignment_ransac.random_seed, robust.alignment_ransac.max_error = 0, 1.0
            pycolmap.create_pose_prior_bundle_adjuster(
                options, robust, config, priors, self.model
            ).solve()
            return
        if not held:
            config.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
        pycolmap.create_default_bundle_adjuster(options, config, self.model).solve()

    def solution(self, photos: Photos) -> Solution | None:
        """None if nothing ties this group to the map."""
        targets, _ = located(self.model, photos.control)
        if sum(tags.lon_lat is not None for tags in self.tagged) < 3 and len(targets) < 3:
            return None
        control, kept = self.lay_on_map(targets)
        misses_m = np.linalg.norm(control.model - control.world_m, axis=1)[kept]
        height_m = self.cameras()[0].model[:, 2].mean() - control.world_m[kept, 2]
        held = []
        if kept.sum() >= 4 and (misses_m < SURVEYED_SHARE * height_m).all():
            for number in np.flatnonzero(kept):
                held += pinned(self.model, targets[number], control.world_m[number])
        self.adjust(held)

        targets, remarks = located(self.model, photos.control)
        control, kept = self.lay_on_map(targets)
        misses_m = np.linalg.norm(control.model - control.world_m, axis=1)
        remarks += [
            f"Control point {targets[n].point.name} is {misses_m[n]:.2f} m out, and is left out."
            for n in np.flatnonzero(~kept)
        ]
        error_m = float(np.sqrt((misses_m[kept] ** 2).mean())) if kept.any() else None
        ids = np.array(sorted(self.model.point3D_ids()))
        shots = [
            Shot(
                tags.path,
                pycolmap.Camera(self.model.camera(image.camera_id).todict()),
                image.cam_from_world().rotation.matrix(),
                image.projection_center() + self.origin_m,
            )
            for image, tags in zip(self.images, self.tagged, strict=True)
        ]
        sightings, pixels = [], []
        for seen in (image.get_observation_points2D() for image in self.images):
            sightings.append(np.searchsorted(ids, [point.point3D_id for point in seen]))
            pixels.append(np.reshape([point.xy for point in seen], (-1, 2)) - 0.5)
        points_m = np.array([self.model.point3D(point).xyz for point in ids]) + self.origin_m
        return steadied(Solution(shots, points_m, sightings, error_m, tuple(remarks)), pixels)

    def looks_ahead(self) -> bool:
        """A vehicle's camera moves the way it looks.

        A flat road has a second, false solution, in which the camera swings down through an arc.
        """
        cameras, axes = self.cameras()
        ways = np.diff(cameras.model, axis=0)
        ways /= np.linalg.norm(ways, axis=1, keepdims=True)
        ahead = np.median(np.abs(np.vecdot(ways, axes[1:])))
        swing_rad = abs(np.median(np.vecdot(ways, np.diff(axes, axis=0))))
        least = SWINGING_COSINE if swing_rad > MIN_SWING_RAD else FORWARD_COSINE
        return bool(ahead > least and not self.tagged[0].pitch_deg)


def solve(photos: Photos, crs: str, pool: Pool, survey: str) -> list[Solution]:
    """Each group of photos that joins up and can be placed, the largest first."""
    folder = Path(os.path.commonpath([tags.path.parent for tags in photos.tagged]))
    tags_of = {tags.path.relative_to(folder).as_posix(): tags for tags in photos.tagged}
    origin_m = in_frame(np.append(photos.lon_lat(), 0), crs)[0]
    models = reconstruct(folder, tags_of, positions_m(photos.tagged, crs) - origin_m, pool, survey)
    blocks = [Block(model, tags_of, crs, origin_m) for model in models]
    if not blocks or blocks[0].looks_ahead():
        fault = "look along the ground" if blocks else "do not join up"
        raise PlacementError(
            f"The photos in {folder} {fault}. Fly looking down, with at least 70% overlap, or "
            f"deliver an orthomosaic. {ON_THE_GROUND}"
        )
    if solutions := [one for block in blocks if (one := block.solution(photos))]:
        return solutions
    raise PlacementError(
        f"The photos in {folder} have no GPS, and under 3 control points are each marked in two "
        "photos that join up. Check the photo names and pixels in gcp_list.txt."
    )
