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


def matched(found: Boxes, truth: list[Box], size_px: Array) -> pd.DataFrame:
    """A row per box found, saying at which IoUs it takes a true one. A true box has no score."""
    best = np.argsort(-found.scores, kind="stable")[:MAX_PER_PHOTO]
    frame, labels = shapely.box(0, 0, *size_px), np.array([box.label for box in truth], str)
    guesses = shapely.intersection(shapely.polygons(found.corners_px[best]), frame)
    wanted = np.array([shapely.MultiPoint(box.outline_px) for box in truth], object)
    wanted = shapely.oriented_envelope(wanted) if found.oriented else shapely.envelope(wanted)
    wanted = shapely.intersection(wanted, frame)
    iou = np.zeros((len(best), len(truth)))
    ours, theirs = shapely.STRtree(wanted).query(guesses)
    shared = shapely.area(shapely.intersection(guesses[ours], wanted[theirs]))
    union = shapely.area(guesses[ours]) + shapely.area(wanted[theirs]) - shared
    iou[ours, theirs] = shared / union.clip(1e-9) * (found.labels[best][ours] == labels[theirs])

    hit, free = np.zeros((len(best), len(IOUS)), bool), np.ones((len(IOUS), len(truth)), bool)
    for row in np.flatnonzero(iou.max(axis=1, initial=0) >= IOUS[0]):
        offers = iou[row] * free
        hit[row] = offers.max(axis=1) >= IOUS
        free[hit[row], offers.argmax(axis=1)[hit[row]]] = False
    rows = np.vstack([hit, np.zeros((len(truth), len(IOUS)), bool)])
    return pd.DataFrame(rows, columns=HITS).assign(
        label=np.append(found.labels[best], labels),
        score=np.append(found.scores[best], np.full(len(truth), np.nan)),
    )


def precision_curves(rows: pd.DataFrame) -> Array:
    """For one class, the best precision (IoU, recall) at or beyond each of `RECALLS`."""
    hits = rows.dropna(subset="score").sort_values("score", ascending=False)[HITS].to_numpy()
    right = hits.cumsum(axis=0).T
    precision = right / np.arange(1, len(hits) + 1)
    envelope = np.pad(np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1], ((0, 0), (0, 1)))
    reached = [np.searchsorted(counts / rows["score"].isna().sum(), RECALLS) for counts in right]
    return np.take_along_axis(envelope, np.array(reached), axis=1)


def by_class(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Only the classes that have true boxes can be scored."""
    return {name: some for name, some in rows.groupby("label") if some["score"].isna().any()}


def rates(precision: float, recall: float) -> dict[str, float]:
    f1 = 2 * precision * recall / (precision + recall or 1)
    return {"precision": float(precision), "recall": float(recall), "F1": float(f1)}


def box_scores(rows: pd.DataFrame, threshold: float) -> dict[str, float]:
    if not (classes := by_class(rows)):
        return {}
    ap = np.mean([precision_curves(some) for some in classes.values()], axis=(0, 2))
    kept = rows.loc[rows["score"] >= threshold, HITS[0]]
    return {"mAP50-95": ap.mean(), "mAP50": ap[0], "mAP75": ap[5]} | rates(
        kept.sum() / max(len(kept), 1), kept.sum() / rows["score"].isna().sum()
    )


def cross_view(merged: float, drone: float, ground: float) -> dict[str, float]:
    """The VCDH-Net paper's three figures, from mAP50-95 on all photos and on each view."""
    gap = abs(drone - ground)
    return {"CV-Gap": gap, "VWS": min(drone, ground), "CVB": merged - gap / 2}
