"""Run the networks over a survey's patches. Tasks return tables, and never images."""

from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crackgeo.core.arrays import Array
from crackgeo.core.files import atomically
from crackgeo.core.pictures import Picture, Source
from crackgeo.core.tiles import Cell, Grid, Tile, batch_cells
from crackgeo.core.workers import Pool
from crackgeo.detect.networks import crack_probability, find_boxes
from crackgeo.detect.runtime import Models, unload
from crackgeo.detect.wide_cracks import add_wide_cracks
from crackgeo.patches.imagery import Imagery
from crackgeo.vectorize.ridges import ridge_pixels

HALO_PX = 32  # how far beyond its patch a network looks
TRIM_STEP_PX = 128


def trim_patches(imagery: Imagery | Source, cells: list[Cell]) -> list[Tile]:
    """Return each cell's patch without its empty margins, which along a road may be most of it."""
    return [imagery.grid.patch(*cell).trimmed(imagery.footprint, TRIM_STEP_PX) for cell in cells]


def find_ridges(
    models: Models, grid: Grid, core: Tile, picture: Picture, probability: Array
) -> pd.DataFrame:
    """Return a patch's centre-line pixels, with `col` and `row` counted in the survey's grid."""
    ridges = ridge_pixels(picture, probability, models.crack_threshold, HALO_PX)
    ridges[["col", "row"]] += grid.first_pixel(core) - HALO_PX
    return ridges


def find_patch_boxes(
    imagery: Imagery | Source, models: Models, cores: list[Tile], pictures: list[Picture]
) -> gpd.GeoDataFrame:
    """Return the patches' boxes in world coordinates, with `label`, `score` and `view`.

    A box belongs to the patch that holds its centre, so none is found twice.
    """
    card, images, tables = models.detector.card, [picture.rgb for picture in pictures], []
    found = find_boxes(models, images, card.zoom_for(imagery.grid.gsd_m), card.threshold, "drone")
    for core, some in zip(cores, found, strict=True):
        corners_m = core.grown(HALO_PX).to_world(some.corners_px - 0.5)
        centres_m = corners_m.mean(axis=1)
        ours = core.holds(centres_m) & shapely.contains_xy(imagery.footprint, *centres_m.T)
        tables.append((some.labels[ours], some.scores[ours], corners_m[ours]))
    labels, scores, corners_m = map(np.concatenate, zip(*tables, strict=True))
    columns = {"label": labels, "score": scores, "view": "drone"}
    return gpd.GeoDataFrame(columns, geometry=shapely.polygons(corners_m))


def detect_batch(
    imagery: Imagery, models: Models, scratch: Path, cells: list[Cell]
) -> tuple[pd.DataFrame, gpd.GeoDataFrame]:
    """Return the ridge pixels and boxes of some patches.

    Both are also kept in `scratch`, from where a run that was killed takes them up again.
    """
    ridge_file, box_file = (
        scratch / f"{cells[0][0]}_{cells[0][1]}.{n}" for n in ("ridges", "boxes")
    )
    if box_file.exists():
        return pd.read_parquet(ridge_file), gpd.read_parquet(box_file)

    cores = trim_patches(imagery, cells)
    pictures = [imagery.read(core.grown(HALO_PX)) for core in cores]
    probabilities = crack_probability(models, [picture.rgb for picture in pictures])
    with_wide = add_wide_cracks(models, pictures, probabilities, imagery.grid.gsd_m)
    ridges = map(partial(find_ridges, models, imagery.grid), cores, pictures, with_wide)
    tables = (
        pd.concat(ridges, ignore_index=True),
        find_patch_boxes(imagery, models, cores, pictures),
    )
    for table, path in zip(tables, (ridge_file, box_file), strict=True):
        with atomically(path) as draft:
            table.to_parquet(draft)
    return tables


def detect_survey(
    imagery: Imagery, models: Models, scratch: Path, pool: Pool, name: str
) -> tuple[pd.DataFrame, gpd.GeoDataFrame]:
    """Return a whole survey's ridge pixels and boxes. `name` labels the progress bar."""
    task = partial(detect_batch, imagery, models, scratch)
    ridges, boxes = zip(
        *pool.map(task, batch_cells(imagery.cells()), f"{name}: detecting", model=True), strict=True
    )
    pool.on_each_worker(unload)  # joining the lines is what needs memory next
    return pd.concat(ridges, ignore_index=True), pd.concat(boxes, ignore_index=True)
