"""A plot of ground whose cracks appear, lengthen and widen from survey to survey."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely

from crackgeo.core.arrays import Array, Points
from crackgeo.core.tiles import Tile
from crackgeo.ml.simulation import fractures, lookalikes, textures

CRS = "EPSG:32649"
SOUTH_WEST_M = np.array([650_000.0, 3_120_000.0])
GSD_M = 0.005
CRACK_DEPTH = 0.62  # the share of the ground's brightness that a crack swallows
SUN_RAD = 2.2


@dataclass(frozen=True)
class Crack:
    """A planted crack, with the share of its line that is open and its width in each survey."""

    line: shapely.LineString
    shares: tuple[float, ...]
    widths_mm: tuple[float, ...]

    @classmethod
    def planted(
        cls,
        start_m: tuple[float, float],
        azimuth_deg: float,
        length_m: float,
        shares: tuple[float, ...],
        widths_mm: tuple[float, ...],
    ) -> "Crack":
        """Make a crack from `start_m`, east and north of the plot's corner, which also seeds it."""
        rng = np.random.default_rng([round(1000 * abs(metres)) for metres in start_m])
        path_px = fractures.random_path(
            rng, np.zeros(2), np.radians(90 - azimuth_deg), length_m / GSD_M, 0.25
        )
        return cls(shapely.LineString(SOUTH_WEST_M + start_m + path_px * GSD_M), shares, widths_mm)

    def points_m(self, survey: int) -> Points:
        """Return the world coordinates of the part that is open in a survey."""
        points = shapely.get_coordinates(self.line)
        return np.asarray(points[: round(self.shares[survey] * len(points))])

    def change(self, survey: int) -> tuple[str, shapely.LineString] | None:
        """Return `new`, `longer` or `wider` since the survey before, and the stretch concerned."""
        before, now = self.points_m(survey - 1), self.points_m(survey)
        if len(now) > len(before):
            return "longer" if len(before) else "new", shapely.LineString(now[len(before) :])
        if len(now) and self.widths_mm[survey] > self.widths_mm[survey - 1]:
            return "wider", shapely.LineString(now)
        return None


@dataclass(frozen=True)
class Plot:
    """A rectangle of road or slope, with its relief, its cracks and its parked cars."""

    size_m: tuple[float, float]
    cracks: tuple[Crack, ...]
    surface: str = "pavement"
    cars: tuple[tuple[int, float, float], ...] = ()  # survey, east and north of the corner
    gradient: float = 0.04  # rise per metre northwards
    bumps_m: float = 0.0  # how far hummocks, 3 m apart, rise and sink
    seed: int = 0

    @property
    def tile(self) -> Tile:
        """The plot's pixels, on which `appearance` is drawn."""
        (west, south), (east, north) = SOUTH_WEST_M, SOUTH_WEST_M + self.size_m
        return Tile(
            west, north, GSD_M, round((east - west) / GSD_M), round((north - south) / GSD_M)
        )

    def height_m(self, xy_m: Points) -> Array:
        """Return the height of the ground at world coordinates."""
        east, north = np.moveaxis(xy_m - SOUTH_WEST_M, -1, 0)
        swell = 0.12 * np.sin(east / 1.9 + self.seed) * np.cos(north / 1.6) + 0.02 * np.sin(
            east + 2 * north
        )
        bumps_m = self.bumps_m * np.sin(2.1 * east) * np.sin(1.9 * north + 0.4 * east)
        return np.asarray(100 + self.gradient * north + swell + bumps_m)

    @cached_property
    def bare(self) -> Array:
        """The ground without cracks, cars or shadows."""
        rng, shape = np.random.default_rng(self.seed), (self.tile.rows, self.tile.cols)
        earth = textures.soil(rng, shape, SUN_RAD)
        if self.surface == "slope":
            return earth
        road = textures.asphalt(rng, shape, 2.2, 0.35, SUN_RAD)
        road *= 0.48 / road.mean(axis=(0, 1))
        road *= (1 + 0.05 * textures.clouds(rng, shape, 14))[..., None]
        rows, cols = np.ogrid[: shape[0], : shape[1]]
        off_centre = np.abs(rows - shape[0] / 2) + textures.noise(rng, shape, 6) * 0.4
        dashes = lookalikes.band(off_centre, 24) * (cols % 800 < 400)
        paint = dashes + lookalikes.band(off_centre - 0.36 * shape[0], 24)
        road = textures.blend(road, 0.45 + 0.8 * road, 0.9 * paint)
        verge = off_centre - 0.41 * shape[0] + 5 * textures.clouds(rng, shape, 40)
        return textures.blend(road, earth, (verge / 4).clip(0, 1))

    def appearance(self, survey: int) -> Array:
        """Draw the ground from straight above, on `tile`, in the light of one survey's day."""
        tile, rng = self.tile, np.random.default_rng([self.seed, survey])
        shape = (tile.rows, tile.cols)
        strokes = [
            fractures.Stroke(
                tile.to_pixels(points), np.full(len(points), crack.widths_mm[survey] / 1000 / GSD_M)
            )
            for crack in self.cracks
            if len(points := crack.points_m(survey)) > 1
        ]
        image = self.bare * (1 - CRACK_DEPTH * fractures.opening(strokes, shape))[..., None]
        for _, *place_m in (car for car in self.cars if car[0] == survey):
            col, row = tile.to_pixels(SOUTH_WEST_M + place_m).astype(int)
            for length, width, colour in (
                (390, 170, (0.65, 0.12, 0.1)),
                (210, 145, (0.1, 0.12, 0.15)),
                (130, 140, (0.7, 0.14, 0.12)),
            ):
                cv2.rectangle(
                    image, (col - length, row - width), (col + length, row + width), colour, -1
                )
        shade = (textures.clouds(rng, shape, 500) - 0.9).clip(0, 0.04) / 0.04
        light = rng.uniform(0.85, 1.1) * (1 - 0.35 * shade)
        return np.asarray(image * light[..., None] * rng.uniform(0.96, 1.04, 3), np.float32)
