"""Score the models on labelled photos, exactly as `crackgeo detect` runs them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from crackgeo.core.arrays import Array
from crackgeo.detect.photos import crack_mask, photo_boxes
from crackgeo.detect.runtime import Models
from crackgeo.ml.datasets.examples import CRACK, Example, boxes_around
from crackgeo.ml.evaluation import conditions
from crackgeo.ml.evaluation.boxes import box_scores, by_class, cross_view, matched, precision_curves
from crackgeo.ml.evaluation.lines import line_counts, line_scores

MIN_SCORE = 0.001
Scores = dict[str, Any]


@dataclass
class Tally:
    """What was found under one condition."""

    models: Models
    condition: str
    boxes: list[pd.DataFrame] = field(default_factory=list)
    lines: list[Array] = field(default_factory=list)
    views_right: list[bool] = field(default_factory=list)

    def add(self, example: Example) -> None:
        view = "ground" if example.kind == "ground" else "drone"
        image, truth = example.image(), example.boxes
        oriented = self.models.detector.card.oriented
        mask = example.mask() if example.mask_png else np.zeros(image.shape[:2], np.uint8)
        if self.condition == "turned":
            if view == "ground":
                return
            image, mask, boxes = conditions.turned(image, mask, truth or [], oriented)
            truth = truth and boxes
        elif self.condition != "clean":
            image = conditions.degraded(image, self.condition)
        if example.mask_png:
            self.lines.append(line_counts(crack_mask(self.models, image), mask))
            truth = boxes_around(mask == CRACK) if truth is None and oriented else truth
        if truth is not None:
            found = photo_boxes(self.models, image, MIN_SCORE)
            if self.condition == "turned":
                found = replace(found, labels=np.array([*map(conditions.unslanted, found.labels)]))
            self.boxes.append(matched(found, truth, np.array(image.shape[1::-1])).assign(view=view))
            self.views_right.append(found.view == view)

    def scores(self) -> Scores:
        scores: Scores = {"lines": line_scores(np.sum(self.lines, axis=0))} if self.lines else {}
        if not self.boxes or not by_class(rows := pd.concat(self.boxes)):
            return scores
        threshold, classes = self.models.detector.card.threshold, by_class(rows)
        views = {view: box_scores(some, threshold) for view, some in rows.groupby("view")}
        scores |= {
            "boxes": box_scores(rows, threshold),
            "classes": {name: box_scores(some, threshold) for name, some in classes.items()},
            "views": views,
            "view_accuracy": float(np.mean(self.views_right)),
            "curves": {name: precision_curves(some)[0].tolist() for name, some in classes.items()},
        }
        if views.get("drone") and views.get("ground"):
            three = scores["boxes"], views["drone"], views["ground"]
            scores["cross_view"] = cross_view(*(one["mAP50-95"] for one in three))
        return scores


def score_photos(
    examples: Iterable[Example], models: Models, worse: Sequence[str]
) -> dict[str, Scores]:
    """Scores on the `clean` photos, and under each of the conditions in `worse`."""
    tallies = [Tally(models, condition) for condition in ("clean", *worse)]
    for example in examples:
        for tally in tallies:
            tally.add(example)
    return {tally.condition: tally.scores() for tally in tallies}


def headline(scores: Scores) -> str:
    wanted = (("boxes", "mAP50", "mAP50"), ("lines", "F1", "centre-line F1"))
    parts = [f"{title} {scores[part][name]:.3f}" for part, name, title in wanted if part in scores]
    return ", ".join(parts) or "nothing is labelled"
