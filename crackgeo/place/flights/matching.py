"""Join a flight's photos into models, with COLMAP."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap
from dask.system import CPU_COUNT

from crackgeo.arrays import Array
from crackgeo.catalog.photo_tags import Tags
from crackgeo.place.flights.features import store_features
from crackgeo.progress import console, counting
from crackgeo.workers import Pool

NEIGHBOURS = 10
MOST_PHOTOS_ALL_PAIRS = 100


def position_prior(image: pycolmap.Image, position_m: Array) -> pycolmap.PosePrior:
    return pycolmap.PosePrior(
        corr_data_id=image.data_id, position=position_m, coordinate_system="CARTESIAN"
    )


def match_features(database: Path, photos: dict[str, Tags], local_m: Array) -> None:
    verification = pycolmap.TwoViewGeometryOptions()
    verification.ransac.random_seed = 0
    options: dict[str, Any] = {
        "matching_options": pycolmap.FeatureMatchingOptions(num_threads=CPU_COUNT),
        "verification_options": verification,
    }
    places_m = dict(zip(photos, local_m[:, :2], strict=True))
    with pycolmap.Database.open(database) as opened:
        for image in opened.read_all_images():
            if np.isfinite(places_m[image.name]).all():
                opened.write_pose_prior(position_prior(image, np.append(places_m[image.name], 0)))
    if np.isfinite(local_m[:, 0]).any():
        nearest = pycolmap.SpatialPairingOptions(max_num_neighbors=NEIGHBOURS, max_distance=1000)
        pycolmap.match_spatial(database, pairing_options=nearest, **options)
    if np.isnan(local_m[:, 0]).mean() > 0.5 and len(photos) <= MOST_PHOTOS_ALL_PAIRS:
        pycolmap.match_exhaustive(database, **options)
    elif np.isnan(local_m[:, 0]).any():
        pycolmap.match_sequential(database, **options)


def reconstruct(
    folder: Path, photos: dict[str, Tags], local_m: Array, pool: Pool, survey: str
) -> list[pycolmap.Reconstruction]:
    """Each group of photos that joins up, the largest first."""
    pycolmap.set_random_seed(0)
    # Looking straight down, a longer lens cannot be told from a higher flight: hold the tag's.
    options = pycolmap.IncrementalPipelineOptions(
        ba_refine_focal_length=False, extract_colors=False, min_model_size=3, random_seed=0
    )
    options.num_threads = 1  # with more, the same photos give slightly different poses each time
    options.ba_refine_extra_params = not all(tags.calibration for tags in photos.values())
    options.ba_global_frames_ratio = options.ba_global_points_ratio = 1.5
    options.ba_global_max_refinements, options.ba_local_max_refinements = 2, 1
    options.ba_global_function_tolerance = options.ba_local_function_tolerance = 1e-4
    options.mapper.abs_pose_refine_focal_length = False
    options.mapper.abs_pose_refine_extra_params = options.ba_refine_extra_params
    options.mapper.init_min_tri_angle = 8
    options.triangulation.ignore_two_view_tracks = False
    with tempfile.TemporaryDirectory() as scratch:
        database = Path(scratch, "features.db")
        store_features(database, photos, pool, survey)
        console.print(f"{survey}: matching {len(photos)} photos")
        match_features(database, photos, local_m)
        with counting(f"{survey}: solving poses", len(photos)) as advance:
            models = pycolmap.incremental_mapping(
                database, folder, scratch, options, next_image_callback=advance
            ).values()
    joined = [model for model in models if model.num_reg_images() >= 3]
    return sorted(joined, key=lambda model: -model.num_reg_images())
