"""Check each shipped network in half precision against float32 on the CPU, and time it.

    python -m benchmarks.gpu SHARDS [--device cuda]

It compares what a user gets, the boxes and the lines, and exits with 1 if they differ. With
`--device cpu` the same half-precision code runs under the CPU's autocast.
"""

import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import typer

from crackgeo.detect.boxes import select_boxes
from crackgeo.ml.datasets.shards import read_shards
from crackgeo.ml.networks.inference import load_in_torch
from crackgeo.ml.networks.weights import SHIPPED, read_card

MIN_AGREEMENT = 0.98
TOLERANCE_PX = 1
SCORE_MARGIN = 0.02  # a box this near the threshold may fall on either side of it


def images_per_second(work, pixels, repeats):
    work(pixels)
    start = time.perf_counter()
    for _ in range(repeats):
        work(pixels)
    return repeats * len(pixels) / (time.perf_counter() - start)


def line_agreement(ours, reference, card):
    """Return the IoU of the pixels that two probability maps call crack, and their number."""
    ours, reference = ours > card.threshold, reference > card.threshold
    count = (ours | reference).sum()
    return (ours & reference).sum() / max(count, 1), count


def box_agreement(ours, reference, card):
    """Return the share of either side's boxes that the other has too, and their number."""
    matched = []
    for pair in zip(ours, reference, strict=True):
        both = [select_boxes(one.T, card.classes, card.threshold, 1, "drone") for one in pair]
        for some, others in both, both[::-1]:
            gaps_px = np.abs(some.corners_px[:, None] - others.corners_px).max(axis=(2, 3))
            same = (gaps_px <= TOLERANCE_PX) & (some.labels[:, None] == others.labels)
            matched.extend(same.any(axis=1)[some.scores > card.threshold + SCORE_MARGIN])
    return sum(matched) / max(len(matched), 1), len(matched)


def as_input(pixels, card):
    """Give the change network two dates: the photos upside down, and then as they are."""
    return np.concatenate([pixels[:, ::-1], pixels], axis=-1) if card.bands == 6 else pixels


def compare_precisions(path, pixels, device):
    """Return how well half precision agrees with float32, and on how many pixels or boxes."""
    card = read_card(path)
    pixels = as_input(pixels, card)
    ours = load_in_torch(path, False, "drone", device, half=True)(pixels)[0]
    reference = load_in_torch(path, False, "drone", "cpu")(pixels)[0]
    if not np.isfinite(ours).all():
        raise FloatingPointError(f"{path.name} overflows half precision.")
    agreement = box_agreement if card.network in ("vcdh", "lcfnet") else line_agreement
    return agreement(ours, reference, card)


def find_boxes(network, card, pixels):
    candidates = network(pixels)[0]
    return [select_boxes(one.T, card.classes, card.threshold, 1, "drone") for one in candidates]


def main(shards: Path, device: str = "cuda", batch: int = 32, repeats: int = 20):
    from ultralytics import YOLO  # after crackgeo, which switches off its downloads

    photos = (one for one in read_shards(shards, "train") if one.kind in ("drone", "ground"))
    pixels = np.stack([photo.image() for photo in islice(photos, batch)])
    cuda, peer = device == "cuda", YOLO("yolo11n.yaml")
    settings = {"device": device, "half": cuda, "imgsz": pixels.shape[1], "verbose": False}
    theirs = images_per_second(lambda some: peer.predict(list(some), **settings), pixels, repeats)
    print(torch.cuda.get_device_name() if cuda else "CPU", f"at {pixels.shape[1]} px")
    print(f"Ultralytics' predict, with an untrained YOLO11n: {theirs:.0f} images/s")
    worst = 1.0
    for path in sorted(SHIPPED.glob("*.safetensors")):
        card, network = read_card(path), load_in_torch(path, False, "drone", device, half=True)
        has_boxes = card.network in ("vcdh", "lcfnet")
        work = partial(find_boxes, network, card) if has_boxes else network
        ours = images_per_second(work, as_input(pixels, card), repeats)
        share, count = compare_precisions(path, pixels, device)
        worst = min(worst, share) if count else worst
        print(
            f"{card.network}: {ours:.0f} images/s, {ours / theirs:.1f} times that; {share:.1%} of "
            f"{count} {'boxes' if has_boxes else 'crack pixels'} are the same in float32"
        )
    raise typer.Exit(int(worst < MIN_AGREEMENT))


if __name__ == "__main__":
    typer.run(main)
