"""Score the masks of `crackgeo detect` by the precision and recall of their centre lines."""

import shutil
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from skimage.morphology import skeletonize

from benchmarks.accuracy.sites import read_mask
from benchmarks.commands import run_crackgeo

TOLERANCE_PX = 4


def count_near(line: np.ndarray, other: np.ndarray) -> int:
    """Count the pixels of `line` that lie within the tolerance of `other`."""
    distance = cv2.distanceTransform((~other).astype(np.uint8), cv2.DIST_L2, 5)
    return int((distance[line] <= TOLERANCE_PX).sum())


def score_tracer(photos: list[Path], work: Path) -> dict[str, float]:
    """Trace the labelled photos in the new folder `work`, and score all their pixels together."""
    copies, masks = work / "photos", work / "masks"
    copies.mkdir(parents=True)
    for number, photo in enumerate(photos):  # numbered, since names may repeat between folders
        shutil.copyfile(photo, copies / f"{number}{photo.suffix}")
    run_crackgeo("detect", copies, "--output", masks)
    pixels = Counter()
    for number, photo in enumerate(photos):
        traced = skeletonize(cv2.imread(str(masks / f"{number}.png"), cv2.IMREAD_GRAYSCALE) > 0)
        labelled = skeletonize(read_mask(photo) > 0)
        pixels.update(
            traced=int(traced.sum()),
            right=count_near(traced, labelled),
            labelled=int(labelled.sum()),
            found=count_near(labelled, traced),
        )
    precision = pixels["right"] / max(pixels["traced"], 1)
    recall = pixels["found"] / pixels["labelled"]
    f1 = 2 * precision * recall / max(precision + recall, 1e-9)
    return {"precision": round(precision, 3), "recall": round(recall, 3), "f1": round(f1, 3)}
