"""North-up rectangles of pixels in the site's frame. Pixel centres lie on whole numbers."""

import math
from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from affine import Affine

from crackgeo.core.arrays import Array, IntArray, Mask, Points

PATCH_PX = 1024
LATTICE_PX = 16
BATCH_SIDE = 3

Bounds = tuple[float, float, float, float]  # west, south, east, north
Cell = tuple[int, int]  # a patch's column and row


@dataclass(frozen=True)
class Tile:
    """A rectangle of square pixels, given by the outer corner of its north-western pixel.

    It has no CRS of its own, since everything of one site is in the site's CRS.
    """

    west_m: float
    north_m: float
    gsd_m: float
    cols: int
    rows: int

    @classmethod
    def around(cls, bounds_m: Bounds, gsd_m: float) -> "Tile":
        """Return the smallest tile that covers `bounds_m` from their north-western corner."""
        west, south, east, north = bounds_m
        cols, rows = math.ceil((east - west) / gsd_m), math.ceil((north - south) / gsd_m)
        return cls(west, north, gsd_m, cols, rows)

    @property
    def transform(self) -> Affine:
        return Affine(self.gsd_m, 0, self.west_m, 0, -self.gsd_m, self.north_m)

    @property
    def outline(self) -> shapely.Polygon:
        east, south = self.west_m + self.cols * self.gsd_m, self.north_m - self.rows * self.gsd_m
        return shapely.box(self.west_m, south, east, self.north_m)

    def grown(self, margin_px: int) -> "Tile":
        """Return the tile with `margin_px` more pixels on every side, or fewer if negative."""
        margin_m = margin_px * self.gsd_m
        cols, rows = self.cols + 2 * margin_px, self.rows + 2 * margin_px
        return Tile(self.west_m - margin_m, self.north_m + margin_m, self.gsd_m, cols, rows)

    @property
    def corner_m(self) -> Points:
        return np.array([self.west_m, self.north_m])

    def snapped(self, xy_m: Points, side_px: int) -> "Tile":
        """Return a square of `side_px` around a place, on this tile's own pixels."""
        west_m, north_m = self.to_world(np.round(self.to_pixels(xy_m)) - side_px // 2 - 0.5)
        return Tile(west_m, north_m, self.gsd_m, side_px, side_px)

    def trimmed(self, ground: shapely.Geometry, step_px: int) -> "Tile":
        """Return the tile without the rows and columns that miss `ground`, in whole steps.

        A tile that misses it altogether is returned whole, since a tile cannot be empty.
        """
        if (part := ground & self.outline).area == 0:
            return self
        steps = (self.to_pixels(np.reshape(part.bounds, (2, 2))) + 0.5).round(3) / step_px
        low = step_px * np.floor(steps.min(axis=0))
        cols, rows = (step_px * np.ceil(steps.max(axis=0)) - low).clip(step_px)
        west_m, north_m = self.to_world(low - 0.5)
        return Tile(west_m, north_m, self.gsd_m, int(cols), int(rows))

    def to_world(self, col_row: Points) -> Points:
        """Convert columns and rows (..., 2) to metres east and north."""
        return np.asarray(self.corner_m + (col_row + 0.5) * (self.gsd_m, -self.gsd_m), float)

    def to_pixels(self, xy_m: Points) -> Points:
        """Convert metres east and north (..., 2) to fractional columns and rows."""
        return np.asarray((xy_m - (self.west_m, self.north_m)) / (self.gsd_m, -self.gsd_m) - 0.5)

    def holds(self, xy_m: Points) -> Mask:
        """Mark the positions that lie on the tile."""
        col_row = self.to_pixels(xy_m) + 0.5
        return np.asarray(((col_row >= 0) & (col_row < (self.cols, self.rows))).all(axis=-1))

    def lattice(self) -> Points:
        """Return world positions (m, n, 2), `LATTICE_PX` apart, that reach just past the tile.

        A smooth mapping is worked out at these alone, and `fill` spreads it to every pixel.
        """
        cols = np.arange(math.ceil(self.cols / LATTICE_PX) + 2)
        rows = np.arange(math.ceil(self.rows / LATTICE_PX) + 2)
        nodes = np.stack(np.meshgrid(cols, rows), axis=-1)
        return self.to_world((nodes - 0.5) * LATTICE_PX - 0.5)

    def fill(self, on_lattice: Array) -> Array:
        """Interpolate values at the `lattice` bilinearly to every pixel, as float32."""
        full = cv2.resize(on_lattice.astype(np.float32), None, fx=LATTICE_PX, fy=LATTICE_PX)
        return full[LATTICE_PX : LATTICE_PX + self.rows, LATTICE_PX : LATTICE_PX + self.cols]


@dataclass(frozen=True)
class Grid:
    """A survey's unbounded grid of patches. Patch (0, 0) has its corner at the origin.

    Stored keys digest its repr, so its name and its fields must not change.
    """

    west_m: float
    north_m: float
    gsd_m: float

    def patch(self, col: int, row: int) -> Tile:
        side_m = PATCH_PX * self.gsd_m
        west, north = self.west_m + col * side_m, self.north_m - row * side_m
        return Tile(west, north, self.gsd_m, PATCH_PX, PATCH_PX)

    def first_pixel(self, tile: Tile) -> IntArray:
        """Return the column and row at which a tile that lies on this grid's pixels begins."""
        return self.patch(0, 0).to_pixels(tile.to_world(np.zeros(2))).round().astype(int)

    def index_of(self, xy_m: Points) -> IntArray:
        """Return the column and row of the patch that holds each position."""
        return np.floor((self.patch(0, 0).to_pixels(xy_m) + 0.5) / PATCH_PX).astype(int)

    def patches_over(self, ground: shapely.Geometry) -> list[Cell]:
        """List the patches that overlap `ground` by more than their outermost pixel."""
        if ground.is_empty:
            return []
        (left, bottom), (right, top) = self.index_of(np.reshape(ground.bounds, (2, 2)))
        cells = [(c, r) for r in range(top, bottom + 1) for c in range(left, right + 1)]
        shapely.prepare(ground)
        return [cell for cell in cells if ground.intersects(self.patch(*cell).grown(-1).outline)]


def batch_cells(cells: list[Cell]) -> list[list[Cell]]:
    """Group patches into squares, fullest first. Neighbours share photos and halos."""
    blocks = defaultdict(list)
    for col, row in cells:
        blocks[col // BATCH_SIDE, row // BATCH_SIDE].append((col, row))
    return sorted(blocks.values(), key=len, reverse=True)
