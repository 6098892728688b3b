"""Parse the text files that come with a flight: gcp_list.txt, geo.txt and DJI's or Autel's MRK.

The first two follow OpenDroneMap. `positions` applies what they say to the photos.
"""

import math
import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError

from crackgeo.catalog.photo_tags import rtk_error_m
from crackgeo.core.errors import InputError
from crackgeo.core.files import read_text

CONTROL, POSITIONS = "gcp_list.txt", "geo.txt"
CONTROL_COLUMNS, POSITION_COLUMNS = "x y z column row photo [name]", "photo x y [z]"
MAX_LINE_LENGTH = 999  # the patterns would be slow on a file that has no line breaks
# A row that starts with a spreadsheet's error, such as #N/A or #REF!, is no comment.
BLANK_OR_COMMENT = re.compile(r"$|#(?!N/A|NAME\?|[A-Z/0]+!)")

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?"
NUMBER_OR_NAN = rf"{NUMBER}|(?i:nan)"
PHOTO = r"(?P<photo>.+?\.(?i:jpe?g|tiff?))"  # a name may hold spaces
CONTROL_ROW = re.compile(
    rf"(?P<x>{NUMBER})\s+(?P<y>{NUMBER})\s+(?P<z>{NUMBER_OR_NAN})\s+"
    rf"(?P<col>{NUMBER})\s+(?P<row>{NUMBER})\s+{PHOTO}(?:\s+(?P<name>\S+).*)?"
)
POSITION_ROW = re.compile(rf"{PHOTO}\s+(?P<x>{NUMBER})\s+(?P<y>{NUMBER})(?P<rest>\s.*)?")
OPTIONAL_NUMBERS = 6  # in geo.txt: z, yaw, pitch, roll, and the errors across and up
DECIMAL = r"\d+(?:\.\d+)?"
MRK_ROW = re.compile(
    rf"(?P<index>\d+)\s.*?\s(?P<lat>-?{DECIMAL}),Lat\s+(?P<lon>-?{DECIMAL}),Lon"
    rf"\s+(?P<height>-?{DECIMAL}),Ellh"
    rf"\s+(?P<north>{DECIMAL}),\s*(?P<east>{DECIMAL}),\s*(?P<up>{DECIMAL})(?:[\s,].*)?"
)


@dataclass(frozen=True)
class ControlPoint:
    """A surveyed point on the ground, and the column and row at which photos show it."""

    name: str
    lon_lat: tuple[float, float]
    height_m: float  # NaN if unknown
    marks_px: dict[str, tuple[float, float]]  # by photo
    # A CRS in feet does not say that heights are too. If they were read so, this is that foot.
    assumed_unit_m: float = 1.0


@dataclass(frozen=True)
class Fix:
    """Where one photo was taken."""

    lon_lat: tuple[float, float]
    height_m: float  # NaN if unknown
    error_m: tuple[float, float] | None  # across and up, if the position is RTK's


