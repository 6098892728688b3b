"""Give every station the lasting number of its crack.

A station on a known line keeps that line's number. The rest fall into pieces, and only a piece
can join two cracks: a crack that merely runs into the side of another stays its own.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crackgeo.change.linking import SAME_PLACE_PX
from crackgeo.change.registry import Registry
from crackgeo.core.arrays import Array, Mask
from crackgeo.vectorize.assemble import SAME_CRACK_PX
from crackgeo.vectorize.stations import (
    SPACING_PX,
    cluster_points,
    connected_groups,
    rolling_mean,
    select_stations,
    xy,
)
from crackgeo.vectorize.strokes import MIN_MAIN_PX, stroke_numbers

SAME_GROWTH_PX = 22
PARENT_SCORE = 0.9
FAINTEST_PARENT_SHARE = 0.4  # of its growth's darkness: a hairline does not sprout a bold crack
MIN_TIP_PX, TIP_REACH_PX = 24, 50
MIN_PARENT_PX = 50
MIN_JOINING_STATIONS = 6
JOINING_SHARE = 0.8


@dataclass(frozen=True)
class Identities:
    numbers: Array  # per station of today
    joins: dict[int, int]  # numbers that end here, and the older ones that they became part of


def contacts(
    lines: pd.DataFrame, ours: Mask, theirs: Mask, reach_px: float, in_line: bool = False
) -> Array:
    """Pairs of one of our nodes and one of theirs within reach, nearest first.

    `in_line` asks that they also be on one stroke, so that the one runs on into the other.
    """
    places = np.column_stack([lines[["col", "row"]], 2 * reach_px * in_line * lines["stroke"]])
    away, nearest = KDTree(places[theirs]).query(places[ours], distance_upper_bound=reach_px)
    near, node = (
        np.argsort(away, kind="stable")[: np.isfinite(away).sum()],
        lines["node"].to_numpy(),
    )
    pairs = pd.DataFrame({"ours": node[ours][near], "theirs": node[theirs][nearest[near]]})
    return np.asarray(pairs.drop_duplicates().to_numpy(int))


def nearest_only(pairs: Array, settled: Array) -> Array:
    """The first pair of each of our nodes that is in none of the `settled` pairs."""
    pairs = pairs[~np.isin(pairs[:, 0], settled[:, 0])]
    return np.asarray(pairs[np.unique(pairs[:, 0], return_index=True)[1]])


def growth_links(lines: pd.DataFrame) -> Array:
    """Growth carries on a bold line that was on record. A short branch need only touch one."""
    node, stroke, added = (lines[name].to_numpy() for name in ("node", "stroke", "added"))
    standing = lines["standing"].to_numpy()
    parent = standing & lines["recorded"].to_numpy()
    parent &= np.bincount(stroke, parent)[stroke] * SPACING_PX >= MIN_TIP_PX
    onward = contacts(lines, added, parent, TIP_REACH_PX, in_line=True)
    short = added & (np.bincount(node)[node] * SPACING_PX < MIN_MAIN_PX)
    aside = nearest_only(contacts(lines, short, standing, SAME_CRACK_PX), onward)
    pairs = np.vstack([onward, aside])
    darkness_mm = lines["darkness_mm"].groupby(node).median()
    ours, theirs = (darkness_mm[side].to_numpy() for side in pairs.T)
    return np.asarray(pairs[~(theirs < FAINTEST_PARENT_SHARE * ours)])


def retraced_links(lines: pd.DataFrame) -> Array:
    """Lines that were there before, but untraced, belong to the known crack beside them.

    They join two cracks only from tip to tip, or each faint line that flickers would end an id.
    A scrap with no such neighbour belongs to the growth beside it.
    """
    node, added, known = (lines[name].to_numpy() for name in ("node", "added", "known"))
    size, clear = np.bincount(node)[node], np.bincount(node, lines["clear"])[node]
    retraced = ~known & ~added
    may_join = retraced & (clear >= np.maximum(MIN_JOINING_STATIONS, JOINING_SHARE * size))
    pairs = contacts(lines, may_join, known, SAME_CRACK_PX, in_line=True)
    pairs = np.vstack([pairs, nearest_only(contacts(lines, retraced, known, SAME_CRACK_PX), pairs)])
    scrap = retraced & (size * SPACING_PX < MIN_PARENT_PX)
    return np.vstack([pairs, nearest_only(contacts(lines, scrap, added, SAME_CRACK_PX), pairs)])


def split_into_pieces(today: pd.DataFrame, old_numbers: Array, gsd_m: float) -> Array:
    """Each station's node in a graph: the known cracks in order of age, then today's pieces."""
    on_known, added = today["number"].to_numpy() >= 0, today["added"].to_numpy()
    cracks, node = today["crack"].to_numpy(), np.searchsorted(old_numbers, today["number"])
    untouched = ~np.isin(cracks, cracks[on_known | added])
    node[untouched] = len(old_numbers) + cracks[untouched]
    for chosen, gap_px in (~on_known & ~untouched & ~added, SAME_CRACK_PX), (added, SAME_GROWTH_PX):
        first = node.max(initial=len(old_numbers)) + 1
        node[chosen] = first + cluster_points(xy(today)[chosen], gap_px * gsd_m)
    return np.asarray(node)


def all_lines(
    today: pd.DataFrame, missing: pd.DataFrame, old_numbers: Array, gsd_m: float
) -> pd.DataFrame:
    """Today's stations, then the known ones that today does not show."""
    bold = rolling_mean(today["path"].to_numpy(), today["score"].to_numpy(), 10) > PARENT_SCORE
    traced = today[["x", "y", "path", "added", "clear", "recorded", "darkness_mm"]].assign(
        node=split_into_pieces(today, old_numbers, gsd_m),
        known=today["number"] >= 0,
        standing=~today["added"] & bold & ~(today["absence"] > 0.5),
    )
    remembered = missing[["x", "y", "clear"]].assign(
        path=missing["path"] + today["path"].to_numpy().max(initial=0) + 1,
        added=False,
        darkness_mm=missing["base_darkness_mm"],
        recorded=True,
        node=np.searchsorted(old_numbers, missing["number"]),
        known=True,
        standing=missing["clear"] & (missing["awaited_since"] < 0),
    )
    lines = pd.concat([traced, remembered], ignore_index=True)
    lines[["col", "row"]] = points_px = xy(lines) / gsd_m
    return lines.assign(stroke=stroke_numbers(points_px, lines["path"].to_numpy()))


