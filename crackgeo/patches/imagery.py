"""A survey's aligned imagery on disk: lossless GeoTIFF patches, and a VRT that joins them."""

import math
import warnings
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.enums import Resampling
from rasterio.windows import Window

from crackgeo.core.arrays import Array
from crackgeo.core.fields import GroundField
from crackgeo.core.files import write_bytes, write_text
from crackgeo.core.orthomosaic import GDAL_SHRINKS_FROM, Orthomosaic
from crackgeo.core.pictures import Picture
from crackgeo.core.tiles import PATCH_PX, Cell, Grid, Tile

BANDS = ("Red", "Green", "Blue", "Alpha", "Undefined")
RGB_BANDS, PHOTO_BAND = [1, 2, 3], 5  # the last holds each pixel's photo number
MOSAIC = "mosaic.vrt"
THUMBNAIL_PX = PATCH_PX // 8
PROFILE = {
    "driver": "GTiff", "count": len(BANDS), "dtype": "uint8", "photometric": "RGB", "alpha": "YES",
    "tiled": True, "blockxsize": 128, "blockysize": 128, "interleave": "band",
    "compress": "zstd", "zstd_level": 1, "predictor": 2,
}  # fmt: skip


def patch_name(col: int, row: int) -> str:
    return f"c{col}_r{row}.tif"


def bands_of(picture: Picture) -> Array:
    """Return the `BANDS` of a picture, as (band, rows, cols)."""
    return np.stack([*cv2.split(picture.rgb), picture.valid * np.uint8(255), picture.photo_numbers])


def write_patch(path: Path, picture: Picture, tile: Tile, crs: str) -> None:
    """Write one patch, through memory, since GDAL closes a file on a full disk as if whole."""
    with rasterio.MemoryFile() as memory:
        with memory.open(
            width=tile.cols, height=tile.rows, crs=crs, transform=tile.transform, **PROFILE
        ) as raster:
            raster.write(bands_of(picture))
            names = {f"PHOTO_{number}": name for number, name in picture.photos.items()}
            raster.update_tags(PHOTO_BAND, **names)
        write_bytes(path, memory.read())


def thumbnail(picture: Picture) -> bytes:
    """Shrink a patch for `write_overviews`, to a PNG of its colours and photo numbers."""
    small = cv2.resize(picture.rgb, (THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA)
    numbers = cv2.resize(
        picture.photo_numbers, (THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_NEAREST_EXACT
    )
    return cv2.imencode(".png", np.dstack([small, numbers]))[1].tobytes()


def write_overviews(folder: Path, thumbnails: dict[Cell, bytes]) -> None:
    """Write the mosaic's overviews, so that QGIS need not open every patch to show the site."""
    first, last = np.min(list(thumbnails), axis=0), np.max(list(thumbnails), axis=0)
    cols, rows = (last - first + 1) * THUMBNAIL_PX
    frugal = rasterio.Env(GDAL_CACHEMAX=2**25)  # or every block would stay in memory
    with frugal, warnings.catch_warnings(action="ignore"), rasterio.MemoryFile() as memory:
        with memory.open(width=cols, height=rows, sparse_ok=True, **PROFILE) as raster:
            for cell, png in thumbnails.items():
                small = np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED))
                window = Window(*((cell - first) * THUMBNAIL_PX), THUMBNAIL_PX, THUMBNAIL_PX)
                raster.write(bands_of(Picture(small[..., :3], small[..., 3])), window=window)
            raster.build_overviews(
                [n for n in (4, 16, 64) if n * 64 < max(cols, rows)], Resampling.average
            )
        write_bytes(folder / f"{MOSAIC}.ovr", memory.read())


def write_mosaic(folder: Path, grid: Grid, cells: list[Cell], crs: str) -> None:
    """Write the VRT that joins the patches `cells` of `folder` into one raster."""
    first, last = np.min(cells, axis=0), np.max(cells, axis=0)
    cols, rows = (last - first + 1) * PATCH_PX
    mosaic = Element("VRTDataset", rasterXSize=str(cols), rasterYSize=str(rows))
    SubElement(mosaic, "SRS").text = rasterio.CRS.from_user_input(crs).to_wkt()
    transform = grid.patch(*first.tolist()).transform.to_gdal()
    SubElement(mosaic, "GeoTransform").text = ", ".join(map(str, transform))
    size = {"xSize": str(PATCH_PX), "ySize": str(PATCH_PX)}
    for number, colour in enumerate(BANDS, start=1):
        band = SubElement(mosaic, "VRTRasterBand", dataType="Byte", band=str(number))
        SubElement(band, "ColorInterp").text = colour
        for cell in cells:
            left, top = (cell - first) * PATCH_PX
            patch = SubElement(band, "SimpleSource")
            SubElement(patch, "SourceFilename", relativeToVRT="1").text = patch_name(*cell)
            SubElement(patch, "SourceBand").text = str(number)
            SubElement(patch, "SrcRect", size, xOff="0", yOff="0")
            SubElement(patch, "DstRect", size, xOff=str(left), yOff=str(top))
    write_text(folder / MOSAIC, tostring(mosaic, "unicode"))


