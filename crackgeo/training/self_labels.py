"""Model-made masks for photos that have only boxes."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
import torch

from crackgeo.arrays import Array
from crackgeo.models.tracer import Tracer
from crackgeo.training.scenes import boxed
from crackgeo.training.shards import Example

CRACK_CLASSES = ("D00", "D10", "D20")
ZOOM = 1.5  # RDD2022's cracks are often under a pixel wide


@torch.no_grad()
def probability(tracer: Tracer, example: Example) -> Array:
    """The mean over two sizes and two turns, which is steadier than the tracer itself."""
    image = example.image()
    device = next(tracer.parameters()).device
    total = np.zeros(image.shape[:2], np.float32)
    for zoom, turns in ((1.0, 0), (ZOOM, 1)):
        sized = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        batch = torch.from_numpy(np.rot90(sized, turns).copy()).to(device)[None].permute(0, 3, 1, 2)
        with torch.autocast(device.type, torch.bfloat16):
            found = tracer(batch / 255)[0].float().sigmoid().cpu().numpy()
        total += cv2.resize(np.rot90(found, -turns).copy(), total.shape[::-1])
    return total / 2


def self_labelled(tracer: Tracer, examples: list[Example]) -> Iterator[Example]:
    """Inside a crack's box even a weak line is crack. Doubtful pixels are left unknown."""
    tracer.eval()
    for example in examples:
        if not any(label in CRACK_CLASSES for label, *_ in example.boxes):
            continue
        found = probability(tracer, example)
        inside = boxed(example, found.shape, CRACK_CLASSES, 6)
        ridge = (found > 0.12) & (found > 0.7 * cv2.dilate(found, np.ones((5, 5), np.uint8)))
        _, parts, sizes, _ = cv2.connectedComponentsWithStats((found > 0.12).astype(np.uint8))
        backed = np.bincount(parts[found > 0.4], minlength=len(sizes)) >= 8
        crack = ridge & inside & backed[parts] & (sizes[parts, cv2.CC_STAT_AREA] >= 40)
        doubt = cv2.dilate((found > np.where(inside, 0.04, 0.3)).astype(np.uint8), np.ones((3, 3)))
        mask = np.where(crack, 255, 128 * ((doubt > 0) | boxed(example, found.shape, ("D40",), 6)))
        for box in example.boxes:  # a box with no line in it hides a crack that was missed
            alone = boxed(replace(example, boxes=[box]), found.shape, CRACK_CLASSES, 6)
            if crack[alone].sum() < max(box[3] - box[1], box[4] - box[2]):
                mask[alone & ~crack] = 128
        yield replace(example, mask_png=cv2.imencode(".png", mask.astype(np.uint8))[1].tobytes())
