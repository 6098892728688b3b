"""The shape of the ground, from a DEM or from a flight's solved points."""

from pathlib import Path

import numpy as np
import rioxarray
import shapely
import xarray as xr
from pyproj import CRS
from rasterio.enums import Resampling

from crackgeo.core.arrays import Array
from crackgeo.core.errors import InputError
from crackgeo.core.fields import GroundField, fit_field
from crackgeo.core.orthomosaic import crs_of, open_raster
from crackgeo.core.tiles import Tile

DEM_SIDE_NODES = 1500
POINTS_PER_CELL = 3


def from_points(points_m: Array, ground: shapely.Geometry, gsd_m: float) -> GroundField:
    """Fit a smooth terrain over `ground` to solved points (n, 3), ignoring outliers."""
    cell_m = float(np.sqrt(POINTS_PER_CELL * ground.area / len(points_m)))
    return fit_field(points_m[:, :2], points_m[:, 2:], ground.bounds, cell_m, 0.5, 4 * gsd_m)


def from_dem(path: Path, crs: str, ground: shapely.Geometry, fill: bool = True) -> GroundField:
    """Resample a DEM over `ground` in `crs`, in metres. Its holes are NaN unless filled."""
    with open_raster(path) as raster:
        crs_of(raster)  # it refuses a raster that has none
        axes = CRS(raster.crs.to_wkt()).axis_info if raster.crs else []
        unit_m = axes[2].unit_conversion_factor if len(axes) > 2 else 1
    west, south, east, north = ground.bounds
    tile = Tile.around(ground.bounds, max(east - west, north - south) / DEM_SIDE_NODES).grown(1)
    dem = rioxarray.open_rasterio(path, masked=True)
    assert isinstance(dem, xr.DataArray)
    with dem:
        try:
            near = dem[0].rio.clip_box(*ground.buffer(30).bounds, crs=crs, auto_expand=True)
            heights = near.rio.reproject(
                crs, shape=(tile.rows, tile.cols), transform=tile.transform,
                resampling=Resampling.bilinear,
            ).values[::-1]  # fmt: skip
        except rioxarray.exceptions.RioXarrayError:
            heights = np.full((1, 1), np.nan)
    if np.isnan(heights).mean() > 0.9:
        raise InputError(f"{path} does not cover this survey. Give a DEM of the site, or none.")
    south_west = tile.to_world(np.array([0, tile.rows - 1]))
    field = GroundField(south_west, tile.gsd_m, heights[..., None].astype(float) * unit_m)
    return field.filled() if fill else field


def tie_to_points(
    dem: GroundField, points_m: Array, ground: shapely.Geometry, gsd_m: float
) -> GroundField:
    """Lift a DEM onto the solved points. Neither its datum nor the flight's tilt is trusted."""
    gaps = np.column_stack([points_m[:, :2], points_m[:, 2:] - dem(points_m[:, :2])])
    lift_m = from_points(gaps, ground, gsd_m)(dem.nodes_m())
    return GroundField(dem.origin_m, dem.cell_m, dem.values + lift_m)
