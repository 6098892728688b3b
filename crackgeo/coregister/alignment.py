"""Placement: the smooth shift that lays a survey on those placed before it.

It is fitted on stable ground only, and stiff on slopes, so that movement is not aligned away.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely

from crackgeo.core.arrays import Array, Points
from crackgeo.core.errors import PlacementError
from crackgeo.core.fields import GroundField, fit_field
from crackgeo.core.pictures import Placed, Source
from crackgeo.core.tiles import Grid, Tile, batch_cells
from crackgeo.core.workers import Pool
from crackgeo.coregister.correspondence import MARGIN_PX, correspond
from crackgeo.coregister.locating import GNSS_REACH_M, match_probe, probes

MIN_TIES = 20
PAVEMENT_CELL_PX = 128
FIRST_SHRINK = 2
GOOD_ERROR_PX = 0.3  # a first fit this close is not worth matching again at full size
ENOUGH_TIES = 1000  # for that first fit to be trusted
FIRST_PROBES = 2
SLIVER_SHARE = 0.125  # of a patch. Less needs no second anchor: the field reaches over it


@dataclass(frozen=True)
class Alignment:
    placement: GroundField
    error_m: float  # the median miss at tie points that were left out of the fit


def tie_patches(
    source: Source, anchors: list[Placed], rough: GroundField, cores: list[Tile]
) -> Array:
    """Rows as from `match_probe`, for every block of these patches that an anchor shows too."""
    tiles = [anchors[0].nearest(core.grown(MARGIN_PX)) for core in cores]
    rows = [np.empty((0, 4))]
    for tile, picture in zip(tiles, source.draw(tiles, rough), strict=True):
        shown = picture.valid[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX].mean()
        for anchor in (a for a in anchors if shown and a.footprint.intersects(tile.outline)):
            blocks = correspond(picture, anchor.read_resampled(tile))
            rough_m, to_site_m = blocks.ties(tile)
            to_site_m += anchor.nearest(tile).corner_m - tile.corner_m
            rows.append(np.hstack([rough_m + to_site_m, rough(rough_m) - to_site_m]))
            if shown - blocks.matched.mean() < max(shown / 2, SLIVER_SHARE):
                break
    return np.concatenate(rows)


@dataclass(frozen=True)
class Aligner:
    source: Source
    anchors: list[Placed]
    pool: Pool
    name: str

    def fit(self, ties: Array, cell_m: float, stiffness: float, noise_px: float) -> GroundField:
        bounds = self.source.footprint.buffer(np.abs(ties[:, 2:]).max() + 1).bounds
        noise_m = noise_px * self.source.grid.gsd_m
        return fit_field(ties[:, :2], ties[:, 2:], bounds, cell_m, stiffness, noise_m)

    def rough_fields(self) -> Iterator[tuple[GroundField, list[Tile]]]:
        """From a few probes, then from all. Each comes with the probes that it left untried."""
        own, gsd_m = self.source.footprint, self.source.grid.gsd_m
        for anchor in self.anchors:
            near = own.buffer(GNSS_REACH_M) & anchor.footprint.buffer(GNSS_REACH_M)
            tiles = probes(near & (own | anchor.footprint), max(gsd_m, anchor.grid.gsd_m))
            shared = own & anchor.footprint
            tiles.sort(key=lambda t: -round((shared & t.outline).area / t.outline.area, 1))
            ties, task = np.empty((0, 4)), partial(match_probe, self.source, anchor)
            for some in filter(None, (tiles[:FIRST_PROBES], rest := tiles[FIRST_PROBES:])):
                ties = np.vstack(
                    [ties, *self.pool.map(task, some, f"{self.name}: locating", False)]
                )
                if len(ties):
                    untried = [t for t in rest if t not in some and (shared & t.outline).area > 0]
                    yield self.fit(ties, 1024 * gsd_m, 3.0, 8), untried

    def ties(self, rough: GroundField, shrink: int) -> Array:
        grid: Grid = replace(self.source.grid, gsd_m=shrink * self.source.grid.gsd_m)
        cells = grid.patches_over(to_site_frame(self.source.footprint, rough))
        batches = [[grid.patch(*cell) for cell in some] for some in batch_cells(cells)]
        task = partial(tie_patches, self.source, self.anchors, rough)
        return np.vstack(self.pool.map(task, batches, f"{self.name}: aligning", False))

    def first_ties(self) -> tuple[GroundField, Array] | None:
        """Features are slow, so no more are sought once blocks match wherever they would be."""
        found = None
        for rough, untried in self.rough_fields():
            found = rough, (ties := self.ties(rough, FIRST_SHRINK))
            if all(tile.holds(ties[:, :2]).sum() >= MIN_TIES for tile in untried):
                break
        return found

    def fitted(self, ties: Array, moving: bool) -> Alignment:
        west, south, east, north = self.source.footprint.bounds
        cell_m, stiffness = PAVEMENT_CELL_PX * self.source.grid.gsd_m, 0.3
        if moving:
            cell_m, stiffness = max(east - west, north - south) / 5, len(ties) / 1000
        held_out = np.arange(len(ties)) % 7 == 0
        placement = self.fit(ties[~held_out], cell_m, stiffness, 1)
        misses_m = np.linalg.norm(placement(ties[held_out, :2]) - ties[held_out, 2:], axis=1)
        return Alignment(placement, float(np.median(misses_m)))


def align(
    source: Source,
    anchors: list[Placed],
    stable: shapely.Geometry | None,
    moving: bool,
    pool: Pool,
    name: str,
) -> Alignment:
    """`anchors` come most trusted first. `moving` says that some of the ground may have slid."""
    reach = source.footprint.buffer(GNSS_REACH_M)
    anchors = [anchor for anchor in anchors if anchor.footprint.intersects(reach)]
    if not anchors:
        raise PlacementError(
            f"{name} does not overlap the site's other surveys. Move it to its own site's folder."
        )

    def on_stable_ground(ties: Array) -> Array:
        return ties if stable is None else ties[shapely.contains_xy(stable, *ties[:, :2].T)]

    aligner = Aligner(source, anchors, pool, name)
    if first := aligner.first_ties():
        rough, ties = first[0], on_stable_ground(first[1])
        if len(ties) >= ENOUGH_TIES:
            alignment = aligner.fitted(ties, moving)
            if alignment.error_m < GOOD_ERROR_PX * source.grid.gsd_m:
                return alignment
        if len(first[1]) >= MIN_TIES:
            rough = aligner.fit(first[1], 512 * source.grid.gsd_m, 3.0, 8)
        if len(ties := on_stable_ground(aligner.ties(rough, 1))) >= MIN_TIES:
            return aligner.fitted(ties, moving)
    raise PlacementError(
        f"{name} cannot be aligned: its ground matches none of the site's other surveys. Check "
        "that it shows this site, in focus, and is georeferenced to within 10 m."
    )


def to_site_frame(footprint: shapely.Geometry, placement: GroundField) -> shapely.Geometry:
    """A survey's own footprint, moved into the site's frame."""

    def undo(own_m: Points) -> Points:
        site_m = own_m
        for _ in range(6):
            site_m = own_m - placement(site_m)
        return site_m

    return shapely.transform(footprint.segmentize(footprint.length / 200), undo).buffer(0)
