"""An orthomosaic that was delivered as several rasters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from crackgeo.catalog.surveys import Survey
from crackgeo.core.errors import InputError
from crackgeo.core.fields import GroundField
from crackgeo.core.orthomosaic import Orthomosaic, open_raster
from crackgeo.core.pictures import Picture, Source
from crackgeo.core.tiles import Grid, Tile

MAX_OVERLAP = 0.4


@dataclass(frozen=True)
class Tiled:
    parts: list[Orthomosaic]
    grid: Grid
    footprint: shapely.Geometry

    def draw(self, tiles: Iterable[Tile], placement: GroundField) -> Iterator[Picture]:
        for tile in tiles:
            site_m = tile.lattice().reshape(-1, 2)
            own_m = site_m + placement(site_m)
            reach, whole = shapely.box(*own_m.min(axis=0), *own_m.max(axis=0)), Picture.empty(tile)
            for part in (part for part in self.parts if part.footprint.intersects(reach)):
                (picture,) = part.draw([tile], placement)
                np.copyto(whole.rgb, picture.rgb, where=picture.valid[..., None])
                whole.view[picture.valid] = 1
            yield whole


def imagery_files(survey: Survey) -> list[Path]:
    """A VRT stands for the tiles beside it, and a DEM that came along is not imagery."""
    paths, counts = [p for p in survey.files if p.suffix.lower() == ".vrt"] or survey.files, []
    for path in paths:
        with open_raster(path) as raster:
            counts.append(raster.count)
    return [p for p, count in zip(paths, counts, strict=True) if count >= min(3, max(counts))]


def open_rasters(survey: Survey, crs: str) -> Source:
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
