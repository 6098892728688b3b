"""Write a survey's patches. A patch that is already on disk is not made again."""

from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import rasterio.features
import shapely
from affine import Affine

from crackgeo.core.arrays import Mask
from crackgeo.core.errors import InputError
from crackgeo.core.fields import GroundField, to_site_frame
from crackgeo.core.files import remove_drafts
from crackgeo.core.pictures import Source
from crackgeo.core.tiles import Cell, Grid, batch_cells
from crackgeo.core.workers import Pool
from crackgeo.patches.imagery import (
    Imagery,
    patch_name,
    thumbnail,
    write_mosaic,
    write_overviews,
    write_patch,
)

OUTLINE_PX = 8
SAMPLES = np.s_[OUTLINE_PX // 2 :: OUTLINE_PX, OUTLINE_PX // 2 :: OUTLINE_PX]


def outline_pixels(valid: Mask, cell: Cell) -> shapely.Geometry:
    """Outline a patch's data in whole pixels of the grid, so that outlines join without slivers."""
    coarse = valid[SAMPLES]
    left, top = np.multiply(cell, len(valid))
    transform = Affine(OUTLINE_PX, 0, left, 0, OUTLINE_PX, top)
    shapes = rasterio.features.shapes(coarse.astype(np.uint8), coarse, transform=transform)
    return shapely.union_all([shapely.geometry.shape(shape) for shape, _ in shapes])


def to_world(outline_px: shapely.Geometry, grid: Grid) -> shapely.Geometry:
    return shapely.transform(outline_px, lambda corner: grid.patch(0, 0).to_world(corner - 0.5))


def rectify_batch(
    source: Source, placement: GroundField, folder: Path, crs: str, cells: list[Cell]
) -> dict[Cell, tuple[shapely.Geometry, bytes]]:
    """Write the patches `cells`. Return the outline and thumbnail of each that has any data."""
    stored = Imagery(folder, crs, source.grid, source.footprint)
    pictures, tiles = {}, {}
    for cell in cells:
        if (folder / patch_name(*cell)).exists():
            pictures[cell] = stored.read(source.grid.patch(*cell))
        else:
            tiles[cell] = source.grid.patch(*cell)
    for cell, picture in zip(tiles, source.draw(tiles.values(), placement), strict=True):
        if picture.valid[SAMPLES].any():
            write_patch(folder / patch_name(*cell), picture, tiles[cell], crs)
            pictures[cell] = picture
    return {
        cell: (outline_pixels(one.valid, cell), thumbnail(one)) for cell, one in pictures.items()
    }


def rectify(
    source: Source,
    placement: GroundField,
    area: shapely.Geometry | None,
    folder: Path,
    crs: str,
    pool: Pool,
    name: str,
) -> Imagery:
    """Draw a survey through its placement into `folder`, as patches in the site's frame.

    Only the patches that touch `area` are written, if it is given. `name` stands for the survey in
    progress bars and errors.
    """
    ground = to_site_frame(source.footprint, placement)
    batches = batch_cells(source.grid.patches_over(ground if area is None else ground & area))
    task = partial(rectify_batch, source, placement, folder, crs)
    results = pool.map(task, batches, f"{name}: writing patches")
    patches = dict(sorted(patch for result in results for patch in result.items()))
    if not patches:
        raise InputError(
            f"{name} shows no ground: it is empty, or outside the site's 'area'. Check both."
        )
    remove_drafts(folder)
    write_overviews(folder, {cell: small for cell, (_, small) in patches.items()})
    write_mosaic(folder, source.grid, list(patches), crs)
    footprint = shapely.union_all([shape for shape, _ in patches.values()]).simplify(OUTLINE_PX)
    return Imagery(folder, crs, source.grid, to_world(footprint, source.grid))
