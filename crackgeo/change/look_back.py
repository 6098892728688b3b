"""Walk back through the earlier surveys, patch by patch, until each station is accounted for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from dask.delayed import delayed

from crackgeo.change.evidence import FIGURES, Lines, weigh
from crackgeo.core.arrays import Points
from crackgeo.core.pictures import Picture
from crackgeo.core.tiles import Tile, batch_cells
from crackgeo.core.workers import Pool
from crackgeo.coregister.correspondence import MARGIN_PX, Correspondence, correspond, far_shift_m
from crackgeo.detect.runtime import Models
from crackgeo.patches.imagery import Imagery
from crackgeo.vectorize.stations import select_stations, xy

WITNESSES = 2  # a faint crack flickers, so one bare picture is checked against the one before
MAX_LOOKS = 4
THERE_BELOW = 0.3
CONTEXT_PX = 32
LOST_SHARE = 0.05  # of a patch. If more is unmatched on a slope, it may have slid out of reach


@dataclass(frozen=True)
class LookBack:
    stations: pd.DataFrame  # `FIGURES`, and `witness`: the last survey to show the place
    blocks: pd.DataFrame  # x, y, whether `matched`, and the `east_m`, `north_m` it moved `since`


def cube(surveys: list[Imagery], tile: Tile) -> xr.Dataset:
    """The surveys on one tile, to the nearest pixel. Only the dates that are asked for are read."""
    lazy: Any = dask.array
    pictures = [delayed(partial(one.read_resampled, tile), pure=False)() for one in surveys]

    def stacked(name: str, *shape: int) -> Any:
        return lazy.stack([lazy.from_delayed(getattr(p, name), shape, np.uint8) for p in pictures])

    return xr.Dataset(
        {
            "rgb": (("time", "y", "x", "band"), stacked("rgb", tile.rows, tile.cols, 3)),
            "view": (("time", "y", "x"), stacked("view", tile.rows, tile.cols)),
        }
    )


def unseen(stations: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({**dict.fromkeys(FIGURES, np.nan), "witness": -1}, stations.index)


def no_blocks() -> pd.DataFrame:
    kinds = dict.fromkeys(["x", "y", "east_m", "north_m"], float) | {"since": int, "matched": bool}
    return pd.DataFrame({name: np.empty(0, kind) for name, kind in kinds.items()})


def block_rows(blocks: Correspondence, tile: Tile, slid_m: Points, time: int) -> pd.DataFrame:
    x, y = tile.to_world(blocks.centres_px[blocks.shared]).T
    east_m, north_m = (blocks.shifts_px[blocks.shared] * (-tile.gsd_m, tile.gsd_m) + slid_m).T
    columns = {"x": x, "y": y, "east_m": east_m, "north_m": north_m, "since": time}
    return pd.DataFrame({**columns, "matched": blocks.matched[blocks.shared]})


def around(cores: list[Tile], stations: pd.DataFrame) -> pd.DataFrame:
    west, south, east, north = shapely.total_bounds([c.grown(CONTEXT_PX).outline for c in cores])
    x, y = xy(stations).T
    return select_stations(stations, (x >= west) & (x <= east) & (y >= south) & (y <= north))


@dataclass(frozen=True)
class Archive:
    """Today's imagery and the earlier surveys', in date order."""

    name: str
    today: Imagery
    earlier: list[Imagery]
    models: Models
    may_move: bool

    def views(
        self, now: Picture, past: xr.Dataset, tile: Tile, time: int
    ) -> Iterator[tuple[Picture, Correspondence, Points]]:
        """One earlier survey of the tile, and again where any lost ground has slid from."""
        earlier, date = self.earlier[time], past.isel(time=time).compute(scheduler="synchronous")
        then = Picture(date["rgb"].to_numpy(), date["view"].to_numpy())
        blocks = correspond(now, then)
        yield then, blocks, tile.corner_m - earlier.nearest(tile).corner_m
        if self.may_move and (blocks.shared & ~blocks.matched).mean() > LOST_SHARE:
            slid_m = far_shift_m(self.today, earlier, tile)
            if slid_m is not None:
                west_m, north_m = tile.corner_m - slid_m
                source = earlier.nearest(replace(tile, west_m=west_m, north_m=north_m))
                then = earlier.read_resampled(source)
                yield then, correspond(now, then), tile.corner_m - source.corner_m

    def look_at_patch(self, core: Tile, stations: pd.DataFrame) -> LookBack:
        tile = core.grown(MARGIN_PX)
        now, past = self.today.read(tile), cube(self.earlier, tile)
        widths_px = stations["width_mm"].to_numpy() / 1000 / tile.gsd_m
        lines = Lines.of(tile.to_pixels(xy(stations)), stations["path"].to_numpy(), widths_px)
        ours, scores = core.holds(xy(stations)), stations["score"].to_numpy()
        figures, witness = np.full((len(stations), len(FIGURES)), np.nan), np.full(len(ours), -1)
        witnesses, looks, rows = np.zeros(len(stations), int), 0, [no_blocks()]
        for time in reversed(range(len(self.earlier))):
            footprint = self.earlier[time].footprint
            wanted = ours & (witnesses < WITNESSES) & ~(figures[:, 0] < THERE_BELOW)
            wanted &= shapely.contains_xy(footprint, *xy(stations).T)
            settled = looks >= WITNESSES or (looks and rows[-1]["matched"].mean() > 0.9)
            if not wanted.any() and (settled or not footprint.intersects(core.outline)):
                continue
            for then, blocks, slid_m in self.views(now, past, tile, time):
                rows.append(block_rows(blocks, tile, slid_m, time))
                if wanted.any() and blocks.matched.any():
                    traced = stations["traced_at"].to_numpy() == time
                    found = weigh(self.models, now, then, blocks, lines, scores, wanted, traced)
                    seen = np.isfinite(found[:, 0])
                    first = seen & (witness < 0)
                    figures[:, :2] = np.fmin(figures[:, :2], found[:, :2])
                    figures[first, 2:], witness[first] = found[first, 2:], time
                    witnesses += seen
                    wanted &= ~seen
            if (looks := looks + 1) == MAX_LOOKS:
                break
        table = pd.DataFrame(figures, stations.index, FIGURES).assign(witness=witness)
        tried = pd.concat(rows).sort_values("matched", ascending=False, kind="stable")
        return LookBack(table[ours], tried.drop_duplicates(["x", "y"]))

    def look_at_batch(self, batch: tuple[list[Tile], pd.DataFrame]) -> list[LookBack]:
        cores, stations = batch
        return [self.look_at_patch(core, around([core], stations)) for core in cores]

    def look(self, pool: Pool, stations: pd.DataFrame, until: int | None = None) -> LookBack:
        """At all the ground or, given the last survey to look at, only where the stations are."""
        if not self.earlier:
            return LookBack(unseen(stations), no_blocks())
        archive, cells = self, self.today.cells()
        if until is not None:
            archive = replace(self, earlier=self.earlier[: until + 1])
            cells = sorted(set(map(tuple, self.today.grid.index_of(xy(stations)).tolist())))
        slim = stations[["x", "y", "path", "score", "width_mm", "traced_at"]]
        tiles = [[self.today.grid.patch(*cell) for cell in some] for some in batch_cells(cells)]
        batches = [(cores, around(cores, slim)) for cores in tiles]
        results = pool.map(archive.look_at_batch, batches, f"{self.name}: comparing", True)
        patches = [patch for batch in results for patch in batch]
        found = pd.concat([*(patch.stations for patch in patches), unseen(stations)])
        return LookBack(
            found[~found.index.duplicated()].sort_index(),
            pd.concat([patch.blocks for patch in patches], ignore_index=True),
        )
