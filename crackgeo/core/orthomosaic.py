"""Read a georeferenced raster as a survey, whatever its CRS, bands, bit depth and border."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from crackgeo.core.arrays import Array, Image, Mask, Points
from crackgeo.core.errors import InputError
from crackgeo.core.fields import GroundField
from crackgeo.core.files import read_text, require_utf8_name
from crackgeo.core.frames import utm_zone
from crackgeo.core.pictures import NO_PHOTO, NODATA_GREY, SHRINK_FROM, Picture, warp
from crackgeo.core.tiles import Grid, Tile

ONLY_PHOTO = 1  # the photo number of every pixel that a user's orthomosaic has data for
KERNEL_PX = 3
GDAL_SHRINKS_FROM = 5  # it is slower than OpenCV, but uses overviews and little memory
BORDER_LEVELS = 3  # JPEG leaves a plain border this uneven
MIN_BORDER_PX = 25
RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


@contextmanager
def open_raster(path: Path) -> Iterator[rasterio.DatasetReader]:
    """Open a raster. Whatever GDAL raises while it is open becomes an `InputError`."""
    require_utf8_name(path)
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            raster = rasterio.open(path)
        with raster:
            yield raster
    except RasterioError as error:
        raise InputError(
            f"{path} is damaged, cut short or not a raster ({error.__cause__ or error}). "
            "Copy or export it again as a GeoTIFF."
        ) from error


def crs_of(raster: rasterio.DatasetReader) -> CRS:
    """Return the raster's horizontal CRS, or that of the .prj file beside it."""
    crs = CRS(raster.crs.to_wkt()).to_2d() if raster.crs else None
    if crs is None and (beside := Path(raster.name).with_suffix(".prj")).exists():
        with suppress(CRSError):
            crs = CRS(read_text(beside)).to_2d()
    if crs is None or crs.is_engineering or raster.transform.is_identity:
        raise InputError(
            f"{raster.name} has no coordinate system, so its cracks have no place or length. "
            "Export it as a GeoTIFF with one."
        )
    return crs


def pixels_to(raster: rasterio.DatasetReader, col_row: Points, crs: CRS | str) -> Points:
    """Convert the raster's columns and rows (n, 2), counted from its corner, to `crs`."""
    to_crs = Transformer.from_crs(crs_of(raster), crs, always_xy=True)
    return np.column_stack(to_crs.transform(*(raster.transform @ tuple(col_row.T))))


def natural_crs(path: Path) -> str:
    """Return the raster's CRS if a metre in it is a metre on the ground, else its UTM zone."""
    with open_raster(path) as raster:
        crs = crs_of(raster)
        steps = np.array([(0, 0), (100, 0), (0, 100)]) + np.divide(raster.shape[::-1], 2)
        own, lon_lat = pixels_to(raster, steps, crs), pixels_to(raster, steps, "EPSG:4326")
    geod = CRS("EPSG:4326").get_geod()
    assert geod is not None
    true_m = np.array([geod.line_length(*lon_lat[[0, end]].T) for end in (1, 2)])
    if np.allclose(np.linalg.norm(own[1:] - own[0], axis=1), true_m, rtol=0.002, atol=0):
        return crs.to_string()
    if not np.isfinite(true_m).all():
        raise InputError(f"{path} lies outside its own coordinate system. Assign the right one.")
    return utm_zone(*lon_lat[0])


def colour_bands(raster: rasterio.DatasetReader) -> list[int]:
    """Return the numbers of the red, green and blue bands. A grey band serves as all three."""
    kinds = list(raster.colorinterp)
    if ColorInterp.palette in kinds:
        raise InputError(f"{raster.name} has indexed colours. Export it as RGB.")
    names = [(name or "").lower() for name in raster.descriptions]
    if all(colour.name in names for colour in RGB):
        return [names.index(colour.name) + 1 for colour in RGB]
    if all(colour in kinds for colour in RGB):
        return [kinds.index(colour) + 1 for colour in RGB]
    return [1, 2, 3] if raster.count >= 3 else [1, 1, 1]


