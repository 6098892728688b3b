"""Read the public data sets that the shipped weights learn from."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from crackgeo.core.photo_files import read_upright
from crackgeo.ml.datasets.examples import Example, as_jpeg
from crackgeo.ml.datasets.folders import labelled_photos
from crackgeo.ml.datasets.formats import voc_boxes

SOIL_TILE_PX = 512


def rdd2022(folders: list[Path], split_csv: Path, split: str) -> Iterator[Example]:
    """Yield one split of RDD2022. `split_csv` has the columns image, view and split."""
    files = {path.name: path for folder in folders for path in folder.rglob("*.*")}
    for row in csv.DictReader(split_csv.read_text().splitlines()):
        if row["split"] == split:
            photo = files[row["image"]]
            boxes = [
                replace(box, label=box.label.replace("Block crack", "D20"))
                for box in voc_boxes(files[f"{photo.stem}.xml"])
            ]
            yield Example(photo.stem, row["view"], as_jpeg(read_upright(photo)), boxes)


def masked_photos(folder: Path) -> Iterator[Example]:
    """Yield the photos of a folder with images/ and masks/."""
    for read in labelled_photos(folder):
        example = read()
        yield replace(
            example, name=read.photo.stem, kind="masked", encoded=as_jpeg(example.image())
        )


def soil_tiles(photos: list[Path], per_photo: int = 12) -> Iterator[Example]:
    """Yield unlabelled squares of several scales, cut from photos of bare ground."""
    rng = np.random.default_rng(0)
    for photo in photos:
        image = read_upright(photo)
        for number in range(per_photo):
            side = int(SOIL_TILE_PX * rng.uniform(1, 3))
            row, col = rng.integers(np.subtract(image.shape[:2], side))
            crop = image[row : row + side, col : col + side]
            tile = cv2.resize(crop, (SOIL_TILE_PX, SOIL_TILE_PX), interpolation=cv2.INTER_AREA)
            yield Example(f"{photo.stem}-{number}", "soil", as_jpeg(tile), None)
