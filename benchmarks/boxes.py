"""Score the pavement detector on a split of the RDD2022 shards, as `crackgeo detect` runs it.

python benchmarks/boxes.py SHARDS [--split val] [--model FOLDER] [--turn DEGREES]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from crackgeo.detect.photos import photo_boxes
from crackgeo.detect.runtime import Models
from crackgeo.training.pavement_boxes import mosaic, move_boxes
from crackgeo.training.shards import read_shards

IOUS = np.linspace(0.5, 0.95, 10)


def hits(found, labels, truth, true_labels):
    """Per box, best first, and IoU threshold: whether it takes a true box that is still free."""
    low, high = (
        np.maximum(found[:, None, :2], truth[:, :2]),
        np.minimum(found[:, None, 2:], truth[:, 2:]),
    )
    shared = (high - low).clip(0).prod(axis=2)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (found, truth)]
    iou = shared / (areas[0][:, None] + areas[1] - shared) * (labels[:, None] == true_labels)
    hit, free = np.zeros((len(found), len(IOUS)), bool), np.ones((len(IOUS), len(truth)), bool)
    for row in np.flatnonzero(iou.max(axis=1, initial=0) >= IOUS[0]):
        best = (iou[row] * free).argmax(axis=1)
        hit[row] = (iou[row] * free).max(axis=1) >= IOUS
        free[hit[row], best[hit[row]]] = False
    return hit


def scored(example, models, turn_deg):
    side = len(example.image())
    image, rows = mosaic([example], side)
    matrix = cv2.getRotationMatrix2D((side / 2, side / 2), turn_deg, 1)
    image = cv2.warpAffine(image, matrix, (side, side), borderValue=(114, 114, 114))
    rows = move_boxes(rows, matrix, side)
    truth = side * np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2])
    boxes = photo_boxes(models, image, 0.001)
    order = np.argsort(-boxes.scores)[:300]
    corners = boxes.corners_px[order].clip(0, side)
    labels = np.array([models.detector.card.classes.index(name) for name in boxes.labels[order]])
    true_labels = rows[:, 0]
    if turn_deg % 90:  # on a slant, along and across the road are the same thing
        labels, true_labels = labels.clip(1), true_labels.clip(1)
    hit = hits(np.hstack([corners.min(axis=1), corners.max(axis=1)]), labels, truth, true_labels)
    return hit, boxes.scores[order], labels, true_labels, np.array([boxes.view == example.kind])


def main():
    from ultralytics.utils.metrics import ap_per_class

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shards", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--turn", type=float, default=0, help="turn the drone views by this much")
    options = parser.parse_args()
    models = replace(Models.find("pavement", options.model), threads=0)
    examples = [
        e
        for e in read_shards(options.shards, options.split)
        if e.kind == "drone" or not options.turn
    ]
    results = [scored(example, models, options.turn) for example in examples]
    for views in (["drone"], ["ground"], ["drone", "ground"])[: 1 if options.turn else 3]:
        chosen = [r for r, example in zip(results, examples, strict=True) if example.kind in views]
        hit, scores, labels, true_labels, right = map(np.concatenate, zip(*chosen, strict=True))
        ap = ap_per_class(hit, scores, labels, true_labels)[5]
        kept = hit[scores >= models.detector.card.threshold, 0]
        print(
            f"{'+'.join(views):<13}mAP50 {ap[:, 0].mean():.3f}  mAP50-95 {ap.mean():.3f}  "
            f"precision {kept.mean():.3f}  recall {kept.sum() / len(true_labels):.3f}  "
            f"view right {right.mean():.3f}  AP50 by class {ap[:, 0].round(2)}"
        )


if __name__ == "__main__":
    main()
