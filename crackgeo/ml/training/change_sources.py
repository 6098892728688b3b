"""The public photos that only the change network learns from."""

import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Image
from crackgeo.core.photo_files import read_upright
from crackgeo.ml.datasets.examples import CRACK, Example, as_jpeg, as_png

CLOSE_UP_PX = 480  # the short side to which close-ups are shrunk, to be like a low flight
PAIR_PX, PAIRS_PER_OVERLAP = 256, 25
MATCHING_PX, NEAREST_MATCHES = 1400, 25


def close_ups(folder: Path) -> Iterator[Example]:
    """Photos of coarse pavement, each with its cracks as polygons in `annotations/`."""
    for outlines in sorted(folder.glob("annotations/*.polygons.json")):
        stem = outlines.name.removesuffix("_annotation.polygons.json")
        image = read_upright(next(folder.glob(f"{stem}.*")))
        mask: Array = np.zeros(image.shape[:2], np.uint8)
        for polygon in json.loads(outlines.read_bytes())["polygons"]:
            cv2.fillPoly(mask, [np.array(polygon["points"], np.int32)], CRACK)
        zoom = CLOSE_UP_PX / min(mask.shape)
        image, mask = (
            cv2.resize(one, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
            for one in (image, mask)
        )
        name = f"{stem}-{len(outlines.read_bytes())}"
        yield Example(name, "close-up", as_jpeg(image), None, as_png(CRACK * (mask > CRACK / 4)))


def matched_points(first: Image, second: Image) -> tuple[Array, Array]:
    """Pixel positions (n, 2) of the same features in two photos."""
    zoom, found = MATCHING_PX / max(first.shape), []
    for photo in (first, second):
        small = cv2.resize(photo, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        grey = cv2.equalizeHist(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY))
        keys, descriptors = cv2.SIFT.create(2500).detectAndCompute(grey, None)
        found.append((np.array([key.pt for key in keys]) / zoom, descriptors))
    (ours, wanted), (theirs, offered) = found
    matches = cv2.BFMatcher().knnMatch(wanted, offered, k=2)
    clear = [best for best, runner_up in matches if best.distance < 0.75 * runner_up.distance]
    return ours[[one.queryIdx for one in clear]], theirs[[one.trainIdx for one in clear]]


def overlapping_pairs(photos: list[Path]) -> Iterator[Example]:
    """Unchanged ground from each photo and the next, side by side, with its real parallax."""
    rng = np.random.default_rng(0)
    for path, next_path in pairwise(photos):
        first, second = read_upright(path), read_upright(next_path)
        ours, theirs = matched_points(first, second)
        for number in range(PAIRS_PER_OVERLAP if len(ours) > NEAREST_MATCHES else 0):
            centre = ours[rng.integers(len(ours))]
            near = np.argsort(np.linalg.norm(ours - centre, axis=1))[:NEAREST_MATCHES]
            to_second, inliers = cv2.estimateAffine2D(ours[near], theirs[near])
            if to_second is None or inliers.mean() < 0.5:
                continue
            to_first = np.vstack([np.column_stack([np.eye(2), centre - PAIR_PX / 2]), (0, 0, 1)])
            flags, size = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, (PAIR_PX, PAIR_PX)
            crops = [
                cv2.warpAffine(photo, matrix, size, flags=flags)
                for photo, matrix in ((first, to_first[:2]), (second, to_second @ to_first))
            ]
            if all(crop.any(axis=2).all() for crop in crops):
                yield Example(f"{path.stem}-pair-{number}", "pair", as_jpeg(np.hstack(crops)), None)
