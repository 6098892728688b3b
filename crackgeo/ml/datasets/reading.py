"""Read whatever a user names as labelled data."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

from rich.progress import track

from crackgeo.core.errors import InputError
from crackgeo.core.progress import console
from crackgeo.ml.datasets.drawn import drawn_lines, reviewed_lines
from crackgeo.ml.datasets.examples import Example
from crackgeo.ml.datasets.folders import labelled_photos
from crackgeo.ml.datasets.reviewed_changes import read_reviewed_changes
from crackgeo.ml.datasets.shards import read_shard


def read_labels(
    paths: list[Path], imagery: Path | None, doing: str, pairs: bool = False
) -> Iterator[Example]:
    """Yield the examples in folders, shards, drawings over `imagery`, or sites' GeoPackages.

    `doing` is the verb for the progress bar. With `pairs`, a site's reviewed changes also come as
    pairs of dates.
    """
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Name a folder of labelled photos.")
    for path in paths:
        title = f"{doing} {path.name}"
        if path.is_dir():
            photos = labelled_photos(path.resolve())
            yield from (read() for read in track(photos, title, console=console))
        else:
            yield from track(read_file(path, imagery, pairs), title, console=console)


def read_file(path: Path, imagery: Path | None, pairs: bool) -> list[Example]:
    """Return the examples in a shard, in a drawing over `imagery`, or in a site's reviews."""
    if path.suffix.lower() != ".zip":
        if imagery:
            return drawn_lines(path, imagery)
        if examples := reviewed_lines(path) + (read_reviewed_changes(path) if pairs else []):
            return examples
        raise InputError(f"Nothing in {path} is confirmed or rejected. Set 'review' in QGIS.")
    try:
        return read_shard(path)
    except (zipfile.BadZipFile, KeyError):
        raise InputError(
            f"{path} is not a crackgeo shard. Unzip it, and name the folder."
        ) from None
