"""Gather a survey's `Evidence`, patch by patch, from its imagery and the earlier surveys'."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from crackgeo.change.pairs import CONTEXT_PX, trust_neighbours
from crackgeo.change.patch_evidence import LOST_SHARE, PatchEvidence
from crackgeo.change.schema import BLOCKS, LOOKS, MARKS, Evidence, Tables, empty_table, stack_lines
from crackgeo.core.arrays import Mask, Points
from crackgeo.core.pictures import Picture
from crackgeo.core.tiles import Cell, Tile, batch_cells
from crackgeo.core.workers import Pool
from crackgeo.detect.runtime import Models
from crackgeo.patches.imagery import Imagery
from crackgeo.registration.correspondence import (
    MARGIN_PX,
    Correspondence,
    correspond,
    far_shift_m,
)
from crackgeo.vectorize.assemble import trace_stations
from crackgeo.vectorize.stations import rolling_mean, xy

RECENT_SURVEYS = 4  # that are tried for ground which the last one does not show


def distant_epochs(count: int) -> list[int]:
    """Of `count` earlier surveys, those 2, 4, 8... back and the first. They show slow growth."""
    epochs = {max(count - 2**power, 0) for power in range(1, count.bit_length() + 1)}
    return sorted(epochs - {count - 1})


def differs_from(stations: pd.DataFrame, earlier: pd.DataFrame, gsd_m: float) -> Mask:
    """Which stations are on clear line that an earlier survey traced narrower, or not at all."""
    away_m, nearest = KDTree(xy(earlier)).query(xy(stations), distance_upper_bound=3 * gsd_m)
    wider_mm = stations["width_mm"].to_numpy() - np.append(earlier["width_mm"], np.nan)[nearest]
    paths = stations["path"].to_numpy()
    untraced = rolling_mean(paths, 1.0 * np.isinf(away_m), 6) > 0.9
    widened = rolling_mean(paths, 1.0 * (wider_mm > 1000 * gsd_m), 20) > 0.8
    return np.asarray(stations["clear"].to_numpy() & (untraced | widened))


@dataclass(frozen=True)
class Comparison:
    """Today's imagery and the earlier surveys', in date order."""

    today: Imagery
    earlier: list[Imagery]
    models: Models
    may_move: bool
    grounds: list[shapely.Geometry]  # of each survey, ending with today's: not trees or vehicles
    watched_m: Points  # where the last survey's evidence marks growth

    def earlier_pictures(
        self, now: Picture, tile: Tile, epoch: int
    ) -> Iterator[tuple[Picture, Correspondence, Points]]:
        """One earlier survey of the tile, and again from where any lost ground has slid.

        Each comes with its matched blocks, and the shift in metres from it to the tile.
        """
        earlier = self.earlier[epoch]
        blocks = correspond(now, picture := earlier.read_resampled(tile))
        if not self.may_move:
            blocks = trust_neighbours(blocks)
        yield picture, blocks, tile.corner_m - earlier.nearest(tile).corner_m
        if self.may_move and (blocks.shared & ~blocks.matched).mean() > LOST_SHARE:
            slid_m = far_shift_m(self.today, earlier, tile)
            if slid_m is not None:
                west_m, north_m = tile.corner_m - slid_m
                source = earlier.nearest(replace(tile, west_m=west_m, north_m=north_m))
                picture = earlier.read_resampled(source)
                yield picture, correspond(now, picture), tile.corner_m - source.corner_m

    def compare_patch(self, core: Tile, stations: pd.DataFrame) -> Tables:
        """The tables of `PatchEvidence`. A column `differs_<epoch>` asks for a look back then."""
        now = self.today.read(core.grown(MARGIN_PX))
        patch = PatchEvidence(core, now, self.grounds[-1], stations, self.watched_m)
        flown = [n for n, one in enumerate(self.earlier) if one.footprint.intersects(core.outline)]
        for epoch in reversed(flown):
            differs = stations.get(f"differs_{epoch}", np.zeros(len(stations), bool))
            wanted = patch.cells_near(patch.points_px[np.asarray(differs)])
            if epoch in flown[-RECENT_SURVEYS:]:
                wanted |= patch.needing_a_witness()
            wanted &= patch.ground & patch.cells_in(self.grounds[epoch])
            if wanted.any() or epoch == flown[-1]:  # the last survey's blocks are always needed
                for picture, blocks, shift_m in self.earlier_pictures(now, patch.tile, epoch):
                    wanted &= ~patch.add_look(self.models, picture, blocks, shift_m, epoch, wanted)
        tables = patch.tables()
        tables["ridges"][["col", "row"]] += self.today.grid.first_pixel(core)
        return tables

    def compare_batch(self, batch: list[tuple[Tile, pd.DataFrame]]) -> list[Tables]:
        return [self.compare_patch(core, stations) for core, stations in batch]


def match_samples(stations: pd.DataFrame, samples: pd.DataFrame, gsd_m: float) -> pd.DataFrame:
    """The `LOOKS` of each station, from the patches' samples that lie on it."""
    looks = [empty_table(LOOKS)]
    for _, some in samples.groupby("epoch"):
        away_m, nearest = KDTree(xy(some)).query(xy(stations), distance_upper_bound=2.5 * gsd_m)
        (near,) = np.nonzero(np.isfinite(away_m))
        looks.append(some.iloc[nearest[near]].assign(station=near)[list(LOOKS)])
    return pd.concat(looks, ignore_index=True)


def gather_evidence(
    comparison: Comparison,
    stations: pd.DataFrame,
    distant: dict[int, pd.DataFrame],
    pool: Pool,
    name: str,
) -> Evidence:
    """`stations` are today's, and `distant` holds those of each of the `distant_epochs`."""
    stations, grid = stations.assign(from_pair=False), comparison.today.grid
    if not comparison.earlier:
        stations = stations.assign(opening_px=np.nan, shear_px=np.nan)
        return Evidence(stations, *map(empty_table, (LOOKS, MARKS, BLOCKS)))
    slim, tree = stations[["x", "y", "path", "width_mm", "clear"]].copy(), KDTree(xy(stations))
    for epoch, theirs in distant.items():
        slim[f"differs_{epoch}"] = differs_from(stations, theirs, grid.gsd_m)

    def with_stations(cell: Cell) -> tuple[Tile, pd.DataFrame]:
        core = grid.patch(*cell)
        centre_m, reach_m = (
            core.outline.centroid.coords[0],
            (core.cols / 2 + CONTEXT_PX) * grid.gsd_m,
        )
        return core, slim.iloc[tree.query_ball_point(centre_m, reach_m, np.inf, return_sorted=True)]

    batches = [[*map(with_stations, cells)] for cells in batch_cells(comparison.today.cells())]
    results = pool.map(comparison.compare_batch, batches, f"{name}: comparing", model=True)
    patches = [patch for batch in results for patch in batch]
    found = {table: pd.concat([patch[table] for patch in patches]) for table in patches[0]}
    grown = trace_stations(found["ridges"].reset_index(drop=True), grid.patch(0, 0))
    stations = stack_lines(stations.join(found["slips"]), grown.assign(from_pair=True))
    marks, blocks = (found[table].reset_index(drop=True) for table in ("marks", "blocks"))
    return Evidence(stations, match_samples(stations, found["samples"], grid.gsd_m), marks, blocks)
