import json
import shutil

import numpy as np
import openvino
import pytest

from crackgeo.api.models import detect_cracks, export_model
from crackgeo.core.errors import InputError
from crackgeo.detect.runtime import Models, Weights
from crackgeo.ml.networks.inference import load_in_torch
from crackgeo.ml.simulation.plot import CRS, Crack, Plot
from crackgeo.ml.simulation.surveys import write_orthomosaic
from crackgeo.ml.simulation.textures import as_bytes


def test_a_rasters_crack_is_found_in_its_place_and_measured(tmp_path):
    crack = Crack.planted((0.6, 1.0), 20, 1.3, (1,), (20,))
    write_orthomosaic(Plot((2.2, 4.0), (crack,)), 0, tmp_path / "road.tif")
    found = detect_cracks(str(tmp_path / "road.tif"))
    (row,) = found.cracks.itertuples()
    assert row.geometry.hausdorff_distance(crack.line) < 0.03
    assert row.length_m == pytest.approx(crack.line.length, rel=0.1)
    assert row.width_mm == pytest.approx(20, abs=3)
    assert found.cracks.crs == found.boxes.crs == CRS
    assert found.boxes.intersects(crack.line).any()


def test_sound_ground_gives_empty_tables(tmp_path):
    write_orthomosaic(Plot((1.5, 1.5), (), surface="slope"), 0, tmp_path / "bank.tif")
    found = detect_cracks(tmp_path / "bank.tif", surface="slope")
    assert found.cracks.empty
    assert {"length_m", "form"} <= set(found.cracks)


def test_bad_arguments_are_refused_with_the_cause(tmp_path):
    with pytest.raises(InputError, match="is not a file"):
        detect_cracks(tmp_path / "gone.tif")
    write_orthomosaic(Plot((2, 2), ()), 0, tmp_path / "coarse.tif", gsd_m=0.25)
    with pytest.raises(InputError, match="250 mm pixels"):
        detect_cracks(tmp_path / "coarse.tif")
    with pytest.raises(InputError, match="Choose from pavement, slope"):
        detect_cracks(tmp_path / "coarse.tif", surface="road")
    with pytest.raises(InputError, match=r"shipped networks: .*tracer"):
        export_model("tracker", tmp_path)


def test_a_model_folder_takes_the_shipped_networks_that_it_lacks(tmp_path):
    shutil.copy(Weights.shipped("tracer").path, tmp_path)
    models = Models.find("pavement", tmp_path)
    assert (models.tracer.path.parent, models.detector) == (tmp_path, Weights.shipped("vcdh"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "format"),
    [("tracer", "openvino"), ("tracer", "onnx"), ("vcdh", "onnx"), ("lcfnet", "onnx")],
)
def test_an_exported_model_gives_pytorchs_outputs_at_another_size(growing, tmp_path, name, format):
    (path,) = export_model(name, tmp_path / "out", format=format)
    pixels = as_bytes(growing.appearance(2))[320:640, :256].reshape(2, 160, 256, 3)
    exported = openvino.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    reference = load_in_torch(Weights.shipped(name).path, False, None, "cpu")(pixels)
    for ours, theirs in zip(exported(pixels).to_tuple(), reference, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=5e-3)
    assert json.loads(path.with_suffix(".json").read_text())["network"] == name
