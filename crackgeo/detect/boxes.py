"""Reduce a detector's many candidates to one box for each thing."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Points

SUPPRESSION_IOU = 0.6
CLASS_SPACING_PX = 1e4  # classes are moved this far apart, so that none suppresses another

Rectangle = tuple[tuple[float, float], tuple[float, float], float]  # centre, size and degrees


@dataclass(frozen=True)
class Boxes:
    """The boxes found in one image, best first."""

    corners_px: Points  # (box, 4, 2), counted from the image's top left corner
    labels: Array
    scores: Array
    view: str  # drone or ground
    oriented: bool


def select_boxes(
    candidates: Array, classes: list[str], min_score: float, scale: Array | float, view: str
) -> Boxes:
    """Keep the best of each group of overlapping candidates of one class.

    `candidates` has a row per anchor: centre, size, a score for each of `classes`, and perhaps an
    angle in radians. Classes that share a name count as one. Corners are multiplied by `scale`.
    OpenCV does the suppression, because Ultralytics' gives up on a busy machine and caps the count.
    """
    oriented = candidates.shape[1] > 4 + len(classes)
    names, class_scores = (
        np.array(list(dict.fromkeys(classes))),
        candidates[:, 4 : 4 + len(classes)],
    )
    by_name = np.column_stack([class_scores[:, np.equal(classes, n)].max(axis=1) for n in names])
    anchors, kinds = np.nonzero(by_name >= min_score)
    rows, scores = candidates[anchors].astype(float), by_name[anchors, kinds].astype(float)
    if oriented:
        best, rectangles = suppress_oriented(rows[:, :4], np.degrees(rows[:, -1]), scores, kinds)
    else:
        best, rectangles = suppress_upright(rows[:, :4], scores, kinds)
    corners_px = np.reshape([cv2.boxPoints(one) for one in rectangles], (-1, 4, 2)) * scale
    return Boxes(corners_px, names[kinds[best]], scores[best], view, oriented)


def suppress_upright(boxes: Array, scores: Array, kinds: Array) -> tuple[Array, list[Rectangle]]:
    """Return the best boxes' indices, and each one averaged with the boxes that it suppresses.

    `boxes` are rows of centre and size, and `kinds` are their class numbers.
    """
    sizes = boxes[:, 2:]
    low, high, areas = boxes[:, :2] - sizes / 2, boxes[:, :2] + sizes / 2, sizes.prod(axis=1)
    kept = cv2.dnn.NMSBoxesBatched(
        np.hstack([low, sizes]).tolist(), scores.tolist(), kinds.tolist(), 0, SUPPRESSION_IOU
    )
    best, rectangles = np.array(kept, int), []
    for one in best:
        shared = (np.minimum(high, high[one]) - np.maximum(low, low[one])).clip(0).prod(axis=1)
        alike = (shared >= SUPPRESSION_IOU * (areas + areas[one] - shared)) & (kinds == kinds[one])
        x, y, width, height = np.average(boxes[alike], axis=0, weights=scores[alike])
        rectangles.append(((x, y), (width, height), 0.0))
    return best, rectangles


def suppress_oriented(
    boxes: Array, degrees: Array, scores: Array, kinds: Array
) -> tuple[Array, list[Rectangle]]:
    """Return the best boxes' indices and rectangles. `boxes` are rows of centre and size."""
    rectangles = [
        ((x, y), (width, height), turn)
        for (x, y, width, height), turn in zip(boxes, degrees, strict=True)
    ]
    apart = [
        ((x + CLASS_SPACING_PX * kind, y), size, turn)
        for ((x, y), size, turn), kind in zip(rectangles, kinds, strict=True)
    ]
    best = np.array(cv2.dnn.NMSBoxesRotated(apart, scores.tolist(), 0, SUPPRESSION_IOU / 2), int)
    return best, [rectangles[index] for index in best]
