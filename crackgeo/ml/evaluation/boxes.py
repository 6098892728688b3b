"""Average precision as COCO defines it, for upright and oriented boxes."""

import numpy as np
import pandas as pd
import shapely

from crackgeo.core.arrays import Array
from crackgeo.detect.boxes import Boxes
from crackgeo.ml.datasets.examples import Box

IOUS = np.linspace(0.5, 0.95, 10)
HITS = [f"hit{100 * iou:.0f}" for iou in IOUS]
RECALLS = np.linspace(0, 1, 101)
MAX_PER_PHOTO = 300
BACKGROUND = "(background)"  # in a confusion matrix, what a missed or a false box is paired with


def box_ious(corners_px: Array, truth: list[Box], size_px: Array, oriented: bool) -> Array:
    """Return the IoU (found, true) of boxes with labels, both cut at the photo's edge."""
    frame = shapely.box(0, 0, *size_px)
    found = shapely.intersection(shapely.polygons(corners_px), frame)
    outlines = np.array([shapely.MultiPoint(box.outline_px) for box in truth], object)
    envelope = shapely.oriented_envelope if oriented else shapely.envelope
    wanted = shapely.intersection(envelope(outlines), frame)
    ious = np.zeros((len(found), len(truth)))
    ours, theirs = shapely.STRtree(wanted).query(found)
    shared = shapely.area(shapely.intersection(found[ours], wanted[theirs]))
    union = shapely.area(found[ours]) + shapely.area(wanted[theirs]) - shared
    ious[ours, theirs] = shared / union.clip(1e-9)
    return ious


def match_boxes(found: Boxes, truth: list[Box], size_px: Array) -> pd.DataFrame:
    """Match a photo's boxes to its labels, best score first, at each of `IOUS`.

    There is a row for each box found and for each true one, with `label`, `score`, `is_truth`, and
    in `HITS` whether a found box took a true one.
    """
    best = np.argsort(-found.scores, kind="stable")[:MAX_PER_PHOTO]
    true_labels = np.array([box.label for box in truth], str)
    ious = box_ious(found.corners_px[best], truth, size_px, found.oriented)
    ious *= found.labels[best][:, None] == true_labels

    hits = np.zeros((len(best) + len(truth), len(IOUS)), bool)
    free = np.ones((len(IOUS), len(truth)), bool)
    for row in np.flatnonzero(ious.max(axis=1, initial=0) >= IOUS[0]):
        offers = ious[row] * free
        hits[row] = offers.max(axis=1) >= IOUS
        free[hits[row], offers.argmax(axis=1)[hits[row]]] = False
    return pd.DataFrame(hits, columns=HITS).assign(
        label=np.append(found.labels[best], true_labels),
        score=np.append(found.scores[best], np.full(len(truth), np.nan)),
        is_truth=np.arange(len(hits)) >= len(best),
    )


def confusion_pairs(
    found: Boxes, truth: list[Box], size_px: Array, threshold: float
) -> list[tuple[str, str]]:
    """Pair true labels with predicted ones, by an IoU of 0.5 whatever their classes."""
    kept = np.argsort(-found.scores, kind="stable")[: np.sum(found.scores >= threshold)]
    ious = box_ious(found.corners_px[kept], truth, size_px, found.oriented)
    pairs, free = [], np.ones(len(truth), bool)
    for label, overlaps in zip(found.labels[kept].tolist(), ious, strict=True):
        offers = overlaps * free
        if offers.max(initial=0) >= IOUS[0]:
            free[offers.argmax()] = False
            pairs.append((truth[offers.argmax()].label, label))
        else:
            pairs.append((BACKGROUND, label))
    return pairs + [(truth[index].label, BACKGROUND) for index in np.flatnonzero(free)]


def precision_curves(matches: pd.DataFrame) -> Array:
    """Return one class's best precision (IoU, recall) at or beyond each of `RECALLS`."""
    found = matches[~matches["is_truth"]].sort_values("score", ascending=False, kind="stable")
    right = found[HITS].to_numpy().cumsum(axis=0).T
    precision = right / np.arange(1, len(found) + 1)
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    envelope = np.pad(envelope, ((0, 0), (0, 1)))  # a recall that is never reached scores zero
    reached = [np.searchsorted(counts / matches["is_truth"].sum(), RECALLS) for counts in right]
    return np.take_along_axis(envelope, np.array(reached), axis=1)


def split_by_class(matches: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the matches of each class that has a true box, since no other can be scored."""
    return {name: some for name, some in matches.groupby("label") if some["is_truth"].any()}


def rates(precision: float, recall: float) -> dict[str, float]:
    """Return precision, recall and their F1 by name."""
    f1 = 2 * precision * recall / (precision + recall or 1)
    return {"precision": float(precision), "recall": float(recall), "F1": float(f1)}


def box_scores(matches: pd.DataFrame, threshold: float) -> dict[str, float]:
    """Return mean average precisions, and precision, recall and F1 at a score of `threshold`."""
    if not (classes := split_by_class(matches)):
        return {}
    ap = np.mean([precision_curves(some) for some in classes.values()], axis=(0, 2))
    kept = matches.loc[matches["score"] >= threshold, HITS[0]]
    return {"mAP50-95": ap.mean(), "mAP50": ap[0], "mAP75": ap[5]} | rates(
        kept.sum() / max(len(kept), 1), kept.sum() / matches["is_truth"].sum()
    )


def cross_view(merged: float, drone: float, ground: float) -> dict[str, float]:
    """Return the VCDH-Net paper's three figures, from mAP50-95 on all photos and on each view."""
    gap = abs(drone - ground)
    return {"CV-Gap": gap, "VWS": min(drone, ground), "CVB": merged - gap / 2}
