"""Read a photo's EXIF and XMP tags. All of it is a first guess for the pose solver."""

import datetime as dt
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL.ExifTags import GPS, IFD, Base

from crackgeo.core.orthomosaic import open_raster
from crackgeo.core.photo_files import explain_damage, open_photo

XMP_NUMBER = re.compile(rb':(\w{1,40})(?:="|>)\s*([-+]?\d{1,20}(?:\.\d*)?)\s*["<]')
DEWARP_DATA = re.compile(rb'DewarpData(?:="|>)[^;"<]*;([-+\d.,e ]+)')
MAX_TAG_BYTES = 1_000_000
MAX_ALTITUDE_M = 1e5
MAX_RTK_ERROR_M = 0.3
MIN_RTK_ERROR_M = (0.02, 0.04)  # across and up
FULL_FRAME_WIDTH_MM = 36.0
MM_PER_RESOLUTION_UNIT: dict[float, float] = {2: 25.4, 3: 10.0, 4: 1.0}


@dataclass(frozen=True)
class Tags:
    """What one photo says about itself. Whatever it leaves out, or garbles, is None."""

    path: Path
    camera: str
    size_px: tuple[int, int]  # width, height, as stored
    focal_px: float | None
    lon_lat: tuple[float, float] | None
    altitude_m: float | None
    pitch_deg: float | None  # 0 is level and -90 straight down
    taken: dt.datetime | None
    error_m: tuple[float, float] | None = None  # across and up, where the position is RTK's
    calibration: tuple[float, ...] | None = None  # fx, fy, cx, cy, k1, k2, p1, p2, k3
    has_track: bool = False  # whether it records a direction of travel

    @property
    def view(self) -> str | None:
        """Say whether a "drone" took it, having a gimbal, or a vehicle on the "ground"."""
        if self.pitch_deg is not None:
            return "drone"
        return "ground" if self.has_track else None


def as_number(value: Any) -> float:
    """Return a tag's value as a number, or NaN if it is missing or of some other type."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def degrees(gps: dict[int, Any], value: GPS, side: GPS) -> float:
    """Convert a GPS tag of degrees, minutes and seconds to signed degrees."""
    whole, minutes, seconds = map(float, gps[value])
    return (whole + minutes / 60 + seconds / 3600) * (-1 if gps.get(side) in ("S", "W") else 1)


def read_lon_lat(gps: dict[int, Any]) -> tuple[float, float] | None:
    """Return the GPS tags' longitude and latitude, or None without a fix."""
    with suppress(KeyError, ValueError, TypeError):
        lon = degrees(gps, GPS.GPSLongitude, GPS.GPSLongitudeRef)
        lat = degrees(gps, GPS.GPSLatitude, GPS.GPSLatitudeRef)
        if 0 < abs(lon) <= 180 and 0 < abs(lat) < 90:  # a receiver without a fix writes zero
            return lon, lat
    return None


def read_altitude_m(gps: dict[int, Any], xmp: dict[str, float]) -> float | None:
    """Prefer XMP, since some DJI firmware gives the height above take-off as the GPS altitude."""
    if "AbsoluteAltitude" in xmp:
        return xmp["AbsoluteAltitude"]
    height = as_number(gps.get(GPS.GPSAltitude))
    below_sea = gps.get(GPS.GPSAltitudeRef) in (1, b"\x01", "0x01")
    return (-height if below_sea else height) if height < MAX_ALTITUDE_M else None


def read_focal_px(exif: dict[int, Any], size_px: tuple[int, int]) -> float | None:
    """Find the focal length from ratios to the image's width, which survive resizing."""
    if (equivalent_mm := as_number(exif.get(Base.FocalLengthIn35mmFilm))) > 0:
        return equivalent_mm / FULL_FRAME_WIDTH_MM * max(size_px)
    unit_mm = MM_PER_RESOLUTION_UNIT.get(as_number(exif.get(Base.FocalPlaneResolutionUnit)), 0)
    width_px = as_number(exif.get(Base.ExifImageWidth))
    px_per_unit = as_number(exif.get(Base.FocalPlaneXResolution))
    focal_mm = as_number(exif.get(Base.FocalLength))
    if not all(0 < value < math.inf for value in (unit_mm, width_px, px_per_unit, focal_mm)):
        return None
    sensor_mm = width_px / px_per_unit * unit_mm
    return focal_mm / sensor_mm * size_px[0]


