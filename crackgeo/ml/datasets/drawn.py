"""Lines on a map as labels: cracks drawn in QGIS, or the reviews in a site's GeoPackage."""

from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataSourceError
from rasterio.features import rasterize

from crackgeo.catalog.drawings import LINES, read_drawing
from crackgeo.core.arrays import Array
from crackgeo.core.errors import InputError
from crackgeo.core.fields import GroundField
from crackgeo.core.orthomosaic import Orthomosaic, natural_crs
from crackgeo.core.tiles import Tile
from crackgeo.ml.datasets.examples import CRACK, MISTAKE, UNKNOWN, Example, as_jpeg, as_png

SOUND_WITHIN_PX = 48  # farther from any line, a crack may simply not have been drawn
HAND_ERROR_PX = 5
REVIEWED = {"cracks": "last_seen", "new_cracks": "survey_date", "extended_cracks": "survey_date"}


def rasterise_labels(tile: Tile, cracks: shapely.Geometry, mistakes: shapely.Geometry) -> Array:
    """Return a tile's mask: crack on the lines, sound ground near them, and unknown elsewhere."""
    near = tile.grown(SOUND_WITHIN_PX).outline
    layers = (
        (cracks, SOUND_WITHIN_PX, 0),
        (mistakes, HAND_ERROR_PX, MISTAKE),
        (cracks, HAND_ERROR_PX, UNKNOWN),
        (cracks, 1.5, CRACK),
    )
    shapes = [((lines & near).buffer(px * tile.gsd_m), value) for lines, px, value in layers]
    drawn = [shape for shape in shapes if not shape[0].is_empty]
    shape = (tile.rows, tile.cols)
    return np.asarray(rasterize(drawn, shape, UNKNOWN, transform=tile.transform, dtype="uint8"))


def cut_examples(
    raster: Path, crs: str, cracks: shapely.Geometry, mistakes: shapely.Geometry
) -> Iterator[Example]:
    """Yield an example for each patch of a raster that a crack or a mistake touches."""
    survey = Orthomosaic.open(raster, crs)
    cells = survey.grid.patches_over((cracks | mistakes) & survey.footprint)
    tiles = [survey.grid.patch(*cell) for cell in cells]
    for cell, tile, picture in zip(
        cells, tiles, survey.draw(tiles, GroundField.no_shift()), strict=True
    ):
        mask = np.where(picture.valid, rasterise_labels(tile, cracks, mistakes), UNKNOWN)
        name = f"{raster.parent.name}/{raster.stem} {cell}"
        yield Example(name, "drone", as_jpeg(picture.rgb), None, as_png(mask))


def drawn_lines(path: Path, imagery: Path) -> list[Example]:
    """Return examples from the lines in a vector file, and the raster they were drawn over."""
    crs = natural_crs(imagery)
    lines = read_drawing(path, LINES, crs)
    if examples := list(cut_examples(imagery, crs, lines, shapely.MultiLineString())):
        return examples
    raise InputError(f"No line in {path} lies on {imagery}. Name the imagery that you drew over.")


def reviewed_lines(path: Path) -> list[Example]:
    """Return examples from the confirmed and rejected rows of a site's GeoPackage.

    A rejected change may well be an old crack, so only a rejected crack counts as a mistake.
    """
    try:
        layers = set(pyogrio.list_layers(path)[:, 0])
    except DataSourceError:
        raise InputError(f"{path} cannot be opened. Name a folder, or a GeoPackage.") from None
    if not {"surveys", *REVIEWED} <= layers:
        raise InputError(f"{path} holds lines but no imagery. Name that with --imagery.")
    rows = {name: gpd.read_file(path, layer=name, where="review IS NOT NULL") for name in REVIEWED}
    surveys = gpd.read_file(path, layer="surveys", where="imagery IS NOT NULL")
    examples: list[Example] = []
    for survey in surveys.itertuples():
        dated = {n: rows[n][rows[n][date] == survey.survey_date] for n, date in REVIEWED.items()}
        cracks = shapely.union_all([t[t.review == "confirmed"].union_all() for t in dated.values()])
        mistakes = dated["cracks"][dated["cracks"].review == "rejected"].union_all()
        examples += cut_examples(
            path.parent / survey.imagery, surveys.crs.to_wkt(), cracks, mistakes
        )
    return examples
