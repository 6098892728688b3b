"""Build the QGIS project, which shows every layer over each survey's imagery."""

import io
import zipfile

import pandas as pd
import pyproj
import shapely

from crackgeo.export.rendering import render
from crackgeo.export.schema import LAYERS
from crackgeo.export.styles import LAYER_STYLES


def build_project(site: str, surveys: pd.DataFrame, crs: str) -> bytes:
    """Return the contents of `<site>.qgz`, given the `surveys` layer in order of date.

    The same site always gives the same bytes, so a file that differs has been edited.
    """
    placed = surveys.dropna(subset="imagery")[::-1]  # the latest imagery lies on top
    text = render(
        "project.qgs",
        site=site,
        crs=pyproj.CRS(crs),
        bounds=shapely.total_bounds(placed["geometry"]) if len(placed) else (0, 0, 1, 1),
        layers=LAYERS,
        looks=LAYER_STYLES,
        surveys=placed.to_dict("records"),
    )
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("project.qgs"), text, zipfile.ZIP_DEFLATED)
    return packed.getvalue()
