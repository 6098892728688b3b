"""Open and decode photos, telling a damaged file from a failed read and from our own bugs.

Damage raises `InputError`. A read that the operating system fails may work the next time, so it
raises its own `OSError`.
"""

import errno
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps

from crackgeo.core.arrays import Image
from crackgeo.core.errors import InputError

MAX_PIXELS = 110e6
SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"}


def is_failed_read(error: BaseException | None) -> bool:
    """Pillow's own OSErrors have no number, and EINVAL comes of seeking to a damaged offset."""
    return isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)


@contextmanager
def explain_damage(path: Path, signs: type[Exception] = Exception) -> Iterator[None]:
    """Report the exceptions `signs` as damage to the photo at `path`, unless a read failed.

    Pillow raises nearly anything for a damaged file, so wrap only calls to Pillow in the default.
    """
    try:
        yield
    except PIL.Image.DecompressionBombError:
        raise InputError(
            f"{path} has over {MAX_PIXELS / 1e6:.0f} megapixels. If it is an orthomosaic, give "
            "it to 'crackgeo run' as a GeoTIFF."
        ) from None
    except MemoryError:
        raise
    except signs as error:
        # Once imported, Ultralytics answers any failure to open by importing a HEIF plug-in.
        cause = (error.__context__ or error) if isinstance(error, ImportError) else error
        if is_failed_read(cause):
            raise cause from None
        raise InputError(f"{path} is damaged or not a photo. Copy it again.") from error


@contextmanager
def open_photo(path: Path) -> Iterator[PIL.Image.Image]:
    """Open a photo without decoding it yet. The OSError that decoding raises counts as damage."""
    # Pillow warns of every odd tag, and of large photos before our own limit.
    with warnings.catch_warnings(action="ignore"):
        with explain_damage(path):
            photo = PIL.Image.open(path)
        with photo, explain_damage(path, OSError):
            if photo.width * photo.height > MAX_PIXELS:
                raise PIL.Image.DecompressionBombError
            yield photo


def read_upright(path: Path) -> Image:
    """Read a photo as a viewer shows it, with its EXIF orientation applied."""
    with open_photo(path) as photo:
        if photo.mode.startswith(("I", "F")):
            raise InputError(f"{path} has more than 8 bits per pixel. Save it with 8.")
        with explain_damage(path):
            return np.asarray(PIL.ImageOps.exif_transpose(photo).convert("RGB"))


def read_photo(path: Path, shrink: float = 1) -> Image:
    """Read a photo's pixels as they are stored, since lenses are solved that way.

    A JPEG comes back up to `shrink` times smaller, which is much faster to decode.
    """
    with open_photo(path) as photo:
        size = int(photo.width / shrink), int(photo.height / shrink)
        with explain_damage(path):
            photo.draft("RGB", size)
            return np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB"))
