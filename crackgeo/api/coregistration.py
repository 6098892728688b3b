"""Align one raster to another, outside any site."""

import os
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import rioxarray  # noqa: F401  # it adds `.rio` to xarray's objects
import xarray as xr

from crackgeo.catalog.sites import Surface
from crackgeo.core.arrays import Array
from crackgeo.core.errors import InputError
from crackgeo.core.fields import GroundField
from crackgeo.core.orthomosaic import Orthomosaic, natural_crs
from crackgeo.core.pictures import Source
from crackgeo.core.tiles import PATCH_PX, Tile
from crackgeo.core.workers import InProcess
from crackgeo.patches.imagery import bands_of
from crackgeo.patches.rectify import rectify
from crackgeo.registration.alignment import align

BANDS = ["red", "green", "blue", "alpha"]


@dataclass(frozen=True)
class Coregistered:
    """A raster that has been aligned to another."""

    imagery: xr.DataArray
    """A lazy array of (band, y, x) in uint8, on the reference's pixels and with its CRS in `.rio`.

    The bands are `red`, `green`, `blue` and `alpha`, which is 0 where there is no data.
    """
    error_m: float
    """The median miss at tie points that were left out of the fit."""


def coregister(
    moving: str | os.PathLike[str],
    reference: str | os.PathLike[str],
    *,
    surface: Surface = "pavement",
) -> Coregistered:
    """Align the raster `moving` to the raster `reference`, as a later survey is to a site's first.

    Both must be georeferenced, to within about 10 m of each other. On a `pavement` the alignment
    follows local distortions. On a `slope` it is stiff, so that ground which has slid stays moved.

    The result covers the reference, north up, in its CRS if that is true to the metre and otherwise
    in its UTM zone. Its pixels are read from `moving` when they are asked for. `InputError` is
    raised if a file cannot be read, or if the two do not show the same ground.
    """
    moving, reference = Path(moving), Path(reference)
    for path in (moving, reference):
        if not path.is_file():
            raise InputError(f"{path} is not a file. Name a georeferenced raster.")
    crs, pool = natural_crs(reference), InProcess("cpu")
    source, fixed = Orthomosaic.open(moving.resolve(), crs), Orthomosaic.open(reference, crs)
    with tempfile.TemporaryDirectory() as scratch:
        no_shift = GroundField.no_shift()
        anchor = rectify(fixed, no_shift, None, Path(scratch), crs, pool, reference.name)
        alignment = align(source, [anchor], None, surface == "slope", pool, moving.name)
    # The hundredth of a pixel keeps rounding errors from adding a row or a column.
    inside = fixed.footprint.buffer(-0.01 * fixed.grid.gsd_m)
    _, south, east, _ = inside.bounds
    corner = anchor.nearest(Tile.around(inside.bounds, fixed.grid.gsd_m))
    tile = Tile.around((corner.west_m, south, east, corner.north_m), fixed.grid.gsd_m)
    return Coregistered(draw_lazily(source, alignment.placement, tile, crs), alignment.error_m)


def draw_block(
    source: Source, placement: GroundField, whole: Tile, block_info: Any = None
) -> Array:
    """Draw the `BANDS` of the block of `whole` that Dask describes in `block_info`."""
    _, (top, bottom), (left, right) = block_info[None]["array-location"]
    west_m, north_m = whole.to_world(np.array([left, top]) - 0.5)
    tile = replace(whole, west_m=west_m, north_m=north_m, cols=right - left, rows=bottom - top)
    return bands_of(next(source.draw([tile], placement)))[: len(BANDS)]


def draw_lazily(source: Source, placement: GroundField, tile: Tile, crs: str) -> xr.DataArray:
    """Return a survey's picture of a tile, as an array that draws each block when it is needed."""
    lazy: Any = dask.array
    shape = (len(BANDS), tile.rows, tile.cols)
    pixels = lazy.map_blocks(
        partial(draw_block, source, placement, tile),
        chunks=lazy.core.normalize_chunks((len(BANDS), PATCH_PX, PATCH_PX), shape),
        meta=np.empty((0, 0, 0), np.uint8),
    )
    x = tile.west_m + (np.arange(tile.cols) + 0.5) * tile.gsd_m
    y = tile.north_m - (np.arange(tile.rows) + 0.5) * tile.gsd_m
    imagery = xr.DataArray(pixels, {"band": BANDS, "y": y, "x": x}, name="imagery")
    georeferenced: xr.DataArray = imagery.rio.write_crs(crs).rio.write_transform(tile.transform)
    return georeferenced
