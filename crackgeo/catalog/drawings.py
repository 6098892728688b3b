"""The shapes that a user draws for a site: its area, stable ground and centre line."""

from pathlib import Path

import geopandas as gpd
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from crackgeo.core.errors import InputError

POLYGONS, LINES = 2, 1  # by their number of dimensions


def read_layer(path: Path, crs: str | None, name: str | None = None) -> gpd.GeoDataFrame:
    """Read the layer `name` of a vector file, or its first, in `crs` or else its own CRS."""
    try:
        layer = gpd.read_file(path, layer=name or 0)
    except DataSourceError as error:
        raise InputError(f"{path} cannot be opened. Save it as a GeoPackage.") from error
    except DataLayerError as error:
        raise InputError(f"{path} has no '{name}' layer. Name a site's GeoPackage.") from error
    if getattr(layer, "crs", None) is None:
        raise InputError(f"{path} has no coordinate system. Assign one in QGIS and save it.")
    return layer.to_crs(crs) if crs else layer


def read_drawing(path: Path, dimensions: int, crs: str) -> shapely.Geometry:
    """Merge the `POLYGONS` or the `LINES` of a file's first layer into one geometry in `crs`."""
    shapes = read_layer(path, crs).make_valid().force_2d()
    shapes = shapes[shapely.get_dimensions(shapes) == dimensions]
    if shapes.empty:
        wanted = "polygons" if dimensions == POLYGONS else "lines"
        raise InputError(f"{path} holds no {wanted}. Draw some in its first layer.")
    if dimensions == LINES:
        return shapely.line_merge(shapely.multilinestrings(shapes.explode().array), directed=True)
    return shapes.union_all()
