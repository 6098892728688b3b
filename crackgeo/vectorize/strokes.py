"""Strokes: lines as a pen would draw them, straight on through junctions and over small gaps."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crackgeo.core.arrays import Array, Points
from crackgeo.vectorize.stations import SPACING_PX, connected_groups, is_path_end, rolling_mean

LONGEST_WHOLE_PX = 1200
MIN_MAIN_PX = 150  # anything shorter is a branch
MEETING_PX = 14
HEADING_STATIONS = 15
MIN_COSINE = 0.5
FAR_APART_PX = 1e7


def stroke_numbers(points_px: Points, paths: Array) -> Array:
    """Number each station's stroke, which joins the paths that run on into each other."""
    paths, ends = pd.factorize(paths)[0], np.flatnonzero(is_path_end(paths))
    outwards = (points_px - rolling_mean(paths, points_px, HEADING_STATIONS))[ends] @ (1, 1j)
    a, b = KDTree(points_px[ends]).query_pairs(MEETING_PX, output_type="ndarray").T
    cosines = -np.cos(np.angle(outwards[a]) - np.angle(outwards[b]))
    taken: set[int] = set()
    pairs = []
    for pair in np.lexsort((b, a, -cosines)):
        both = paths[ends[[a[pair], b[pair]]]]
        if cosines[pair] > MIN_COSINE and both[0] != both[1] and not {a[pair], b[pair]} & taken:
            taken |= {a[pair], b[pair]}
            pairs.append(both)
    links = np.array(pairs, int).reshape(-1, 2)
    return np.asarray(connected_groups(paths.max(initial=0) + 1, links)[paths])


def split_networks(points_px: Points, paths: Array, crack: Array) -> Array:
    """Renumber `crack` so that, in a long network, each main stroke is a crack of its own.

    The lesser strokes go to the nearest main one. One id for a whole road would have no place and
    no direction.
    """
    crack_and_stroke = crack * (len(crack) + 1) + stroke_numbers(points_px, paths)
    _, stroke = np.unique(crack_and_stroke, return_inverse=True)
    long = np.bincount(crack)[crack] * SPACING_PX > LONGEST_WHOLE_PX
    main = long & (np.bincount(stroke)[stroke] * SPACING_PX >= MIN_MAIN_PX)
    lesser = ~main & np.isin(crack, crack[main])
    # A third axis holds the cracks apart, so that the nearest main stroke is of the same crack.
    apart = np.column_stack([points_px, FAR_APART_PX * crack])
    away_px, nearest = KDTree(apart[main]).query(apart[lesser])
    closest = pd.Series(away_px).groupby(stroke[lesser]).transform("idxmin").to_numpy(int)
    stroke[lesser] = stroke[main][nearest[closest]]
    return np.where(main | lesser, len(crack) + stroke, crack)
