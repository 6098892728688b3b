"""Fill COLMAP's database with a flight's lenses, photos and features."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
import pycolmap

from crackgeo.catalog.photo_tags import Tags
from crackgeo.core.arrays import Array
from crackgeo.core.photo_files import open_photo
from crackgeo.core.workers import Pool, batched
from crackgeo.photogrammetry.shots import read_photo

FEATURE_IMAGE_PX = 1000  # SIFT begins by doubling it
MAX_FEATURES = 5000
MIN_CONTRAST = 0.006  # asphalt and soil have little
UNTAGGED_FOCAL = 0.75  # of the longer side, typical of drones
CALIBRATED = "FULL_OPENCV"
PHOTOS_PER_TASK, PHOTOS_IN_MEMORY = 3, 300

pycolmap.logging.minloglevel = int(pycolmap.logging.Level.FATAL)  # here, and in every worker


def lens_of(tags: Tags) -> tuple[str, tuple[float, ...]]:
    if tags.calibration:
        return CALIBRATED, (*tags.calibration, 0, 0, 0)
    width, height = tags.size_px
    return "RADIAL", (
        tags.focal_px or UNTAGGED_FOCAL * max(tags.size_px),
        width / 2,
        height / 2,
        0,
        0,
    )


def features_of(paths: Sequence[Path]) -> list[tuple[Array, Array]]:
    """Per photo, SIFT's places in the photo's own pixels, and their descriptors as COLMAP's are.

    OpenCV finds them in under half of COLMAP's time.
    """
    sift, found = cv2.SIFT.create(0, 3, MIN_CONTRAST, enable_precise_upscale=True), []
    for path in paths:
        with open_photo(path) as photo:
            full = np.array(photo.size)
        shrink = max(full.max() / FEATURE_IMAGE_PX, 1)
        size = (full / shrink).round().astype(int)
        grey = cv2.cvtColor(read_photo(path, shrink), cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, size.tolist(), interpolation=cv2.INTER_AREA)
        # The largest are the likeliest to be known again from far away.
        largest = sorted(sift.detect(grey), key=lambda key: -key.size)[:MAX_FEATURES]
        keys, descriptors = sift.compute(grey, largest)
        places, once = np.unique(np.reshape([k.pt for k in keys], (-1, 2)), True, axis=0)
        shares = descriptors[once] if keys else np.empty((0, 128))
        rooted = 512 * np.sqrt(shares / shares.sum(axis=1, keepdims=True))
        found.append(((places + 0.5) * full / size, rooted.round().clip(max=255).astype(np.uint8)))
    return found


def store_features(database: Path, photos: dict[str, Tags], pool: Pool, survey: str) -> None:
    cameras = defaultdict(list)
    for name, tags in photos.items():
        cameras[tags.camera, tags.size_px, lens_of(tags)].append(name)
    with pycolmap.Database.open(database) as opened:
        ids = {}
        for (_, (width, height), (kind, guess)), names in cameras.items():
            lens = pycolmap.Camera(model=kind, width=width, height=height, params=guess)
            lens.has_prior_focal_length = True
            lens.camera_id = opened.write_camera(lens)
            rig = pycolmap.Rig()
            rig.add_ref_sensor(lens.sensor_id)
            rig_id = opened.write_rig(rig)
            for name in names:
                image = pycolmap.Image(name=name, camera_id=lens.camera_id)
                ids[name] = image.image_id = opened.write_image(image)
                frame = pycolmap.Frame(rig_id=rig_id)
                frame.add_data_id(image.data_id)
                opened.write_frame(frame)
        for number, some in enumerate(rounds := batched(list(photos), PHOTOS_IN_MEMORY), start=1):
            label = f"{survey}: finding features" + f", {number} of {len(rounds)}" * (
                len(rounds) > 1
            )
            lots = batched([photos[name].path for name in some], PHOTOS_PER_TASK)
            found = chain(*pool.map(features_of, lots, label, False))
            for name, (places, data) in zip(some, found, strict=True):
                opened.write_keypoints(ids[name], places)
                sift = pycolmap.FeatureDescriptors(pycolmap.FeatureExtractorType.SIFT, data)
                opened.write_descriptors(ids[name], sift)
