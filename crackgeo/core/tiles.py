"""North-up rectangles of pixels in the site's frame. Pixel centres lie on whole numbers."""

import math
from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from affine import Affine

from crackgeo.core.arrays import Array, Points

PATCH_PX = 1024
LATTICE_PX = 16
BATCH_SIDE = 3

Bounds = tuple[float, float, float, float]
Cell = tuple[int, int]  # a patch's column and row


@dataclass(frozen=True)
class Tile:
    west_m: float
    north_m: float
    gsd_m: float
    cols: int
    rows: int

    @classmethod
    def around(cls, bounds_m: Bounds, gsd_m: float) -> "Tile":
        west, south, east, north = bounds_m
        return cls(
            west, north, gsd_m, *(math.ceil(s / gsd_m) for s in (east - west, north - south))
        )

    @property
    def transform(self) -> Affine:
        return Affine(self.gsd_m, 0, self.west_m, 0, -self.gsd_m, self.north_m)

    @property
    def outline(self) -> shapely.Polygon:
        east, south = self.west_m + self.cols * self.gsd_m, self.north_m - self.rows * self.gsd_m
        return shapely.box(self.west_m, south, east, self.north_m)

    def grown(self, margin_px: int) -> "Tile":
        margin_m = margin_px * self.gsd_m
        cols, rows = self.cols + 2 * margin_px, self.rows + 2 * margin_px
        return Tile(self.west_m - margin_m, self.north_m + margin_m, self.gsd_m, cols, rows)

    @property
    def corner_m(self) -> Points:
        return np.array([self.west_m, self.north_m])

    def snapped(self, xy_m: Points, side_px: int) -> "Tile":
        """A square about a place, on this tile's own pixels."""
        west_m, north_m = self.to_world(np.round(self.to_pixels(xy_m)) - side_px // 2 - 0.5)
        return Tile(west_m, north_m, self.gsd_m, side_px, side_px)

    def trimmed(self, ground: shapely.Geometry, step_px: int) -> "Tile":
        """Without the rows and columns that miss `ground`, taken off in whole steps."""
        if (part := ground & self.outline).area == 0:
            return self
        steps = (self.to_pixels(np.reshape(part.bounds, (2, 2))) + 0.5).round(3) / step_px
        low = step_px * np.floor(steps.min(axis=0))
        cols, rows = (step_px * np.ceil(steps.max(axis=0)) - low).clip(step_px)
        west_m, north_m = self.to_world(low - 0.5)
        return Tile(west_m, north_m, self.gsd_m, int(cols), int(rows))

    def to_world(self, col_row: Points) -> Points:
        return np.asarray(self.corner_m + (col_row + 0.5) * (self.gsd_m, -self.gsd_m), float)

    def to_pixels(self, xy_m: Points) -> Points:
        return np.asarray((xy_m - (self.west_m, self.north_m)) / (self.gsd_m, -self.gsd_m) - 0.5)

    def holds(self, xy_m: Points) -> Array:
        col_row = self.to_pixels(xy_m) + 0.5
        return np.asarray(((col_row >= 0) & (col_row < (self.cols, self.rows))).all(axis=-1))

    def lattice(self) -> Points:
        """World positions at which to work out a smooth mapping, for `fill` to spread."""
        cols, rows = (np.arange(-(-side // LATTICE_PX) + 2) for side in (self.cols, self.rows))
        return self.to_world((np.stack(np.meshgrid(cols, rows), axis=-1) - 0.5) * LATTICE_PX - 0.5)

    def fill(self, on_lattice: Array) -> Array:
        full = cv2.resize(on_lattice.astype(np.float32), None, fx=LATTICE_PX, fy=LATTICE_PX)
        return full[LATTICE_PX : LATTICE_PX + self.rows, LATTICE_PX : LATTICE_PX + self.cols]


@dataclass(frozen=True)
class Grid:
    """A survey's unbounded lattice of patches. Patch (0, 0) has its corner at the origin."""

    west_m: float
    north_m: float
    gsd_m: float

    def patch(self, col: int, row: int) -> Tile:
        side_m = PATCH_PX * self.gsd_m
        west, north = self.west_m + col * side_m, self.north_m - row * side_m
        return Tile(west, north, self.gsd_m, PATCH_PX, PATCH_PX)

    def first_pixel(self, tile: Tile) -> Array:
        """The column and row of a tile that lies on this grid's pixels."""
        return self.patch(0, 0).to_pixels(tile.to_world(np.zeros(2))).round().astype(int)

    def index_of(self, xy_m: Points) -> Array:
        return np.floor((self.patch(0, 0).to_pixels(xy_m) + 0.5) / PATCH_PX).astype(int)

    def patches_over(self, ground: shapely.Geometry) -> list[Cell]:
        if ground.is_empty:
            return []
        (left, bottom), (right, top) = self.index_of(np.reshape(ground.bounds, (2, 2)))
        cells = [(c, r) for r in range(top, bottom + 1) for c in range(left, right + 1)]
        shapely.prepare(ground)
        return [cell for cell in cells if ground.intersects(self.patch(*cell).grown(-1).outline)]


def batch_cells(cells: list[Cell]) -> list[list[Cell]]:
    """Neighbouring patches share photos and halos, so they go to one worker together."""
    blocks = defaultdict(list)
    for col, row in cells:
        blocks[col // BATCH_SIDE, row // BATCH_SIDE].append((col, row))
    return sorted(blocks.values(), key=len, reverse=True)
