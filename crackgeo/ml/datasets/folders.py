"""A folder of photos and label files, paired by name wherever they lie in it."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crackgeo.core.errors import InputError
from crackgeo.core.files import files_under
from crackgeo.core.photo_files import SUFFIXES, read_upright
from crackgeo.ml.datasets import formats
from crackgeo.ml.datasets.examples import CRACK, Example, as_png

MASK_FOLDERS = {"mask", "masks", "label", "labels", "annotations", "gt", "gtfine", "seg"}
CLASS_FILES = ("data.yaml", "dataset.yaml", "data.yml", "classes.txt")


@dataclass(frozen=True)
class LabelledPhoto:
    """A photo's files. Calling it reads them, which waits since a data set may be large."""

    root: Path
    photo: Path
    labels: dict[str, Path | None]  # by format. A YOLO photo with nothing in it needs no file
    classes: list[str]

    def __call__(self) -> Example:
        size_px = np.array(read_upright(self.photo).shape[1::-1])
        boxes, mask_png = None, b""
        if path := self.labels.get("voc"):
            boxes = formats.voc_boxes(path)
        elif "yolo" in self.labels:
            path = self.labels["yolo"]
            boxes = formats.yolo_boxes(path, self.classes, size_px) if path else []
        if path := self.labels.get("mask"):
            mask_png = as_png(CRACK * formats.crack_mask(path, size_px))
        name = Path(self.root.name, self.photo.relative_to(self.root))
        view = "ground" if "ground" in (part.lower() for part in name.parent.parts) else "drone"
        return Example(name.as_posix(), view, self.photo.read_bytes(), boxes, mask_png)


def file_role(path: Path, root: Path) -> str | None:
    """Return whether a file is a `photo`, a `mask`, `voc` or `yolo` labels, or none of these."""
    suffix, folders = path.suffix.lower(), path.relative_to(root).parent.parts
    if suffix in SUFFIXES:
        return "mask" if MASK_FOLDERS & {name.lower() for name in folders} else "photo"
    return {".xml": "voc", ".txt": "yolo"}.get(suffix)


def shared_folders(photo: Path, label: Path) -> int:
    """Count the folder names that two paths share, to tell train/1.jpg from val/1.jpg."""
    return len(set(photo.parts) & set(label.parts))


def labelled_photos(root: Path) -> list[LabelledPhoto]:
    """Pair each photo under `root` with its label files. Photos with none are left out."""
    files: dict[str | None, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in files_under(root):
        files[file_role(path, root)][path.stem].append(path)
    found: dict[Path, dict[str, Path | None]] = {}
    for stem, photos in files["photo"].items():
        found |= {photo: {} for photo in photos}
        for form in ("voc", "yolo", "mask"):
            for label in files[form][stem]:
                found[max(photos, key=lambda photo: shared_folders(photo, label))][form] = label

    classes: list[str] = []
    if yolo_folders := {photo.parent for photo in found if found[photo].keys() == {"yolo"}}:
        places = [root, *root.parents[:2], *sorted(filter(Path.is_dir, root.glob("*/")))]
        listings = [p / name for p in places for name in CLASS_FILES if (p / name).is_file()]
        if not listings:
            raise InputError(f"{root} has YOLO labels but no class names. Add its data.yaml.")
        classes = formats.yolo_classes(listings[0])
    for photo, labels in found.items():
        if photo.parent in yolo_folders:
            labels.setdefault("yolo", None)
        elif "mask" in labels:
            labels.pop("yolo", None)
    if not any(found.values()):
        raise InputError(
            f"{root} holds {len(found)} photos, and none has labels. Give each a YOLO .txt, a VOC "
            ".xml, or a mask in a masks/ folder, with the photo's name."
        )
    return [
        LabelledPhoto(root, p, labels, classes) for p, labels in sorted(found.items()) if labels
    ]
