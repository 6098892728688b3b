"""Give every station the lasting number of its crack.

Lines are the nodes of a graph: each known crack is one, and so is each of today's pieces that lies
on none. Nodes that are linked share the oldest of their numbers. Only a piece can link two cracks,
so a crack that merely runs into the side of another stays its own.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crackgeo.change.growth import LIKELY, SAME_GROWTH_PX, smooth_along
from crackgeo.change.linking import SAME_PLACE_PX
from crackgeo.change.registry import Registry
from crackgeo.change.schema import NO_NUMBER, stack_lines
from crackgeo.core.arrays import IntArray, Mask
from crackgeo.vectorize.assemble import SAME_CRACK_PX
from crackgeo.vectorize.stations import (
    SPACING_PX,
    cluster_points,
    connected_groups,
    is_path_end,
    select_stations,
    xy,
)
from crackgeo.vectorize.strokes import MIN_MAIN_PX, stroke_numbers

FAINTEST_PARENT_SHARE = 0.3  # of its growth's darkness: a hairline does not sprout a bold crack
MIN_SHARED_PX = 24  # of a stroke or a line, for growth to count as carrying it on
IN_LINE_REACH_PX = 50
MIN_PARENT_PX = 50
MIN_JOINING_STATIONS, JOINING_SHARE = 6, 0.8


@dataclass(frozen=True)
class Identities:
    numbers: IntArray  # per station of today
    joins: dict[int, int]  # numbers that end here, and the older ones that they became part of


def find_contacts(
    lines: pd.DataFrame, ours: Mask, theirs: Mask, reach_px: float, in_line: bool = False
) -> IntArray:
    """Pairs (n, 2) of one of our nodes and one of theirs within reach, nearest first.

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


def add_nearest(settled: IntArray, pairs: IntArray) -> IntArray:
    """The `settled` pairs, and the first of `pairs` for each of our nodes that is in none."""
    pairs = pairs[~np.isin(pairs[:, 0], settled[:, 0])]
    return np.vstack([settled, pairs[np.unique(pairs[:, 0], return_index=True)[1]]])


def link_growth(lines: pd.DataFrame) -> IntArray:
    """Growth belongs to a crack whose stroke it carries on, or at whose old tip it starts.

    A short branch need only touch one.
    """
    node, stroke, added = (lines[name].to_numpy() for name in ("node", "stroke", "added"))
    standing = lines["standing"].to_numpy()
    parent = standing & (np.bincount(stroke, standing)[stroke] * SPACING_PX >= MIN_SHARED_PX)
    pairs = find_contacts(lines, added, parent, IN_LINE_REACH_PX, in_line=True)
    pairs = add_nearest(
        pairs, find_contacts(lines, added, lines["was_tip"].to_numpy(), SAME_CRACK_PX)
    )
    short = added & (np.bincount(node)[node] * SPACING_PX < MIN_MAIN_PX)
    pairs = add_nearest(pairs, find_contacts(lines, short, standing, SAME_CRACK_PX))
    darkness_mm = lines["darkness_mm"].groupby(node).median()
    ours, theirs = (darkness_mm[side].to_numpy() for side in pairs.T)
    return np.asarray(pairs[~(theirs < FAINTEST_PARENT_SHARE * ours)])


def link_retraced(lines: pd.DataFrame) -> IntArray:
    """Lines that were there before, but untraced, belong to the known crack beside them.

    They join two cracks only from tip to tip, or each faint line that flickers would end an id.
    A scrap with no such neighbour belongs to the growth beside it.
    """
    node, added, known = (lines[name].to_numpy() for name in ("node", "added", "known"))
    size, clear = np.bincount(node)[node], np.bincount(node, lines["clear"])[node]
    retraced = ~known & ~added
    may_join = retraced & (clear >= np.maximum(MIN_JOINING_STATIONS, JOINING_SHARE * size))
    pairs = find_contacts(lines, may_join, known, SAME_CRACK_PX, in_line=True)
    pairs = add_nearest(pairs, find_contacts(lines, retraced, known, SAME_CRACK_PX))
    scrap = retraced & (size * SPACING_PX < MIN_PARENT_PX)
    return add_nearest(pairs, find_contacts(lines, scrap, added, SAME_CRACK_PX))


