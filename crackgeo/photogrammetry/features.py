"""Fill COLMAP's database with a flight's lenses, photos and features."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
import pycolmap

from crackgeo.catalog.photo_tags import Tags
from crackgeo.core.arrays import Array, Points
from crackgeo.core.photo_files import open_photo, read_photo
from crackgeo.core.workers import Pool, batched

FEATURE_IMAGE_PX = 1000  # SIFT begins by doubling it
MAX_FEATURES = 5000
MIN_CONTRAST = 0.006  # asphalt and soil have little
UNTAGGED_FOCAL = 0.75  # of the longer side, typical of drones
CALIBRATED = "FULL_OPENCV"
PHOTOS_PER_TASK, PHOTOS_IN_MEMORY = 3, 300

pycolmap.logging.minloglevel = int(pycolmap.logging.Level.FATAL)  # here, and in every worker


def initial_lens(tags: Tags) -> tuple[str, tuple[float, ...]]:
    """Return the name of a COLMAP camera model for a photo, and its first parameters."""
    if tags.calibration:
        return CALIBRATED, (*tags.calibration, 0, 0, 0)
    width, height = tags.size_px
    focal_px = tags.focal_px or UNTAGGED_FOCAL * max(tags.size_px)
    return "RADIAL", (focal_px, width / 2, height / 2, 0, 0)


def extract_features(path: Path) -> tuple[Points, Array]:
    """Return SIFT's positions (n, 2) in the photo's own pixels, and descriptors (n, 128).

    The descriptors are RootSIFT in bytes, as COLMAP's are. OpenCV finds them in under half of
    COLMAP's time.
    """
    with open_photo(path) as photo:
        full_size = np.array(photo.size)
    shrink = max(full_size.max() / FEATURE_IMAGE_PX, 1)
    size = (full_size / shrink).round().astype(int)
    grey = cv2.cvtColor(read_photo(path, shrink), cv2.COLOR_RGB2GRAY)
    grey = cv2.resize(grey, size.tolist(), interpolation=cv2.INTER_AREA)
    sift = cv2.SIFT.create(contrastThreshold=MIN_CONTRAST, enable_precise_upscale=True)
    # The largest are the likeliest to be known again from far away.
    largest = sorted(sift.detect(grey), key=lambda key: -key.size)[:MAX_FEATURES]
    keys, descriptors = sift.compute(grey, largest)
    places = np.reshape([key.pt for key in keys], (-1, 2))
    places, first = np.unique(places, return_index=True, axis=0)  # one orientation of each
    histograms = descriptors[first] if keys else np.empty((0, 128))
    rooted = 512 * np.sqrt(histograms / histograms.sum(axis=1, keepdims=True))
    return (places + 0.5) * full_size / size, rooted.round().clip(max=255).astype(np.uint8)


def extract_batch(paths: Sequence[Path]) -> list[tuple[Points, Array]]:
    return [extract_features(path) for path in paths]


def store_photos(database: pycolmap.Database, photos: dict[str, Tags]) -> dict[str, int]:
    """Write a camera for each distinct lens and an image for each photo. Return their ids."""
    cameras = defaultdict(list)
    for name, tags in photos.items():
        cameras[tags.camera, tags.size_px, initial_lens(tags)].append(name)
    ids = {}
    for (_, (width, height), (kind, guess)), names in cameras.items():
        lens = pycolmap.Camera(model=kind, width=width, height=height, params=guess)
        lens.has_prior_focal_length = True
        lens.camera_id = database.write_camera(lens)
        rig = pycolmap.Rig()
        rig.add_ref_sensor(lens.sensor_id)
        rig_id = database.write_rig(rig)
        for name in names:
            image = pycolmap.Image(name=name, camera_id=lens.camera_id)
            ids[name] = image.image_id = database.write_image(image)
            frame = pycolmap.Frame(rig_id=rig_id)
            frame.add_data_id(image.data_id)
            database.write_frame(frame)
    return ids


def store_features(database: Path, photos: dict[str, Tags], pool: Pool, survey: str) -> None:
    """Create a database of the `photos`, under their keys as names, with their features."""
    rounds = batched(list(photos), PHOTOS_IN_MEMORY)
    with pycolmap.Database.open(database) as opened:
        ids = store_photos(opened, photos)
        for number, names in enumerate(rounds, start=1):
            label = f"{survey}: finding features"
            if len(rounds) > 1:
                label += f", {number} of {len(rounds)}"
            batches = batched([photos[name].path for name in names], PHOTOS_PER_TASK)
            found = chain(*pool.map(extract_batch, batches, label))
            for name, (places, data) in zip(names, found, strict=True):
                opened.write_keypoints(ids[name], places)
                sift = pycolmap.FeatureDescriptors(pycolmap.FeatureExtractorType.SIFT, data)
                opened.write_descriptors(ids[name], sift)
