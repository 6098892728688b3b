"""Centre-line precision and recall. Unlike the overlap of masks, it is fair to thin cracks."""

import cv2
import numpy as np
from skimage.morphology import skeletonize

from crackgeo.core.arrays import Array, Mask
from crackgeo.ml.datasets.examples import CRACK, UNKNOWN
from crackgeo.ml.evaluation.boxes import rates

TOLERANCE_PX = 4


def near(line: Mask) -> Mask:
    """Mark the pixels within the tolerance of a line."""
    return cv2.distanceTransform((~line).view(np.uint8), cv2.DIST_L2, 5) <= TOLERANCE_PX


def line_counts(found: Mask, truth: Array) -> Array:
    """Count the pixels of centre line in a found mask and a labelled one.

    The four counts are: found and right, found, labelled and found, and labelled. A line found on
    unlabelled ground counts only if it is right.
    """
    ours, theirs = (skeletonize(mask) for mask in (found, truth == CRACK))  # type: ignore[no-untyped-call]
    right = ours & near(theirs)
    judged = right | (ours & (truth != UNKNOWN))
    return np.array([right.sum(), judged.sum(), (theirs & near(ours)).sum(), theirs.sum()])


def line_scores(counts: Array) -> dict[str, float]:
    """Return precision, recall and F1 from the sum of some `line_counts`."""
    return rates(*(counts[::2] / counts[1::2].clip(1)))