def link_overlaps(today: pd.DataFrame, node: IntArray, old_numbers: IntArray) -> IntArray:
    """Growth along a known line, such as a repaired one or one traced in error, takes it over."""
    pairs = pd.DataFrame({"ours": node, "theirs": np.searchsorted(old_numbers, today["number"])})
    shared = pairs[today["added"] & (today["number"] != NO_NUMBER)].value_counts()
    return np.asarray(shared.index[shared * SPACING_PX >= MIN_SHARED_PX].to_frame().to_numpy(int))


def assign_nodes(today: pd.DataFrame, old_numbers: IntArray, gsd_m: float) -> IntArray:
    """Each station's node. The known cracks come first, in order of age, and then the pieces."""
    on_known, added = today["number"].to_numpy() != NO_NUMBER, today["added"].to_numpy()
    cracks, node = today["crack"].to_numpy(), np.searchsorted(old_numbers, today["number"])
    untouched = ~np.isin(cracks, cracks[on_known | added])
    node[untouched] = len(old_numbers) + cracks[untouched]
    for chosen, gap_px in (~on_known & ~untouched & ~added, SAME_CRACK_PX), (added, SAME_GROWTH_PX):
        first = node.max(initial=len(old_numbers)) + 1
        node[chosen] = first + cluster_points(xy(today)[chosen], gap_px * gsd_m)
    return np.asarray(node)


def find_tips(known: pd.DataFrame, gsd_m: float) -> pd.DataFrame:
    """The stations at the free ends of the clear, known lines that are not mere scraps."""
    lines = select_stations(known, known["clear"] & known["current"])
    piece = cluster_points(xy(lines), SAME_CRACK_PX * gsd_m)
    is_long = np.bincount(piece)[piece] * SPACING_PX >= MIN_PARENT_PX
    ends = lines[is_long & is_path_end(lines["path"].to_numpy())]
    meeting = cluster_points(xy(ends), SPACING_PX * gsd_m)
    return ends[np.bincount(meeting)[meeting] == 1]


def gather_lines(
    today: pd.DataFrame, known: pd.DataFrame, untraced: Mask, old_numbers: IntArray, gsd_m: float
) -> pd.DataFrame:
    """Today's stations, the known ones that today does not show, and the known tips.

    Each has its `node` and `stroke`. A `standing` line is surely an old crack.
    """
    traced = today[["x", "y", "path", "added", "clear", "darkness_mm"]].assign(
        node=assign_nodes(today, old_numbers, gsd_m),
        known=today["number"] != NO_NUMBER,
        standing=~today["added"] & (smooth_along(today, today["p_old"]) > LIKELY),
    )
    remembered = known.assign(
        added=False,
        darkness_mm=known["base_darkness_mm"],
        node=np.searchsorted(old_numbers, known["number"]),
        known=True,
        standing=known["clear"] & known["current"],
    )
    lines = stack_lines(traced, select_stations(remembered, untraced)[traced.columns])
    lines["stroke"] = stroke_numbers(xy(lines) / gsd_m, lines["path"].to_numpy())
    tips = find_tips(remembered, gsd_m)[traced.columns].assign(standing=False, stroke=0)
    lines = pd.concat([lines.assign(was_tip=False), tips.assign(was_tip=True)], ignore_index=True)
    lines[["col", "row"]] = xy(lines) / gsd_m
    return lines


def identify(
    today: pd.DataFrame,
    known: pd.DataFrame,
    untraced: Mask,
    ended: IntArray,
    registry: Registry,
    gsd_m: float,
) -> Identities:
    """`today` comes from `decide`. `untraced` marks the known stations that it does not replace."""
    old_numbers = np.unique(known["number"])
    lines = gather_lines(today, known, untraced, old_numbers, gsd_m)
    node = lines["node"].to_numpy()[: len(today)]
    links = [link_retraced(lines), link_growth(lines), link_overlaps(today, node, old_numbers)]
    group = connected_groups(node.max(initial=len(old_numbers)) + 1, np.vstack(links))
    oldest = pd.Series(old_numbers).groupby(group[: len(old_numbers)]).min()
    numbers = oldest.reindex(group[node], fill_value=NO_NUMBER).to_numpy(int, copy=True)
    unnamed, taken = numbers == NO_NUMBER, np.union1d(old_numbers, ended)
    numbers[unnamed] = registry.numbers_for(
        xy(today)[unnamed], group[node][unnamed], taken, 2 * SAME_PLACE_PX * gsd_m
    )
    becomes = zip(old_numbers, oldest[group[: len(old_numbers)]], strict=True)
    return Identities(numbers, {int(old): int(new) for old, new in becomes if old != new})