def is_sidecar(path: Path) -> bool:
    return path.name.lower() in (CONTROL, POSITIONS) or path.suffix.lower() == ".mrk"


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the number and text of each line that is no comment. An empty file gives one blank."""
    stripped = (line.strip()[:MAX_LINE_LENGTH] for line in read_text(path).splitlines())
    lines = [(n, line) for n, line in enumerate(stripped, 1) if not BLANK_OR_COMMENT.match(line)]
    return lines or [(1, "")]


def parse_crs(path: Path, text: str) -> CRS:
    """Parse a first line: an EPSG code, a PROJ string, or a zone such as "WGS84 UTM 16N"."""
    if zone := re.fullmatch(r"WGS\s*84\s+UTM\s+(\d\d?)\s*([NS])", text.upper()):
        text = f"EPSG:{(32600 if zone[2] == 'N' else 32700) + int(zone[1])}"
    try:
        crs = CRS(text)
        if crs.is_geographic or crs.is_projected:
            return crs
    except CRSError:
        pass
    raise InputError(f"{path} must begin with its coordinate system, such as EPSG:32649.")


class CoordinateList:
    """A file of a CRS and then rows, each with an `x` and a `y` in that CRS."""

    def __init__(self, path: Path, columns: str) -> None:
        self.path, self.columns = path, columns
        (_, heading), *self.lines = read_lines(path)
        self.crs = parse_crs(path, heading)
        self.to_degrees = Transformer.from_crs(self.crs.to_2d(), "EPSG:4326", always_xy=True)
        last_axis = self.crs.axis_info[-1]
        self.height_unit_m = last_axis.unit_conversion_factor if self.crs.is_projected else 1.0

    def bad_line(self, number: int) -> InputError:
        """Return the error for a line that is not a row of this file's columns."""
        return InputError(
            f"{self.path}, line {number}: expected '{self.columns}', parted by spaces or tabs, "
            "with decimal points, and east before north."
        )

    def rows(self, form: re.Pattern[str]) -> list[tuple[int, re.Match[str], tuple[float, float]]]:
        """Return each row's line number, its match of `form`, and its longitude and latitude."""
        rows = []
        for number, line in self.lines:
            if not (row := form.fullmatch(line)):
                raise self.bad_line(number)
            lon, lat = self.to_degrees.transform(float(row["x"]), float(row["y"]))
            if not (abs(lon) <= 180 and abs(lat) < 90):
                raise self.bad_line(number)
            rows.append((number, row, (lon, lat)))
        return rows


def read_control(path: Path) -> list[ControlPoint]:
    """Read a gcp_list.txt. Rows with the same `x` and `y` are one point.

    Marks are keyed by the photo as the file names it. A height of 0 or NaN means "unknown".
    """
    listed = CoordinateList(path, CONTROL_COLUMNS)
    has_vertical_axis = len(listed.crs.axis_info) > 2
    assumed_unit_m = 1.0 if has_vertical_axis else listed.height_unit_m
    points: dict[tuple[float, float], ControlPoint] = {}
    for _, row, lon_lat in listed.rows(CONTROL_ROW):
        if lon_lat not in points:
            name = row["name"] or f"at {row['x']} {row['y']}"
            height_m = (float(row["z"]) or math.nan) * listed.height_unit_m
            points[lon_lat] = ControlPoint(name, lon_lat, height_m, {}, assumed_unit_m)
        points[lon_lat].marks_px[row["photo"]] = float(row["col"]), float(row["row"])
    return list(points.values())


def read_geo_txt(path: Path) -> list[tuple[str, Fix]]:
    """Read a geo.txt, as each row's photo and its fix. Text after a row's numbers is ignored."""
    listed = CoordinateList(path, POSITION_COLUMNS)
    fixes = []
    for number, row, lon_lat in listed.rows(POSITION_ROW):
        fields = (row["rest"] or "").split()[:OPTIONAL_NUMBERS]
        numbers = [*map(float, takewhile(re.compile(NUMBER_OR_NAN).fullmatch, fields))]
        if len(numbers) < len(fields) and re.match(r"\W*\d", fields[len(numbers)]):
            raise listed.bad_line(number)  # it is meant for a number, as 52,31 is
        height_m = numbers[0] * listed.height_unit_m if numbers else math.nan
        error_m = rtk_error_m(*numbers[-2:]) if len(numbers) == OPTIONAL_NUMBERS else None
        fixes.append((row["photo"], Fix(lon_lat, height_m, error_m)))
    return fixes


def read_mrk(path: Path) -> dict[int, Fix]:
    """Read an MRK, as a fix for each photo's index."""
    fixes = {}
    for number, line in read_lines(path):
        if not (row := MRK_ROW.fullmatch(line)):
            raise InputError(f"{path}, line {number} is cut short or not MRK. Copy it again.")
        error_m = rtk_error_m(max(float(row["north"]), float(row["east"])), float(row["up"]))
        lon_lat = float(row["lon"]), float(row["lat"])
        fixes[int(row["index"])] = Fix(lon_lat, float(row["height"]), error_m)
    return fixes
