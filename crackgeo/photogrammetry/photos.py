"""Which of a flight's photos are worth solving, and where they say they were taken."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from pyproj import Transformer

from crackgeo.catalog.photo_tags import Tags, read_tags
from crackgeo.catalog.sidecars import ControlPoint, apply_sidecars
from crackgeo.catalog.surveys import Survey
from crackgeo.core.arrays import Array
from crackgeo.core.errors import InputError
from crackgeo.core.pictures import sharpness
from crackgeo.photogrammetry.shots import read_photo

MIN_PHOTOS = 3
LEVEL_PITCH_DEG = -20
THUMBNAIL_PX = 160
ON_THE_GROUND = "For photos from a vehicle or on foot, use 'crackgeo detect'."


@dataclass(frozen=True)
class Photos:
    tagged: list[Tags]
    control: list[ControlPoint]

    @classmethod
    def of(cls, survey: Survey) -> "Photos":
        tagged = []
        for path in survey.files:
            with suppress(InputError):
                tagged.append(read_tags(path))
        unreadable = len(survey.files) - len(tagged)
        tagged, control = apply_sidecars(tagged, survey.sidecars)
        # A camera that cannot read its gimbal writes a pitch of exactly zero.
        down = [tags for tags in tagged if not (tags.pitch_deg or -90) > LEVEL_PITCH_DEG]
        if len(down) < MIN_PHOTOS:
            raise InputError(
                f"{survey.path} has {len(down)} usable photos ({unreadable} are unreadable, and "
                f"{len(tagged) - len(down)} look at the horizon). A flight needs {MIN_PHOTOS}. "
                f"{ON_THE_GROUND}"
            )
        if sum(tags.lon_lat is not None for tags in down) < MIN_PHOTOS and len(control) < 3:
            raise InputError(
                f"The photos in {survey.path} have no GPS positions. Copy the originals from the "
                "card, or add a geo.txt, or a gcp_list.txt with at least 3 points."
            )
        return cls(down, control)

    def lon_lat(self) -> Array:
        places = [point.lon_lat_height[:2] for point in self.control]
        return np.asarray(
            np.median(places or [t.lon_lat for t in self.tagged if t.lon_lat], axis=0)
        )


def in_frame(lon_lat_height: Array, crs: str) -> Array:
    lon, lat, height_m = np.reshape(lon_lat_height, (-1, 3)).T
    east, north = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform(lon, lat)
    return np.where(np.isfinite(lon)[:, None], np.column_stack([east, north, height_m]), np.nan)


def positions_m(tagged: list[Tags], crs: str) -> Array:
    """NaN where a photo has no fix, or no height."""
    rows = [(*(tags.lon_lat or (None, None)), tags.altitude_m) for tags in tagged]
    return in_frame(np.array(rows, float), crs)


def glance(paths: Sequence[Path]) -> dict[Path, tuple[Array, float]]:
    """A thumbnail and the crispness of each photo that can be read to its end."""
    seen = {}
    for path in paths:
        with suppress(InputError):
            photo = read_photo(path, 2)
            grey = cv2.cvtColor(photo[len(photo) // 3 : -len(photo) // 3], cv2.COLOR_RGB2GRAY)
            small = cv2.resize(photo[::2, ::2], (THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA)
            seen[path] = small, sharpness(np.log(grey + np.float32(8)))
    return seen
