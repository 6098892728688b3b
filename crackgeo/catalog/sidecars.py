"""The text files that come with a flight: gcp_list.txt, geo.txt and MRK."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import CRSError

from crackgeo.catalog.photo_tags import Tags, if_rtk
from crackgeo.core.errors import InputError
from crackgeo.core.files import read_text

CONTROL, POSITIONS = "gcp_list.txt", "geo.txt"
MRK_ROW = re.compile(
    r"\s*(\d+)\s.*?\s(-?[\d.]+),Lat\s+(-?[\d.]+),Lon\s+(-?[\d.]+),Ellh"
    r"\s+([\d.]+),\s*([\d.]+),\s*([\d.]+)"
)
NUMBER, PHOTO = r"[-+]?\d+(?:\.\d*)?", r"(?P<photo>.+?\.(?i:jpe?g|tiff?))"  # names may hold spaces
SAME_SHOT_M = 15.0


@dataclass(frozen=True)
class ControlPoint:
    name: str
    lon_lat_height: tuple[float, float, float]
    sightings_px: dict[str, tuple[float, float]]  # by the photo's file name, in lower case


def is_sidecar(path: Path) -> bool:
    return path.name.lower() in (CONTROL, POSITIONS) or path.suffix.lower() == ".mrk"


def lines_of(path: Path) -> list[tuple[int, str]]:
    lines = enumerate(read_text(path).splitlines(), start=1)
    return [(n, line.strip()) for n, line in lines if line.strip() and line.strip()[0] != "#"]


def crs_line(path: Path, text: str) -> CRS:
    if zone := re.fullmatch(r"WGS\s*84\s+UTM\s+(\d\d?)\s*([NS])", text.upper()):
        text = f"EPSG:{(32600 if zone[2] == 'N' else 32700) + int(zone[1])}"
    try:
        crs = CRS(text)
        if crs.is_geographic or crs.is_projected:
            return crs
    except CRSError:
        pass
    raise InputError(f"{path} must begin with its coordinate system, such as EPSG:32649.")


def table(path: Path, form: str, columns: str) -> Iterator[tuple[re.Match[str], tuple[float, ...]]]:
    """Each row's match of `form`, and its x, y and z as longitude, latitude and metres."""
    (_, heading), *rows = lines_of(path) or [(1, "")]
    crs = crs_line(path, heading)
    to_degrees = Transformer.from_crs(crs.to_2d(), "EPSG:4326", always_xy=True)
    metres = crs.axis_info[-1].unit_conversion_factor if crs.is_projected else 1
    for number, line in rows:
        if row := re.fullmatch(form.replace(" ", r"\s+").replace("#", NUMBER), line[:999]):
            lon, lat = to_degrees.transform(float(row["x"]), float(row["y"]))
            if abs(lon) <= 180 and abs(lat) < 90:
                yield row, (lon, lat, float(row["z"] or "nan") * metres)
                continue
        raise InputError(
            f"{path}, line {number}: expected '{columns}', parted by spaces or tabs, with decimal "
            "points, and east before north."
        )


def read_control(path: Path) -> list[ControlPoint]:
    form = rf"(?P<x>#) (?P<y>#) (?P<z>#) (?P<col>#) (?P<row>#) {PHOTO}(?: (?P<name>\S+).*)?"
    points: dict[tuple[float, ...], ControlPoint] = {}
    for row, (lon, lat, height_m) in table(path, form, "x y z column row photo [name]"):
        name = row["name"] or f"at {row['x']} {row['y']}"
        point = points.setdefault((lon, lat), ControlPoint(name, (lon, lat, height_m), {}))
        point.sightings_px[row["photo"].lower()] = float(row["col"]), float(row["row"])
    return list(points.values())


def with_geo_txt(photos: list[Tags], path: Path) -> list[Tags]:
    form = rf"{PHOTO} (?P<x>#) (?P<y>#)(?: (?P<z>#))?(?: # # # (?P<h>#) (?P<v>#))?(?: .*)?"
    rows = {row["photo"].lower(): (row, at) for row, at in table(path, form, "photo x y [z]")}
    placed = []
    for tags in photos:
        if tags.path.name.lower() in rows and tags.path.is_relative_to(path.parent):
            row, (lon, lat, height_m) = rows[tags.path.name.lower()]
            tags = replace(
                tags,
                lon_lat=(lon, lat),
                altitude_m=tags.altitude_m if math.isnan(height_m) else height_m,
                error_m=if_rtk(float(row["h"] or 0), float(row["v"] or 0)),
            )
        placed.append(tags)
    return placed


def read_mrk(path: Path) -> dict[int, list[float]]:
    """By photo number: latitude, longitude, height, and their errors in metres."""
    rows = {}
    for number, line in lines_of(path) or [(1, "")]:
        try:
            shot, *values = MRK_ROW.match(line[:999]).groups()  # type: ignore[union-attr]
            rows[int(shot)] = [float(value) for value in values]
        except (AttributeError, ValueError):
            raise InputError(
                f"{path}, line {number} is cut short or not MRK. Copy it again."
            ) from None
    return rows


def with_mrk(photos: list[Tags], path: Path) -> list[Tags]:
    """An MRK has numbers for names, so a row that is far from the photo's own fix is another's."""
    rows, placed = read_mrk(path), []
    for tags in photos:
        number = int(["-1", *re.findall(r"\d+", tags.path.stem)][-1])
        if tags.path.parent == path.parent and number in rows:
            lat, lon, height_m, north_m, east_m, up_m = rows[number]
            if Geod(ellps="WGS84").inv(lon, lat, *(tags.lon_lat or (lon, lat)))[2] < SAME_SHOT_M:
                error_m = if_rtk(max(north_m, east_m), up_m)
                tags = replace(tags, lon_lat=(lon, lat), altitude_m=height_m, error_m=error_m)
        placed.append(tags)
    return placed


def apply_sidecars(
    photos: list[Tags], sidecars: tuple[Path, ...]
) -> tuple[list[Tags], list[ControlPoint]]:
    """geo.txt overrules MRK, which overrules the tags."""
    control = []
    for path in sorted(sidecars, key=lambda path: path.name.lower() == POSITIONS):
        if path.name.lower() == CONTROL:
            control += read_control(path)
        else:
            photos = (with_geo_txt if path.name.lower() == POSITIONS else with_mrk)(photos, path)
    return photos, control
