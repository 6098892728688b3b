"""Give every station the lasting number of its crack.

A station on a known line keeps that line's number. The rest fall into pieces, and only a piece
can join two cracks: a crack that merely runs into the side of another stays its own.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crackgeo.arrays import Array, Points
from crackgeo.compare.linking import SAME_PLACE_PX
from crackgeo.compare.registry import Registry
from crackgeo.cracks.assemble import SAME_CRACK_PX
from crackgeo.cracks.stations import SPACING_PX, along, clusters, linked, xy

SAME_GROWTH_PX = 22
HEADING_PX = 30
PARENT_SCORE = 0.9
LEAST_COSINE = 0.8  # of the turn that a crack may take at its tip
LEAST_PARENT_PX = 50
LONGEST_BRANCH_PX = 100  # anything longer that grows from a crack's side is a crack of its own
LEAST_JOINING_STATIONS = 6
JOINING_SHARE = 0.8


@dataclass(frozen=True)
class Identities:
    numbers: Array  # per station of today
    joins: dict[int, int]  # numbers that end here, and the older ones that they became part of


def contacts(
    points: Points, owners: Array, others: Points, other_owners: Array, reach: float
) -> pd.DataFrame:
    """Where each owner's points come nearest to each other owner's, nearest first."""
    away, nearest = KDTree(others).query(points, distance_upper_bound=reach)
    near = np.isfinite(away)
    table = pd.DataFrame(
        {
            "piece": owners[near],
            "other": other_owners[nearest[near]],
            "at": nearest[near],
            "away": away[near],
        }
    )
    return table.sort_values("away", kind="stable").drop_duplicates(["piece", "other"])


def continues(tip: Points, old: Points, added: Points, gsd_m: float) -> bool:
    """Whether `old` ends at `tip`, and `added` goes on from there in the same direction."""
    behind, ahead = ((points - tip) @ (1, 1j) / gsd_m for points in (old, added))
    heading = -behind[np.abs(behind) < HEADING_PX].mean()
    if (np.abs(behind) < 2 * HEADING_PX).sum() * SPACING_PX < LEAST_PARENT_PX:
        return False
    onward = ahead[np.abs(ahead) < np.abs(ahead).min() + HEADING_PX].mean()
    return bool(
        abs(heading) > HEADING_PX / 5
        and (onward * heading.conjugate()).real > LEAST_COSINE * abs(onward * heading)
    )


def growth_links(added: Points, pieces: Array, old: Points, owners: Array, gsd_m: float) -> Array:
    """Pairs of an added piece and the older line that it grew from."""
    of_piece, of_owner = (pd.Series(labels).groupby(labels).indices for labels in (pieces, owners))
    pairs = []
    for piece, near in contacts(added, pieces, old, owners, SAME_CRACK_PX * gsd_m).groupby("piece"):
        line = added[of_piece[piece]]
        parents = [
            other
            for other, at in zip(near["other"], near["at"], strict=True)
            if continues(old[at], old[of_owner[other]], line, gsd_m)
        ]
        if not parents and len(line) * SPACING_PX < LONGEST_BRANCH_PX:
            parents = list(near["other"][:1])
        pairs += [(piece, parent) for parent in parents]
    return np.array(pairs, int).reshape(-1, 2)


def split_into_pieces(today: pd.DataFrame, old_numbers: Array, gsd_m: float) -> Array:
    """Each station's node in a graph: the known cracks in order of age, then today's pieces."""
    on_known, added = today["number"].to_numpy() >= 0, today["added"].to_numpy()
    cracks, node = today["crack"].to_numpy(), np.searchsorted(old_numbers, today["number"])
    untouched = ~np.isin(cracks, cracks[on_known | added])
    node[untouched] = len(old_numbers) + cracks[untouched]
    for chosen, gap_px in (~on_known & ~untouched & ~added, SAME_CRACK_PX), (added, SAME_GROWTH_PX):
        first = node.max(initial=len(old_numbers)) + 1
        node[chosen] = first + clusters(xy(today)[chosen], gap_px * gsd_m)
    return np.asarray(node)


def retraced_links(
    today: pd.DataFrame, node: Array, known: pd.DataFrame, known_node: Array, gsd_m: float
) -> Array:
    """Lines that were there before, but untraced, belong to the known crack beside them.

    A scrap with no such neighbour belongs to the growth beside it.
    """
    points, added, reach_m = xy(today), today["added"].to_numpy(), SAME_CRACK_PX * gsd_m
    retraced = (today["number"].to_numpy() < 0) & ~added
    size, clear = np.bincount(node), np.bincount(node, today["clear"])
    near = contacts(points[retraced], node[retraced], xy(known), known_node, reach_m)
    may_join = clear >= np.maximum(LEAST_JOINING_STATIONS, JOINING_SHARE * size)
    near = near[may_join[near["piece"]] | ~near["piece"].duplicated()]
    scrap = retraced & ~np.isin(node, near["piece"]) & (size[node] * SPACING_PX < LEAST_PARENT_PX)
    adopted = contacts(points[scrap], node[scrap], points[added], node[added], reach_m)
    both = pd.concat([near, adopted.drop_duplicates("piece")])
    return np.asarray(both[["piece", "other"]].to_numpy(int))


def identify(
    today: pd.DataFrame, known: pd.DataFrame, ended: Array, registry: Registry, gsd_m: float
) -> Identities:
    """`today` has `added`, and `number`, which is -1 off the known lines."""
    points, added, old_numbers = xy(today), today["added"].to_numpy(), np.unique(known["number"])
    node = split_into_pieces(today, old_numbers, gsd_m)
    known_node = np.searchsorted(old_numbers, known["number"])
    count = node.max(initial=len(old_numbers)) + 1
    pairs = retraced_links(today, node, known, known_node, gsd_m)

    # Growth is told from a new crack by what stood beside it before, which must be a clear line.
    bold = along(today["path"].to_numpy(), today["score"].to_numpy(), 10) > PARENT_SCORE
    standing = ~added & bold & ~(today["absence"] > 0.5).to_numpy()
    remembered = (known["clear"] & (known["awaited_since"] < 0)).to_numpy()
    old = np.vstack([points[standing], xy(known)[remembered]])
    _, first, group = np.unique(linked(count, pairs), return_index=True, return_inverse=True)
    owners = first[group][np.append(node[standing], known_node[remembered])]
    grew = growth_links(points[added], node[added], old, owners, gsd_m)
    added_up = added & (today["number"].to_numpy() >= 0)  # seen before, but too short to report
    awaited = np.column_stack([node, np.searchsorted(old_numbers, today["number"])])[added_up]

    group = linked(count, np.vstack([pairs, grew, awaited]))
    oldest = pd.Series(old_numbers).groupby(group[: len(old_numbers)]).min()
    numbers = oldest.reindex(group[node], fill_value=-1).to_numpy(int, copy=True)
    strangers, taken = numbers < 0, np.union1d(old_numbers, ended)
    numbers[strangers] = registry.numbers_for(
        points[strangers], group[node][strangers], taken, 2 * SAME_PLACE_PX * gsd_m
    )
    becomes = zip(old_numbers, oldest[group[: len(old_numbers)]], strict=True)
    return Identities(numbers, {int(old): int(new) for old, new in becomes if old != new})
