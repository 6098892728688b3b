"""Detection over a survey's patches. Tasks take cells and leave vectors on disk, never images."""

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

HALO_PX = 32
TRIM_STEP_PX = 128


def cores_of(imagery: Imagery | Source, cells: list[Cell]) -> list[Tile]:
    """Along a road or a survey's edge, most of a patch may be empty."""
    return [imagery.grid.patch(*cell).trimmed(imagery.footprint, TRIM_STEP_PX) for cell in cells]


def ridges_of(
    models: Models, grid: Grid, core: Tile, picture: Picture, chance: Array
) -> pd.DataFrame:
    """Counted in the survey's grid."""
    ridges = ridge_pixels(picture, chance, models.tracer.card.threshold, HALO_PX)
    ridges[["col", "row"]] += grid.first_pixel(core) - HALO_PX
    return ridges


def boxes_of(
    imagery: Imagery | Source, models: Models, cores: list[Tile], pictures: list[Picture]
) -> gpd.GeoDataFrame:
    """In world coordinates. A box belongs to the patch that holds its centre."""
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
    ridge_file, box_file = (
        scratch / f"{cells[0][0]}_{cells[0][1]}.{n}" for n in ("ridges", "boxes")
    )
    if box_file.exists():
        return pd.read_parquet(ridge_file), gpd.read_parquet(box_file)

    cores = cores_of(imagery, cells)
    pictures = [imagery.read(core.grown(HALO_PX)) for core in cores]
    chances = crack_probability(models, [picture.rgb for picture in pictures])
    every = add_wide_cracks(models, pictures, chances, imagery.grid.gsd_m)
    ridges = map(partial(ridges_of, models, imagery.grid), cores, pictures, every)
    tables = pd.concat(ridges, ignore_index=True), boxes_of(imagery, models, cores, pictures)
    for table, path in zip(tables, (ridge_file, box_file), strict=True):
        with atomically(path) as draft:
            table.to_parquet(draft)
    return tables


def detect_survey(
    imagery: Imagery, models: Models, scratch: Path, pool: Pool, name: str
) -> tuple[pd.DataFrame, gpd.GeoDataFrame]:
    task = partial(detect_batch, imagery, models, scratch)
    ridges, boxes = zip(
        *pool.map(task, batch_cells(imagery.cells()), f"{name}: detecting", True), strict=True
    )
    pool.on_each_worker(unload)  # joining the lines is what needs memory next
    return pd.concat(ridges, ignore_index=True), pd.concat(boxes, ignore_index=True)
