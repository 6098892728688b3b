"""Detection on plain photos, which have no place on a map."""

import json
from collections import Counter
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import PIL.Image
import shapely
from rich.progress import track

from crackgeo.catalog.photo_tags import read_tags
from crackgeo.core.arrays import Array, Image, Mask
from crackgeo.core.errors import InputError
from crackgeo.core.files import atomically, files_under, write_text
from crackgeo.core.photo_files import SUFFIXES, read_upright
from crackgeo.core.progress import console
from crackgeo.core.tiles import PATCH_PX
from crackgeo.detect.boxes import Boxes
from crackgeo.detect.networks import crack_probability, find_boxes
from crackgeo.detect.patches import HALO_PX
from crackgeo.detect.runtime import Models
from crackgeo.ml.networks.weights import WHOLE_VIEW_PX
from crackgeo.vectorize.assemble import MIN_CRACK_PX, MIN_STRONG_PX, MIN_SURE_PX, SURE_SCORE
from crackgeo.vectorize.ridges import faint_mask

LINE_WIDTH_PX = 3


def find_photos(paths: list[Path], output: Path) -> list[Path]:
    """List the photos in `paths`, having checked that each can get its own mask in `output`."""
    photos = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Name photos, or folders of them.")
        if path.is_dir():
            photos += [f for f in files_under(path) if f.suffix.lower() in SUFFIXES]
        else:
            photos.append(path)
        if output.resolve() == (path if path.is_dir() else path.parent).resolve():
            raise InputError(
                f"Masks in {output} could replace photos there. Choose another --output."
            )
    photos = [
        photo for photo in dict.fromkeys(photos) if photo.parent.resolve() != output.resolve()
    ]
    if not photos:
        raise InputError(f"There are no photos in {', '.join(map(str, paths))}.")
    stem, count = Counter(photo.stem.casefold() for photo in photos).most_common(1)[0]
    if count > 1:
        twins = " and ".join([str(p) for p in photos if p.stem.casefold() == stem][:2])
        raise InputError(f"{twins} would share one mask. Rename one, or run them apart.")
    return photos


def photo_probability(models: Models, image: Image) -> Array:
    """Return the crack probability of a photo of any size, traced a patch at a time."""
    probability = np.empty(image.shape[:2], np.float32)
    for top in range(0, image.shape[0], PATCH_PX):
        for left in range(0, image.shape[1], PATCH_PX):
            above, before, reach = min(top, HALO_PX), min(left, HALO_PX), PATCH_PX + HALO_PX
            with_halo = image[top - above : top + reach, left - before : left + reach]
            (traced,) = crack_probability(models, [with_halo])
            core = traced[above : above + PATCH_PX, before : before + PATCH_PX]
            probability[top : top + PATCH_PX, left : left + PATCH_PX] = core
    return probability


def crack_mask(models: Models, image: Image) -> Mask:
    """Mark a photo's cracks: whole lines, faint parts included, if long and somewhere strong."""
    probability = photo_probability(models, image)
    threshold = models.crack_threshold
    count, pieces, boxes, _ = cv2.connectedComponentsWithStats(
        faint_mask(probability, threshold).view(np.uint8)
    )
    strong_px, sure_px = (
        np.bincount(pieces[probability > level], minlength=count) / LINE_WIDTH_PX
        for level in (threshold, SURE_SCORE)
    )
    kept = (strong_px >= MIN_STRONG_PX) & (sure_px >= MIN_SURE_PX[models.surface])
    kept &= np.hypot(boxes[:, cv2.CC_STAT_WIDTH], boxes[:, cv2.CC_STAT_HEIGHT]) >= MIN_CRACK_PX
    kept[0] = False  # the background
    return np.asarray(kept.take(pieces.astype(int)))


def photo_zoom(models: Models, image: Image, view: str) -> float:
    """Return the factor by which the detector resizes a photo.

    A vehicle's photo is shrunk until it is taken in whole. A drone's keeps its detail.
    """
    shrink = min(1, WHOLE_VIEW_PX / min(image.shape[:2])) if view == "ground" else 1
    return models.detector.card.zoom * shrink


def photo_boxes(models: Models, image: Image, min_score: float, view: str | None = None) -> Boxes:
    """Return a photo's boxes. Without a `view`, the detector guesses it from the whole photo."""
    zoom, whole = (photo_zoom(models, image, one) for one in ("drone", "ground"))
    if view != "drone":
        (boxes,) = find_boxes(models, [image], whole, min_score, view)
        if boxes.view != "drone" or whole == zoom:
            return boxes
    (boxes,) = find_boxes(models, [image], zoom, min_score, view="drone")
    return boxes


def as_records(name: str, boxes: Boxes, size_px: Array) -> list[dict[str, object]]:
    """Return a photo's boxes as the entries of detections.json."""
    records = []
    for corners, label, score in zip(boxes.corners_px, boxes.labels, boxes.scores, strict=True):
        low, high = corners.min(axis=0).clip(0, size_px), corners.max(axis=0).clip(0, size_px)
        bbox = np.round([*low, *(high - low)], 1).tolist()
        record = {
            "image": name,
            "label": label,
            "score": round(score, 4),
            "bbox": bbox,
            "view": boxes.view,
        }
        records.append(
            record | {"corners": corners.round(1).tolist()} if boxes.oriented else record
        )
    return records


def write_points(
    path: Path, records: list[dict[str, object]], places: dict[str, tuple[float, float] | None]
) -> None:
    """Write a GeoPackage with a point for each box, where its photo was taken."""
    table = pd.DataFrame(records, columns=["image", "label", "score", "view"])
    table = table[table["image"].map(places).notna()]
    points = shapely.points(np.reshape(table["image"].map(places).tolist(), (-1, 2)))
    with atomically(path) as draft:
        gpd.GeoDataFrame(table, geometry=points, crs="EPSG:4326").to_file(
            draft, layer="detections", geometry_type="Point", dataset_options={"VERSION": "1.3"}
        )


def detect_photos(
    paths: list[Path], output: Path, models: Models, min_score: float | None
) -> list[InputError]:
    """Write a mask per photo, and detections.json. Return an error for each unreadable photo."""
    photos, records, faults, places = find_photos(paths, output), [], [], {}
    output.mkdir(parents=True, exist_ok=True)
    min_score = models.detector.card.threshold if min_score is None else min_score
    for photo in track(photos, "detecting", console=console):
        try:
            image, tags = read_upright(photo), read_tags(photo)
        except InputError as fault:
            faults.append(fault)
            continue
        mask = PIL.Image.fromarray(crack_mask(models, image) * np.uint8(255))
        mask.save(output / f"{photo.stem}.png", compress_level=1)
        records += as_records(
            photo.name, photo_boxes(models, image, min_score, tags.view), np.array(mask.size)
        )
        places[photo.name] = tags.lon_lat
    write_text(output / "detections.json", json.dumps(records, indent=1))
    if any(places.values()):
        write_points(output / "detections.gpkg", records, places)
    return faults
