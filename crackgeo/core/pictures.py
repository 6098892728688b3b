"""Pictures of the ground, and the protocols of the surveys that draw them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np
import shapely

from crackgeo.core.arrays import Array, Image, Mask
from crackgeo.core.fields import GroundField
from crackgeo.core.tiles import Grid, Tile

NODATA_GREY = 114
NO_PHOTO = 0  # the photo number of a pixel that has no data
NOISE_POWER = 2e-5  # of detail in `log_grey`. Anything fainter is not amplified
SHRINK_FROM = 1.4  # onto pixels this much larger, interpolating alone would alias


@dataclass(frozen=True)
class Picture:
    """The pixels of one tile of a survey. Those without data are `NODATA_GREY`."""

    rgb: Image
    photo_numbers: Array  # (rows, cols) uint8: the photo that each pixel is from, or `NO_PHOTO`
    photos: dict[int, str] = field(default_factory=dict)  # file names, by photo number

    @classmethod
    def empty(cls, tile: Tile) -> "Picture":
        shape = (tile.rows, tile.cols)
        return cls(np.full((*shape, 3), NODATA_GREY, np.uint8), np.full(shape, NO_PHOTO, np.uint8))

    def resized(self, zoom: float) -> "Picture":
        """Scale the picture about its top left corner. Pixels that draw on no data have none."""
        rgb, inner = self.rgb, cv2.erode(self.photo_numbers, np.ones((3, 3), np.uint8))
        if (whole := int(1 / zoom + 1e-6)) > 1:  # OpenCV averages far faster by a whole number
            rgb = cv2.resize(rgb, None, fx=1 / whole, fy=1 / whole, interpolation=cv2.INTER_AREA)
        rest = zoom * max(whole, 1)
        method = cv2.INTER_CUBIC if rest * SHRINK_FROM >= 1 else cv2.INTER_AREA
        rgb = cv2.resize(rgb, None, fx=rest, fy=rest, interpolation=method)
        size = rgb.shape[1::-1]
        return Picture(rgb, cv2.resize(inner, size, interpolation=cv2.INTER_NEAREST_EXACT))

    @cached_property
    def valid(self) -> Mask:
        return np.asarray(self.photo_numbers != NO_PHOTO)

    @cached_property
    def log_grey(self) -> Array:
        """Brightness in logarithms, in which a crack's contrast is the same in sun or shade."""
        table = np.log(np.arange(256, dtype=np.float32) + 8)
        return cv2.LUT(cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY), table)

    @cached_property
    def texture(self) -> Array:
        return texture(self.log_grey, self.valid)


def local_detail(grey: Array) -> tuple[Array, Array]:
    """Return the detail of a float32 image, a few pixels in size, and its local mean square."""
    detail: Array = cv2.GaussianBlur(grey, (5, 5), 1.0)
    detail -= cv2.blur(grey, (11, 11))
    return detail, cv2.blur(detail * detail, (13, 13))


def texture(grey: Array, valid: Mask) -> Array:
    """Return the detail of `log_grey` at an even strength, and 0 where it is not `valid`.

    In matching, a shadow's edge or a new crack then counts no more than grit does.
    """
    detail, power = local_detail(grey)
    power += np.float32(NOISE_POWER)
    detail /= np.sqrt(power, out=power)
    detail[~valid] = 0
    return detail


def texture_as_bytes(detail: Array) -> Array:
    """Scale a `texture` to the 8 bits that OpenCV's feature and flow matchers take."""
    return np.asarray((128 + 50 * detail).clip(0, 255), np.uint8)


def warp(
    image: Array, col_row: Array, method: int = cv2.INTER_CUBIC, border: int = cv2.BORDER_REPLICATE
) -> Array:
    """Return the image's values at the columns and rows `col_row` (rows, cols, 2)."""
    return cv2.remap(image, np.asarray(col_row, np.float32), None, method, borderMode=border)


def sharpness(grey: Array) -> float:
    """Return fine detail over coarser detail, which falls with blur but not with contrast."""
    soft, softer, softest = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 1.5, 4))
    return float(np.abs(soft - softer).mean() / (np.abs(softer - softest).mean() + 1e-6))


class Source(Protocol):
    """An opened survey in its own frame, which can draw any tile of its ground."""

    @property
    def grid(self) -> Grid: ...

    @property
    def footprint(self) -> shapely.Geometry: ...

    def draw(self, tiles: Iterable[Tile], placement: GroundField) -> Iterator[Picture]:
        """Yield a picture of each tile of the site's frame.

        The ground at `xy` in the site's frame lies at `xy + placement(xy)` in the survey's.
        """


class Placed(Protocol):
    """A survey that is already in the site's frame."""

    @property
    def grid(self) -> Grid: ...

    @property
    def footprint(self) -> shapely.Geometry: ...

    def nearest(self, tile: Tile) -> Tile:
        """Return the tile, moved by under a pixel so that its corner is a stored pixel's."""

    def read_resampled(self, tile: Tile) -> Picture:
        """Return the picture of `nearest(tile)`, at whatever pixel size the tile has."""
