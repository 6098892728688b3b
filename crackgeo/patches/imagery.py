"""A survey's aligned imagery on disk: lossless GeoTIFF patches, and a VRT that joins them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.windows import Window

from crackgeo.files import atomically, write_text
from crackgeo.place.fields import Field
from crackgeo.place.orthomosaic import Orthomosaic
from crackgeo.place.source import Picture
from crackgeo.place.tiles import PATCH_PX, Grid, Tile

BANDS = ("Red", "Green", "Blue", "Alpha", "Undefined")  # the last says which photo a pixel is from
MOSAIC = "mosaic.vrt"


def patch_name(col: int, row: int) -> str:
    return f"c{col}_r{row}.tif"


def write_patch(path: Path, picture: Picture, tile: Tile, crs: str) -> None:
    with atomically(path) as draft, rasterio.open(
        draft, "w", driver="GTiff", width=tile.cols, height=tile.rows, count=len(BANDS),
        dtype="uint8", crs=crs, transform=tile.transform, photometric="RGB", alpha="YES",
        tiled=True, blockxsize=128, blockysize=128, interleave="band",
        compress="zstd", zstd_level=1, predictor=2,
    ) as raster:  # fmt: skip
        alpha = picture.valid * np.uint8(255)
        raster.write(np.stack([*cv2.split(picture.rgb), alpha, picture.view]))
        raster.update_tags(5, **{f"PHOTO_{n}": name for n, name in picture.photos.items()})


def write_mosaic(folder: Path, grid: Grid, cells: list[tuple[int, int]], crs: str) -> None:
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
    """Reads like any other survey, so later surveys are aligned to it and look back at it."""

    folder: Path
    crs: str
    grid: Grid
    footprint: shapely.Geometry

    def cells(self) -> list[tuple[int, int]]:
        cells = self.grid.patches_over(self.footprint)
        return [cell for cell in cells if (self.folder / patch_name(*cell)).exists()]

    def read(self, tile: Tile) -> Picture:
        """The stored pixels, untouched. `tile` lies on this survey's own grid."""
        picture = Picture.empty(tile)
        for cell in self.grid.patches_over(tile.outline):
            if not (path := self.folder / patch_name(*cell)).exists():
                continue
            offset = (
                self.grid.patch(*cell).to_pixels(tile.to_world(np.zeros(2))).round().astype(int)
            )
            low, high = offset.clip(0), (offset + (tile.cols, tile.rows)).clip(max=PATCH_PX)
            with rasterio.open(path, driver="GTiff") as raster:
                *colours, view = raster.read([1, 2, 3, 5], window=Window(*low, *(high - low)))
            (left, top), (right, bottom) = low - offset, high - offset
            picture.rgb[top:bottom, left:right] = cv2.merge(colours)
            picture.view[top:bottom, left:right] = view
        return picture

    def draw(self, tiles: Iterable[Tile], placement: Field) -> Iterator[Picture]:
        path = self.folder / MOSAIC
        mosaic = Orthomosaic(path, self.crs, self.grid, self.footprint, [1, 2, 3], 255.0, 5)
        return mosaic.draw(tiles, placement)
