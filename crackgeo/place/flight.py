"""A folder of raw photos as a survey. Each ground pixel comes from the photo that saw it best."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import shapely
from pyproj import Transformer

from crackgeo.arrays import Array, Image
from crackgeo.catalog.photo_tags import Tags, read_tags
from crackgeo.errors import InputError
from crackgeo.photo_files import opened_photo
from crackgeo.place import terrain
from crackgeo.place.fields import Field
from crackgeo.place.poses import Shot, Solution, solve
from crackgeo.place.source import Picture, warp
from crackgeo.place.tiles import Grid, Tile

LEAST_PHOTOS = 3
MOST_VIEWS_PER_TILE = 200
EDGE_PX = 24
THUMBNAIL_PX = 160
UNSEEN = 1e6


def read_photo(path: Path, shrink: float = 1) -> Image:
    """Pixels as stored, since lenses are solved that way. JPEG decodes faster when shrunk."""
    with opened_photo(path) as photo:
        photo.draft("RGB", (int(photo.width / shrink), int(photo.height / shrink)))
        return np.asarray(photo.convert("RGB"))


def usable_photos(paths: Iterable[Path], folder: Path) -> list[Tags]:
    tagged, unreadable = [], 0
    for path in paths:
        try:
            tagged.append(read_tags(path))
        except InputError:
            unreadable += 1
    located = [tags for tags in tagged if tags.lon_lat and tags.altitude_m is not None]
    if len(located) < LEAST_PHOTOS:
        raise InputError(
            f"{folder} has {len(located)} photos with a GPS position ({len(tagged) - len(located)} "
            f"without, {unreadable} unreadable), and a flight needs {LEAST_PHOTOS}. Copy the "
            "originals from the card, or deliver an orthomosaic. For single photos, use "
            "'crackgeo detect'."
        )
    return located


def thumbnail(path: Path) -> Array | None:
    try:
        return cv2.resize(read_photo(path, 8), (THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA)
    except InputError:
        return None


def exposure_gains(solution: Solution, thumbnails: list[Array]) -> Array:
    """Per photo and colour, the gain that makes the points they share equally bright."""
    levels = []
    for shot, seen, small in zip(solution.shots, solution.sightings, thumbnails, strict=True):
        share = np.nan_to_num(shot.project(solution.points_m[seen])) / shot.size_px
        cols, rows = (share * THUMBNAIL_PX).astype(int).clip(0, THUMBNAIL_PX - 1).T
        levels.append(np.log(small[rows, cols] + 1.0))
    points = np.concatenate(solution.sightings)
    counts = np.bincount(points).clip(1)
    offsets = np.zeros((len(levels), 3))
    for _ in range(30):
        evened = np.concatenate([lv - offset for lv, offset in zip(levels, offsets, strict=True)])
        ground = np.column_stack([np.bincount(points, colour) / counts for colour in evened.T])
        pairs = zip(levels, solution.sightings, strict=True)
        offsets = np.array([np.median(level - ground[seen], axis=0) for level, seen in pairs])
    gains = np.exp(np.median(offsets, axis=0) - offsets)
    # Dim them all if need be, or pale concrete would clip to white and lose its cracks.
    white = np.percentile(np.array(thumbnails)[:, ::4, ::4] * gains[:, None, None], 99.7)
    return np.asarray(gains * 255 / max(white, 255))


@dataclass(frozen=True)
class Flight:
    shots: list[Shot]
    gains: Array
    terrain: Field
    grid: Grid
    footprint: shapely.Geometry

    @classmethod
    def solved(cls, paths: Iterable[Path], folder: Path, crs: str, dem: Path | None) -> "Flight":
        thumbnails = {path: thumbnail(path) for path in paths}
        whole = {path: small for path, small in thumbnails.items() if small is not None}
        photos = usable_photos(whole, folder)
        lon_lat = np.array([tags.lon_lat for tags in photos])
        east, north = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform(*lon_lat.T)
        gnss_m = np.column_stack([east, north, np.array([t.altitude_m for t in photos], float)])
        solution = solve(photos, gnss_m)

        shots, points_m = solution.shots, solution.points_m
        depths_m = [
            (points_m[seen] - shot.centre_m) @ shot.rotation[2]
            for shot, seen in zip(shots, solution.sightings, strict=True)
        ]
        range_m = float(np.median(np.concatenate(depths_m)))
        gsd_m = float(f"{range_m / np.median([s.lens.mean_focal_length() for s in shots]):.3g}")
        near = np.unique(np.concatenate(solution.sightings)[np.concatenate(depths_m) < 3 * range_m])
        points_m = points_m[near]
        # Beyond the solved points the terrain is a guess, and lengths would be too.
        cloud = shapely.multipoints(
            np.unique(np.round(points_m[:, :2] / range_m, 2), axis=0) * range_m
        )
        footprint = shapely.concave_hull(cloud, 0.7).buffer(0.05 * range_m, quad_segs=2)
        if dem:
            heights = terrain.from_dem(dem, crs, footprint)
            heights = terrain.tied_to_points(heights, points_m, footprint, gsd_m)
        else:
            heights = terrain.from_points(points_m, footprint, gsd_m)
        gains = exposure_gains(solution, [whole[shot.path] for shot in shots])
        west, _, _, top = footprint.bounds
        return cls(shots, gains, heights, Grid(round(west, 2), round(top, 2), gsd_m), footprint)

    def draw(self, tiles: Iterable[Tile], placement: Field) -> Iterator[Picture]:
        @lru_cache(maxsize=8)
        def evened(number: int, shrink: float) -> Image:
            table = (np.arange(256)[:, None] * self.gains[number]).round().clip(0, 255)
            return cv2.LUT(
                read_photo(self.shots[number].path, shrink), table.astype(np.uint8)[None]
            )

        for tile in tiles:
            xy_m = tile.lattice()
            xy_m += placement(xy_m)
            yield self.compose(tile, np.dstack([xy_m, self.terrain(xy_m)]), evened)

    def views_of(self, xyz_m: Array) -> dict[int, tuple[Array, Array]]:
        """For each photo that is best somewhere: where the points fall in it, and at what cost."""
        flown = shapely.contains_xy(self.footprint, xyz_m[..., 0], xyz_m[..., 1])
        centres = np.array([shot.centre_m for shot in self.shots])
        nearest = np.linalg.norm(centres - xyz_m.mean(axis=(0, 1)), axis=1).argsort()
        views = {}
        for number in nearest[:MOST_VIEWS_PER_TILE].tolist() if flown.any() else []:
            shot = self.shots[number]
            if np.isnan(shot.project(xyz_m[::8, ::8])).all():
                continue
            col_row = shot.project(xyz_m)
            inside = ((col_row > EDGE_PX) & (col_row < shot.size_px - EDGE_PX)).all(axis=-1)
            ray = xyz_m - shot.centre_m
            # A far or slanting view is coarser, and more displaced by any error in the terrain.
            cost = (ray**2).sum(axis=-1) / np.abs(ray[..., 2]) / shot.lens.mean_focal_length()
            if (inside & flown).any():
                views[number] = np.nan_to_num(col_row), np.where(inside & flown, cost, UNSEEN)
        if not views:
            return {}
        least = np.min([cost for _, cost in views.values()], axis=0)
        return {n: v for n, v in sorted(views.items()) if (v[1] == least)[least < UNSEEN].any()}

    def compose(self, tile: Tile, xyz_m: Array, photo: Callable[[int, float], Image]) -> Picture:
        picture, views = Picture.empty(tile), self.views_of(xyz_m)
        least = np.full(picture.view.shape, 100.0, np.float32)
        for number, (col_row, cost) in views.items():
            cost = tile.fill(cost)
            better = (cost < least).view(np.uint8)
            left, top, cols, rows = cv2.boundingRect(better)
            if not cols:
                continue
            part = np.s_[top : top + rows, left : left + cols]
            pixels = photo(number, max(1.0, tile.gsd_m / self.grid.gsd_m))
            scale = pixels.shape[1] / self.shots[number].size_px[0]
            seen = warp(pixels, tile.fill((col_row + 0.5) * scale - 0.5)[part])
            np.copyto(picture.rgb[part], seen, where=better[part][..., None].view(bool))
            np.copyto(picture.view, number % 255 + 1, where=better.view(bool))
            picture.photos[number % 255 + 1] = self.shots[number].path.name
            np.minimum(least, cost, out=least)
        return picture
