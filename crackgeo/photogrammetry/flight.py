"""Solved photos as a survey. Each ground pixel comes from the photo that saw it best."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import shapely

from crackgeo.core.arrays import Array, Image, Mask
from crackgeo.core.fields import GroundField
from crackgeo.core.pictures import Picture, warp
from crackgeo.core.tiles import Grid, Tile
from crackgeo.photogrammetry.shots import Shot, read_photo

MAX_VIEWS_PER_TILE = 200
PHOTOS_IN_MEMORY = 8
UNSEEN = 1e6
HIDDEN_COST = 4  # times a clear view's: it is used only where no other photo sees the ground
SIGHT_STEPS = np.geomspace(0.01, 0.7, 10)  # shares of the way from the ground to the camera


@dataclass(frozen=True)
class Flight:
    shots: list[Shot]
    gains: Array
    terrain: GroundField
    grid: Grid
    footprint: shapely.Geometry

    def draw(self, tiles: Iterable[Tile], placement: GroundField) -> Iterator[Picture]:
        photo = lru_cache(maxsize=PHOTOS_IN_MEMORY)(read_photo)
        for tile in tiles:
            xy_m = tile.lattice()
            xy_m += placement(xy_m)
            yield self.compose(tile, np.dstack([xy_m, self.terrain(xy_m)]), photo)

    def hidden(self, shot: Shot, xyz_m: Array) -> Mask:
        sight_m = xyz_m + SIGHT_STEPS[:, None, None, None] * (shot.centre_m - xyz_m)
        return np.asarray((self.terrain(sight_m[..., :2])[..., 0] > sight_m[..., 2]).any(axis=0))

    def views_of(self, xyz_m: Array) -> dict[int, tuple[Array, Array]]:
        """For each photo that is best somewhere: where the points fall in it, and at what cost."""
        flown = shapely.contains_xy(self.footprint, xyz_m[..., 0], xyz_m[..., 1])
        centres = np.array([shot.centre_m for shot in self.shots])
        nearest = np.linalg.norm(centres - xyz_m.mean(axis=(0, 1)), axis=1).argsort()
        views, least = {}, np.where(flown, UNSEEN, 0)
        for number in nearest[:MAX_VIEWS_PER_TILE].tolist():
            shot = self.shots[number]
            cost = shot.pixel_m(xyz_m)
            if (cost > 1.02 * least).all() or not (
                inside := shot.shows(col_row := shot.project(xyz_m)) & flown
            ).any():
                continue
            cost = np.where(
                inside, cost * np.where(self.hidden(shot, xyz_m), HIDDEN_COST, 1), UNSEEN
            )
            views[number], least = (np.nan_to_num(col_row), cost), np.minimum(least, cost)
        return {n: v for n, v in sorted(views.items()) if (v[1] == least)[least < UNSEEN].any()}

    def compose(self, tile: Tile, xyz_m: Array, photo: Callable[[Path, float], Image]) -> Picture:
        picture, views = Picture.empty(tile), self.views_of(xyz_m)
        least = np.full(picture.view.shape, 100.0, np.float32)
        for number, (col_row, cost) in views.items():
            cost = tile.fill(cost)
            better = (cost < least).view(np.uint8)
            left, top, cols, rows = cv2.boundingRect(better)
            if not cols:
                continue
            part = np.s_[top : top + rows, left : left + cols]
            pixels = photo(self.shots[number].path, max(1.0, tile.gsd_m / self.grid.gsd_m))
            scale = pixels.shape[1] / self.shots[number].size_px[0]
            seen = warp(pixels, tile.fill((col_row + 0.5) * scale - 0.5)[part])
            evening = (np.arange(256)[:, None] * self.gains[number]).round().clip(0, 255)
            cv2.copyTo(
                cv2.LUT(seen, evening.astype(np.uint8)[None]), better[part], picture.rgb[part]
            )
            np.copyto(picture.view, number % 255 + 1, where=better.view(bool))
            picture.photos[number % 255 + 1] = self.shots[number].path.name
            np.minimum(least, cost, out=least)
        return picture
