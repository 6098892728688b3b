"""Training examples, and the small zip files that carry them to any machine."""

import json
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from crackgeo.arrays import Array, Image

SHARD_BYTES = 34_000_000


@dataclass(frozen=True)
class Example:
    """`kind` is `drone` or `ground` (photos with boxes), `masked`, or `soil` (a background)."""

    name: str
    kind: str
    jpeg: bytes
    boxes: list[tuple[str, float, float, float, float]]  # label, left, top, right, bottom
    mask_png: bytes = b""

    def image(self) -> Image:
        return decode(self.jpeg, cv2.IMREAD_COLOR_RGB)

    def mask(self) -> Array:
        return decode(self.mask_png, cv2.IMREAD_GRAYSCALE)


def decode(data: bytes, flags: int) -> Array:
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), flags))


def write_shards(examples: Iterable[Example], stem: Path) -> None:
    remaining = iter(examples)
    example = next(remaining, None)
    stem.parent.mkdir(parents=True, exist_ok=True)
    for number in count():
        if example is None:
            return
        index, size = [], 0
        with zipfile.ZipFile(f"{stem}-{number:02d}.zip", "w") as shard:
            while example is not None and size < SHARD_BYTES:
                shard.writestr(f"{example.name}.jpg", example.jpeg)
                shard.writestr(f"{example.name}.png", example.mask_png)
                index.append((example.name, example.kind, example.boxes))
                size += len(example.jpeg) + len(example.mask_png)
                example = next(remaining, None)
            shard.writestr("index.json", json.dumps(index))


def read_shards(folder: Path, split: str) -> list[Example]:
    examples = []
    for path in sorted(folder.glob(f"{split}-*.zip")):
        with zipfile.ZipFile(path) as shard:
            examples += [
                Example(name, kind, shard.read(f"{name}.jpg"), boxes, shard.read(f"{name}.png"))
                for name, kind, boxes in json.loads(shard.read("index.json"))
            ]
    return examples
