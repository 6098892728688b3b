"""Orthorectify solved photos. Each ground pixel comes from the photo that saw it best."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import shapely

from crackgeo.core.arrays import Array, Image, Mask, Points
from crackgeo.core.fields import GroundField
from crackgeo.core.photo_files import read_photo
from crackgeo.core.pictures import Picture, warp
from crackgeo.core.tiles import Grid, Tile
from crackgeo.photogrammetry.shots import Shot

MAX_PHOTOS_PER_TILE = 200
PHOTOS_IN_MEMORY = 8
UNSEEN = 1e6  # the cost of a place that a photo does not show
MAX_COST = 100.0  # a pixel that is interpolated from an unseen place costs more, and is not used
MAX_PHOTO_NUMBER = 255
HIDDEN_COST = 4  # times a clear sight's: it is used only where no other photo sees the ground
SIGHT_STEPS = np.geomspace(0.01, 0.7, 10)  # shares of the way from the ground to the camera


@dataclass(frozen=True)
class Flight:
    """Solved photos as a `Source`, with the terrain that they are projected onto."""

    shots: list[Shot]
    gains: Array  # (shot, colour), which even out the exposures
    terrain: GroundField
    grid: Grid
    footprint: shapely.Geometry

    def draw(self, tiles: Iterable[Tile], placement: GroundField) -> Iterator[Picture]:
        read = lru_cache(maxsize=PHOTOS_IN_MEMORY)(read_photo)
        for tile in tiles:
            xy_m = tile.lattice()
            xy_m += placement(xy_m)
            yield self.compose(tile, np.dstack([xy_m, self.terrain(xy_m)]), read)

    def is_hidden(self, shot: Shot, xyz_m: Array) -> Mask:
        """Mark the points (m, n, 3) whose line of sight to the camera passes under the terrain."""
        sight_m = xyz_m + SIGHT_STEPS[:, None, None, None] * (shot.centre_m - xyz_m)
        return np.asarray((self.terrain(sight_m[..., :2])[..., 0] > sight_m[..., 2]).any(axis=0))

    def choose_photos(self, xyz_m: Array) -> dict[int, tuple[Points, Array]]:
        """Find the photos that are the cheapest at any of the points (m, n, 3).

        Returns, by each one's number, where the points fall in it and what they cost there.
        """
        flown = shapely.contains_xy(self.footprint, xyz_m[..., 0], xyz_m[..., 1])
        centres = np.array([shot.centre_m for shot in self.shots])
        nearest = np.linalg.norm(centres - xyz_m.mean(axis=(0, 1)), axis=1).argsort()
        candidates, least_cost = {}, np.where(flown, UNSEEN, 0)
        for number in nearest[:MAX_PHOTOS_PER_TILE].tolist():
            shot = self.shots[number]
            cost = shot.pixel_m(xyz_m)
            if (cost > 1.02 * least_cost).all():
                continue
            col_row = shot.project(xyz_m)
            inside = shot.shows(col_row) & flown
            if not inside.any():
                continue
            cost = np.where(self.is_hidden(shot, xyz_m), HIDDEN_COST * cost, cost)
            cost = np.where(inside, cost, UNSEEN)
            candidates[number] = np.nan_to_num(col_row), cost
            least_cost = np.minimum(least_cost, cost)
        return {
            number: (col_row, cost)
            for number, (col_row, cost) in sorted(candidates.items())
            if (cost == least_cost)[least_cost < UNSEEN].any()
        }

    def compose(self, tile: Tile, xyz_m: Array, read: Callable[[Path, float], Image]) -> Picture:
        """Draw a tile whose lattice lies at `xyz_m`, taking each pixel from its cheapest photo."""
        picture = Picture.empty(tile)
        least_cost = np.full((tile.rows, tile.cols), MAX_COST, np.float32)
        for number, (col_row, cost) in self.choose_photos(xyz_m).items():
            shot, cost = self.shots[number], tile.fill(cost)
            is_better = cost < least_cost
            left, top, cols, rows = cv2.boundingRect(is_better.view(np.uint8))
            if not cols:
                continue
            part = np.s_[top : top + rows, left : left + cols]
            pixels = read(shot.path, max(1.0, tile.gsd_m / self.grid.gsd_m))
            scale = pixels.shape[1] / shot.size_px[0]
            drawn = warp(pixels, tile.fill((col_row + 0.5) * scale - 0.5)[part])
            levels = (np.arange(256)[:, None] * self.gains[number]).round().clip(0, 255)
            evened = cv2.LUT(drawn, levels.astype(np.uint8)[None])
            cv2.copyTo(evened, is_better.view(np.uint8)[part], picture.rgb[part])
            photo_number = number % MAX_PHOTO_NUMBER + 1
            np.copyto(picture.photo_numbers, photo_number, where=is_better)
            picture.photos[photo_number] = shot.path.name
            np.minimum(least_cost, cost, out=least_cost)
        return picture
