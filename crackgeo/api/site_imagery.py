"""The aligned imagery of a site's surveys, as one lazy xarray cube."""

import datetime as dt
import math
from typing import cast

import numpy as np
import rasterio
import rioxarray
import shapely
import xarray as xr
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from crackgeo.core.tiles import PATCH_PX, Tile
from crackgeo.patches.imagery import MOSAIC, Imagery

BANDS = ["red", "green", "blue", "alpha"]


def common_tile(surveys: list[Imagery], gsd_m: float | None) -> Tile:
    """Cover all the surveys with the pixels of the finest one, or with pixels of `gsd_m`."""
    finest = min((survey.grid for survey in surveys), key=lambda grid: grid.gsd_m)
    gsd_m = gsd_m or finest.gsd_m
    west, south, east, north = shapely.total_bounds([survey.footprint for survey in surveys])
    west = finest.west_m + gsd_m * math.floor(round((west - finest.west_m) / gsd_m, 3))
    north = finest.north_m + gsd_m * math.ceil(round((north - finest.north_m) / gsd_m, 3))
    return Tile.around((west, south, east, north), gsd_m)


def open_on(tile: Tile, survey: Imagery) -> xr.DataArray:
    """Open one survey as (band, y, x), to be resampled onto `tile` when it is read."""
    grid = {"transform": tile.transform, "width": tile.cols, "height": tile.rows}
    with (
        rasterio.open(f"vrt://{survey.folder / MOSAIC}?bands=1,2,3,4") as mosaic,
        WarpedVRT(mosaic, crs=survey.crs, resampling=Resampling.bilinear, **grid) as warped,
    ):
        chunks = {"band": len(BANDS), "y": PATCH_PX, "x": PATCH_PX}
        return cast(xr.DataArray, rioxarray.open_rasterio(warped, chunks=chunks))


def open_cube(
    surveys: list[Imagery], names: list[str], dates: list[dt.date], gsd_m: float | None
) -> xr.DataArray:
    tile = common_tile(surveys, gsd_m)
    cube = xr.concat([open_on(tile, survey) for survey in surveys], "time", combine_attrs="drop")
    times = np.array(dates, "datetime64[ns]")
    cube = cube.assign_coords(time=times, survey=("time", names), band=BANDS).rename("imagery")
    return cast(xr.DataArray, cube.rio.write_crs(surveys[0].crs))