def white_level(raster: rasterio.DatasetReader, bands: list[int]) -> float:
    """Return the stored value to show as white.

    The whole survey has one scaling, so that the same ground looks the same in every patch.
    """
    if raster.dtypes[0] == "uint8":
        return 255.0
    sample = raster.read(bands, out_shape=(3, 512, 512), masked=True).compressed()
    sample = sample[np.isfinite(sample) & (sample > 0)]
    return 1.2 * float(np.percentile(sample, 99)) if sample.size else 1.0


def undeclared_border(raster: rasterio.DatasetReader, bands: list[int]) -> int | None:
    """Return 0 or 255 if much of the rim is plain black or white, and no mask says so."""
    if MaskFlags.all_valid not in raster.mask_flag_enums[0] and raster.nodata is None:
        return None
    side = min(256, *raster.shape)
    starts = (np.linspace(0, length - side, 3).astype(int) for length in raster.shape[::-1])
    windows = [Window(*corner, side, side) for corner in product(*starts)]
    del windows[len(windows) // 2]  # the middle one of the nine
    rim = np.stack([raster.read(bands, window=window) for window in windows])
    for level in (0, 255) if rim.dtype == np.uint8 else (0,):
        if (rim == level).all(axis=1).mean() > 0.02:
            return level
    return None


def stored_part(raster: rasterio.DatasetReader) -> shapely.Geometry:
    """Outline, in pixels, where there may be data. A sparse GeoTIFF stores no empty block."""
    blocks = [window for _, window in raster.block_windows(1)] if raster.driver == "GTiff" else []
    rows, cols = raster.block_shapes[0]
    stored = [
        shapely.box(w.col_off, w.row_off, w.col_off + w.width, w.row_off + w.height)
        for w in blocks
        if raster.get_tag_item(f"BLOCK_OFFSET_{w.col_off // cols}_{w.row_off // rows}", "TIFF", 1)
    ]
    whole = shapely.box(0, 0, raster.width, raster.height)
    return shapely.coverage_union_all(stored) if 0 < len(stored) < len(blocks) / 2 else whole


def border_mask(rgb: Image, level: int) -> Mask:
    """Mark the pixels that have the border's grey `level` and join a broad stretch of it."""
    plain = cv2.inRange(rgb, (level - BORDER_LEVELS,) * 3, (level + BORDER_LEVELS,) * 3)
    broad = cv2.erode(plain, np.ones((MIN_BORDER_PX, MIN_BORDER_PX), np.uint8)) > 0
    if not broad.any():
        return broad
    count, parts = cv2.connectedComponents(plain)
    is_border = np.bincount(parts[broad], minlength=count) > 0
    border = is_border.take(parts.astype(int)).view(np.uint8)
    return cv2.dilate(border, np.ones((5, 5), np.uint8)) > 0


def warp_onto(tile: Tile, stored: Picture, col_row: Array) -> Picture:
    """Resample `stored` onto a tile, whose lattice lies at `col_row` in the stored pixels.

    Where the two sets of pixels coincide they are copied, which is quicker and does not blur.
    """
    offsets = col_row - tile.to_pixels(tile.lattice())
    left, top = corner = offsets[0, 0].round().astype(int)
    part = np.s_[top : top + tile.rows, left : left + tile.cols]
    is_whole_shift = np.abs(offsets - corner).max() < 0.01
    if is_whole_shift and stored.photo_numbers[part].shape == (tile.rows, tile.cols):
        return Picture(stored.rgb[part], stored.photo_numbers[part])
    mapping = tile.fill(col_row)
    numbers = warp(stored.photo_numbers, mapping, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
    return Picture(warp(stored.rgb, mapping), numbers)


@dataclass(frozen=True)
class Orthomosaic:
    """A raster as a `Source`. Its `grid` and `footprint` are in `site_crs`."""

    path: Path
    site_crs: str
    grid: Grid
    footprint: shapely.Geometry
    bands: list[int]  # red, green and blue
    white: float  # the stored value that is shown as white
    photo_band: int | None = None  # in our own imagery, the band of photo numbers
    border: int | None = None  # the grey level of a border that no mask declares

    @classmethod
    def open(cls, path: Path, site_crs: str) -> "Orthomosaic":
        """Read what drawing needs to know about a raster, without reading all of its pixels."""
        with open_raster(path) as raster:
            stored = stored_part(raster).segmentize(max(raster.shape) / 16)
            outline = shapely.transform(stored, lambda at: pixels_to(raster, at, site_crs))
            corner, right, down = pixels_to(raster, np.array([(0, 0), (1, 0), (0, 1)]), site_crs)
            bands = colour_bands(raster)
            white, border = white_level(raster, bands), undeclared_border(raster, bands)
        if not np.isfinite(outline.bounds).all():
            raise InputError(f"{path} is far outside this site. Check its coordinate system.")
        gsd_m = float(np.sqrt(np.linalg.norm(right - corner) * np.linalg.norm(down - corner)))
        # With the raster's own corner as the origin, a north-up reference is copied, not blurred.
        grid = Grid(float(corner[0]), float(corner[1]), round(gsd_m, 9))
        return cls(path, site_crs, grid, outline, bands, white, border=border)

    def draw(self, tiles: Iterable[Tile], placement: GroundField) -> Iterator[Picture]:
        with open_raster(self.path) as raster:
            to_raster = Transformer.from_crs(self.site_crs, crs_of(raster), always_xy=True)
            for tile in tiles:
                xy_m = tile.lattice()
                xy_m += placement(xy_m)
                native = to_raster.transform(xy_m[..., 0], xy_m[..., 1])
                yield self.resample(raster, tile, np.stack(~raster.transform @ native, axis=-1))

    def read_window(
        self, raster: rasterio.DatasetReader, window: Window, shape: tuple[int, int]
    ) -> Picture | None:
        """Read a window at `shape` rows and columns, in 8 bits. Return None if it has no data."""
        if self.photo_band:
            numbers = raster.read(self.photo_band, window=window, out_shape=shape)
        else:
            numbers = (raster.dataset_mask(window=window, out_shape=shape) >= 128).view(np.uint8)
        if not numbers.any():
            return None
        bands = raster.read(
            self.bands, window=window, out_shape=(3, *shape), resampling=Resampling.average
        )
        if bands.dtype != np.uint8:
            numbers[~np.isfinite(bands).all(axis=0)] = NO_PHOTO
            scaled = np.nan_to_num(bands) * (255 / self.white)
            bands = scaled.clip(0, 255).round().astype(np.uint8)
        rgb = cv2.merge(list(bands))
        if self.border is not None:
            numbers[border_mask(rgb, self.border)] = NO_PHOTO
        return Picture(rgb, numbers)

    def resample(self, raster: rasterio.DatasetReader, tile: Tile, col_row: Array) -> Picture:
        """Draw a tile whose lattice lies at `col_row`, counted from the raster's corner."""
        low = np.floor(col_row.min(axis=(0, 1))).clip(0, raster.shape[::-1]).astype(int)
        high = np.ceil(col_row.max(axis=(0, 1))).clip(0, raster.shape[::-1]).astype(int)
        if (high <= low).any():
            return Picture.empty(tile)
        shrink = tile.gsd_m / self.grid.gsd_m
        size = np.ceil((high - low) / (shrink if shrink >= GDAL_SHRINKS_FROM else 1)).astype(int)
        stored = self.read_window(raster, Window(*low, *(high - low)), (size[1], size[0]))
        if stored is None:
            return Picture.empty(tile)
        zoom = size / (high - low)
        if SHRINK_FROM < shrink < GDAL_SHRINKS_FROM and size.min() > 2 * shrink:
            stored, zoom = stored.resized(1 / shrink), zoom / shrink
        # Interpolation would mix the border's colour into the pixels next to it.
        inner = cv2.erode(stored.photo_numbers, np.ones((KERNEL_PX, KERNEL_PX), np.uint8))
        picture = warp_onto(tile, Picture(stored.rgb, inner), (col_row - low) * zoom - 0.5)
        if not picture.valid.all():
            picture.rgb[~picture.valid] = NODATA_GREY
        return replace(picture, photos={ONLY_PHOTO: self.path.name})
