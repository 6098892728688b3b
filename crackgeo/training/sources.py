"""Read the public data sets into examples."""

import csv
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from crackgeo.arrays import Array
from crackgeo.training.shards import Example

PAVEMENT_CLASSES = ("D00", "D10", "D20", "D40", "Repair")
SOIL_TILE_PX = 512


def read_bgr(path: Path) -> Array:
    return np.asarray(cv2.imread(str(path)))


def as_jpeg(bgr: Array) -> bytes:
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def rdd2022(folders: list[Path], split_csv: Path, split: str) -> Iterator[Example]:
    """`split_csv` has the columns image, view and split."""
    files = {path.name: path for folder in folders for path in folder.rglob("*.*")}
    for row in csv.DictReader(split_csv.read_text().splitlines()):
        if row["split"] != split:
            continue
        photo = files[row["image"]]
        boxes = []
        for item in ElementTree.parse(files[f"{photo.stem}.xml"]).iter("object"):
            left, top, right, bottom = (
                float(item.findtext(f"bndbox/{side}", ""))
                for side in ("xmin", "ymin", "xmax", "ymax")
            )
            label = item.findtext("name", "").replace("Block crack", "D20")
            boxes.append((label, left, top, right, bottom))
        yield Example(photo.stem, row["view"], as_jpeg(read_bgr(photo)), boxes)


def masked_photos(folder: Path) -> Iterator[Example]:
    """`folder` holds images/ and masks/, with the same file names in each."""
    for photo in sorted((folder / "images").iterdir()):
        mask = 255 * (read_bgr(folder / "masks" / photo.name)[..., 0] > 0).astype(np.uint8)
        png = cv2.imencode(".png", mask)[1].tobytes()
        yield Example(photo.stem, "masked", as_jpeg(read_bgr(photo)), [], png)


def soil_tiles(photos: list[Path], per_photo: int = 12) -> Iterator[Example]:
    rng = np.random.default_rng(0)
    for photo in photos:
        bgr = read_bgr(photo)
        for number in range(per_photo):
            side = int(SOIL_TILE_PX * rng.uniform(1, 3))
            row, col = rng.integers(np.subtract(bgr.shape[:2], side))
            crop = bgr[row : row + side, col : col + side]
            tile = cv2.resize(crop, (SOIL_TILE_PX, SOIL_TILE_PX), interpolation=cv2.INTER_AREA)
            yield Example(f"{photo.stem}-{number}", "soil", as_jpeg(tile), [])
