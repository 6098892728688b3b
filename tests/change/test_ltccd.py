import numpy as np
import pytest
import shapely
from shapely import affinity

from crackgeo.change import ltccd

THIN = shapely.box(0, 0, 200, 4)


def test_a_thin_box_matches_itself():
    assert ltccd.similarity(np.array([THIN]), np.array([THIN]), 1.0) == pytest.approx([1])


def test_the_group_absorbs_a_small_turn_and_shift_that_plain_overlap_does_not():
    moved = affinity.translate(affinity.rotate(THIN, 5), 2, 2)
    assert THIN.intersection(moved).area / THIN.union(moved).area < 0.4
    assert ltccd.similarity(np.array([THIN]), np.array([moved]), 1.0) > 0.85


def test_only_the_same_crack_is_linked():
    earlier = shapely.linestrings([[(0, 0), (200, 0)], [(0, 500), (200, 500)]])
    later = shapely.linestrings([[(100, -100), (100, 100)], [(0, 505), (200, 505)]])
    assert ltccd.links(ltccd.boxes(earlier, 5), ltccd.boxes(later, 5), 1.0, 0.4).tolist() == [
        [1, 1]
    ]