@dataclass(frozen=True)
class Imagery:
    """A survey's patches in `folder`. Later surveys are aligned to them and compared with them."""

    folder: Path
    crs: str
    grid: Grid
    footprint: shapely.Geometry

    def cells(self) -> list[Cell]:
        """List the patches that are on disk."""
        cells = self.grid.patches_over(self.footprint)
        return [cell for cell in cells if (self.folder / patch_name(*cell)).exists()]

    def read(self, tile: Tile) -> Picture:
        """Return the stored pixels of a tile that lies on this survey's own grid, untouched."""
        picture, size = Picture.empty(tile), np.array([tile.cols, tile.rows])
        corner = self.grid.first_pixel(tile)
        spans = map(range, corner // PATCH_PX, (corner + size - 1) // PATCH_PX + 1)
        # Listing the folder and parsing the CRS would take longer than reading the pixels.
        quickly = rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR")
        with quickly, warnings.catch_warnings(action="ignore"):
            for cell in product(*spans):
                if not (path := self.folder / patch_name(*cell)).exists():
                    continue
                offset = corner - np.multiply(cell, PATCH_PX)
                low, high = offset.clip(0), (offset + size).clip(max=PATCH_PX)
                window = Window(*low, *(high - low))
                with rasterio.DatasetReader(path, ["GTiff"], GEOREF_SOURCES="NONE") as raster:
                    *colours, numbers = raster.read([*RGB_BANDS, PHOTO_BAND], window=window)
                (left, top), (right, bottom) = low - offset, high - offset
                cv2.merge(colours, picture.rgb[top:bottom, left:right])
                picture.photo_numbers[top:bottom, left:right] = numbers
        return picture

    def whole(self, side_px: int) -> Tile:
        """Return a tile of the whole survey whose longer side has about `side_px` pixels."""
        bounds = self.footprint.bounds
        gsd_m = max(np.subtract(bounds[2:], bounds[:2])) / side_px
        overview_m = self.grid.gsd_m * PATCH_PX / THUMBNAIL_PX
        if gsd_m > overview_m / 2:  # the overviews are nearly as fine, and far quicker to read
            gsd_m = max(gsd_m, 1.01 * overview_m)
        return Tile.around(bounds, gsd_m)

    def nearest(self, tile: Tile) -> Tile:
        """Return the tile, moved by under a pixel so that its corner is a stored pixel's."""
        origin = self.grid.patch(0, 0)
        corner_px = np.round(origin.to_pixels(tile.corner_m) + 0.5)
        west_m, north_m = origin.to_world(corner_px - 0.5)
        return replace(tile, west_m=west_m, north_m=north_m)

    def read_resampled(self, tile: Tile) -> Picture:
        """Return the picture of `nearest(tile)`, which is far quicker to draw than `tile`'s."""
        near, shrink = self.nearest(tile), tile.gsd_m / self.grid.gsd_m
        if shrink == 1:
            return self.read(near)
        if shrink >= GDAL_SHRINKS_FROM:
            mosaic = Orthomosaic(
                self.folder / MOSAIC,
                self.crs,
                self.grid,
                self.footprint,
                RGB_BANDS,
                white=255.0,
                photo_band=PHOTO_BAND,
            )
            return next(mosaic.draw([near], GroundField.no_shift()))
        cols, rows = (math.ceil(shrink * (side + 1)) for side in (tile.cols, tile.rows))
        picture = self.read(replace(near, gsd_m=self.grid.gsd_m, cols=cols, rows=rows))
        picture, part = picture.resized(1 / shrink), np.s_[: tile.rows, : tile.cols]
        return Picture(picture.rgb[part], picture.photo_numbers[part])