def identify(
    today: pd.DataFrame,
    known: pd.DataFrame,
    unseen: Mask,
    ended: Array,
    registry: Registry,
    gsd_m: float,
) -> Identities:
    """`today` has `added`, and `number`, which is -1 off the known lines."""
    points, added, old_numbers = xy(today), today["added"].to_numpy(), np.unique(known["number"])
    lines = all_lines(today, select_stations(known, unseen), old_numbers, gsd_m)
    node = lines["node"].to_numpy()[: len(today)]
    count = node.max(initial=len(old_numbers)) + 1
    added_up = added & (today["number"].to_numpy() >= 0)  # seen before, but too short to report
    awaited = np.column_stack([node, np.searchsorted(old_numbers, today["number"])])[added_up]

    group = connected_groups(
        count, np.vstack([retraced_links(lines), growth_links(lines), awaited])
    )
    oldest = pd.Series(old_numbers).groupby(group[: len(old_numbers)]).min()
    numbers = oldest.reindex(group[node], fill_value=-1).to_numpy(int, copy=True)
    strangers, taken = numbers < 0, np.union1d(old_numbers, ended)
    numbers[strangers] = registry.numbers_for(
        points[strangers], group[node][strangers], taken, 2 * SAME_PLACE_PX * gsd_m
    )
    becomes = zip(old_numbers, oldest[group[: len(old_numbers)]], strict=True)
    return Identities(numbers, {int(old): int(new) for old, new in becomes if old != new})
