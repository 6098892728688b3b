"""Find cracks that are too many pixels wide for the tracer, by tracing a shrunk copy."""

from collections.abc import Iterator

import cv2
import numpy as np

from crackgeo.core.arrays import Array
from crackgeo.core.pictures import Picture
from crackgeo.detect.networks import crack_probability
from crackgeo.detect.runtime import Models

SHRINK = 3
NARROWEST_PX, WIDEST_PX = 20, 100
WIDEST_CRACK_M = {"pavement": 0.06, "slope": 0.25}  # that is worth this second look
# From afar a shadow can pass for a crack, so one must be sure, and half as bright as its ground.
MIN_SCORE, MIN_LOG_DEPTH = 0.8, 0.6


def add_wide_cracks(
    models: Models, pictures: list[Picture], probabilities: list[Array], gsd_m: float
) -> Iterator[Array]:
    """Yield each picture's crack probability, raised wherever a wide, dark crack lies."""
    if NARROWEST_PX * gsd_m > WIDEST_CRACK_M[models.surface]:
        yield from probabilities
        return
    shrunk = [picture.resized(1 / SHRINK) for picture in pictures]
    from_afar = crack_probability(models, [small.rgb for small in shrunk])
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (NARROWEST_PX // SHRINK | 1,) * 2)
    square = np.ones((WIDEST_PX // SHRINK | 1,) * 2, np.uint8)
    for probability, small, far in zip(probabilities, shrunk, from_afar, strict=True):
        depth = cv2.morphologyEx(cv2.blur(small.log_grey, (3, 3)), cv2.MORPH_BLACKHAT, square)
        sure = far * (far > MIN_SCORE) * (depth > MIN_LOG_DEPTH)
        broad = cv2.morphologyEx(sure, cv2.MORPH_OPEN, disc)
        yield np.maximum(probability, cv2.resize(broad, probability.shape[::-1]))
