"""Open a photo, or say why not."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from crackgeo.core.arrays import Array
from crackgeo.core.errors import InputError

MAX_PIXELS = 110e6
SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"}
FROM_DAMAGED_TAGS = (LookupError, TypeError, ValueError, AttributeError, struct.error)


@contextmanager
def open_photo(path: Path) -> Iterator[Image.Image]:
    try:
        # Pillow warns of every odd tag, and of large photos before our own limit.
        with warnings.catch_warnings(action="ignore"), Image.open(path) as photo:
            if photo.width * photo.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield photo
    except Image.DecompressionBombError:
        raise InputError(
            f"{path} has over {MAX_PIXELS / 1e6:.0f} megapixels. If it is an orthomosaic, give "
            "it to 'crackgeo run' as a GeoTIFF."
        ) from None
    # Once imported, Ultralytics answers any unreadable file by importing a HEIF plug-in.
    except (OSError, ImportError, *FROM_DAMAGED_TAGS) as error:
        raise InputError(f"{path} is damaged or not a photo. Copy it again.") from error


def read_upright(path: Path) -> Array:
    """RGB as a viewer shows it, with the EXIF orientation applied."""
    with open_photo(path) as photo:
        if photo.mode.startswith(("I", "F")):
            raise InputError(f"{path} has more than 8 bits per pixel. Save it with 8.")
        return np.asarray(ImageOps.exif_transpose(photo).convert("RGB"))
