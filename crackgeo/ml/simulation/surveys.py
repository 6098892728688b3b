"""Survey a plot: as raw DJI photos with errors in their tags, or as an orthomosaic."""

import datetime as dt
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import rasterio
from PIL.ExifTags import GPS, IFD, Base
from pyproj import Transformer
from scipy.spatial.transform import Rotation

from crackgeo.core.arrays import Array, Image, Points
from crackgeo.core.pictures import warp
from crackgeo.core.tiles import Tile
from crackgeo.ml.simulation import textures
from crackgeo.ml.simulation.plot import CRS, GSD_M, SOUTH_WEST_M, Plot

PHOTO = Tile(0, 0, 1, 1440, 1080)
FOCAL_35MM = 28
FOCAL_PX = FOCAL_35MM / 36 * PHOTO.cols
BARREL = 0.02
OVERLAP = 0.7
NADIR = Rotation.from_euler("x", 180, degrees=True)  # camera to east-north-up, image top to north
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF '
    'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description '
    'xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" {}/></rdf:RDF></x:xmpmeta>'
)


def expose(image: Array, rng: np.random.Generator) -> Image:
    """Add a camera's slight blur and noise, and convert to uint8."""
    grain = 0.006 * rng.standard_normal(image.shape[:2], np.float32)[..., None]
    return textures.as_bytes(textures.blur(image, 0.5) + grain)


def write_orthomosaic(
    plot: Plot, survey: int, path: Path, gsd_m: float = GSD_M, error_m: tuple[float, float] = (0, 0)
) -> None:
    """Write one survey as a GeoTIFF, georeferenced `error_m` east and north of the truth."""
    image, zoom = plot.appearance(survey), GSD_M / gsd_m
    if zoom != 1:
        image = cv2.resize(
            image,
            None,
            fx=zoom,
            fy=zoom,
            interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC,
        )
    rows, cols = image.shape[:2]
    tile = Tile(plot.tile.west_m + error_m[0], plot.tile.north_m + error_m[1], gsd_m, cols, rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", driver="GTiff", width=cols, height=rows, count=3, dtype="uint8", crs=CRS,
        transform=tile.transform, tiled=True, photometric="RGB",
    ) as raster:  # fmt: skip
        raster.write(expose(image, np.random.default_rng([plot.seed, survey])).transpose(2, 0, 1))


def photograph(plot: Plot, ground: Array, centre_m: Array, attitude: Rotation) -> Array:
    """Cast each pixel's ray through a slightly distorting lens onto the relief."""
    on_sensor = (
        PHOTO.to_pixels(PHOTO.lattice()) + 0.5 - (PHOTO.cols / 2, PHOTO.rows / 2)
    ) / FOCAL_PX
    radius2 = (on_sensor**2).sum(axis=-1, keepdims=True)
    rays = (
        np.dstack([on_sensor * (1 + BARREL * radius2), np.ones_like(radius2)])
        @ attitude.as_matrix().T
    )
    xy_m = np.broadcast_to(centre_m[:2], on_sensor.shape)
    for _ in range(30):  # half steps, or a steep slope would throw each guess past the last
        reach = (plot.height_m(xy_m) - centre_m[2]) / rays[..., 2]
        xy_m = (xy_m + centre_m[:2] + rays[..., :2] * reach[..., None]) / 2
    image = warp(ground, PHOTO.fill(plot.tile.to_pixels(xy_m)), border=cv2.BORDER_REFLECT)
    return np.asarray(image * PHOTO.fill(1 - 0.12 * radius2[..., 0])[..., None])


def project_point(xyz_m: Array, centre_m: Array, attitude: Rotation) -> Points:
    """Return the column and row at which a camera sees a point."""
    ray = attitude.inv().apply(xyz_m - centre_m)
    on_sensor = straight = ray[:2] / ray[2]
    for _ in range(5):
        on_sensor = straight / (1 + BARREL * on_sensor @ on_sensor)
    return np.asarray(on_sensor * FOCAL_PX + (PHOTO.cols / 2, PHOTO.rows / 2))


