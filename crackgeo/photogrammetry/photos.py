"""Choose the photos of a flight that are worth solving, and say where they claim to be."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from pyproj import Transformer

from crackgeo.catalog.photo_tags import Tags, read_tags
from crackgeo.catalog.positions import apply_sidecars, distance_m
from crackgeo.catalog.sidecars import ControlPoint
from crackgeo.catalog.surveys import Survey
from crackgeo.core.arrays import FloatArray, Image
from crackgeo.core.errors import InputError
from crackgeo.core.files import require_utf8_name
from crackgeo.core.photo_files import read_photo
from crackgeo.core.pictures import sharpness

MIN_PHOTOS = 3
MIN_CONTROL_POINTS = 3
LEVEL_PITCH_DEG = -20
SAME_POSITION_M = 0.01
THUMBNAIL_PX = 160
ON_THE_GROUND = "For photos from a vehicle or on foot, use 'crackgeo detect'."


def looks_down(tags: Tags) -> bool:
    """Assume so if the pitch is missing or exactly 0, as when a camera cannot read its gimbal."""
    return not tags.pitch_deg or tags.pitch_deg <= LEVEL_PITCH_DEG


def share_one_position(tagged: list[Tags]) -> bool:
    """Say whether most photos give the very same position, which cannot scale a flight."""
    fixes = [tags.lon_lat for tags in tagged if tags.lon_lat]
    if len(fixes) < MIN_PHOTOS:
        return False
    lon, lat = np.median(fixes, axis=0)
    return bool(np.median([distance_m(fix, (lon, lat)) for fix in fixes]) < SAME_POSITION_M)


@dataclass(frozen=True)
class Photos:
    """A flight's downward photos, with the sidecars applied to their tags."""

    tagged: list[Tags]
    control: list[ControlPoint]
    remarks: tuple[str, ...] = ()

    @classmethod
    def of(cls, survey: Survey) -> "Photos":
        """Read a flight's tags and sidecars. Raise `InputError` unless they place it."""
        tagged = []
        for path in survey.files:
            require_utf8_name(path)
            with suppress(InputError):
                tagged.append(read_tags(path))
        positions = apply_sidecars(tagged, survey.sidecars)
        down = list(filter(looks_down, positions.tagged))
        if len(down) < MIN_PHOTOS:
            raise InputError(
                f"{survey.path} has {len(down)} usable photos ({len(survey.files) - len(tagged)} "
                f"are unreadable, and {len(tagged) - len(down)} look at the horizon). A flight "
                f"needs {MIN_PHOTOS}. {ON_THE_GROUND}"
            )
        has_control = len(positions.control) >= MIN_CONTROL_POINTS
        if share_one_position(down):
            if not has_control:
                raise InputError(
                    f"The photos in {survey.path} all have the same position, in their geo.txt or "
                    "their GPS tags. Give each its own in a geo.txt, or add a gcp_list.txt with at "
                    "least 3 points."
                )
            down = [replace(tags, lon_lat=None, error_m=None) for tags in down]
        if sum(tags.lon_lat is not None for tags in down) < MIN_PHOTOS and not has_control:
            raise InputError(
                f"The photos in {survey.path} have no GPS positions. Copy the originals from the "
                "card, or add a geo.txt, or a gcp_list.txt with at least 3 points."
                + "".join(f" {remark}" for remark in positions.remarks)
            )
        return cls(down, positions.control, positions.remarks)

    def lon_lat(self) -> FloatArray:
        """Return the middle of the control points or, without any, of the photos."""
        places = [point.lon_lat for point in self.control]
        places = places or [tags.lon_lat for tags in self.tagged if tags.lon_lat]
        return np.asarray(np.median(places, axis=0))


def to_crs(lon_lat_height: FloatArray, crs: str) -> FloatArray:
    """Convert rows of longitude, latitude and height to (n, 3) in `crs`. NaN stays NaN."""
    lon, lat, height_m = np.reshape(lon_lat_height, (-1, 3)).T
    east, north = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform(lon, lat)
    return np.where(np.isfinite(lon)[:, None], np.column_stack([east, north, height_m]), np.nan)


def positions_m(tagged: list[Tags], crs: str) -> FloatArray:
    """Return the photos' positions (n, 3) in `crs`, with NaN for a missing fix or height."""
    rows = [(*(tags.lon_lat or (None, None)), tags.altitude_m) for tags in tagged]
    return to_crs(np.array(rows, float), crs)


class Preview(NamedTuple):
    """What is kept of a photo to even out its exposure and to tell whether it is blurred."""

    thumbnail: Image  # squeezed to a square of `THUMBNAIL_PX`
    sharpness: float


def read_previews(paths: Sequence[Path]) -> dict[Path, Preview]:
    """Return a preview of each photo that can be decoded to its end."""
    previews = {}
    for path in paths:
        with suppress(InputError):
            photo = read_photo(path, shrink=2)
            middle_third = photo[len(photo) // 3 : -len(photo) // 3]
            grey = cv2.cvtColor(middle_third, cv2.COLOR_RGB2GRAY)
            small = cv2.resize(photo[::2, ::2], (THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA)
            previews[path] = Preview(small, sharpness(np.log(grey + np.float32(8))))
    return previews
