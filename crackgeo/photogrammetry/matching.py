"""Join a flight's photos into models, with COLMAP."""

import tempfile
from itertools import combinations
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
import pycolmap
from dask.system import CPU_COUNT

from crackgeo.catalog.photo_tags import Tags
from crackgeo.core.arrays import Array
from crackgeo.core.progress import progress_bar
from crackgeo.core.workers import Pool, batched
from crackgeo.photogrammetry.features import store_features

NEIGHBOURS = 10
MAX_PHOTOS_ALL_PAIRS = 100
PAIRS_AT_ONCE = 600


def position_prior(image: pycolmap.Image, position_m: Array) -> pycolmap.PosePrior:
    return pycolmap.PosePrior(
        corr_data_id=image.data_id, position=position_m, coordinate_system="CARTESIAN"
    )


def likely_pairs(opened: pycolmap.Database, places_m: dict[str, Array]) -> list[str]:
    """Pair the neighbours on the map or, without GPS, in the order taken.

    `places_m` has each photo's position, or NaN. The result is the lines of COLMAP's list of pairs.
    """
    images = opened.read_all_images()
    unplaced = np.isnan(list(places_m.values()))[:, 0]
    for image in images:
        if np.isfinite(places_m[image.name]).all():
            opened.write_pose_prior(position_prior(image, np.append(places_m[image.name], 0)))
    pairs = []
    if not unplaced.all():
        nearest = pycolmap.SpatialPairingOptions(max_num_neighbors=NEIGHBOURS, max_distance=1000)
        pairs += pycolmap.SpatialPairGenerator(nearest, opened).all_pairs()
    if unplaced.mean() > 0.5 and len(images) <= MAX_PHOTOS_ALL_PAIRS:
        pairs += combinations((image.image_id for image in images), 2)
    elif unplaced.any():
        following = pycolmap.SequentialPairingOptions()
        pairs += pycolmap.SequentialPairGenerator(following, opened).all_pairs()
    names = {image.image_id: image.name for image in images}
    # A pair may be listed both ways round. Its first listing is the one that is kept.
    once = {frozenset(pair): pair for pair in reversed(pairs)}
    return [f"{names[first]} {names[second]}\n" for first, second in reversed(once.values())]


def match_features(database: Path, places_m: dict[str, Array], survey: str) -> None:
    """Match the likely pairs a batch at a time, since COLMAP tells nothing of its progress."""
    verification = pycolmap.TwoViewGeometryOptions()
    verification.ransac.random_seed = 0
    matching = pycolmap.FeatureMatchingOptions(num_threads=CPU_COUNT)
    listed = pycolmap.ImportedPairingOptions(match_list_path=database.with_name("pairs.txt"))
    with pycolmap.Database.open(database) as opened:
        batches = batched(likely_pairs(opened, places_m), PAIRS_AT_ONCE)
    with progress_bar(f"{survey}: matching photos", len(batches)) as advance:
        for batch in batches:
            listed.match_list_path.write_text("".join(batch))
            pycolmap.match_image_pairs(database, matching, listed, verification)
            advance()


def reconstruct(
    folder: Path, photos: dict[str, Tags], local_m: Array, pool: Pool, survey: str
) -> list[pycolmap.Reconstruction]:
    """Return a model of each group of photos that joins up, the largest first.

    `photos` are keyed by their paths within `folder`, which become the images' names. `local_m`
    (n, 3) holds their positions from an origin nearby.
    """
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
    quoted = {quote(name): tags for name, tags in photos.items()}  # a list of pairs has no spaces
    with tempfile.TemporaryDirectory() as scratch:
        database = Path(scratch, "features.db")
        store_features(database, quoted, pool, survey)
        match_features(database, dict(zip(quoted, local_m[:, :2], strict=True)), survey)
        with progress_bar(f"{survey}: solving poses", len(photos)) as advance:
            models = pycolmap.incremental_mapping(
                database, folder, scratch, options, next_image_callback=advance
            ).values()
    joined = [model for model in models if model.num_reg_images() >= 3]
    for image in (image for model in joined for image in model.images.values()):
        image.name = unquote(image.name)
    return sorted(joined, key=lambda model: -model.num_reg_images())
