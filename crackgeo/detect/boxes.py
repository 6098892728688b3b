"""From a detector's many candidates to one box for each thing."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Points

SUPPRESSION_IOU = 0.6


@dataclass(frozen=True)
class Boxes:
    corners_px: Points  # (n, 4, 2), counted from the image's corner
    labels: Array
    scores: Array
    view: str
    oriented: bool


def voted(boxes: Array, scores: Array, kinds: Array, best: Array) -> Iterator[Array]:
    """Each of the best boxes, averaged with those that it suppresses."""
    low, high, areas = (
        boxes[:, :2] - boxes[:, 2:] / 2,
        boxes[:, :2] + boxes[:, 2:] / 2,
        boxes[:, 2:].prod(axis=1),
    )
    for one in best:
        shared = (np.minimum(high, high[one]) - np.maximum(low, low[one])).clip(0).prod(axis=1)
        alike = (shared >= SUPPRESSION_IOU * (areas + areas[one] - shared)) & (kinds == kinds[one])
        yield np.average(boxes[alike], axis=0, weights=scores[alike])


def suppressed(rows: Array, classes: Array, min_score: float, scale: Array, view: str) -> Boxes:
    """Rows hold centre, size, class scores and perhaps an angle.

    Ultralytics' own suppression gives up on a busy machine and caps the count, so OpenCV's is used.
    """
    oriented = rows.shape[1] > 4 + len(classes)
    anchors, kinds = np.nonzero(rows[:, 4 : 4 + len(classes)] >= min_score)
    rows = rows[anchors].astype(float)
    scores = rows[np.arange(len(rows)), 4 + kinds]
    degrees = np.degrees(rows[:, -1]) * oriented
    shapes = [
        ((x, y), (w, h), turn) for (x, y, w, h), turn in zip(rows[:, :4], degrees, strict=True)
    ]
    if oriented:
        apart = [
            ((x + 1e4 * kind, y), size, turn)  # so that only boxes of one class suppress each other
            for ((x, y), size, turn), kind in zip(shapes, kinds, strict=True)
        ]
        kept = cv2.dnn.NMSBoxesRotated(apart, scores.tolist(), 0, SUPPRESSION_IOU / 2)
    else:
        upright = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]]).tolist()
        kept = cv2.dnn.NMSBoxesBatched(upright, scores.tolist(), kinds.tolist(), 0, SUPPRESSION_IOU)
    best = np.array(kept, int)
    if not oriented:
        for index, box in zip(best, voted(rows[:, :4], scores, kinds, best), strict=True):
            shapes[index] = (box[0], box[1]), (box[2], box[3]), 0
    corners = np.reshape([cv2.boxPoints(shapes[index]) for index in best], (-1, 4, 2)) * scale
    return Boxes(corners, classes[kinds[best]], scores[best], view, oriented)
