"""Detection over a survey's patches. Tasks take cells and leave vectors on disk, never images."""

from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crackgeo.detect.networks import crack_probability, find_boxes
from crackgeo.detect.ridges import ridge_pixels
from crackgeo.detect.runtime import Models
from crackgeo.files import atomically
from crackgeo.patches.imagery import Imagery
from crackgeo.place.tiles import PATCH_PX, in_batches
from crackgeo.workers import Pool

HALO_PX = 32


def detect_batch(
    imagery: Imagery, models: Models, scratch: Path, cells: list[tuple[int, int]]
) -> tuple[pd.DataFrame, gpd.GeoDataFrame]:
    """Ridge pixels, counted in the survey's grid, and boxes in world coordinates."""
    ridge_file, box_file = (
        scratch / f"{cells[0][0]}_{cells[0][1]}.{n}" for n in ("ridges", "boxes")
    )
    if box_file.exists():
        return pd.read_parquet(ridge_file), gpd.read_parquet(box_file)

    ridges, boxes, card = [], [], models.detector.card
    # A GPU wants the whole batch; a CPU is faster on what fits its cache.
    for group in [cells] if models.cuda else [[cell] for cell in cells]:
        tiles = [imagery.grid.patch(*cell).grown(HALO_PX) for cell in group]
        pictures = [imagery.read(tile) for tile in tiles]
        images = [picture.rgb for picture in pictures]
        chances = crack_probability(models, images)
        found = find_boxes(
            models, images, card.zoom_for(imagery.grid.gsd_m), card.threshold, "drone"
        )
        for cell, tile, picture, chance, some in zip(
            group, tiles, pictures, chances, found, strict=True
        ):
            pixels = ridge_pixels(picture, chance, models.tracer.card.threshold, HALO_PX)
            pixels[["col", "row"]] += np.multiply(cell, PATCH_PX) - HALO_PX
            ridges.append(pixels)
            corners_m = tile.to_world(some.corners_px - 0.5)
            centres_m = corners_m.mean(axis=1)
            ours = imagery.grid.patch(*cell).holds(centres_m)
            ours &= shapely.contains_xy(imagery.footprint, *centres_m.T)
            columns = {"label": some.labels, "score": some.scores, "view": some.view}
            boxes.append(gpd.GeoDataFrame(columns, geometry=shapely.polygons(corners_m))[ours])
    tables = pd.concat(ridges, ignore_index=True), pd.concat(boxes, ignore_index=True)
    for table, path in zip(tables, (ridge_file, box_file), strict=True):
        with atomically(path) as draft:
            table.to_parquet(draft)
    return tables


def detect_survey(
    imagery: Imagery, models: Models, scratch: Path, pool: Pool, name: str
) -> tuple[pd.DataFrame, gpd.GeoDataFrame]:
    task = partial(detect_batch, imagery, models, scratch)
    ridges, boxes = zip(
        *pool.map(task, in_batches(imagery.cells()), f"{name}: detecting", True), strict=True
    )
    return pd.concat(ridges, ignore_index=True), pd.concat(boxes, ignore_index=True)
