"""Before and after pictures of a change, and the report's map."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import shapely

from crackgeo.core.arrays import Image
from crackgeo.core.files import write_bytes
from crackgeo.core.tiles import Tile
from crackgeo.export.styles import BLUE, GREEN, RED
from crackgeo.ml.datasets.examples import as_jpeg
from crackgeo.patches.imagery import Imagery

SIDE_PX = 360
MAP_PX = 1700
WHITE, INK = (255, 255, 255), (29, 35, 42)


def caption(image: Image, text: str, left: int, bottom: int, size: float = 0.5) -> None:
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
    cv2.rectangle(image, (left - 4, bottom - height - 4), (left + width + 4, bottom + 5), WHITE, -1)
    cv2.putText(image, text, (left, bottom), cv2.FONT_HERSHEY_SIMPLEX, size, INK, 1, cv2.LINE_AA)


def scale_bar(image: Image, gsd_m: float, size: float = 0.5) -> None:
    room_m = image.shape[1] * gsd_m / 4
    decade_m = 10 ** np.floor(np.log10(room_m))
    length_m = decade_m * max(step for step in (1, 2, 5) if step * decade_m <= room_m)
    right, bottom = 12 + round(length_m / gsd_m), len(image) - 12
    cv2.rectangle(image, (9, bottom - 8), (right + 3, bottom + 3), WHITE, -1)
    cv2.rectangle(image, (12, bottom - 5), (right, bottom), INK, -1)
    caption(image, f"{length_m:g} m", 13, bottom - 14, size)


def stroke(image: Image, tile: Tile, shapes: object, rgb: str, width_px: int) -> None:
    lines = shapely.get_parts(shapes)
    paths = [
        (16 * tile.to_pixels(shapely.get_coordinates(line))).astype(np.int32) for line in lines
    ]
    cv2.polylines(image, paths, False, [*map(int, rgb.split(","))], width_px, cv2.LINE_AA, shift=4)


@dataclass(frozen=True)
class Pair:
    path: Path
    lines: shapely.Geometry
    rgb: str
    dated_imagery: dict[str, Imagery]  # by caption: before, then after

    def write(self) -> None:
        """The change is outlined, not drawn over, so that the reader can judge it."""
        west, south, east, north = self.lines.bounds
        finest_m = min(imagery.grid.gsd_m for imagery in self.dated_imagery.values())
        side_m = max(
            1.1 * max(east - west, north - south) + 50 * finest_m, 0.6 * SIDE_PX * finest_m
        )
        tile = Tile(
            (west + east - side_m) / 2,
            (south + north + side_m) / 2,
            side_m / SIDE_PX,
            SIDE_PX,
            SIDE_PX,
        )
        halves = []
        for text, imagery in self.dated_imagery.items():
            picture = imagery.read_resampled(tile)
            stroke(picture.rgb, tile, self.lines.buffer(11 * tile.gsd_m).boundary, self.rgb, 1)
            caption(picture.rgb, text, 12, 24)
            halves.append(picture.rgb)
        scale_bar(halves[0], tile.gsd_m)
        write_bytes(
            self.path,
            as_jpeg(np.hstack([halves[0], np.full((SIDE_PX, 6, 3), 255, np.uint8), halves[1]])),
        )


def write_pairs(pairs: Sequence[Pair]) -> None:
    for pair in pairs:
        pair.write()


def site_map(
    imagery: Imagery, cracks: object, extended: object, new: object, marks: list[shapely.Point]
) -> bytes:
    """`marks` are numbered from 1."""
    tile = imagery.whole(MAP_PX).grown(40)
    picture = imagery.read_resampled(tile)
    image = np.where(picture.valid[..., None], picture.rgb, np.uint8(255))
    stroke(image, tile, cracks, GREEN, 2)
    for shapes, rgb, width_px in (extended, RED, 5), (new, BLUE, 3):
        stroke(image, tile, shapes, "255,255,255", width_px + 4)
        stroke(image, tile, shapes, rgb, width_px)
    for number, mark in enumerate(marks, start=1):
        left, bottom = (
            (tile.to_pixels(shapely.get_coordinates(mark)[0]) + (16, -14)).astype(int).tolist()
        )
        caption(image, str(number), left, bottom, 1.0)
    scale_bar(image, tile.gsd_m, 1.0)
    return as_jpeg(image)
