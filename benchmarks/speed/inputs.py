"""Simulate surveys of any size. They are made once, and kept in the work folder."""

import datetime as dt
from functools import cache

import cv2
import numpy as np
import PIL.Image
import rasterio
from rasterio.windows import Window

from crackgeo.core.files import atomically
from crackgeo.core.tiles import Tile
from crackgeo.ml.simulation.plot import CRS, GSD_M, SOUTH_WEST_M, Crack, Plot
from crackgeo.ml.simulation.surveys import OVERLAP, PHOTO, expose, write_flight, write_orthomosaic

SLAB_PX, SLABS = 2048, 8
SLAB_M = SLAB_PX * GSD_M
CRACKS_PER_SLAB = 4  # of 1.5 m, on 105 square metres
# These are the shares of a crack that are open in the two surveys. One crack in eight changes.
FATES = [(0, 1), (0.5, 1), *[(1, 1)] * 14]


@cache
def draw_slab(seed, number, survey):
    """Return one of the square pictures of road from which orthomosaics are laid."""
    rng = np.random.default_rng([seed, number])
    cracks = [
        Crack.planted(
            rng.uniform(1.6, SLAB_M - 1.6, 2),
            rng.uniform(0, 360),
            1.5,
            FATES[(CRACKS_PER_SLAB * number + count) % len(FATES)],
            (rng.uniform(8, 25),) * 2,
        )
        for count in range(CRACKS_PER_SLAB)
    ]
    plot = Plot((SLAB_M, SLAB_M), tuple(cracks), seed=int(rng.integers(10**6)))
    return expose(plot.appearance(survey), np.random.default_rng([seed, number, survey]))


def make_orthomosaic(path, megapixels, survey, seed):
    """Write slabs of road, turned and mirrored at random, as tiled and deflated RGBA."""
    if path.exists():
        return path
    side = round(np.sqrt(megapixels * 1e6))
    west_m, north_m = SOUTH_WEST_M + survey * np.array([0.8131, -0.4217])
    tile = Tile(west_m, north_m, GSD_M, side, side)
    rng, whole = np.random.default_rng(seed), Window(0, 0, side, side)
    with (
        atomically(path) as draft,
        rasterio.open(
            draft, "w", driver="GTiff", width=side, height=side, count=4, dtype="uint8", crs=CRS,
            transform=tile.transform, tiled=True, photometric="RGB", alpha="YES", bigtiff="YES",
            compress="deflate", zlevel=1, predictor=2, num_threads="ALL_CPUS",
        ) as raster,
    ):  # fmt: skip
        for top in range(0, side, SLAB_PX):
            for left in range(0, side, SLAB_PX):
                number, turns, mirror = rng.integers((SLABS, 4, 2)).tolist()
                rgb = np.rot90(draw_slab(seed, number, survey), turns)
                rgb = np.flipud(rgb) if mirror else rgb
                window = Window(left, top, SLAB_PX, SLAB_PX).intersection(whole)
                bands = np.full((4, window.height, window.width), 255, np.uint8)
                bands[:3] = rgb[: window.height, : window.width].transpose(2, 0, 1)
                raster.write(bands, window=window)
    return path


def make_flight(folder, photos, seed):
    """Write that many photos of 1.6 megapixels, over a square of hummocky soil."""
    if not folder.exists():
        side = max(n for n in range(1, round(photos**0.5) + 1) if photos % n == 0)
        footprint_m = GSD_M * np.array([PHOTO.cols, PHOTO.rows])
        counts = np.array([side, round(photos / side)])
        size_m = footprint_m * (1.12 + (counts - 1.01) * (1 - OVERLAP))
        plot = Plot(tuple(size_m), (), "slope", bumps_m=0.1, seed=seed)
        with atomically(folder) as draft:
            write_flight(plot, 0, draft, dt.date(2026, 3, 1))
    return folder


def make_monthly_surveys(folder, surveys, seed):
    """Write orthomosaics of nine megapixels with 40 cracks, of which one grows each month."""
    paths = [folder / f"{2026 + n // 12}-{1 + n % 12:02d}-01.tif" for n in range(surveys)]
    rng = np.random.default_rng(seed)
    cracks = [
        Crack.planted(
            (1.5 + 1.7 * (number % 8), 1 + 2.6 * (number // 8)),
            rng.uniform(-15, 15),
            2.0,
            tuple(1 if survey > number else 0.6 for survey in range(surveys)),
            (rng.uniform(8, 25),) * surveys,
        )
        for number in range(40)
    ]
    plot = Plot((15, 15), tuple(cracks), seed=seed)
    for survey, path in enumerate(paths):
        if not path.exists():
            write_orthomosaic(plot, survey, path, error_m=np.random.default_rng(survey).random(2))
    return paths


def make_masked_photos(folder, seed):
    """Write eight photos of 512 px, with their masks, to train on."""
    for number in range(SLABS):
        rng = np.random.default_rng([seed, number])
        crack = Crack.planted((0.5, 0.5), rng.uniform(20, 70), 1.8, (1,), (15,))
        plot, mask = Plot((2.56, 2.56), (crack,), seed=number), np.zeros((512, 512), np.uint8)
        cv2.polylines(
            mask, [plot.tile.to_pixels(crack.points_m(0)).astype(np.int32)], False, 255, 3
        )
        for kind, pixels in ("images", expose(plot.appearance(0), rng)), ("masks", mask):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            PIL.Image.fromarray(pixels).save(folder / kind / f"{number}.png")
    return folder
