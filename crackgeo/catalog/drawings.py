"""The shapes that a user draws for a site: its area, stable ground and centre line."""

from pathlib import Path

import geopandas as gpd
import pyogrio.errors
import shapely

from crackgeo.errors import InputError

POLYGONS, LINES = 2, 1


def read_drawing(path: Path, dimensions: int, crs: str) -> shapely.Geometry:
    try:
        layer = gpd.read_file(path, columns=[])
    except pyogrio.errors.DataSourceError as error:
        raise InputError(f"{path} cannot be opened. Save it as a GeoPackage.") from error
    if getattr(layer, "crs", None) is None:
        raise InputError(f"{path} has no coordinate system. Assign one in QGIS and save it.")
    shapes = layer.to_crs(crs).make_valid().force_2d()
    shapes = shapes[shapely.get_dimensions(shapes) == dimensions]
    if shapes.empty:
        wanted = "polygons" if dimensions == POLYGONS else "lines"
        raise InputError(f"{path} holds no {wanted}. Draw some in its first layer.")
    if dimensions == LINES:
        return shapely.line_merge(shapely.multilinestrings(shapes.explode().array), directed=True)
    return shapes.union_all()
