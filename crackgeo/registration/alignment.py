"""Fit a survey's placement: the smooth displacement field that lays it on the surveys before it.

It is fitted on stable ground only, and stiff on slopes, so that movement is not aligned away.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely

from crackgeo.core.errors import PlacementError
from crackgeo.core.fields import GroundField, fit_field, to_site_frame
from crackgeo.core.pictures import Placed, Source
from crackgeo.core.tiles import Tile, batch_cells
from crackgeo.core.workers import Pool
from crackgeo.registration.correspondence import MARGIN_PX, correspond
from crackgeo.registration.locating import (
    GNSS_REACH_M,
    Matcher,
    match_features,
    match_templates,
    plan_probes,
)
from crackgeo.registration.tie_points import TiePoints

MIN_TIES = 20
FIRST_PROBES = 2
FIRST_SHRINK = 2
GOOD_ERROR_PX = 0.3  # a first fit this close is not worth matching again at full size
ENOUGH_TIES = 1000  # for that first fit to be trusted
SLIVER_SHARE = 0.125  # of a patch. Less needs no second anchor: the field reaches over it
HOLD_OUT_EVERY = 7  # one tie point in this many measures the error, and is left out of the fit

ROUGH_STIFFNESS, ROUGH_NOISE_PX = 3.0, 8
PROBE_CELL_PX, ROUGH_CELL_PX = 1024, 512  # between the nodes of a field from probes, and blocks
PAVEMENT_CELL_PX, PAVEMENT_STIFFNESS = 128, 0.3
SLOPE_CELLS = 5  # along the survey's longer side
SLOPE_TIES_PER_STIFFNESS = 1000  # so that more tie points do not make the field more supple


@dataclass(frozen=True)
class Alignment:
    """The ground at `xy` in the site's frame lies at `xy + placement(xy)` in the survey's own."""

    placement: GroundField
    error_m: float  # the median miss at tie points that were left out of the fit


def tie_patches(
    source: Source, anchors: list[Placed], rough: GroundField, cores: list[Tile]
) -> TiePoints:
    """Return a tie point for every block of these patches that an anchor shows too.

    `rough` must place the survey to within `MARGIN_PX`. A further anchor is tried only where those
    before it left much of a patch unmatched.
    """
    tiles = [anchors[0].nearest(core.grown(MARGIN_PX)) for core in cores]
    found = []
    for tile, picture in zip(tiles, source.draw(tiles, rough), strict=True):
        shown = picture.valid[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX].mean()
        for anchor in anchors:
            if not (shown and anchor.footprint.intersects(tile.outline)):
                continue
            blocks = correspond(picture, anchor.read_resampled(tile))
            rough_m, to_site_m = blocks.ties(tile)
            to_site_m += anchor.nearest(tile).corner_m - tile.corner_m
            found.append(TiePoints(rough_m + to_site_m, rough(rough_m) - to_site_m))
            if shown - blocks.matched.mean() < max(shown / 2, SLIVER_SHARE):
                break
    return TiePoints.concatenate(found)


@dataclass(frozen=True)
class Aligner:
    """The stages of aligning one survey, from coarse to fine. The fields are those of `align`."""

    source: Source
    anchors: list[Placed]
    stable: shapely.Geometry | None
    moving: bool
    pool: Pool
    name: str

    def fit(self, ties: TiePoints, cell_m: float, stiffness: float, noise_px: float) -> GroundField:
        bounds = self.source.footprint.buffer(np.abs(ties.shifts_m).max() + 1).bounds
        noise_m = noise_px * self.source.grid.gsd_m
        return fit_field(ties.site_m, ties.shifts_m, bounds, cell_m, stiffness, noise_m)

    def fit_roughly(self, ties: TiePoints, cell_px: int) -> GroundField:
        return self.fit(ties, cell_px * self.source.grid.gsd_m, ROUGH_STIFFNESS, ROUGH_NOISE_PX)

    def fit_finely(self, ties: TiePoints) -> Alignment:
        """Fit the final placement, supple on a pavement and stiff on a slope, and test it."""
        if self.moving:
            west, south, east, north = self.source.footprint.bounds
            cell_m = max(east - west, north - south) / SLOPE_CELLS
            stiffness = len(ties) / SLOPE_TIES_PER_STIFFNESS
        else:
            cell_m, stiffness = PAVEMENT_CELL_PX * self.source.grid.gsd_m, PAVEMENT_STIFFNESS
        is_held_out = np.arange(len(ties)) % HOLD_OUT_EVERY == 0
        placement = self.fit(ties[~is_held_out], cell_m, stiffness, noise_px=1)
        held_out = ties[is_held_out]
        misses_m = np.linalg.norm(placement(held_out.site_m) - held_out.shifts_m, axis=1)
        return Alignment(placement, float(np.median(misses_m)))

    def locate_on(
        self, anchor: Placed, matcher: Matcher
    ) -> Iterator[tuple[GroundField, list[Tile]]]:
        """Yield a rough placement from the most promising probes, and then one from all of them.

        Each comes with the probes on shared ground that are still untried.
        """
        own, theirs = self.source.footprint, anchor.footprint
        near = own.buffer(GNSS_REACH_M) & theirs.buffer(GNSS_REACH_M)
        tiles = plan_probes(near & (own | theirs), max(self.source.grid.gsd_m, anchor.grid.gsd_m))
        shared = own & theirs

        def shared_share(tile: Tile) -> float:
            return float((shared & tile.outline).area / tile.outline.area)

        tiles.sort(key=lambda tile: -round(shared_share(tile), 1))
        first, rest = tiles[:FIRST_PROBES], tiles[FIRST_PROBES:]
        ties, task = TiePoints.empty(), partial(matcher, self.source, anchor)
        for probes, untried in (first, rest), (rest, []):
            if not probes:
                return
            found = self.pool.map(task, probes, f"{self.name}: locating")
            if ties := TiePoints.concatenate([ties, *found]):
                yield self.fit_roughly(ties, PROBE_CELL_PX), list(filter(shared_share, untried))

    def match_blocks(self, rough: GroundField, shrink: int) -> TiePoints:
        """Match every block of the survey, with pixels `shrink` times as large as its own."""
        grid = replace(self.source.grid, gsd_m=shrink * self.source.grid.gsd_m)
        cells = grid.patches_over(to_site_frame(self.source.footprint, rough))
        batches = [[grid.patch(*cell) for cell in batch] for batch in batch_cells(cells)]
        task = partial(tie_patches, self.source, self.anchors, rough)
        found = self.pool.map(task, batches, f"{self.name}: aligning")
        return TiePoints.concatenate(found)

    def locate(self, matcher: Matcher) -> tuple[GroundField, TiePoints] | None:
        """Return a rough placement and the blocks that match under it, or None if no probe ties.

        Probes are slow, so no more are tried once blocks match wherever the others would be.
        """
        found = None
        for anchor in self.anchors:
            for rough, untried in self.locate_on(anchor, matcher):
                ties = self.match_blocks(rough, FIRST_SHRINK)
                found = rough, ties
                if all(tile.holds(ties.site_m).sum() >= MIN_TIES for tile in untried):
                    return found
        return found

    def refine(self, rough: GroundField, first_ties: TiePoints) -> Alignment | None:
        """Fit the final placement to the result of `locate`, unless too few blocks match."""
        stable_ties = first_ties.within(self.stable)
        if len(stable_ties) >= ENOUGH_TIES:
            alignment = self.fit_finely(stable_ties)
            if alignment.error_m < GOOD_ERROR_PX * self.source.grid.gsd_m:
                return alignment
        if len(first_ties) >= MIN_TIES:
            rough = self.fit_roughly(first_ties, ROUGH_CELL_PX)
        stable_ties = self.match_blocks(rough, shrink=1).within(self.stable)
        return self.fit_finely(stable_ties) if len(stable_ties) >= MIN_TIES else None


def align(
    source: Source,
    anchors: list[Placed],
    stable: shapely.Geometry | None,
    moving: bool,
    pool: Pool,
    name: str,
) -> Alignment:
    """Align the survey `source` to `anchors`, which are in the site's frame, most trusted first.

    Only ground within `stable` is used, if that is given. `moving` says that some of the ground may
    have slid. `name` stands for the survey in progress bars, and in the `PlacementError` that is
    raised if it shows other ground.
    """
    reach = source.footprint.buffer(GNSS_REACH_M)
    anchors = [anchor for anchor in anchors if anchor.footprint.intersects(reach)]
    if not anchors:
        raise PlacementError(
            f"{name} does not overlap the site's other surveys. Move it to its own site's folder."
        )
    aligner = Aligner(source, anchors, stable, moving, pool, name)
    for matcher in (match_features, match_templates):
        located = aligner.locate(matcher)
        if located and (alignment := aligner.refine(*located)):
            return alignment
    raise PlacementError(
        f"{name} cannot be aligned: its ground matches none of the site's other surveys. Check "
        "that it shows this site, in focus, and is georeferenced to within 10 m."
    )
