"""What becomes of a photo's boxes when it is turned, zoomed and cropped."""

import cv2
import numpy as np

from crackgeo.core.arrays import Array
from crackgeo.ml.datasets.examples import Box

MIN_SEEN_SHARE = 0.15
QUARTER_TURNED = {"D00": "D10", "D10": "D00"}  # along and across a road that runs up the photo


def transform_boxes(boxes: list[Box], matrix: Array, size_px: Array, oriented: bool) -> list[Box]:
    """Return the boxes that stay in view under an affine matrix, cut at the image's edge.

    A turn that is nearer a quarter than none swaps longitudinal and transverse cracks.
    """
    frame, kept = Box.upright("", 0, 0, *size_px).outline_px.astype(np.float32), []
    for box in boxes:
        outline = box.outline_px @ matrix[:, :2].T + matrix[:, 2]
        if not oriented:  # a crack fills its box as an ellipse would, not to the corners
            centre = box.bounds_px.mean(axis=0) @ matrix[:, :2].T + matrix[:, 2]
            size = np.sqrt(np.ptp(box.bounds_px, axis=0) ** 2 @ (matrix[:, :2] ** 2).T)
            outline = Box.upright("", *(centre - size / 2), *(centre + size / 2)).outline_px
        hull = cv2.convexHull(outline.astype(np.float32))
        area, seen = cv2.intersectConvexConvex(hull, frame)
        if area > MIN_SEEN_SHARE * cv2.contourArea(hull) and min(cv2.minAreaRect(seen)[1]) > 3:
            turned = abs(matrix[0, 1]) > abs(matrix[0, 0])
            label = QUARTER_TURNED.get(box.label, box.label) if turned else box.label
            kept.append(Box(label, seen.reshape(-1, 2)))
    return kept
