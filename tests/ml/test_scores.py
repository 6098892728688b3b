import json
from dataclasses import replace

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from faster_coco_eval import COCO, COCOeval_faster

from crackgeo.api.models import evaluate
from crackgeo.detect.boxes import Boxes
from crackgeo.detect.runtime import Weights
from crackgeo.ml.datasets.examples import CRACK, Box
from crackgeo.ml.evaluation.boxes import (
    BACKGROUND,
    box_scores,
    confusion_pairs,
    cross_view,
    match_boxes,
)
from crackgeo.ml.evaluation.conditions import CONDITIONS
from crackgeo.ml.evaluation.gain import measure_gains
from crackgeo.ml.evaluation.grad_cam import grad_cam
from crackgeo.ml.evaluation.photos import PhotoResult
from crackgeo.ml.networks.weights import load
from crackgeo.ml.simulation.plot import Crack, Plot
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
    scores = box_scores(match_boxes(found, truth, np.array([99, 99])), threshold=0.25)
    assert scores["mAP50"] == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert scores["mAP75"] == pytest.approx(51 / 101)
    assert (scores["precision"], scores["recall"]) == (0.5, 0.5)


def as_boxes(boxes, scores):
    corners = np.array([box.outline_px for box in boxes], float)
    return Boxes(corners, np.array([box.label for box in boxes]), np.array(scores), "drone", False)


def test_average_precision_equals_that_of_the_coco_reference():
    rng, classes = np.random.default_rng(0), ["a", "b", "c"]
    labels, results, matches = [], [], []
    for image in range(20):
        corners = rng.uniform(30, 120, (6, 2))
        true = np.hstack([corners, corners + rng.uniform(30, 80, (6, 2))])
        guessed = np.repeat(true[1:], 3, axis=0) + rng.normal(0, 4, (15, 4))
        kinds, scores = rng.integers(3, size=6), rng.random(15)
        guessed_kinds = np.where(rng.random(15) < 0.8, np.repeat(kinds[1:], 3), 0)
        boxes = []
        for rows, numbers, records in (true, kinds, labels), (guessed, guessed_kinds, results):
            boxes.append(
                [Box.upright(classes[n], *row) for n, row in zip(numbers, rows, strict=True)]
            )
            records += [
                {"image_id": image, "category_id": int(n), "bbox": [x, y, right - x, bottom - y]}
                for n, (x, y, right, bottom) in zip(numbers, rows.tolist(), strict=True)
            ]
        for record, score in zip(results[-15:], scores, strict=True):
            record["score"] = float(score)
        matches.append(match_boxes(as_boxes(boxes[1], scores), boxes[0], np.array([256, 256])))

    extras = ({"id": n + 1, "iscrowd": 0, "area": 1.0} for n in range(len(labels)))
    truth = COCO(
        {
            "images": [{"id": image} for image in range(20)],
            "categories": [{"id": n, "name": name} for n, name in enumerate(classes)],
            "annotations": [label | extra for label, extra in zip(labels, extras, strict=True)],
        }
    )
    reference = COCOeval_faster(truth, truth.loadRes(results), "bbox")
    reference.run()
    ours = box_scores(pd.concat(matches), 0.25)
    assert 0.1 < ours["mAP50-95"] < 0.9
    assert [ours["mAP50-95"], ours["mAP50"], ours["mAP75"]] == pytest.approx(reference.stats[:3])


def test_confusion_pairs_boxes_by_place_whatever_their_class():
    truth = [Box.upright(label, 20 * n, 0, 20 * n + 10, 10) for n, label in enumerate("aab")]
    guesses = [truth[0], replace(truth[1], label="b"), Box.upright("b", 70, 0, 80, 9), truth[2]]
    pairs = confusion_pairs(
        as_boxes(guesses, [0.9, 0.8, 0.7, 0.1]), truth, np.array([99, 99]), 0.25
    )
    assert pairs == [("a", "a"), ("a", "b"), (BACKGROUND, "b"), ("b", BACKGROUND)]


@pytest.mark.parametrize(
    ("photos", "gains", "verdict"),
    [
        (3, [30], "Too few photos are held out"),
        (12, [30, 20], "That is a gain"),
        (12, [-30, -20], "That is a loss"),
        (12, [30, -28], "too few to show so small a difference"),
    ],
)
def test_a_gain_is_claimed_only_if_the_held_out_photos_show_it(photos, gains, verdict):
    def results(changes):
        right = 50 + np.resize(changes, photos)
        tiles = [PhotoResult(str(n), None, np.array([r, 100, r, 100])) for n, r in enumerate(right)]
        return 5 * tiles  # a photo's tiles count once

    (gain,) = measure_gains(results([0]), results(gains))
    assert gain.after == pytest.approx(0.5 + np.mean(gains) / 100)
    assert verdict in str(gain)


@pytest.mark.slow
def test_a_planted_crack_scores_well_under_every_condition(growing, tmp_path):
    mask = np.zeros((growing.tile.rows, growing.tile.cols), np.uint8)
    for crack in growing.cracks:
        mask[tuple(growing.tile.to_pixels(crack.points_m(2)).round().astype(int).T[::-1])] = CRACK
    for folder, pixels in ("images", as_bytes(growing.appearance(2))), ("masks", mask):
        (tmp_path / "labels" / folder).mkdir(parents=True)
        PIL.Image.fromarray(pixels).save(tmp_path / "labels" / folder / "a.png")

    output = tmp_path / "scores"
    result = evaluate(tmp_path / "labels", output, surface="slope", levels=2, grad_cam=1)
    scores = json.loads((output / "scores.json").read_text())
    assert min(scores[name]["lines"]["F1"] for name in ("clean", *CONDITIONS)) > 0.85
    assert [step["level"] for step in scores["turned"]["levels"]] == [0, 22.5, 45]
    assert scores["blur"]["levels"][-1]["lines"] == scores["blur"]["lines"]
    assert result.confusion.loc["crack"].sum() == len(growing.cracks)
    assert "mAP50" in str(result)
    assert {path.stem for path in output.rglob("*.??g")} == {
        "conditions", "confusion", "degradation", "precision-recall", "001-a"
    }  # fmt: skip


def test_grad_cam_is_hottest_on_the_crack():
    crack = Crack.planted((0.5, 0.3), 0, 1.3, (1,), (14,))
    plot, weights = Plot((2.2, 1.9), (crack,), surface="slope"), Weights.shipped("lcfnet")
    image = as_bytes(plot.appearance(0))
    heat = grad_cam(load(weights.path), weights.card, image, "drone")
    cols, rows = plot.tile.to_pixels(crack.points_m(0)).astype(int).T
    assert heat[rows, cols].mean() > 3 * heat[:, 250:].mean()
