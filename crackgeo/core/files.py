"""Listing and reading users' files, and writing ours so that nobody sees half of one."""

import hashlib
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crackgeo.core.errors import InputError

DRAFT = ".draft-"
MAX_TEXT_BYTES = 20_000_000


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` if nothing goes wrong."""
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
    """Those that a killed run left behind."""
    for draft in folder.glob(f"{DRAFT}*"):
        remove(draft)


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over {MAX_TEXT_BYTES // 10**6} MB. Is it the right file?")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def is_stray(path: Path) -> bool:
    return any(part.startswith((".", "__MACOSX", "@eaDir")) for part in path.parts)


def files_under(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if not is_stray(path.relative_to(folder)))
    return sorted(filter(Path.is_file, found))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:12]
