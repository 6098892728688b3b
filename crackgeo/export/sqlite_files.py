"""Read and overwrite an SQLite file, such as a GeoPackage, that another program may have open."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from crackgeo.core.errors import ClusterError
from crackgeo.core.files import file_digest

JOURNALS = ("-wal", "-journal")
LOCK_PATIENCE_S = 5


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def has_write_ahead_log(path: Path) -> bool:
    """QGIS keeps one while it edits a local file. A crash or a copy can leave one behind."""
    return beside(path, "-wal").exists() or beside(path, "-shm").exists()


def digest(path: Path) -> str:
    """Digest the file together with its write-ahead log, which holds the latest saves."""
    return "".join(file_digest(one) for one in (path, beside(path, "-wal")) if one.exists())


@contextmanager
def snapshot(path: Path) -> Iterator[Path]:
    """Yield a local copy with every finished transaction in it, leaving the original unopened."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"snapshot{path.suffix}")
        shutil.copyfile(path, copy)
        for suffix in JOURNALS:
            with suppress(FileNotFoundError):
                shutil.copyfile(beside(path, suffix), beside(copy, suffix))
        with closing(sqlite3.connect(copy)) as database, suppress(sqlite3.DatabaseError):
            database.execute("PRAGMA journal_mode=DELETE")  # this applies or undoes the journal
        yield copy


def overwrite(path: Path, draft: Path, expected_digest: str | None) -> bool:
    """Give `path` the contents of `draft`, and say whether that could be done safely.

    It cannot if the file is in use, or has changed since it had `expected_digest`. An existing
    file is rewritten in one transaction, not replaced. On a network share nothing shows that
    someone is editing it, and their next save would fail if the file had been replaced.
    """
    if has_write_ahead_log(path):
        return False
    if not path.exists():
        beside(path, "-journal").unlink(missing_ok=True)  # it would be applied to the new file
        draft.replace(path)
        return True
    if digest(path) != expected_digest:
        return False
    modified_ns = path.stat().st_mtime_ns
    try:
        with (
            closing(sqlite3.connect(draft)) as source,
            closing(sqlite3.connect(path, LOCK_PATIENCE_S, isolation_level=None)) as target,
        ):
            recovering = beside(path, "-journal").exists()
            target.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            if path.stat().st_mtime_ns != modified_ns and not recovering:
                return False
            target.execute("PRAGMA journal_mode=DELETE")
            source.backup(target)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
            raise ClusterError("The disk is full. Free some space, and run again.") from error
        return False  # it is locked, or read-only
    except sqlite3.DatabaseError:  # it is no database, so nobody can be editing it
        draft.replace(path)
    draft.unlink(missing_ok=True)
    return True