def make_tags(gnss_m: Array, yaw_deg: float, taken: dt.datetime) -> tuple[PIL.Image.Exif, bytes]:
    """Return the EXIF and XMP that a DJI camera writes when it looks straight down."""
    lon, lat = Transformer.from_crs(CRS, "EPSG:4326", always_xy=True).transform(*gnss_m[:2])
    exif = PIL.Image.Exif()
    exif.update({Base.Make: "DJI", Base.Model: "Simulated"})
    exif.get_ifd(IFD.Exif).update(
        {
            Base.FocalLengthIn35mmFilm: FOCAL_35MM,
            Base.DateTimeOriginal: f"{taken:%Y:%m:%d %H:%M:%S}",
        }
    )
    gps = exif.get_ifd(IFD.GPSInfo)
    gps.update({GPS.GPSLatitudeRef: "N", GPS.GPSLongitudeRef: "E", GPS.GPSAltitudeRef: b"\0"})
    gps[GPS.GPSAltitude] = round(float(gnss_m[2]), 3)
    for tag, degrees in ((GPS.GPSLatitude, lat), (GPS.GPSLongitude, lon)):
        gps[tag] = (int(degrees), int(degrees * 60 % 60), round(degrees * 3600 % 60, 5))
    numbers = {
        "AbsoluteAltitude": gnss_m[2],
        "GimbalYawDegree": yaw_deg,
        "GimbalPitchDegree": -90,
        "GimbalRollDegree": 0,
    }
    return exif, XMP.format(
        " ".join(f'drone-dji:{k}="{v:+.3f}"' for k, v in numbers.items())
    ).encode()


def write_flight(
    plot: Plot,
    survey: int,
    folder: Path,
    date: dt.date,
    error_m: float = 1.5,
    control_m: Points | None = None,
) -> None:
    """Write one survey as photos, flown in strips to and fro.

    GNSS is off by about `error_m` all day, and the tags miss the drone's sway. `control_m` holds
    the ground control points to write a gcp_list.txt for.
    """
    rng, ground = np.random.default_rng([plot.seed, survey, 1]), plot.appearance(survey)
    bias_m, altitude_m = (
        rng.uniform(-error_m, error_m, 3),
        FOCAL_PX * GSD_M * rng.uniform(0.96, 1.04),
    )
    footprint_m = GSD_M * np.array([PHOTO.cols, PHOTO.rows])
    easts, norths = (
        np.linspace(
            0.56 * seen,
            side - 0.56 * seen,
            1 + int(np.ceil((side - 1.12 * seen) / seen / (1 - OVERLAP))),
        )
        for side, seen in zip(plot.size_m, footprint_m, strict=True)
    )
    stops = [
        (e, n, 180.0 * (strip % 2))
        for strip, n in enumerate(norths)
        for e in easts[:: (-1) ** strip]
    ]
    folder.mkdir(parents=True, exist_ok=True)
    marks = [CRS]
    for number, (east, north, yaw_deg) in enumerate(stops, start=1):
        xy_m = SOUTH_WEST_M + (east, north) + rng.normal(0, 0.05, 2)
        centre_m = np.append(xy_m, plot.height_m(xy_m) + altitude_m)
        sway = Rotation.from_rotvec(rng.normal(0, (0.7, 0.7, 2)), degrees=True)
        attitude = sway * Rotation.from_euler("z", -yaw_deg, degrees=True) * NADIR
        image = photograph(plot, ground, centre_m, attitude) * np.float32(rng.uniform(0.9, 1.1))
        taken = dt.datetime.combine(date, dt.time(10)) + dt.timedelta(seconds=2 * number)
        exif, xmp = make_tags(
            centre_m + bias_m + rng.normal(0, 0.02 if control_m is None else 0.3, 3), yaw_deg, taken
        )
        PIL.Image.fromarray(expose(image, rng)).save(
            folder / f"DJI_{number:04d}.JPG", quality=92, exif=exif, xmp=xmp
        )
        for name, place_m in enumerate([] if control_m is None else control_m):
            xyz_m = np.append(place_m, plot.height_m(place_m))
            col, row = project_point(xyz_m, centre_m, attitude) + rng.normal(0, 0.5, 2)
            if 0 < col < PHOTO.cols and 0 < row < PHOTO.rows:
                numbers = " ".join(f"{value:.3f}" for value in (*xyz_m, col, row))
                marks.append(f"{numbers} DJI_{number:04d}.JPG P{name}")
    if control_m is not None:
        (folder / "gcp_list.txt").write_text("\n".join(marks))
