"""Open an orthomosaic, whether it was delivered as one raster or as several."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from crackgeo.catalog.surveys import Survey
from crackgeo.core.errors import InputError
from crackgeo.core.fields import GroundField
from crackgeo.core.orthomosaic import ONLY_PHOTO, Orthomosaic, open_raster
from crackgeo.core.pictures import Picture, Source
from crackgeo.core.tiles import Grid, Tile

MAX_OVERLAP = 0.4


@dataclass(frozen=True)
class Tiled:
    """Several rasters as one `Source`. Where they overlap, the last is drawn."""

    parts: list[Orthomosaic]
    grid: Grid
    footprint: shapely.Geometry

    def draw(self, tiles: Iterable[Tile], placement: GroundField) -> Iterator[Picture]:
        for tile in tiles:
            site_m = tile.lattice().reshape(-1, 2)
            own_m = site_m + placement(site_m)
            reach = shapely.box(*own_m.min(axis=0), *own_m.max(axis=0))
            whole = Picture.empty(tile)
            for part in (part for part in self.parts if part.footprint.intersects(reach)):
                (picture,) = part.draw([tile], placement)
                np.copyto(whole.rgb, picture.rgb, where=picture.valid[..., None])
                whole.photo_numbers[picture.valid] = ONLY_PHOTO
            yield whole


def imagery_files(survey: Survey) -> list[Path]:
    """List the rasters to draw. A VRT stands for the tiles beside it, and a DEM is left out."""
    paths = [path for path in survey.files if path.suffix.lower() == ".vrt"] or survey.files
    counts = []
    for path in paths:
        with open_raster(path) as raster:
            counts.append(raster.count)
    return [p for p, count in zip(paths, counts, strict=True) if count >= min(3, max(counts))]


def open_rasters(survey: Survey, crs: str) -> Source:
    """Open a survey's rasters as one source in `crs`, unless they show the same ground twice."""
    parts = [Orthomosaic.open(path, crs) for path in imagery_files(survey)]
    if len(parts) == 1:
        return parts[0]
    footprint = shapely.union_all([part.footprint for part in parts])
    if footprint.area < (1 - MAX_OVERLAP) * sum(part.footprint.area for part in parts):
        raise InputError(
            f"{survey.path} holds {len(parts)} rasters of the same ground. Keep one orthomosaic "
            "there, or its tiles."
        )
    white = max(part.white for part in parts)
    return Tiled([replace(part, white=white) for part in parts], parts[0].grid, footprint)
