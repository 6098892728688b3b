import json

import numpy as np
import pytest

from crackgeo.detect.boxes import Boxes
from crackgeo.detect.runtime import Models
from crackgeo.ml.datasets.examples import CRACK, Box, Example, as_jpeg, as_png
from crackgeo.ml.evaluation.boxes import box_scores, cross_view, matched
from crackgeo.ml.evaluation.conditions import CONDITIONS
from crackgeo.ml.evaluation.photos import score_photos
from crackgeo.ml.evaluation.report import write_report
from crackgeo.ml.simulation.textures import as_bytes


@pytest.mark.parametrize(
    "row",
    [
        (0.5633, 0.4698, 0.6426, 0.1728, 0.4698, 0.4769),
        (0.5637, 0.4621, 0.6404, 0.1783, 0.4621, 0.4746),
        (0.5723, 0.4716, 0.6479, 0.1762, 0.4716, 0.4842),
        (0.5611, 0.4648, 0.6445, 0.1796, 0.4648, 0.4713),
        (0.5788, 0.4883, 0.6524, 0.1642, 0.4883, 0.4965),
    ],
)
def test_cross_view_figures_match_the_papers_table_5(row):
    assert list(cross_view(*row[:3]).values()) == pytest.approx(row[3:], abs=3e-4)


def test_average_precision_of_a_case_worked_by_hand():
    truth = [Box.upright("a", 0, 0, 10, 10), Box.upright("a", 50, 0, 60, 10)]
    exact, twin, loose = truth[0], truth[0], Box.upright("a", 50, 0, 60, 6.2)
    corners = np.array([box.outline_px for box in (exact, twin, loose)], float)
    found = Boxes(corners, np.array(["a"] * 3), np.array([0.9, 0.8, 0.1]), "drone", False)
    scores = box_scores(matched(found, truth, np.array([99, 99])), threshold=0.25)
    assert scores["mAP50"] == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert scores["mAP75"] == pytest.approx(51 / 101)
    assert (scores["precision"], scores["recall"]) == (0.5, 0.5)


def test_a_planted_crack_scores_well_under_every_condition(growing, tmp_path):
    mask = np.zeros((growing.tile.rows, growing.tile.cols), np.uint8)
    for crack in growing.cracks:
        mask[tuple(growing.tile.to_pixels(crack.points_m(2)).round().astype(int).T[::-1])] = CRACK
    example = Example("a", "drone", as_jpeg(as_bytes(growing.appearance(2))), None, as_png(mask))
    text = write_report(score_photos([example], Models.find("slope"), CONDITIONS), tmp_path)
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert min(scores[name]["lines"]["F1"] for name in ("clean", *CONDITIONS)) > 0.85
    assert "mAP50" in text
    assert len(list(tmp_path.glob("*.png"))) == 2
