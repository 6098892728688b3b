"""List and read users' files, and write ours so that nobody sees half of one."""

import hashlib
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crackgeo.core.errors import InputError, printable

DRAFT = ".draft-"
MAX_TEXT_BYTES = 20_000_000


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if nothing goes wrong."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT}{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        remove(draft)


def write_bytes(path: Path, data: bytes) -> None:
    with atomically(path) as draft:
        draft.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def remove_drafts(folder: Path) -> None:
    """Remove the temporary files that a killed run left behind in `folder`."""
    for draft in folder.glob(f"{DRAFT}*"):
        remove(draft)


def remove(path: Path) -> None:
    """Remove a file or a whole folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def require_utf8_name(path: Path) -> None:
    """Refuse a path in a legacy encoding, which GDAL cannot open and a GeoPackage cannot record."""
    if printable(str(path)) != str(path):
        raise InputError(f"The name of {path} is not UTF-8. Rename it.")


def read_text(path: Path) -> str:
    """Read a user's small UTF-8 text file, or raise an `InputError` that says why not."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over {MAX_TEXT_BYTES // 10**6} MB. Is it the right file?")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def is_stray(path: Path) -> bool:
    """Say whether a relative path is hidden, or is litter from a Mac or a Synology drive."""
    return any(part.startswith((".", "__MACOSX", "@eaDir")) for part in path.parts)


def files_under(folder: Path) -> list[Path]:
    """List the files in a folder and its subfolders, in order, leaving out the strays."""
    found = (path for path in folder.rglob("*") if not is_stray(path.relative_to(folder)))
    return sorted(filter(Path.is_file, found))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_digest(*parts: object) -> str:
    """Return 12 hexadecimal digits that depend on how each of `parts` prints."""
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:12]
