"""What every kind of survey can do once it is opened: draw any tile of its ground."""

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
SHRINK_FROM = 1.4  # onto pixels this much larger, interpolating alone would alias


@dataclass(frozen=True)
class Picture:
    rgb: Image
    view: Array  # per pixel, 0 for no data, else the number of the photo that it came from
    photos: dict[int, str] = field(default_factory=dict)

    @classmethod
    def empty(cls, tile: Tile) -> "Picture":
        shape = (tile.rows, tile.cols)
        return cls(np.full((*shape, 3), NODATA_GREY, np.uint8), np.zeros(shape, np.uint8))

    def resized(self, zoom: float) -> "Picture":
        """About the top left corner. Pixels that draw on no data become no data."""
        rgb, inner = self.rgb, cv2.erode(self.view, np.ones((3, 3), np.uint8))
        if (whole := int(1 / zoom + 1e-6)) > 1:  # OpenCV averages far faster by a whole number
            rgb = cv2.resize(rgb, None, fx=1 / whole, fy=1 / whole, interpolation=cv2.INTER_AREA)
        rest = zoom * max(whole, 1)
        method = cv2.INTER_CUBIC if rest * SHRINK_FROM >= 1 else cv2.INTER_AREA
        rgb = cv2.resize(rgb, None, fx=rest, fy=rest, interpolation=method)
        size = rgb.shape[1::-1]
        return Picture(rgb, cv2.resize(inner, size, interpolation=cv2.INTER_NEAREST_EXACT))

    @cached_property
    def valid(self) -> Mask:
        return self.view > 0

    @cached_property
    def log_grey(self) -> Array:
        """In logarithms, shade is an offset, and a crack's contrast is the same in sun or shade."""
        table = np.log(np.arange(256, dtype=np.float32) + 8)
        return cv2.LUT(cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY), table)

    @cached_property
    def texture(self) -> Array:
        return texture(self.log_grey, self.valid)


def texture(grey: Array, valid: Mask) -> Array:
    """Detail of even strength, so that a shadow's edge or a new crack counts no more than grit."""
    detail: Array = cv2.GaussianBlur(grey, (5, 5), 1.0)
    detail -= cv2.blur(grey, (11, 11))
    strength: Array = cv2.blur(detail * detail, (13, 13))
    strength += np.float32(2e-5)
    detail /= np.sqrt(strength, out=strength)
    detail[~valid] = 0
    return detail


def texture_as_bytes(detail: Array) -> Array:
    """Scale a `texture` to the 8 bits that OpenCV's feature and flow matchers take."""
    return np.asarray((128 + 50 * detail).clip(0, 255), np.uint8)


def warp(
    image: Array, col_row: Array, method: int = cv2.INTER_CUBIC, border: int = cv2.BORDER_REPLICATE
) -> Array:
    """The image's values at `col_row` (rows, cols, 2)."""
    return cv2.remap(image, np.asarray(col_row, np.float32), None, method, borderMode=border)


def sharpness(grey: Array) -> float:
    """Fine detail over coarser detail. It falls with blur, and does not change with contrast."""
    soft, softer, softest = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 1.5, 4))
    return float(np.abs(soft - softer).mean() / (np.abs(softer - softest).mean() + 1e-6))


class Source(Protocol):
    @property
    def grid(self) -> Grid: ...

    @property
    def footprint(self) -> shapely.Geometry: ...

    def draw(self, tiles: Iterable[Tile], placement: GroundField) -> Iterator[Picture]:
        """The ground at `xy` in the site's frame lies at `xy + placement(xy)` in the survey's."""


class Placed(Protocol):
    """A survey that is already in the site's frame."""

    @property
    def grid(self) -> Grid: ...

    @property
    def footprint(self) -> shapely.Geometry: ...

    def nearest(self, tile: Tile) -> Tile:
        """The tile, moved by under a pixel so that its corner is a stored pixel's."""

    def read_resampled(self, tile: Tile) -> Picture:
        """The picture of `nearest(tile)`."""
