"""Check each shipped network on CUDA against float32 on the CPU, and time it beside Ultralytics.

    python -m benchmarks.gpu SHARDS [--device cuda]

It needs only torch, Ultralytics, safetensors and one training shard.
"""

import argparse
import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from crackgeo.detect.boxes import suppressed
from crackgeo.ml.datasets.shards import read_shards
from crackgeo.ml.networks.inference import in_torch
from crackgeo.ml.networks.weights import SHIPPED, read_card


def rate(work, pixels, repeats):
    work(pixels)
    start = time.perf_counter()
    for _ in range(repeats):
        work(pixels)
    return repeats * len(pixels) / (time.perf_counter() - start)


def to_boxes(network, card, pixels):
    classes = np.array(card.classes)
    return [suppressed(rows.T, classes, card.threshold, 1, "drone") for rows in network(pixels)[0]]


def main():
    from ultralytics import YOLO  # after crackgeo, which switches off its downloads

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shards", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    photos = (e for e in read_shards(options.shards, "train") if e.kind in ("drone", "ground"))
    pixels = np.stack([photo.image() for photo in islice(photos, options.batch)])
    cuda, peer = options.device == "cuda", YOLO("yolo11n.yaml")
    settings = {"device": options.device, "half": cuda, "imgsz": pixels.shape[1], "verbose": False}
    theirs = rate(lambda batch: peer.predict(list(batch), **settings), pixels, options.repeats)
    print(torch.cuda.get_device_name() if cuda else "CPU", f"at {pixels.shape[1]} px")
    print(f"Ultralytics' predict, with an untrained YOLO11n: {theirs:.0f} images/s")
    for path in sorted(SHIPPED.glob("*.safetensors")):
        card, network = read_card(path), in_torch(path, False, "drone", options.device)
        is_tracer, reference = card.network == "tracer", in_torch(path, False, "drone", "cpu")
        scores = np.s_[:] if is_tracer else np.s_[:, 4 : 4 + len(card.classes)]
        gap = np.abs(network(pixels)[0] - reference(pixels)[0])[scores].max()
        work = network if is_tracer else partial(to_boxes, network, card)
        ours = rate(work, pixels, options.repeats)
        print(
            f"{card.network}: {ours:.0f} images/s, {ours / theirs:.1f} times that; "
            f"its scores differ from the CPU's by at most {gap:.4f}"
        )


if __name__ == "__main__":
    main()
