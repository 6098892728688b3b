"""Draw the before and after picture of a change, and the report's map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import shapely

from crackgeo.core.arrays import Image
from crackgeo.core.files import write_bytes
from crackgeo.core.pictures import Picture
from crackgeo.core.tiles import Tile
from crackgeo.patches.imagery import Imagery

MIN_SIDE_PX, MAX_SIDE_PX = 360, 720  # of each half of a change's picture
MAX_ENLARGEMENT = 5 / 3
CONTEXT_PX = 25  # of ground around a change
OUTLINE_GAP_PX = 11  # between a change and its outline
MAP_PX, MAP_MARGIN_PX = 1700, 40
JPEG_QUALITY = 88
WHITE, INK = (255, 255, 255), (29, 35, 42)
FONT = cv2.FONT_HERSHEY_SIMPLEX


def encode_jpeg(image: Image) -> bytes:
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def draw_text(image: Image, text: str, left: int, bottom: int, size: float) -> None:
    """Write on a white label, so that the text can be read on any ground."""
    (width, height), _ = cv2.getTextSize(text, FONT, size, 1)
    cv2.rectangle(image, (left - 4, bottom - height - 4), (left + width + 4, bottom + 5), WHITE, -1)
    cv2.putText(image, text, (left, bottom), FONT, size, INK, 1, cv2.LINE_AA)


def draw_caption(text: str, width_px: int, size: float, gsd_m: float | None = None) -> Image:
    """Make a white strip with the text on its left and, given a pixel size, a scale bar."""
    height_px, margin_px = round(48 * size), round(12 * size)
    strip = np.full((height_px, width_px, 3), 255, np.uint8)
    bottom = height_px - margin_px
    draw_text(strip, text, margin_px, bottom, size)
    if gsd_m:
        room_m = width_px * gsd_m / 4
        decade_m = 10 ** np.floor(np.log10(room_m))
        length_m = decade_m * max(step for step in (1, 2, 5) if step * decade_m <= room_m)
        right = width_px - margin_px
        left, label = right - round(length_m / gsd_m), f"{length_m:g} m"
        cv2.rectangle(strip, (left, bottom - margin_px), (right, bottom), INK, -1)
        label_px = cv2.getTextSize(label, FONT, size, 1)[0][0]
        draw_text(strip, label, left - label_px - margin_px, bottom, size)
    return strip


def draw_lines(image: Image, tile: Tile, shapes: object, rgb: str, width_px: int) -> None:
    """Draw line geometries, given in the site's frame, on a picture of `tile`."""
    fraction_bits = 4  # OpenCV takes positions between pixels as fixed-point numbers
    polylines = [
        (2**fraction_bits * tile.to_pixels(shapely.get_coordinates(line))).astype(np.int32)
        for line in shapely.get_parts(shapes)
    ]
    colour = [int(value) for value in rgb.split(",")]
    cv2.polylines(image, polylines, False, colour, width_px, cv2.LINE_AA, shift=fraction_bits)


def match_brightness(before: Picture, after: Picture) -> Image:
    """Scale the earlier picture's brightness so that both have one median on shared ground."""
    shared = before.valid & after.valid
    if not shared.any():
        return before.rgb
    gain = np.median(after.rgb[shared]) / max(np.median(before.rgb[shared]), 1)
    return np.where(
        before.valid[..., None], cv2.convertScaleAbs(before.rgb, alpha=gain), before.rgb
    )


@dataclass(frozen=True)
class ChangePicture:
    """One change's picture, which shows the same ground before and after, side by side."""

    path: Path
    lines: shapely.Geometry
    rgb: str
    dated_imagery: dict[str, Imagery]  # two surveys by their captions, the earlier one first

    def frame(self) -> Tile:
        """Choose a square around the change, at the imagery's own pixel size if that fits."""
        west, south, east, north = self.lines.bounds
        finest_m = min(imagery.grid.gsd_m for imagery in self.dated_imagery.values())
        side_m = 1.1 * max(east - west, north - south) + 2 * CONTEXT_PX * finest_m
        side_m = max(side_m, MIN_SIDE_PX * finest_m / MAX_ENLARGEMENT)
        side_px = int(np.clip(side_m / finest_m, MIN_SIDE_PX, MAX_SIDE_PX))
        west_m, north_m = (west + east - side_m) / 2, (south + north + side_m) / 2
        return Tile(west_m, north_m, side_m / side_px, side_px, side_px)

    def write(self) -> None:
        """Save the picture. The change is outlined, not drawn over, so that it can be judged."""
        tile = self.frame()
        before, after = (imagery.read_resampled(tile) for imagery in self.dated_imagery.values())
        left, right = match_brightness(before, after), after.rgb
        outline = self.lines.buffer(OUTLINE_GAP_PX * tile.gsd_m).boundary
        for half in (left, right):
            draw_lines(half, tile, outline, self.rgb, round(tile.cols / MIN_SIDE_PX))
        size = 0.6 * tile.cols / MIN_SIDE_PX
        left_text, right_text = self.dated_imagery
        left = np.vstack([draw_caption(left_text, tile.cols, size), left])
        right = np.vstack([draw_caption(right_text, tile.cols, size, tile.gsd_m), right])
        gutter = np.full((len(left), 6, 3), 255, np.uint8)
        write_bytes(self.path, encode_jpeg(np.hstack([left, gutter, right])))


def write_change_pictures(pairs: Sequence[ChangePicture]) -> None:
    for pair in pairs:
        pair.write()


@dataclass(frozen=True)
class MapLayer:
    """Lines to draw on the report's map, and their entry in its legend."""

    title: str
    shapes: Sequence[shapely.Geometry]
    rgb: str
    width_px: int
    has_casing: bool = True


def draw_map(imagery: Imagery, layers: list[MapLayer], labels: dict[str, shapely.Point]) -> bytes:
    """Draw the layers over a survey's imagery, and return a JPEG.

    The map is large enough for every line, even one on ground that this survey did not fly.
    """
    shapes = [imagery.footprint, *(shape for layer in layers for shape in layer.shapes)]
    extent = shapely.box(*shapely.total_bounds(shapes))
    tile = replace(imagery, footprint=extent).whole(MAP_PX).grown(MAP_MARGIN_PX)
    picture = imagery.read_resampled(tile)
    image = np.where(picture.valid[..., None], picture.rgb, np.uint8(255))
    for layer in layers:
        if layer.has_casing:
            draw_lines(image, tile, layer.shapes, "255,255,255", layer.width_px + 4)
        draw_lines(image, tile, layer.shapes, layer.rgb, layer.width_px)
    for text, point in labels.items():
        col, row = tile.to_pixels(shapely.get_coordinates(point)[0])
        draw_text(image, text, int(col) + 16, int(row) - 14, 1.0)
    return encode_jpeg(np.vstack([image, draw_caption("", tile.cols, 1.0, tile.gsd_m)]))
