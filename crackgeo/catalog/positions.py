"""Apply a flight's sidecars to its photos, and check the sources against each other."""

import math
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import numpy as np
from pyproj import Geod

from crackgeo.catalog import sidecars
from crackgeo.catalog.photo_tags import Tags
from crackgeo.catalog.sidecars import ControlPoint, Fix
from crackgeo.core.errors import InputError
from crackgeo.core.frames import utm_zone

SAME_SHOT_M = 15.0
SAME_SITE_M = 1000.0  # more than any GNSS error or change of datum
SAME_FLIGHT_M = 100_000.0
DJI_INDEX = re.compile(r"DJI_(?:\d{14}_)?(\d{4})(?!\d)", re.IGNORECASE)
WGS84 = Geod(ellps="WGS84")

LonLat = tuple[float, float]


@dataclass(frozen=True)
class Positions:
    """What the tags and the sidecars say together."""

    tagged: list[Tags]
    control: list[ControlPoint]  # marks are keyed by `str(tags.path)`
    remarks: tuple[str, ...]  # on rows that could not be used


def distance_m(first: LonLat, second: LonLat) -> float:
    return float(WGS84.inv(*first, *second)[2])


def middle_of(places: list[LonLat]) -> LonLat:
    """Return a median longitude and latitude. They are never averages, so 180 degrees is safe."""
    lon, lat = np.quantile(places, 0.5, axis=0, method="nearest")
    return float(lon), float(lat)


def path_parts(name: str) -> list[str]:
    """Split a path of any system into its parts, last first, in one case and one Unicode form."""
    return re.split(r"[/\\]", unicodedata.normalize("NFC", name).casefold())[::-1]


class PhotoFinder:
    """Finds the photos that a sidecar means by a name, which may come with folders."""

    def __init__(self, photos: list[Tags]) -> None:
        self.by_file_name: dict[str, list[Path]] = defaultdict(list)
        for tags in photos:
            self.by_file_name[path_parts(tags.path.name)[0]].append(tags.path)

    def __call__(self, name: str) -> list[Path]:
        """Return the photos of that file name whose folders agree with it furthest."""
        wanted = path_parts(name)

        def agreement(path: Path) -> int:
            pairs = zip(wanted, path_parts(str(path)), strict=False)
            return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

        paths = self.by_file_name[wanted[0]]
        best = max(map(agreement, paths), default=0)
        return [path for path in paths if agreement(path) == best]


def with_fix(tags: Tags, fix: Fix) -> Tags:
    altitude_m = tags.altitude_m if math.isnan(fix.height_m) else fix.height_m
    return replace(tags, lon_lat=fix.lon_lat, altitude_m=altitude_m, error_m=fix.error_m)


def require_same_site(path: Path, listed: list[LonLat], photos: list[Tags]) -> None:
    """Refuse a sidecar whose positions, on the whole, are far from every photo's own."""
    fixes = [tags.lon_lat for tags in photos if tags.lon_lat]
    if not (listed and fixes):
        return
    middle = middle_of(listed)
    nearest = min(fixes, key=lambda fix: distance_m(fix, middle))
    if (gap_m := distance_m(nearest, middle)) > SAME_SITE_M:
        raise InputError(
            f"{path} lies {gap_m / 1000:,.1f} km from the photos' GPS positions, which are at "
            f"longitude {nearest[0]:.4f}, latitude {nearest[1]:.4f}, in {utm_zone(*nearest)}. "
            "Check the coordinate system and zone on its first line, and that east or longitude "
            "comes first. If the photos' GPS tags are what is wrong, remove those."
        )


def apply_geo_txt(photos: list[Tags], path: Path) -> tuple[list[Tags], list[str]]:
    """Place the photos in and below the file's folder. Also return remarks on unused rows."""
    below = [tags for tags in photos if tags.path.is_relative_to(path.parent)]
    find = PhotoFinder(below)
    fixes: dict[Path, Fix] = {}
    unknown = []
    for name, fix in sidecars.read_geo_txt(path):
        found = find(name)
        if not found:
            unknown.append(name)
        elif len(found) > 1:
            folders = " and ".join(one.parent.name for one in found)
            raise InputError(
                f"{path} names {name}, which is in {folders}. Write the folder before the name, "
                "or give each folder its own geo.txt."
            )
        elif fixes.setdefault(found[0], fix).lon_lat != fix.lon_lat:
            raise InputError(f"{path} gives {found[0]} two positions. Remove the wrong row.")
    if not fixes:
        return photos, [f"{path.name} names none of the photos, and is not used."]
    listed = [fix.lon_lat for fix in fixes.values()]
    require_same_site(path, listed, below)
    remarks = []
    # A row for a photo that was deleted is ordinary, unless some photo is left without one.
    if unknown and len(fixes) < len(below):
        remarks.append(
            f"{path.name} has no row for {len(below) - len(fixes)} photos, and names "
            f"{len(unknown)} that are not there, such as {unknown[0]}."
        )
    # An empty cell moves a row's numbers along, and 0 0 stands for "no fix".
    middle = middle_of(listed)
    strays = [one for one, fix in fixes.items() if distance_m(fix.lon_lat, middle) > SAME_FLIGHT_M]
    if strays:
        remarks.append(
            f"{path.name} puts {len(strays)} photos far from the rest, such as {strays[0].name}. "
            "Their rows are not used."
        )
    used = fixes.keys() - strays
    placed = [with_fix(tags, fixes[tags.path]) if tags.path in used else tags for tags in photos]
    return placed, remarks


def photo_index(path: Path) -> int | None:
    """Return a photo's number in its card's MRK: DJI's four digits, or else the name's last number.

    DJI may add a waypoint's name, with numbers of its own, after the index.
    """
    numbers = DJI_INDEX.findall(path.stem) or re.findall(r"\d+", path.stem)
    return int(numbers[-1]) if numbers else None


def apply_mrk(photos: list[Tags], path: Path) -> list[Tags]:
    """Place the photos beside an MRK. A row that is far from a photo's own fix is another's."""
    fixes, placed = sidecars.read_mrk(path), []
    for tags in photos:
        index = photo_index(tags.path)
        if tags.path.parent == path.parent and index in fixes:
            fix = fixes[index]
            if distance_m(fix.lon_lat, tags.lon_lat or fix.lon_lat) < SAME_SHOT_M:
                tags = with_fix(tags, fix)
        placed.append(tags)
    return placed


def find_control(photos: list[Tags], path: Path) -> list[ControlPoint]:
    """Read a gcp_list.txt, and key its marks by the photos that they are in.

    A name that several photos share marks each, and triangulating then finds which one is meant.
    """
    find, control = PhotoFinder(photos), []
    for point in sidecars.read_control(path):
        marks_px = {str(photo): at for name, at in point.marks_px.items() for photo in find(name)}
        control.append(replace(point, marks_px=marks_px))
    require_same_site(path, [point.lon_lat for point in control], photos)
    return control


def apply_sidecars(photos: list[Tags], paths: tuple[Path, ...]) -> Positions:
    """Combine the tags with the sidecars at `paths`. geo.txt overrules MRK, and MRK the tags."""
    control, remarks = [], []
    for path in paths:
        if path.suffix.lower() == ".mrk":
            photos = apply_mrk(photos, path)
    for path in paths:
        if path.name.lower() == sidecars.POSITIONS:
            photos, more = apply_geo_txt(photos, path)
            remarks += more
    for path in paths:
        if path.name.lower() == sidecars.CONTROL:
            control += find_control(photos, path)
    return Positions(photos, control, tuple(remarks))
