"""The CUDA path's half precision, run under the CPU's autocast."""

from dataclasses import replace

import numpy as np
import openvino
import pytest
import torch

from benchmarks.gpu import MIN_AGREEMENT, compare_precisions
from crackgeo.detect.runtime import Weights, cpu_settings
from crackgeo.ml.networks import weights
from crackgeo.ml.networks.inference import load_in_torch
from crackgeo.ml.simulation.textures import as_bytes
from crackgeo.ml.training.loop import build_from


@pytest.fixture(scope="module")
def pixels(growing):
    return np.ascontiguousarray(as_bytes(growing.appearance(2))[None, 320:672, :448])


@pytest.mark.parametrize(
    "path", sorted(weights.SHIPPED.glob("*.safetensors")), ids=lambda p: p.stem
)
def test_half_precision_gives_the_boxes_and_lines_of_float32(path, pixels):
    share, count = compare_precisions(path, pixels, "cpu")
    assert count > 0
    assert share >= MIN_AGREEMENT


def test_a_users_detector_whose_branches_outgrow_float16_still_runs(pixels, tmp_path):
    """Version 0.1.0 trained branches without normalisation, and their features passed 100,000."""
    shipped = Weights.shipped("vcdh")
    card = replace(shipped.card, normalised=False)
    state = weights.load(shipped.path).state_dict()
    network = build_from(card, {name: t for name, t in state.items() if "branch" not in name})
    (pointwise, depthwise), head = network.drone_branch[0][0], network.model[-1]
    with torch.no_grad():  # the first block multiplies by a million, and the head divides again
        torch.nn.init.dirac_(pointwise.weight).mul_(1000)
        pointwise.bias.zero_()
        depthwise.weight[:, 0, 1, 1] = 1000
        for first in head.cv2[0][0], head.cv3[0][0][0]:
            first.bn.running_var *= 1e12
    weights.save(network.state_dict(), card, path := tmp_path / "vcdh.safetensors")

    half, full = (
        load_in_torch(path, False, "drone", "cpu", half)(pixels)[0] for half in (True, False)
    )
    assert np.abs(half - full)[:, :4].max() < 2
    assert np.abs(half - full)[:, 4:].max() < 0.02


def test_openvino_never_runs_in_float16():
    class ArmCore:
        def get_property(self, device, name):
            return openvino.Type.f16

    assert cpu_settings(ArmCore(), 1)["INFERENCE_PRECISION_HINT"] == "f32"
