"""Solve where each photo of a flight was taken from, in the site's CRS."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pycolmap

from crackgeo.catalog.photo_tags import Tags
from crackgeo.catalog.sidecars import ControlPoint
from crackgeo.core.arrays import Array, IntArray, Mask
from crackgeo.core.errors import PlacementError
from crackgeo.core.workers import Pool
from crackgeo.photogrammetry.control import TriangulatedPoint, add_to_model, triangulate_control
from crackgeo.photogrammetry.features import CALIBRATED
from crackgeo.photogrammetry.georeference import EAST_NORTH_UP, Ties, fit_similarity, georeference
from crackgeo.photogrammetry.matching import position_prior, reconstruct
from crackgeo.photogrammetry.photos import (
    MIN_CONTROL_POINTS,
    MIN_PHOTOS,
    ON_THE_GROUND,
    Photos,
    positions_m,
    to_crs,
)
from crackgeo.photogrammetry.rolling_shutter import correct_rolling_shutter
from crackgeo.photogrammetry.shots import Shot, Solution

OBLIQUE_DEG = 15
FORWARD_COSINE, SWINGING_COSINE = 0.85, 0.15
MIN_SWING_RAD = 0.04  # from each photo to the next
MIN_POINTS_TO_HOLD = 4
CLEARLY_BETTER = 3.0  # by which one fit's cost must undercut another's: odds of about 20 to 1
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
        """Return the cameras' centres, tied to their GPS positions, and the ways they look."""
        centres = np.array([image.projection_center() for image in self.images])
        axes = np.array([image.viewing_direction() for image in self.images])
        return Ties(centres, positions_m(self.tagged, self.crs) - self.origin_m), axes

    def control_ties(self, triangulated: list[TriangulatedPoint]) -> Ties:
        places = np.array([(*one.point.lon_lat, one.point.height_m) for one in triangulated])
        in_model = np.reshape([one.in_model for one in triangulated], (-1, 3))
        return Ties(in_model, to_crs(places, self.crs) - self.origin_m)

    def choose_height_unit(self, control: list[ControlPoint]) -> list[ControlPoint]:
        """Read heights as metres, though their CRS is in feet, if the model's relief says so.

        OpenDroneMap takes them as metres, and surveyors give them in feet.
        """
        if all(point.assumed_unit_m == 1 for point in control):
            return control
        in_metres = [
            replace(point, height_m=point.height_m / point.assumed_unit_m, assumed_unit_m=1.0)
            for point in control
        ]

        def cost(points: list[ControlPoint]) -> float:
            ties = self.control_ties(triangulate_control(self.model, self.tags_of, points)[0])
            return fit_similarity(*self.cameras(), self.tagged, ties)[1]

        return in_metres if cost(in_metres) < cost(control) - CLEARLY_BETTER else control

    def lay_on_map(self, triangulated: list[TriangulatedPoint]) -> tuple[Ties, Mask]:
        """Move the model onto the map. Return the control's ties after that, and which are kept."""
        control = self.control_ties(triangulated)
        move, kept = georeference(*self.cameras(), self.tagged, control)
        rotation = pycolmap.Rotation3d(move.rotation.as_matrix())
        self.model.transform(pycolmap.Sim3d(move.scale, rotation, move.shift_m))
        return Ties(move(control.model), control.world_m), kept

    def hold_to_control(self, control: list[ControlPoint]) -> list[int]:
        """Lay the model on the map, and add the control to it if that is fit to bend it.

        Returns the ids of the points added, which the adjustment is to hold still.
        """
        triangulated, _ = triangulate_control(self.model, self.tags_of, control)
        ties, kept = self.lay_on_map(triangulated)
        usable = kept & np.isfinite(ties.world_m[:, 2])
        flying_heights_m = self.cameras()[0].model[:, 2].mean() - ties.world_m[usable, 2]
        is_surveyed = ties.misses_m()[usable] < SURVEYED_SHARE * flying_heights_m
        held = []
        if usable.sum() >= MIN_POINTS_TO_HOLD and is_surveyed.all():
            for number in np.flatnonzero(usable):
                held += add_to_model(self.model, triangulated[number], ties.world_m[number])
        return held

    def adjust(self, held: list[int]) -> None:
        """Run a last bundle adjustment, in which the points `held` stay still.

        Control or RTK takes out the bowl that an error in the lens leaves.
        """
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
                priors[-1].position_covariance = np.diag(np.square(tags.error_m)[EAST_NORTH_UP])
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

    def solve(self, control: list[ControlPoint]) -> Solution | None:
        """Georeference and adjust the block, or return None if nothing ties it to the map."""
        fixes = sum(tags.lon_lat is not None for tags in self.tagged)
        triangulated, _ = triangulate_control(self.model, self.tags_of, control)
        if fixes < MIN_PHOTOS and len(triangulated) < MIN_CONTROL_POINTS:
            return None
        control = self.choose_height_unit(control)
        self.adjust(self.hold_to_control(control))

        triangulated, remarks = triangulate_control(self.model, self.tags_of, control)
        ties, kept = self.lay_on_map(triangulated)
        misses_m = ties.misses_m()
        for number in np.flatnonzero(~kept):
            name, miss_m = triangulated[number].point.name, misses_m[number]
            remarks.append(f"Control point {name} is {miss_m:.2f} m out, and is left out.")
        error_m = float(np.sqrt((misses_m[kept] ** 2).mean())) if kept.any() else None
        return replace(self.to_solution(), control_error_m=error_m, remarks=tuple(remarks))

    def to_solution(self) -> Solution:
        """Copy the model's shots and points out to the map, corrected for rolling shutter."""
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
        observations: list[IntArray] = []
        pixels = []
        for seen in (image.get_observation_points2D() for image in self.images):
            observations.append(np.searchsorted(ids, [point.point3D_id for point in seen]))
            pixels.append(np.reshape([point.xy for point in seen], (-1, 2)) - 0.5)
        points_m = np.array([self.model.point3D(point).xyz for point in ids]) + self.origin_m
        return correct_rolling_shutter(Solution(shots, points_m, observations), pixels)

    def looks_ahead(self) -> bool:
        """Say whether the camera moves the way it looks, as a vehicle's does.

        A flat road has a second, false solution, in which the camera swings down through an arc.
        """
        cameras, axes = self.cameras()
        ways = np.diff(cameras.model, axis=0)
        ways /= np.linalg.norm(ways, axis=1, keepdims=True)
        ahead = np.median(np.abs(np.vecdot(ways, axes[1:])))
        swing_rad = abs(np.median(np.vecdot(ways, np.diff(axes, axis=0))))
        min_cosine = SWINGING_COSINE if swing_rad > MIN_SWING_RAD else FORWARD_COSINE
        return bool(ahead > min_cosine and not self.tagged[0].pitch_deg)


def solve_poses(photos: Photos, crs: str, pool: Pool, survey: str) -> list[Solution]:
    """Return each group of photos that joins up and can be placed in `crs`, the largest first."""
    folder = Path(os.path.commonpath([tags.path.parent for tags in photos.tagged]))
    tags_of = {tags.path.relative_to(folder).as_posix(): tags for tags in photos.tagged}
    origin_m = to_crs(np.append(photos.lon_lat(), 0), crs)[0]
    models = reconstruct(folder, tags_of, positions_m(photos.tagged, crs) - origin_m, pool, survey)
    blocks = [Block(model, tags_of, crs, origin_m) for model in models]
    if not blocks or blocks[0].looks_ahead():
        fault = "look along the ground" if blocks else "do not join up"
        raise PlacementError(
            f"The photos in {folder} {fault}. Fly looking down, with at least 70% overlap, or "
            f"deliver an orthomosaic. {ON_THE_GROUND}"
        )
    if solutions := [one for block in blocks if (one := block.solve(photos.control))]:
        return solutions
    raise PlacementError(
        f"The photos in {folder} have no GPS, and under 3 control points are each marked in two "
        "photos that join up. Check the photo names and pixels in gcp_list.txt."
    )
