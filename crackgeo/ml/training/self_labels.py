"""Model-labelled masks for photos that have only boxes, or no labels at all."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
import torch

from crackgeo.core.arrays import Array, Image, Mask
from crackgeo.ml.datasets.examples import CRACK, MISTAKE, UNKNOWN, Box, Example, as_png
from crackgeo.ml.networks.tracer import Tracer
from crackgeo.ml.training.scenes import box_mask, open_ground

CRACK_CLASSES = ("D00", "D10", "D20")
SIDE_PX = 704  # larger than RDD2022's photos, whose cracks are often under a pixel wide
WEAK, STRONG = 0.2, 0.5
COMPLETE_SHARE = 0.8  # people draw a box a little longer than its crack


@torch.no_grad()
def trace_photo(tracer: Tracer, image: Image) -> Array:
    """Return the crack probability of a photo, at its own size."""
    device = next(tracer.parameters()).device
    sized = cv2.resize(image, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_CUBIC)
    with torch.autocast(device.type, torch.bfloat16):
        logits = tracer(torch.from_numpy(sized).to(device)[None].permute(0, 3, 1, 2) / 255)
    return np.asarray(cv2.resize(logits[0].float().sigmoid().cpu().numpy(), image.shape[1::-1]))


def traced_share(crack: Mask, box: Box) -> float:
    """Return the share of a box's long side that has some traced crack level with it."""
    (left, top), (right, bottom) = box.bounds_px.clip(0).astype(int)
    inside = crack[top:bottom, left:right]
    across = int(np.argmin(inside.shape))
    return float(inside.any(axis=across).mean()) if inside.size else 0.0


def make_mask(example: Example, image: Image, found: Array) -> Array:
    """Turn the tracer's probability `found` into labels, guided by the photo's boxes.

    In a crack's box even a weak line is crack. Off the open road even a strong line is a mistake.
    Whatever is in doubt is unknown, and teaches nothing.
    """
    inside = box_mask(example, found.shape, CRACK_CLASSES, 6)
    ridge = (found > WEAK) & (found > 0.7 * cv2.dilate(found, np.ones((5, 5), np.uint8)))
    parts = cv2.connectedComponents((found > WEAK).astype(np.uint8))[1].astype(int)
    sizes = np.bincount(parts.ravel())
    backed = np.bincount(parts[found > STRONG], minlength=len(sizes)) >= 8
    crack = ridge & inside & backed[parts] & (sizes[parts] >= 40)

    on_road = box_mask(example, found.shape, CRACK_CLASSES, 16) | open_ground(image)
    on_road &= example.kind != "soil"
    doubt = (found > np.where(inside, 0.06, 0.3)) & on_road
    doubt = cv2.dilate(doubt.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    doubt |= box_mask(example, found.shape, ("D40",), 6)
    for box in example.boxes or []:  # a box that is traced only in part hides more of its crack
        if box.label in CRACK_CLASSES and traced_share(crack, box) < COMPLETE_SHARE:
            doubt |= box_mask(replace(example, boxes=[box]), found.shape, CRACK_CLASSES, 6)
    return np.select([crack, doubt, found > WEAK], [CRACK, UNKNOWN, MISTAKE]).astype(np.uint8)


def label_photos(tracer: Tracer, examples: list[Example]) -> Iterator[Example]:
    """Yield each example that has no mask, with one made by the tracer."""
    tracer.eval()
    for example in (example for example in examples if not example.mask_png):
        image = example.image()
        mask = make_mask(example, image, trace_photo(tracer, image))
        yield replace(example, mask_png=as_png(mask))
