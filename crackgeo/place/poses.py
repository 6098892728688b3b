"""Solve where each photo of a flight was taken from, with COLMAP."""

import zlib  # noqa: F401  isort: skip  # pycolmap's own copy breaks zlib if that loads second
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pycolmap
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from crackgeo.arrays import Array
from crackgeo.catalog.photo_tags import Tags
from crackgeo.errors import PlacementError

FEATURE_IMAGE_PX = 1600
NEIGHBOURS = 10
GNSS_ERROR_M = np.array([0.5, 0.5, 1.0])  # from photo to photo; what all share is aligned away
GIMBAL_ERROR_RAD = np.radians(1.5)
UNTAGGED_TILT_RAD = np.radians(20)
UNTAGGED_FOCAL = 0.75  # of the longer side, typical of drones


@dataclass(frozen=True)
class Shot:
    path: Path
    lens: pycolmap.Camera
    rotation: Array  # world to camera, whose x is right, y down and z forward
    centre_m: Array

    @property
    def size_px(self) -> Array:
        return np.array([self.lens.width, self.lens.height])

    def project(self, xyz_m: Array) -> Array:
        """Pixel positions, or NaN behind the camera. Pixel centres lie on whole numbers."""
        rays = (xyz_m - self.centre_m).reshape(-1, 3) @ self.rotation.T
        rays[rays[:, 2] <= 0] = np.nan
        # Far outside the frame the lens polynomial folds back, and would land inside it.
        corner = np.linalg.norm(np.asarray(self.lens.cam_from_img(np.zeros((1, 2)))))
        rays[np.hypot(rays[:, 0], rays[:, 1]) > 1.3 * corner * rays[:, 2]] = np.nan
        return np.reshape(self.lens.img_from_cam(rays) - 0.5, (*xyz_m.shape[:-1], 2))


@dataclass(frozen=True)
class Solution:
    shots: list[Shot]
    points_m: Array
    sightings: list[Array]  # per shot, the rows of `points_m` that it sees


def match_features(database: Path, folder: Path, photos: dict[str, Tags]) -> None:
    extraction = pycolmap.FeatureExtractionOptions(max_image_size=FEATURE_IMAGE_PX)
    extraction.sift.first_octave = 0
    extraction.sift.max_num_features = 4096
    extraction.sift.peak_threshold = 0.002  # asphalt and soil have little contrast
    lenses: dict[tuple[str, tuple[int, int], float | None], list[str]] = {}
    for name, tags in photos.items():
        lenses.setdefault((tags.camera, tags.size_px, tags.focal_px), []).append(name)
    for (_, (width, height), focal_px), names in lenses.items():
        guess = f"{focal_px or UNTAGGED_FOCAL * max(width, height)},{width / 2},{height / 2},0,0"
        reader = pycolmap.ImageReaderOptions(camera_model="RADIAL", camera_params=guess)
        # Importing first numbers the photos in order, whichever thread finishes first.
        pycolmap.Database.open(database).close()
        pycolmap.import_images(database, folder, pycolmap.CameraMode.SINGLE, names, reader)
    pycolmap.extract_features(database, folder, list(photos), extraction_options=extraction)

    verification = pycolmap.TwoViewGeometryOptions()
    verification.ransac.random_seed = 0
    pairing = pycolmap.SpatialPairingOptions(max_num_neighbors=NEIGHBOURS, max_distance=1000)
    pycolmap.match_spatial(database, pairing_options=pairing, verification_options=verification)


def reconstruct(database: Path, folder: Path) -> pycolmap.Reconstruction | None:
    # Looking straight down, a longer lens cannot be told from a higher flight: hold the tag's.
    options = pycolmap.IncrementalPipelineOptions(
        ba_refine_focal_length=False, extract_colors=False, min_model_size=3, random_seed=0
    )
    options.num_threads = 1  # with more, the same photos give slightly different poses each time
    options.ba_global_frames_ratio = options.ba_global_points_ratio = 1.5
    options.ba_global_max_refinements, options.ba_local_max_refinements = 2, 1
    options.ba_global_function_tolerance = options.ba_local_function_tolerance = 1e-4
    options.mapper.abs_pose_refine_focal_length = False
    options.mapper.init_min_tri_angle = 8
    options.triangulation.ignore_two_view_tracks = False
    models = pycolmap.incremental_mapping(database, folder, database.parent, options)
    return max(models.values(), key=lambda model: model.num_reg_images(), default=None)


