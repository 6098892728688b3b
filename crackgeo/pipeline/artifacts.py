"""Stored artifacts: how each is named, checked against its manifest, and removed.

An artifact is one folder of files that one step made. Its manifest lists those files, and is the
only thing that entitles crackgeo to trust them or to remove them.
"""

import json
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyarrow.parquet
from pydantic import BaseModel, ValidationError

from crackgeo.core.files import (
    atomically,
    file_digest,
    files_under,
    remove_drafts,
    short_digest,
    write_text,
)

Tables = dict[str, pd.DataFrame]


class FileRecord(BaseModel, frozen=True):
    """A file's contents, and the size and time that spare us from reading it again."""

    size: int
    modified_ns: int
    digest: str

    @classmethod
    def of(cls, path: Path, remembered: "FileRecord | None" = None) -> "FileRecord":
        """Describe `path`. It is read only if its size or time differs from `remembered`."""
        stat = path.stat()
        size, modified_ns = stat.st_size, stat.st_mtime_ns
        if remembered and (remembered.size, remembered.modified_ns) == (size, modified_ns):
            return remembered
        return cls(size=size, modified_ns=modified_ns, digest=file_digest(path))


class Recipe(BaseModel, frozen=True):
    """Everything that decides an artifact's contents.

    A change of `inputs` makes an artifact out of date. A change of `version` or `settings` does
    not: old results stay until a backfill, which also raises `revision` so that it always rewrites.
    """

    step: str
    version: int
    inputs: dict[str, str]  # the keys of other artifacts, or digests of the user's data
    settings: dict[str, str]
    revision: int = 0

    def artifact(self, folder_prefix: str | None = None) -> "Artifact":
        """Name the artifact. Its folder is in the working state, unless a prefix is given."""
        key = short_digest(json.dumps(self.model_dump(), sort_keys=True))
        folder = (folder_prefix or f".state/{self.step}/") + key
        return Artifact(**self.model_dump(), key=key, folder=folder)


class Artifact(Recipe, frozen=True):
    key: str
    folder: str  # relative to the site's output folder


class Manifest(BaseModel, frozen=True):
    folder: str
    files: dict[str, FileRecord] | None  # None while the artifact is still being made


class Artifacts:
    """The artifacts in one site's output folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.manifests = root / ".state" / "manifests"

    def folder(self, artifact: Artifact) -> Path:
        return self.root / artifact.folder

    def read_manifest(self, key: str) -> Manifest | None:
        try:
            return Manifest.model_validate_json((self.manifests / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def write_manifest(self, artifact: Artifact, files: dict[str, FileRecord] | None) -> None:
        manifest = Manifest(folder=artifact.folder, files=files)
        write_text(self.manifests / f"{artifact.key}.json", manifest.model_dump_json())

    def damaged_files(self, artifact: Artifact, refresh: bool = True) -> list[Path]:
        """List the files that are missing, or are not the ones that were written.

        With `refresh`, the manifest takes the new times of files that were merely copied.
        """
        manifest = self.read_manifest(artifact.key)
        if manifest is None or manifest.files is None:
            return [self.manifests / f"{artifact.key}.json"]
        folder, intact = self.folder(artifact), {}
        for name, written in manifest.files.items():
            with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                found = FileRecord.of(folder / name, written)
                if found.digest == written.digest:
                    intact[name] = found
        if refresh and manifest.files | intact != manifest.files:
            self.write_manifest(artifact, manifest.files | intact)
        return [folder / name for name in manifest.files if name not in intact]

    def is_intact(self, artifact: Artifact) -> bool:
        return not self.damaged_files(artifact)

    @contextmanager
    def making(self, artifact: Artifact) -> Iterator[Path]:
        """Yield the folder to fill, and list its files in the manifest afterwards.

        Intact files of an earlier attempt stay, so that a step can go on where it was stopped.
        Damaged ones, and any that no manifest vouches for, are moved to `.state/damaged`.
        """
        folder, manifest = self.folder(artifact), self.read_manifest(artifact.key)
        if manifest is None:
            for path in files_under(folder):
                self.set_aside(path, artifact.key)
            self.write_manifest(artifact, None)
        elif manifest.files:
            for path in filter(Path.is_file, self.damaged_files(artifact)):
                self.set_aside(path, artifact.key)
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
        remove_drafts(folder)
        paths = (path for path in files_under(folder) if not path.name.endswith(".aux.xml"))
        files = {path.relative_to(folder).as_posix(): FileRecord.of(path) for path in paths}
        self.write_manifest(artifact, files)

    def set_aside(self, path: Path, key: str) -> None:
        kept = self.root / ".state" / "damaged" / f"{key}-{file_digest(path)[:8]}-{path.name}"
        kept.parent.mkdir(exist_ok=True)
        path.replace(kept)

    def write_tables(self, artifact: Artifact, tables: Mapping[str, pd.DataFrame]) -> None:
        with self.making(artifact) as folder:
            write_parquet(folder, tables)

    def read_table(self, artifact: Artifact, name: str) -> pd.DataFrame:
        path = self.folder(artifact) / f"{name}.parquet"
        spatial = b"geo" in pyarrow.parquet.read_schema(path).metadata
        return gpd.read_parquet(path) if spatial else pd.read_parquet(path)

    def read_tables(self, artifact: Artifact, names: Iterable[str] | None = None) -> Tables:
        """Read those of the named tables that the artifact has, or else all of its tables."""
        manifest = self.read_manifest(artifact.key)
        assert manifest and manifest.files is not None, "only finished artifacts are read"
        stored = [Path(name).stem for name in manifest.files if name.endswith(".parquet")]
        wanted = stored if names is None else [name for name in names if name in stored]
        return {name: self.read_table(artifact, name) for name in wanted}

    def count_rows(self, artifact: Artifact, name: str) -> int:
        path = self.folder(artifact) / f"{name}.parquet"
        return int(pyarrow.parquet.read_metadata(path).num_rows)

    def remove_all_but(self, keys: Collection[str]) -> None:
        """Remove every artifact but those with these keys. Files that we did not write stay."""
        remove_drafts(self.manifests)
        for path in self.manifests.glob("*.json"):
            if path.stem not in keys and (manifest := self.read_manifest(path.stem)):
                with suppress(PermissionError):  # Windows refuses while QGIS shows the imagery
                    self.remove(manifest)
                    path.unlink()

    def remove(self, manifest: Manifest) -> None:
        folder = self.root / manifest.folder
        if manifest.files is None:
            shutil.rmtree(folder, ignore_errors=True)
            return
        for name, written in manifest.files.items():
            path = folder / name
            if path.is_file() and FileRecord.of(path, written).digest == written.digest:
                path.unlink()
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def write_parquet(folder: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    for name, table in tables.items():
        with atomically(folder / f"{name}.parquet") as draft:
            table.to_parquet(draft, index=False)
