"""Score the models on labelled photos, exactly as `crackgeo detect` runs them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from crackgeo.core.arrays import Array
from crackgeo.detect.photos import crack_mask, photo_boxes
from crackgeo.detect.runtime import Models
from crackgeo.ml.datasets.examples import CRACK, Example, boxes_around
from crackgeo.ml.evaluation import conditions
from crackgeo.ml.evaluation.boxes import (
    box_scores,
    confusion_pairs,
    cross_view,
    match_boxes,
    precision_curves,
    split_by_class,
)
from crackgeo.ml.evaluation.conditions import CLEAN, Condition
from crackgeo.ml.evaluation.lines import line_counts, line_scores

MIN_SCORE = 0.001  # average precision needs the unsure boxes too
Scores: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class BoxResult:
    """How a photo's boxes compare with its labels."""

    matches: pd.DataFrame  # from `match_boxes`, with the photo's `view`
    pairs: list[tuple[str, str]]  # from `confusion_pairs`
    view_is_right: bool


@dataclass(frozen=True)
class PhotoResult:
    """What a photo adds to the scores. A part is None if the photo has no such labels."""

    name: str
    boxes: BoxResult | None = None
    line_counts: Array | None = None


def score_photo(models: Models, example: Example, condition: Condition = CLEAN) -> PhotoResult:
    """Run the models on one photo under a condition, and compare the result with its labels."""
    view = "ground" if example.kind == "ground" else "drone"
    image, truth, card = example.image(), example.boxes, models.detector.card
    mask = example.mask() if example.mask_png else np.zeros(image.shape[:2], np.uint8)
    if condition.name == "turned":
        if view == "ground":  # a vehicle's camera is always upright
            return PhotoResult(example.name)
        image, mask, boxes = conditions.turn(
            image, mask, truth or [], condition.level, card.oriented
        )
        truth = None if truth is None else boxes
        # Classes that share a name suppress each other, so one crack keeps only one box.
        card = replace(card, classes=[conditions.without_direction(c) for c in card.classes])
        models = replace(models, detector=replace(models.detector, card=card))
    elif condition != CLEAN:
        image = conditions.degrade(image, condition)

    counts = line_counts(crack_mask(models, image), mask) if example.mask_png else None
    if truth is None and example.mask_png and card.oriented:
        truth = boxes_around(mask == CRACK)
    if truth is None:
        return PhotoResult(example.name, None, counts)
    found, size_px = photo_boxes(models, image, MIN_SCORE), np.array(image.shape[1::-1])
    matches = match_boxes(found, truth, size_px).assign(view=view)
    pairs = confusion_pairs(found, truth, size_px, card.threshold)
    return PhotoResult(example.name, BoxResult(matches, pairs, found.view == view), counts)


def overall_scores(results: Sequence[PhotoResult], threshold: float) -> Scores:
    """Return the scores of all `boxes` and of the centre `lines`, for whichever is labelled."""
    counts = [one.line_counts for one in results if one.line_counts is not None]
    matches = [one.boxes.matches for one in results if one.boxes]
    scores = {
        "lines": line_scores(np.sum(counts, axis=0)) if counts else {},
        "boxes": box_scores(pd.concat(matches), threshold) if matches else {},
    }
    return {part: figures for part, figures in scores.items() if figures}


def detailed_scores(results: Sequence[PhotoResult], threshold: float) -> Scores:
    """Return `overall_scores`, and the boxes' scores by class and by view, and their confusion."""
    scores = overall_scores(results, threshold)
    if "boxes" not in scores:
        return scores
    boxed = [one.boxes for one in results if one.boxes]
    matches = pd.concat([one.matches for one in boxed])
    classes = split_by_class(matches)
    views = {view: box_scores(some, threshold) for view, some in matches.groupby("view")}
    confusion: dict[str, Counter[str]] = defaultdict(Counter)
    for true, predicted in (pair for one in boxed for pair in one.pairs):
        confusion[true][predicted] += 1
    scores |= {
        "classes": {name: box_scores(some, threshold) for name, some in classes.items()},
        "views": views,
        "view_accuracy": float(np.mean([one.view_is_right for one in boxed])),
        "curves": {name: precision_curves(some)[0].tolist() for name, some in classes.items()},
        "confusion": {true: dict(counts) for true, counts in confusion.items()},
    }
    if views.get("drone") and views.get("ground"):
        parts = scores["boxes"], views["drone"], views["ground"]
        scores["cross_view"] = cross_view(*(part["mAP50-95"] for part in parts))
    return scores


def score_photos(
    examples: Iterable[Example], models: Models, worse: Sequence[str], levels: int = 1
) -> dict[str, Scores]:
    """Return the scores on the `clean` photos, and under each condition named in `worse`.

    With several `levels`, a condition's scores also hold `levels`: the overall scores at even steps
    from nothing to its full level.
    """
    steps = {name: conditions.at_levels(name, levels) for name in worse}
    if levels > 1:
        # Only drone photos are turned, and with fewer classes, so that curve has its own start.
        starts = {name: Condition(name, 0) if name == "turned" else CLEAN for name in worse}
        steps = {name: [starts[name], *steps[name]] for name in worse}
    results: dict[Condition, list[PhotoResult]] = {CLEAN: []}
    results |= {condition: [] for some in steps.values() for condition in some}
    for example in examples:
        for condition, so_far in results.items():
            so_far.append(score_photo(models, example, condition))

    threshold = models.detector.card.threshold
    scores = {"clean": detailed_scores(results[CLEAN], threshold)}
    for name, some in steps.items():
        scores[name] = detailed_scores(results[some[-1]], threshold)
        if levels > 1:
            curve = [{"level": c.level, **overall_scores(results[c], threshold)} for c in some]
            scores[name]["levels"] = curve
    return scores


def headline_scores(scores: Scores) -> dict[str, float]:
    """Return the one figure for boxes and the one for lines, by title, where there is one."""
    wanted = {"mAP50": ("boxes", "mAP50"), "centre-line F1": ("lines", "F1")}
    return {title: scores[part][name] for title, (part, name) in wanted.items() if part in scores}
