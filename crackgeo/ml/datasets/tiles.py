"""Cut large photos down to what a training crop needs, since each crop decodes its photo."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from crackgeo.ml.datasets.examples import Box, Example, as_jpeg, as_png
from crackgeo.ml.networks.weights import WHOLE_VIEW_PX

TILE_PX = 1024


def as_tiles(example: Example) -> Iterator[Example]:
    """Yield a photo's tiles that have labels, and every fifth other one.

    A vehicle's photo is shrunk instead, since the detector takes it in whole.
    """
    image, mask = example.image(), example.mask() if example.mask_png else None
    zoom = min(1, WHOLE_VIEW_PX / min(image.shape[:2])) if example.kind == "ground" else 1
    if zoom == 1 and max(image.shape) <= TILE_PX:
        yield example
        return
    image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    if mask is not None:
        mask = cv2.resize(mask, image.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    boxes = [Box(box.label, box.outline_px * zoom) for box in example.boxes or []]
    starts = (
        np.linspace(0, max(side - TILE_PX, 0), -(-side // TILE_PX)).astype(int)
        for side in image.shape[1::-1]
    )
    for number, corner in enumerate(product(*starts)):
        part = np.s_[corner[1] : corner[1] + TILE_PX, corner[0] : corner[0] + TILE_PX]
        moved = [Box(box.label, box.outline_px - corner) for box in boxes]
        inside = [b for b in moved if np.ptp(b.bounds_px.clip(0, TILE_PX), axis=0).all()]
        if inside or number % 5 == 0 or (mask is not None and mask[part].any()):
            yield replace(
                example,
                encoded=as_jpeg(image[part]),
                boxes=None if example.boxes is None else inside,
                mask_png=b"" if mask is None else as_png(mask[part]),
            )
