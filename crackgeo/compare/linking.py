"""Which of today's cracks are which of the known ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crackgeo.arrays import Array, Mask
from crackgeo.compare import ltccd
from crackgeo.compare.registry import Registry
from crackgeo.cracks.assemble import SAME_CRACK_PX
from crackgeo.cracks.stations import centre_lines, linked, xy
from crackgeo.place.correspondence import BLOCK_PX

SAME_PLACE_PX = 4
LEAST_SHARED_STATIONS = 3
BOX_PAD_PX = 5


@dataclass(frozen=True)
class Links:
    twin: Array  # per station of today, the row of the known station in the same place, or -1
    displaced: Mask  # the same crack by its box, though its line lies a little way off
    numbers: Array  # per station of today, its crack's lasting number
    joins: dict[int, int]  # numbers that end here, and the older ones that they became part of


def carried(known: pd.DataFrame, blocks: pd.DataFrame, gsd_m: float) -> pd.DataFrame:
    """Known stations, moved as the ground under them has moved."""
    matched = blocks[blocks["matched"]]
    away, nearest = KDTree(xy(matched)).query(
        xy(known), 4, distance_upper_bound=2 * BLOCK_PX * gsd_m
    )
    shifts = np.vstack([matched[["east_m", "north_m"]], (0, 0)])[nearest]
    weights = 1 / (away + 8 * gsd_m) ** 2
    shift = (weights[..., None] * shifts).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-12)[
        :, None
    ]
    return known.assign(x=known["x"] + shift[:, 0], y=known["y"] + shift[:, 1])


def by_boxes(today: pd.DataFrame, known: pd.DataFrame, gsd_m: float) -> Array:
    before, after = centre_lines(known, "number", gsd_m), centre_lines(today, "crack", gsd_m)
    old, new = ltccd.links(before.to_numpy(), after.to_numpy(), gsd_m, BOX_PAD_PX).T
    return np.column_stack([after.index[new], before.index[old]]).astype(int)


def link(
    today: pd.DataFrame, known: pd.DataFrame, ended: Array, registry: Registry, gsd_m: float
) -> Links:
    """Links are many to many: cracks join, and a faint one is traced in different pieces each time."""
    away, nearest = KDTree(xy(known)).query(xy(today), distance_upper_bound=SAME_CRACK_PX * gsd_m)
    cracks, numbers = (
        today["crack"].to_numpy(int),
        np.append(known["number"], -1)[nearest].astype(int),
    )
    coarser_m = np.maximum(np.append(known["gsd_m"], 0)[nearest], gsd_m)
    twin = np.where(away <= SAME_PLACE_PX * coarser_m, nearest, -1)

    # Lying along a known line links a crack however much it has grown, which no overlap ratio does.
    pairs = np.column_stack([cracks, numbers])
    shared, counts = np.unique(pairs[twin >= 0], axis=0, return_counts=True)
    shared = shared[counts >= LEAST_SHARED_STATIONS]
    boxed = by_boxes(
        today[~today["crack"].isin(shared[:, 0])], known[~known["number"].isin(shared[:, 1])], gsd_m
    )
    touching = pairs[(numbers >= 0) & ~np.isin(cracks, shared[:, 0])]
    pairs = np.vstack([shared, boxed, touching])

    count, old = cracks.max(initial=-1) + 1, np.unique(pairs[:, 1])
    group = linked(
        count + len(old), np.column_stack([pairs[:, 0], count + np.searchsorted(old, pairs[:, 1])])
    )
    oldest = pd.Series(old).groupby(group[count:]).min()
    numbers = oldest.reindex(group[cracks], fill_value=-1).to_numpy(int, copy=True)
    strangers, taken = numbers < 0, np.union1d(known["number"], ended)
    numbers[strangers] = registry.numbers_for(
        xy(today)[strangers], cracks[strangers], taken, 2 * SAME_PLACE_PX * gsd_m
    )
    joins = {int(a): int(b) for a, b in zip(old, oldest[group[count:]], strict=True) if a != b}
    return Links(twin, np.isin(cracks, boxed[:, 0]), numbers, joins)
