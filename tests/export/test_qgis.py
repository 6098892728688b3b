"""Real QGIS and GDAL's validator, from Debian's python3-qgis and python3-gdal."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import PIL.Image
import pyogrio
import pytest

from crackgeo.export.schema import LAYERS
from crackgeo.export.styles import BLUE, GREEN, RED
from crackgeo.ml.simulation.plot import Plot

PYTHON = "/usr/bin/python3"
ANALYST = [PYTHON, Path(__file__).with_name("in_qgis.py")]
needs_qgis = pytest.mark.skipif(
    not shutil.which(PYTHON) or subprocess.run([PYTHON, "-c", "import qgis"]).returncode != 0,
    reason="QGIS is not installed",
)
pytestmark = [needs_qgis, pytest.mark.slow]


@pytest.fixture(scope="module")
def moved(workbench, tmp_path_factory, growing):
    folder = tmp_path_factory.mktemp("qgis")
    workbench(folder / "first").fly(growing, 0, 1, 2).run()
    return workbench((folder / "first").rename(folder / "côté & <b>"))


@pytest.mark.parametrize("name", ["road.gpkg", "road.qgz"])
def test_every_layer_is_valid_and_styled_and_renders_in_its_colour(moved, name, tmp_path):
    words = [*ANALYST, "render", moved.store.folder / name, tmp_path / "map.png"]
    facts = json.loads(subprocess.check_output(words, timeout=120))
    assert all(fact["valid"] for fact in facts.values())
    drawn = [fact["renderer"] for fact in facts.values() if "renderer" in fact]
    assert drawn == ["RuleRenderer"] * sum(bool(layer.geometry) for layer in LAYERS.values())
    new = facts.get("new_cracks") or facts["New cracks"]
    assert new["temporal"] or name.endswith("gpkg")  # QGIS 3.22 resets it on adding a layer
    assert (new["widgets"]["Review"], new["widgets"]["Picture"]) == ("ValueMap", "ExternalResource")
    assert "Length (m)" in new["widgets"]

    pixels = np.asarray(PIL.Image.open(tmp_path / "map.png").convert("RGB")).astype(int)
    for rgb in (GREEN, RED, BLUE):
        assert (np.abs(pixels - json.loads(f"[{rgb}]")).max(axis=2) < 50).sum() > 100
    assert ((pixels.max(axis=2) < 200).mean() > 0.3) == name.endswith("qgz")  # the imagery


def test_the_geopackage_is_valid_with_cracks_and_without(moved, bench):
    bench.fly(Plot((2.5, 2.5), (), surface="slope"), 0).run()
    for site in (moved, bench):
        module = "osgeo_utils.samples.validate_gpkg"
        words = [PYTHON, "-m", module, "--extra", "--warning-as-error", site.store.geopackage]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_a_review_survives_publishing_while_editing_a_new_survey_and_a_backfill(bench, growing):
    words = [*ANALYST, "review", bench.fly(growing, 0, 1).run().store.geopackage]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qgis:
        change_id = json.loads(qgis.stdout.readline())
        beside = bench.fly(growing, 2).run().written
        assert bench.run().written is None
    assert qgis.returncode == 0
    assert len(pyogrio.read_dataframe(beside, "new_cracks")) == 1
    assert bench["extended_cracks"].review.tolist() == ["rejected"]

    bench.run().backfill()
    reviewed = bench["extended_cracks"].dropna(subset="review")
    assert reviewed[["change_id", "note"]].to_numpy().tolist() == [[change_id, "=<b>tyre mark</b>"]]
    assert not list(bench.store.folder.glob("*-edited-*"))
    assert ",'=<b>tyre mark</b>" in (bench.store.folder / "changes.csv").read_text("utf-8-sig")
