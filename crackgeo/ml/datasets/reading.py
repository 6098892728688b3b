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
from crackgeo.ml.datasets.shards import read_shard


def read_labels(paths: list[Path], imagery: Path | None, doing: str) -> Iterator[Example]:
    """Yield the examples in folders, shards, drawings over `imagery`, or sites' GeoPackages.

    `doing` is the verb for the progress bar.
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
            yield from track(read_file(path, imagery), title, console=console)


def read_file(path: Path, imagery: Path | None) -> list[Example]:
    """Return the examples in a shard, in a drawing over `imagery`, or in a site's reviews."""
    if path.suffix.lower() != ".zip":
        return drawn_lines(path, imagery) if imagery else reviewed_lines(path)
    try:
        return read_shard(path)
    except (zipfile.BadZipFile, KeyError):
        raise InputError(
            f"{path} is not a crackgeo shard. Unzip it, and name the folder."
        ) from None
