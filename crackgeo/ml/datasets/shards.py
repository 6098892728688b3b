"""Small zip files that carry examples to any machine."""

import json
import zipfile
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from crackgeo.ml.datasets.examples import Box, Example

SHARD_BYTES = 34_000_000


def write_shards(examples: Iterable[Example], stem: Path) -> None:
    """Write examples to STEM-00.zip, STEM-01.zip and so on. Boxes are stored upright."""
    remaining = iter(examples)
    example = next(remaining, None)
    stem.parent.mkdir(parents=True, exist_ok=True)
    for number in count():
        if example is None:
            return
        index, size = [], 0
        with zipfile.ZipFile(f"{stem}-{number:02d}.zip", "w") as shard:
            while example is not None and size < SHARD_BYTES:
                shard.writestr(f"{example.name}.jpg", example.encoded)
                shard.writestr(f"{example.name}.png", example.mask_png)
                boxes = [(box.label, *box.bounds_px.flat) for box in example.boxes or []]
                index.append((example.name, example.kind, boxes))
                size += len(example.encoded) + len(example.mask_png)
                example = next(remaining, None)
            shard.writestr("index.json", json.dumps(index))


def read_shard(path: Path) -> list[Example]:
    """Read the examples in one zip file."""
    with zipfile.ZipFile(path) as shard:
        return [
            Example(
                name,
                kind,
                shard.read(f"{name}.jpg"),
                [Box.upright(*box) for box in boxes] if kind in ("drone", "ground") else None,
                shard.read(f"{name}.png"),
            )
            for name, kind, boxes in json.loads(shard.read("index.json"))
        ]


def read_shards(folder: Path, split: str) -> list[Example]:
    """Read every shard of a split, such as `train`."""
    return [one for path in sorted(folder.glob(f"{split}-*.zip")) for one in read_shard(path)]
