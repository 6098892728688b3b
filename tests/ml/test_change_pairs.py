"""The pair simulator's labels, and the change network that learns from them."""

import numpy as np
import pytest

from crackgeo.ml.networks.weights import CHANGE_CLASSES
from crackgeo.ml.simulation.pairs.day import Day
from crackgeo.ml.simulation.pairs.differences import FAMILIES
from crackgeo.ml.simulation.textures import blur
from crackgeo.ml.training.batches import Crops
from crackgeo.ml.training.change_pairs import EARLIER, LABELS, LATER, YES, ChangePairs, swap_dates
from crackgeo.ml.training.recipes import CHANGE


@pytest.fixture(scope="module")
def pairs():
    sampler, rng = ChangePairs([], CHANGE, Crops(96)), np.random.default_rng(0)
    return np.stack([sampler.simulate_pair(rng) for _ in range(120)])


def labelled(pairs, name):
    return pairs[LABELS][..., CHANGE_CLASSES.index(name)] == YES


def test_added_cracks_darken_the_later_date_and_gone_ones_the_earlier(pairs):
    def contrast(date):
        logs = np.log(pairs[date][..., 1] + np.float32(8))
        return logs - np.stack([blur(one, 5) for one in logs])

    darkening = contrast(EARLIER) - contrast(LATER)
    added, old, gone = (np.median(darkening[labelled(pairs, n)]) for n in ("added", "old", "gone"))
    assert added > 0.05 > abs(old)
    assert gone < -0.05


def test_nothing_hidden_or_sealed_is_labelled_as_growth(pairs):
    covered = labelled(pairs, "hidden") | labelled(pairs, "sealed")
    assert covered.any()
    assert not (covered & (labelled(pairs, "added") | labelled(pairs, "opened"))).any()


def test_swapping_the_dates_turns_added_into_gone(pairs):
    pair = pairs[labelled(pairs, "added").sum(axis=(1, 2)).argmax()]
    assert (labelled(swap_dates(pair), "gone") == labelled(pair, "added")).all()


@pytest.mark.parametrize("alter", [one for family in FAMILIES.values() for one in family])
def test_each_lookalike_alters_the_picture_and_adds_no_crack(alter):
    crack, rng = np.eye(96, dtype=bool), np.random.default_rng(1)
    ground = rng.uniform(0.4, 0.5, (96, 96, 3)).astype(np.float32)
    day = Day(ground.copy(), crack.copy(), np.zeros_like(crack), 1.0)
    for _ in range(5):
        alter(day, rng)
    assert day.image.dtype == np.float32
    assert np.abs(day.image - ground).max() > 0.02
    assert (day.crack == crack).all()
