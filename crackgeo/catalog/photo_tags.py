"""What a photo's EXIF and XMP tags say. All of it is a first guess for the pose solver."""

import datetime as dt
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL.ExifTags import GPS, IFD, Base

from crackgeo.photo_files import opened_photo

XMP_NUMBER = re.compile(rb'[\w-]+:(\w+)(?:="|>)\s*([-+]?\d+\.?\d*)\s*["<]')
FULL_FRAME_WIDTH_MM = 36.0
MM_PER_RESOLUTION_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}


@dataclass(frozen=True)
class Tags:
    path: Path
    camera: str
    size_px: tuple[int, int]  # width, height, as stored
    focal_px: float | None
    lon_lat: tuple[float, float] | None
    altitude_m: float | None
    pitch_deg: float | None  # 0 is level and -90 straight down
    taken: dt.datetime | None


def degrees(gps: dict[int, Any], value: GPS, side: GPS) -> float:
    whole, minutes, seconds = map(float, gps[value])
    return (whole + minutes / 60 + seconds / 3600) * (-1 if gps.get(side) in ("S", "W") else 1)


def position(gps: dict[int, Any]) -> tuple[float, float] | None:
    with suppress(KeyError, ValueError, TypeError):
        lon = degrees(gps, GPS.GPSLongitude, GPS.GPSLongitudeRef)
        lat = degrees(gps, GPS.GPSLatitude, GPS.GPSLatitudeRef)
        if 0 < abs(lon) <= 180 and 0 < abs(lat) < 90:  # a receiver without a fix writes zero
            return lon, lat
    return None


def altitude_m(gps: dict[int, Any], xmp: dict[str, float]) -> float | None:
    """XMP comes first: some DJI firmware writes the height above take-off as the GPS altitude."""
    if "AbsoluteAltitude" in xmp:
        return xmp["AbsoluteAltitude"]
    height = float(gps.get(GPS.GPSAltitude, math.nan))
    below_sea = gps.get(GPS.GPSAltitudeRef) in (1, b"\x01")
    return (-height if below_sea else height) if height < 1e5 else None


def focal_px(exif: dict[int, Any], size_px: tuple[int, int]) -> float | None:
    """Ratios to the image's width survive resizing, which values in pixels do not."""
    if equivalent_mm := exif.get(Base.FocalLengthIn35mmFilm):
        return float(equivalent_mm) / FULL_FRAME_WIDTH_MM * max(size_px)
    with suppress(KeyError, ZeroDivisionError):
        unit_mm = MM_PER_RESOLUTION_UNIT[exif[Base.FocalPlaneResolutionUnit]]
        sensor_mm = exif[Base.ExifImageWidth] / float(exif[Base.FocalPlaneXResolution]) * unit_mm
        return float(float(exif[Base.FocalLength]) / sensor_mm * size_px[0])
    return None


def read_tags(path: Path) -> Tags:
    with opened_photo(path) as photo:
        size, main, packet = photo.size, photo.getexif(), photo.info.get("xmp", b"")
        exif, gps = main.get_ifd(IFD.Exif), main.get_ifd(IFD.GPSInfo)
    xmp = {name.decode(): float(value) for name, value in XMP_NUMBER.findall(packet)}
    taken = None
    with suppress(KeyError, ValueError):
        taken = dt.datetime.strptime(exif[Base.DateTimeOriginal][:19], "%Y:%m:%d %H:%M:%S")
    return Tags(
        path=path,
        camera=f"{main.get(Base.Make)} {main.get(Base.Model)}",
        size_px=size,
        focal_px=focal_px(exif, size),
        lon_lat=position(gps),
        altitude_m=altitude_m(gps, xmp),
        pitch_deg=xmp.get("GimbalPitchDegree", xmp.get("CameraPitchDegree")),
        taken=taken,
    )
