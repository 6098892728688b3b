"""What a photo's EXIF and XMP tags say. All of it is a first guess for the pose solver."""

import datetime as dt
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from PIL.ExifTags import GPS, IFD, Base

from crackgeo.core.photo_files import open_photo

XMP_NUMBER = re.compile(rb':(\w{1,40})(?:="|>)\s*([-+]?\d{1,20}(?:\.\d*)?)\s*["<]')
DEWARP_DATA = re.compile(rb'DewarpData(?:="|>)[^;"<]*;([-+\d.,e ]+)')
MAX_TAG_BYTES = 1_000_000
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
    error_m: tuple[float, float] | None = None  # across and up, where the position is RTK's
    calibration: tuple[float, ...] | None = None  # fx, fy, cx, cy, k1, k2, p1, p2, k3
    has_track: bool = False

    @property
    def view(self) -> str | None:
        """Only a drone has a gimbal, and a vehicle's camera records its direction of travel."""
        return "drone" if self.pitch_deg is not None else "ground" if self.has_track else None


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
    below_sea = gps.get(GPS.GPSAltitudeRef) in (1, b"\x01", "0x01")
    return (-height if below_sea else height) if height < 1e5 else None


def focal_px(exif: dict[int, Any], size_px: tuple[int, int]) -> float | None:
    """Ratios to the image's width survive resizing, which values in pixels do not."""
    if equivalent_mm := float(exif.get(Base.FocalLengthIn35mmFilm, 0)):
        return equivalent_mm / FULL_FRAME_WIDTH_MM * max(size_px)
    with suppress(KeyError, TypeError, ZeroDivisionError):
        unit_mm = MM_PER_RESOLUTION_UNIT[exif[Base.FocalPlaneResolutionUnit]]
        sensor_mm = exif[Base.ExifImageWidth] / float(exif[Base.FocalPlaneXResolution]) * unit_mm
        return float(float(exif[Base.FocalLength]) / sensor_mm * size_px[0])
    return None


def calibration(
    packet: bytes, xmp: dict[str, float], size_px: tuple[int, int]
) -> tuple[float, ...] | None:
    """DJI's DewarpData, which keeps the sensor's pixels when a photo is resized."""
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


def if_rtk(across_m: float, up_m: float) -> tuple[float, float] | None:
    """Receivers flatter themselves, and a shutter's lag adds to their error."""
    return (max(across_m, 0.02), max(up_m, 0.04)) if 0 < across_m < 0.3 else None


def gdal_tags(path: Path) -> dict[str, Any]:
    """A TIFF that GDAL wrote keeps its EXIF as text, with numbers in brackets."""
    with rasterio.open(path) as raster:
        texts = raster.tags()
    tags: dict[str, Any] = {}
    for name, text in texts.items():
        numbers = [float(number) for number in re.findall(r"\((-?\d+\.?\d*)\)", text)]
        tags[name.removeprefix("EXIF_")] = numbers[0] if len(numbers) == 1 else numbers or text
    return tags


def read_tags(path: Path) -> Tags:
    with open_photo(path) as photo:
        size, main, packet = photo.size, photo.getexif(), photo.info.get("xmp", b"")
        exif, gps = dict(main) | main.get_ifd(IFD.Exif), main.get_ifd(IFD.GPSInfo)
        if photo.format == "TIFF" and not gps:
            named = gdal_tags(path)
            exif, gps = (
                {int(t): named[t.name] for t in kind if t.name in named} for kind in (Base, GPS)
            )
        packet = (packet.encode() if isinstance(packet, str) else packet)[:MAX_TAG_BYTES]
        xmp = {name.decode(): float(value) for name, value in XMP_NUMBER.findall(packet)}
        focal, altitude = focal_px(exif, size), altitude_m(gps, xmp)
    taken = None
    with suppress(KeyError, ValueError, TypeError):
        taken = dt.datetime.strptime(exif[Base.DateTimeOriginal][:19], "%Y:%m:%d %H:%M:%S")
    return Tags(
        path=path,
        camera=f"{exif.get(Base.Make)} {exif.get(Base.Model)}",
        size_px=size,
        focal_px=focal,
        lon_lat=position(gps),
        altitude_m=altitude,
        pitch_deg=xmp.get("GimbalPitchDegree", xmp.get("CameraPitchDegree")),
        taken=taken,
        error_m=if_rtk(
            max(xmp.get("RtkStdLon", 0), xmp.get("RtkStdLat", 0)), xmp.get("RtkStdHgt", 0)
        ),
        calibration=calibration(packet, xmp, size),
        has_track=GPS.GPSTrack in gps,
    )
