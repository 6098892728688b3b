"""Weights and paused training runs that version 0.1.0 stored."""

import json
import tarfile
import zlib
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from crackgeo.api.models import train
from crackgeo.detect.runtime import Models
from crackgeo.ml.datasets.examples import Box, Example
from crackgeo.ml.networks import weights
from crackgeo.ml.networks.inference import load_in_torch
from crackgeo.ml.training.checkpoints import find_old_checkpoint
from crackgeo.ml.training.own import Settings, plan_training

CARD = {"classes": ["a"], "threshold": 0.25, "zoom": 1.0, "without": [], "harmonics": 4}


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / "format_1_training.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    return tmp_path


def write_seeded_weights(network, card, path):
    """A detector's file is too large to keep, so its tensors are made from their names."""
    state = network.state_dict()
    for name, tensor in state.items():
        if tensor.is_floating_point() and "running" not in name and "dfl" not in name:
            rng = np.random.RandomState(zlib.crc32(name.encode()))  # whose stream never changes
            spread = tensor[0].numel() ** -0.5 if tensor.ndim > 1 else 0.2
            mean = float(tensor.ndim == 1 and name.endswith("weight"))
            state[name] = torch.tensor(rng.normal(mean, spread, tuple(tensor.shape))).float()
    save_file(state, path, {"crackgeo": json.dumps(card)})


def test_a_tracer_gives_the_same_raw_outputs(stored):
    expected, models = np.load(stored / "raw_outputs.npz"), Models.find("slope", stored / "trained")
    (probability,) = load_in_torch(models.tracer.path, False, None, "cpu")(expected["pixels"])
    np.testing.assert_allclose(probability, expected["probability"], atol=1e-5)


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        ("vcdh", [3.707716, 8.237667, 114.392, 121.4434, 0.523158]),
        ("lcfnet", [1.631832, 3.725311, 121.5926, 114.8959, 0.4927319]),
    ],
)
def test_a_detector_gives_the_same_raw_outputs(tmp_path, network, expected):
    """`expected` is what version 0.1.0 gave: the first anchor's centre, size and score."""
    card, path = {"network": network, **CARD}, tmp_path / "old.safetensors"
    write_seeded_weights(weights.build(weights.Card(**card)), card, path)
    pixels = np.random.RandomState(0).randint(0, 256, (1, 64, 96, 3)).astype(np.uint8)
    candidates, _ = load_in_torch(path, False, "drone", "cpu")(pixels)
    assert candidates[0, :5, 0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_a_paused_run_goes_on_with_the_same_command(stored):
    command = {"epochs": 12, "device": "cpu", "minutes": 0}  # one step a call, of three in all
    assert not train(stored / "labels", stored / "paused", **command).finished
    assert train(stored / "labels", stored / "paused", **command).finished
    assert len(list((stored / "paused" / ".training").iterdir())) == 1


def test_a_paused_detector_is_found_whatever_weights_now_ship(tmp_path):
    start = Models.find("pavement")
    tiles = [Example("a", "drone", b"photo", [Box.upright("pothole", 1.5, 2.0, 30.0, 40.0)])]
    (checkpoint := tmp_path / ".training" / "vcdh-f11a178f8b7b.pt").parent.mkdir()  # 0.1.0's name
    card = replace(start.detector.card, classes=["pothole"], normalised=False)
    torch.save({"card": asdict(card), "average": {"n_averaged": 1}}, checkpoint)
    for settings, found in (Settings(), checkpoint), (Settings(epochs=3), None):
        ((recipe, _),) = plan_training(settings, start, tiles)
        assert find_old_checkpoint(tmp_path, recipe, start.detector, tiles) == found
