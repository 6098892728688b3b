"""A labelled photo, in the one form that training and scoring read."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Image, Mask, Points

# The values in a mask, beside 0 for sound ground.
CRACK = 255
UNKNOWN = 128  # nobody has said whether there is a crack
MISTAKE = 64  # sound ground that a model took for a crack, and that is therefore shown more often
MIN_BOX_PX, BOX_MARGIN_PX = 32, 8
REVIEWED_PAIR = "reviewed pair"  # the kind of example that shows a change, before and after


@dataclass(frozen=True)
class Box:
    """A labelled thing in a photo."""

    label: str
    outline_px: Points  # any polygon

    @classmethod
    def upright(cls, label: str, left: float, top: float, right: float, bottom: float) -> "Box":
        """Make a box whose sides run along the photo's."""
        return cls(label, np.array([(left, top), (right, top), (right, bottom), (left, bottom)]))

    @property
    def bounds_px(self) -> Points:
        """The top left and bottom right corners of the upright box around it, as (2, 2)."""
        return np.array([self.outline_px.min(axis=0), self.outline_px.max(axis=0)], float)


@dataclass(frozen=True)
class Example:
    """A photo with boxes, a mask, or both, held as compressed bytes to save memory.

    `kind` is the view, `drone` or `ground`. Shards also hold `masked` and `soil` photos, and a
    user's masked photos are of the kind `own`.
    """

    name: str
    kind: str
    encoded: bytes
    boxes: list[Box] | None = field(default_factory=list)  # None if nobody looked for any
    mask_png: bytes = b""

    def image(self) -> Image:
        """Decode the photo as RGB."""
        return decode(self.encoded, cv2.IMREAD_COLOR_RGB)

    def mask(self) -> Array:
        """Decode the mask, whose values are 0, `CRACK`, `UNKNOWN` and `MISTAKE`."""
        return decode(self.mask_png, cv2.IMREAD_GRAYSCALE)


def decode(data: bytes, flags: int) -> Array:
    """Decode an image file's bytes, with OpenCV's `flags`."""
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), flags))


def as_jpeg(image: Image) -> bytes:
    """Encode an RGB image as JPEG."""
    return cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def as_png(mask: Array) -> bytes:
    """Encode a mask as PNG."""
    return cv2.imencode(".png", mask.astype(np.uint8))[1].tobytes()


def boxes_around(crack: Mask, zoom: float = 1) -> list[Box]:
    """Fit an oriented box to each crack in a mask that has been resized by `zoom`."""
    joined = cv2.dilate(crack.astype(np.uint8), np.ones((2 * round(zoom * BOX_MARGIN_PX) + 1,) * 2))
    outlines = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    rectangles = [cv2.minAreaRect(outline) for outline in outlines]
    return [Box("crack", cv2.boxPoints(r)) for r in rectangles if max(r[1]) >= zoom * MIN_BOX_PX]
