"""Walk back through the earlier surveys, patch by patch, until each station is accounted for."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from dask.delayed import delayed

from crackgeo.arrays import Array
from crackgeo.compare.evidence import Lines, weigh
from crackgeo.cracks.stations import subset, xy
from crackgeo.detect.runtime import Models
from crackgeo.patches.imagery import Imagery
from crackgeo.place.correspondence import MARGIN_PX, correspond
from crackgeo.place.fields import Field
from crackgeo.place.source import Picture
from crackgeo.place.tiles import Tile, in_batches
from crackgeo.workers import Pool

WITNESSES = 2  # a faint crack flickers, so one bare picture is checked against the one before
MOST_LOOKS = 4
THERE_BELOW = 0.3
CONTEXT_PX = 32


@dataclass(frozen=True)
class LookBack:
    stations: pd.DataFrame  # `absence`, `darkening`, and `witness`: the last survey to show it
    blocks: pd.DataFrame  # x, y, whether `shared` and `matched`, and the `east_m`, `north_m` since


def cube(surveys: list[Imagery], tile: Tile) -> xr.DataArray:
    """(time, y, x, band) on one tile. Only the dates that are asked for are ever read."""

    def bands(imagery: Imagery) -> Array:
        (picture,) = imagery.draw([tile], Field.no_shift())
        return np.dstack([picture.rgb, picture.view])

    shape = (tile.rows, tile.cols, 4)
    lazy: Any = dask.array
    dates = [lazy.from_delayed(delayed(partial(bands, one))(), shape, np.uint8) for one in surveys]
    return xr.DataArray(lazy.stack(dates), dims=("time", "y", "x", "band"))


def look_at_patch(
    today: Imagery, earlier: list[Imagery], models: Models, core: Tile, stations: pd.DataFrame
) -> LookBack:
    tile = core.grown(MARGIN_PX)
    now, past = today.read(tile), cube(earlier, tile)
    widths_px = stations["width_mm"].to_numpy() / 1000 / tile.gsd_m
    lines = Lines.of(tile.to_pixels(xy(stations)), stations["path"].to_numpy(), widths_px)
    ours = core.holds(xy(stations))
    absence, darkening = np.full((2, len(stations)), np.nan)
    witness = np.full(len(stations), -1)
    witnesses, looks, rows = np.zeros(len(stations), int), 0, []
    for time in reversed(range(len(earlier))):
        footprint = earlier[time].footprint
        wanted = ours & (witnesses < WITNESSES) & ~(absence < THERE_BELOW)
        wanted &= shapely.contains_xy(footprint, *xy(stations).T)
        if not (wanted.any() or (looks < WITNESSES and footprint.intersects(core.outline))):
            continue
        bands = past.isel(time=time).compute(scheduler="synchronous").to_numpy()
        then = Picture(np.ascontiguousarray(bands[..., :3]), np.ascontiguousarray(bands[..., 3]))
        blocks = correspond(now, then)
        x, y = tile.to_world(blocks.centres_px[blocks.shared]).T
        east_m, north_m = (blocks.shifts_px[blocks.shared] * (-tile.gsd_m, tile.gsd_m)).T
        columns = {"x": x, "y": y, "east_m": east_m, "north_m": north_m, "since": time}
        rows.append(pd.DataFrame({**columns, "matched": blocks.matched[blocks.shared]}))
        if wanted.any() and blocks.matched.any():
            found = weigh(models, now, then, blocks, lines, stations["score"].to_numpy(), wanted)
            absence, darkening = np.fmin([absence, darkening], found.to_numpy().T)
            seen = found["absence"].notna().to_numpy()
            witness[seen & (witness < 0)] = time
            witnesses += seen
        if (looks := looks + 1) == MOST_LOOKS:
            break
    table = pd.DataFrame(
        {"absence": absence, "darkening": darkening, "witness": witness}, stations.index
    )[ours]
    tried = pd.concat([no_blocks(), *rows]).sort_values("matched", ascending=False, kind="stable")
    return LookBack(table, tried.drop_duplicates(["x", "y"]))


def no_blocks() -> pd.DataFrame:
    kinds = dict.fromkeys(["x", "y", "east_m", "north_m"], float) | {"since": int, "matched": bool}
    return pd.DataFrame({name: np.empty(0, kind) for name, kind in kinds.items()})


def look_at_batch(
    today: Imagery, earlier: list[Imagery], models: Models, batch: tuple[list[Tile], pd.DataFrame]
) -> list[LookBack]:
    cores, stations = batch
    return [look_at_patch(today, earlier, models, core, around([core], stations)) for core in cores]


def around(cores: list[Tile], stations: pd.DataFrame) -> pd.DataFrame:
    west, south, east, north = shapely.total_bounds([c.grown(CONTEXT_PX).outline for c in cores])
    return subset(
        stations,
        (stations["x"].between(west, east) & stations["y"].between(south, north)).to_numpy(),
    )


def look_back(
    today: Imagery,
    stations: pd.DataFrame,
    earlier: list[Imagery],
    models: Models,
    pool: Pool,
    name: str,
) -> LookBack:
    """`earlier` is in date order, and `witness` and `since` count in it."""
    unseen = pd.DataFrame({"absence": np.nan, "darkening": np.nan, "witness": -1}, stations.index)
    if not earlier:
        return LookBack(unseen, no_blocks())
    slim = stations[["x", "y", "path", "score", "width_mm"]]
    tiles = [[today.grid.patch(*cell) for cell in cells] for cells in in_batches(today.cells())]
    batches = [(cores, around(cores, slim)) for cores in tiles]
    results = pool.map(
        partial(look_at_batch, today, earlier, models), batches, f"{name}: comparing", True
    )
    patches = [patch for batch in results for patch in batch]
    found = pd.concat([*(patch.stations for patch in patches), unseen])
    return LookBack(
        found[~found.index.duplicated()].sort_index(),
        pd.concat([patch.blocks for patch in patches], ignore_index=True),
    )
