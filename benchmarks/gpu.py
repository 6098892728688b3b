"""Check each shipped network on CUDA against float32 on the CPU, and time it.

    python -m benchmarks.gpu SHARDS [--device cuda]

It needs only torch, Ultralytics, safetensors and one training shard.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from crackgeo.labels.shards import read_shards
from crackgeo.models.inference import in_torch
from crackgeo.models.weights import SHIPPED, read_card


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shards", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    photos = [e for e in read_shards(options.shards, "train") if e.kind in ("drone", "ground")]
    pixels = np.stack([photo.image() for photo in photos[: options.batch]])
    for path in sorted(SHIPPED.glob("*.safetensors")):
        card, network = read_card(path), in_torch(path, False, "drone", options.device)
        scores = np.s_[:] if card.network == "tracer" else np.s_[:, 4 : 4 + len(card.classes)]
        gap = np.abs(network(pixels)[0] - in_torch(path, False, "drone", "cpu")(pixels)[0])[
            scores
        ].max()
        start = time.perf_counter()
        for _ in range(options.repeats):
            network(pixels)
        rate = options.repeats * len(pixels) / (time.perf_counter() - start)
        print(
            f"{card.network:<8}{rate:8.0f} images/s at 512 px; scores differ by at most {gap:.4f}"
        )


if __name__ == "__main__":
    main()
