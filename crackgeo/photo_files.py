"""Open a photo, or say why not."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from crackgeo.errors import InputError

MOST_PIXELS = 110e6


@contextmanager
def opened_photo(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as photo:
            if photo.width * photo.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            yield photo
    except Image.DecompressionBombError:
        raise InputError(
            f"{path} has over {MOST_PIXELS / 1e6:.0f} megapixels. If it is an orthomosaic, give "
            "it to 'crackgeo run' as a GeoTIFF."
        ) from None
    # Once imported, Ultralytics answers any unreadable file by importing a HEIF plug-in.
    except (OSError, ImportError) as error:
        raise InputError(f"{path} is damaged or not a photo. Copy it again.") from error