def georeference(
    centres: Array, axes: Array, gnss_m: Array, pitches_deg: Array
) -> tuple[float, Rotation, Array]:
    """Scale, turn and shift a model onto GNSS. Pitch tags level it, which one strip cannot.

    Yaw tags are never used: they can be half a turn out.
    """
    tagged = np.isfinite(pitches_deg)
    pitch_rad = np.radians(np.where(tagged, pitches_deg, -90))
    # A gimbal's error is shared by all its photos, so together they count as a few.
    tilt_error = np.where(tagged, GIMBAL_ERROR_RAD, UNTAGGED_TILT_RAD) * np.sqrt(len(axes) / 3)
    local, world = centres - centres.mean(axis=0), gnss_m - np.median(gnss_m, axis=0)
    scale = np.linalg.norm(world) / np.linalg.norm(local)
    down = np.tile((0, 0, -0.05 * world.std()), (len(axes), 1))
    turn = Rotation.align_vectors(np.vstack([world, down]), np.vstack([local * scale, axes]))[0]

    def misfit(guess: Array) -> Array:
        rotation = Rotation.from_rotvec(guess[1:4])
        offsets = (np.exp(guess[0]) * rotation.apply(local) + guess[4:] - world) / GNSS_ERROR_M
        tilts = (np.arcsin(rotation.apply(axes)[:, 2].clip(-1, 1)) - pitch_rad) / tilt_error
        return np.concatenate([offsets.ravel(), tilts])

    best = least_squares(misfit, [np.log(scale), *turn.as_rotvec(), 0, 0, 0], loss="soft_l1").x
    scale, turn = np.exp(best[0]), Rotation.from_rotvec(best[1:4])
    shift = best[4:] + np.median(gnss_m, axis=0) - scale * turn.apply(centres.mean(axis=0))
    return float(scale), turn, shift


def solve(tagged: list[Tags], gnss_m: Array) -> Solution:
    """The largest group of photos that joins up, in the frame of `gnss_m`."""
    pycolmap.logging.minloglevel = int(pycolmap.logging.Level.FATAL)
    pycolmap.set_random_seed(0)
    folder = Path(os.path.commonpath([tags.path.parent for tags in tagged]))
    photos = {tags.path.relative_to(folder).as_posix(): tags for tags in tagged}
    with tempfile.TemporaryDirectory() as scratch:
        database = Path(scratch, "features.db")
        match_features(database, folder, photos)
        model = reconstruct(database, folder)
    if model is None or model.num_reg_images() < 3:
        raise PlacementError(
            f"The photos in {folder} do not join up. Fly with at least 70% overlap, "
            "or deliver an orthomosaic."
        )

    images = sorted(map(model.image, model.reg_image_ids()), key=lambda image: image.name)
    row_of = {name: row for row, name in enumerate(photos)}
    centres = np.array([image.projection_center() for image in images])
    scale, turn, shift = georeference(
        centres,
        np.array([image.viewing_direction() for image in images]),
        gnss_m[[row_of[image.name] for image in images]],
        np.array([photos[image.name].pitch_deg for image in images], float),
    )
    shots = [
        Shot(
            photos[image.name].path,
            pycolmap.Camera(model.camera(image.camera_id).todict()),
            image.cam_from_world().rotation.matrix() @ turn.inv().as_matrix(),
            scale * turn.apply(centre) + shift,
        )
        for image, centre in zip(images, centres, strict=True)
    ]
    ids = np.array(sorted(model.point3D_ids()))
    points = np.array([model.point3D(point).xyz for point in ids])
    sightings = [
        np.searchsorted(ids, [p.point3D_id for p in image.get_observation_points2D()])
        for image in images
    ]
    return Solution(shots, scale * turn.apply(points) + shift, sightings)
