"""One labelled photo."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Image, Mask, Points

CRACK, UNKNOWN, MISTAKE = 255, 128, 64  # values in a mask, beside 0 for sound ground
MIN_BOX_PX, BOX_MARGIN_PX = 32, 8


@dataclass(frozen=True)
class Box:
    label: str
    outline_px: Points  # any polygon

    @classmethod
    def upright(cls, label: str, left: float, top: float, right: float, bottom: float) -> "Box":
        return cls(label, np.array([(left, top), (right, top), (right, bottom), (left, bottom)]))

    @property
    def bounds_px(self) -> Points:
        return np.array([self.outline_px.min(axis=0), self.outline_px.max(axis=0)], float)


@dataclass(frozen=True)
class Example:
    """`kind` is the view, `drone` or `ground`. Shards also hold `masked` and `soil` photos."""

    name: str
    kind: str
    encoded: bytes
    boxes: list[Box] | None = field(default_factory=list)  # None if nobody looked for any
    mask_png: bytes = b""

    def image(self) -> Image:
        return decode(self.encoded, cv2.IMREAD_COLOR_RGB)

    def mask(self) -> Array:
        return decode(self.mask_png, cv2.IMREAD_GRAYSCALE)


def decode(data: bytes, flags: int) -> Array:
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), flags))


def as_jpeg(image: Image) -> bytes:
    return cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def as_png(mask: Array) -> bytes:
    return cv2.imencode(".png", mask.astype(np.uint8))[1].tobytes()


def boxes_around(crack: Mask, zoom: float = 1) -> list[Box]:
    """An oriented box for each crack in a mask that has been resized by `zoom`."""
    joined = cv2.dilate(crack.astype(np.uint8), np.ones((2 * round(zoom * BOX_MARGIN_PX) + 1,) * 2))
    outlines = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    rectangles = [cv2.minAreaRect(outline) for outline in outlines]
    return [Box("crack", cv2.boxPoints(r)) for r in rectangles if max(r[1]) >= zoom * MIN_BOX_PX]