def read_calibration(
    packet: bytes, xmp: dict[str, float], size_px: tuple[int, int]
) -> tuple[float, ...] | None:
    """Scale DJI's DewarpData, which keeps the sensor's pixels when a photo is resized."""
    found = DEWARP_DATA.search(packet)
    if not found or xmp.get("DewarpFlag") == 1 or b"DewarpDataK6" in packet:
        return None
    with suppress(ValueError):
        fx, fy, cx, cy, k1, k2, p1, p2, k3 = map(float, found[1].split(b","))
        zoom = size_px[0] / (2 * xmp.get("CalibratedOpticalCenterX", 0) or size_px[0])
        centre = np.divide(size_px, 2) + zoom * np.array([cx, cy])
        if 0.3 < zoom * fx / size_px[0] < 1.2:  # else it was resized, and nothing says by how much
            return (zoom * fx, zoom * fy, *centre.tolist(), k1, k2, p1, p2, k3)
    return None


def rtk_error_m(across_m: float, up_m: float) -> tuple[float, float] | None:
    """Return the errors to assume of a fix with these stated ones, or None unless it is RTK's.

    They have a floor, since receivers flatter themselves and a shutter's lag adds to their error.
    """
    if not (0 < across_m < MAX_RTK_ERROR_M and math.isfinite(up_m)):
        return None
    return max(across_m, MIN_RTK_ERROR_M[0]), max(up_m, MIN_RTK_ERROR_M[1])


def gdal_tags(path: Path) -> dict[str, Any]:
    """Read the EXIF of a TIFF that GDAL wrote, which is text with numbers in brackets."""
    with open_raster(path) as raster:
        texts = raster.tags()
    tags: dict[str, Any] = {}
    for name, text in texts.items():
        numbers = [float(number) for number in re.findall(r"\((-?\d+\.?\d*)\)", text)]
        tags[name.removeprefix("EXIF_")] = numbers[0] if len(numbers) == 1 else (numbers or text)
    return tags


def read_tags(path: Path) -> Tags:
    """Read a photo's tags without decoding its pixels. A damaged photo raises `InputError`."""
    with open_photo(path) as photo, explain_damage(path):
        size, is_tiff, packet = photo.size, photo.format == "TIFF", photo.info.get("xmp")
        main = photo.getexif()
        exif, gps = dict(main) | main.get_ifd(IFD.Exif), main.get_ifd(IFD.GPSInfo)
    if is_tiff and not gps:
        named = gdal_tags(path)
        exif = {int(tag): named[tag.name] for tag in Base if tag.name in named}
        gps = {int(tag): named[tag.name] for tag in GPS if tag.name in named}
    packet = packet.encode() if isinstance(packet, str) else packet
    packet = packet[:MAX_TAG_BYTES] if isinstance(packet, bytes) else b""
    xmp = {name.decode(): float(value) for name, value in XMP_NUMBER.findall(packet)}
    taken = None
    with suppress(KeyError, ValueError, TypeError):
        taken = dt.datetime.strptime(exif[Base.DateTimeOriginal][:19], "%Y:%m:%d %H:%M:%S")
    return Tags(
        path=path,
        camera=f"{exif.get(Base.Make)} {exif.get(Base.Model)}",
        size_px=size,
        focal_px=read_focal_px(exif, size),
        lon_lat=read_lon_lat(gps),
        altitude_m=read_altitude_m(gps, xmp),
        pitch_deg=xmp.get("GimbalPitchDegree", xmp.get("CameraPitchDegree")),
        taken=taken,
        error_m=rtk_error_m(
            max(xmp.get("RtkStdLon", 0), xmp.get("RtkStdLat", 0)), xmp.get("RtkStdHgt", 0)
        ),
        calibration=read_calibration(packet, xmp, size),
        has_track=GPS.GPSTrack in gps,
    )
