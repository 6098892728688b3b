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
from crackgeo.cracks.stations import SPACING_PX, clusters, linked, xy

TIP_REACH_PX = 45  # a faint tip may be traced on one date and not the next
HEADING_PX = 30
LONGEST_BRANCH_PX = 100  # anything longer that grows from a crack's side is a crack of its own
LEAST_JOINING_STATIONS = 6
SCRAP_SHARE = 0.2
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
    onward = ahead[np.abs(ahead) < np.abs(ahead).min() + HEADING_PX].mean()
    return bool(
        abs(heading) > HEADING_PX / 5
        and (onward * heading.conjugate()).real > 0.5 * abs(onward * heading)
    )


def growth_links(added: Points, pieces: Array, old: Points, owners: Array, gsd_m: float) -> Array:
    """Pairs of an added piece and the older line that it grew from."""
    of_piece, of_owner = (pd.Series(labels).groupby(labels).indices for labels in (pieces, owners))
    pairs = []
    for piece, near in contacts(added, pieces, old, owners, TIP_REACH_PX * gsd_m).groupby("piece"):
        line, parents, sides = added[of_piece[piece]], [], []
        for other, at, away in zip(near["other"], near["at"], near["away"], strict=True):
            touching, older = away < SAME_CRACK_PX * gsd_m, old[of_owner[other]]
            if continues(old[at], older, line, gsd_m) or (
                touching and len(older) < SCRAP_SHARE * len(line)
            ):
                parents.append(other)
            elif touching and len(line) * SPACING_PX < LONGEST_BRANCH_PX:
                sides.append(other)
        pairs += [(piece, parent) for parent in parents or sides[:1]]
    return np.array(pairs, int).reshape(-1, 2)


def identify(
    today: pd.DataFrame, known: pd.DataFrame, ended: Array, registry: Registry, gsd_m: float
) -> Identities:
    """`today` has `added`, and `number`, which is -1 off the known lines."""
    points, old_numbers = xy(today), np.unique(known["number"])
    on_known, added = today["number"].to_numpy() >= 0, today["added"].to_numpy()
    # Nodes of one graph: the known cracks in order of age, then today's pieces.
    node = np.searchsorted(old_numbers, today["number"])
    known_node = np.searchsorted(old_numbers, known["number"])
    untouched = ~today["crack"].isin(today["crack"][on_known | added]).to_numpy()
    count = len(old_numbers)
    node[untouched] = count + today["crack"].to_numpy()[untouched]
    count += today["crack"].to_numpy().max(initial=-1) + 1
    for chosen in (~on_known & ~untouched & ~added, ~on_known & added):
        node[chosen] = count + clusters(points[chosen], SAME_CRACK_PX * gsd_m)
        count = node.max(initial=count - 1) + 1

    retraced, grown = ~on_known & ~added, ~on_known & added
    near = contacts(points[retraced], node[retraced], xy(known), known_node, SAME_CRACK_PX * gsd_m)
    clear = today["clear"].to_numpy()
    count_clear, count_all = (
        np.bincount(node, part, count)[near["piece"]] for part in (clear, None)
    )
    joining = count_clear >= np.maximum(LEAST_JOINING_STATIONS, JOINING_SHARE * count_all)
    pairs = near[joining | ~near["piece"].duplicated()][["piece", "other"]].to_numpy(int)

    # Growth is told from a new crack by what stood beside it before, which must be a clear line.
    standing = ~grown & clear & ~(today["absence"] > 0.5).to_numpy()
    remembered = (known["clear"] & (known["awaited_since"] < 0)).to_numpy()
    old = np.vstack([points[standing], xy(known)[remembered]])
    owners = np.append(node[standing], known_node[remembered])
    _, first, group = np.unique(linked(count, pairs), return_index=True, return_inverse=True)
    pairs = np.vstack(
        [pairs, growth_links(points[grown], node[grown], old, first[group][owners], gsd_m)]
    )

    group = linked(count, pairs)
    oldest = pd.Series(old_numbers).groupby(group[: len(old_numbers)]).min()
    numbers = oldest.reindex(group[node], fill_value=-1).to_numpy(int, copy=True)
    strangers, taken = numbers < 0, np.union1d(old_numbers, ended)
    numbers[strangers] = registry.numbers_for(
        points[strangers], group[node][strangers], taken, 2 * SAME_PLACE_PX * gsd_m
    )
    becomes = zip(old_numbers, oldest[group[: len(old_numbers)]], strict=True)
    return Identities(numbers, {int(old): int(new) for old, new in becomes if old != new})
