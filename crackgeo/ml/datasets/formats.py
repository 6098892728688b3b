"""The label files of one photo: Pascal VOC, YOLO, or a mask."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml

from crackgeo.core.arrays import Array, Mask
from crackgeo.core.errors import InputError
from crackgeo.core.files import read_text
from crackgeo.core.photo_files import explain_damage, open_photo
from crackgeo.ml.datasets.examples import Box

VOC_SIDES = ("xmin", "ymin", "xmax", "ymax")


def voc_boxes(path: Path) -> list[Box]:
    """Read the boxes in a Pascal VOC file."""
    try:
        return [
            Box.upright(
                item.findtext("name", "").strip(),
                *(float(item.findtext(f"bndbox/{side}", "")) for side in VOC_SIDES),
            )
            for item in ElementTree.fromstring(read_text(path).strip()).iter("object")
        ]
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path} is not a Pascal VOC file ({error}). Export it again.") from None


def yolo_classes(path: Path) -> list[str]:
    """Read class names from classes.txt, or from the `names` of an Ultralytics data file."""
    if path.suffix == ".txt":
        return [line.strip() for line in read_text(path).splitlines() if line.strip()]
    try:
        names = yaml.safe_load(read_text(path))["names"]
        return [str(names[number]) for number in range(len(names))]
    except (yaml.YAMLError, KeyError, TypeError):
        raise InputError(f"{path} has no readable 'names'. List the classes there.") from None


def yolo_boxes(path: Path, classes: list[str], size_px: Array) -> list[Box]:
    """Read a YOLO file: per line a class, then a centre and size or a polygon, from 0 to 1."""
    boxes = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if not (fields := line.split()):
            continue
        try:
            label = dict(enumerate(classes))[int(fields[0])]
            points = np.array(fields[1:], float).reshape(-1, 2)
            if len(points) < 2 or not (np.abs(points - 0.5) < 1).all():
                raise ValueError
        except (KeyError, ValueError):
            raise InputError(
                f"{path}, line {number}: expected a class from 0 to {len(classes) - 1}, then "
                "coordinates from 0 to 1, parted by spaces. Export the labels as YOLO again."
            ) from None
        if len(points) == 2:
            corners = points[0] + points[1] * [[-0.5], [0.5]]
            boxes.append(Box.upright(label, *(corners * size_px).flat))
        else:
            boxes.append(Box(label, points * size_px))
    return boxes


def crack_mask(path: Path, size_px: Array) -> Mask:
    """Read a mask. Whatever is bright is crack, be it 1 or 255, but JPEG's faint noise is not."""
    with open_photo(path) as picture, explain_damage(path):
        levels = np.asarray(picture.convert("RGB") if picture.mode == "RGBA" else picture)
    if levels.shape[1::-1] != tuple(size_px):
        raise InputError(f"{path} is not the size of its photo. Export both at the same size.")
    levels = levels.reshape(*levels.shape[:2], -1).max(axis=2)
    crack: Mask = levels > (levels.max() / 2 if path.suffix.lower() != ".png" else 0)
    if crack.mean() > 0.6:
        raise InputError(f"{path} is mostly crack. Draw cracks white on black.")
    return crack
