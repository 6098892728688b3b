"""A site's output folder: results at the top, imagery below, and working state in .state."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyarrow.parquet
import shapely
from filelock import FileLock

from crackgeo.core.errors import InputError
from crackgeo.core.files import atomically, remove_drafts, write_text
from crackgeo.patches.imagery import Imagery
from crackgeo.pipeline.records import FORMAT, PlacedSurvey, SiteRecord, SurveyRecord


class Store:
    def __init__(self, output: Path, name: str) -> None:
        self.name, self.folder = name, output / name
        self.state = self.folder / ".state"
        self.geopackage = self.folder / f"{name}.gpkg"
        self.review_log = self.state / "reviews.json"
        self.index = self.state / "site.json"

    def lock(self) -> FileLock:
        """The operating system holds it, so it dies with its process."""
        self.state.mkdir(parents=True, exist_ok=True)
        return FileLock(self.state / "lock", timeout=0)

    def load(self) -> SiteRecord:
        if not self.index.exists():
            return SiteRecord()
        try:
            entries = json.loads(self.index.read_bytes())
            if entries["format"] > FORMAT:
                raise InputError(f"{self.index} was written by a newer crackgeo. Upgrade this one.")
            return SiteRecord.model_validate(entries)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.index} is damaged. Restore {self.folder} from a backup, or choose a new "
                "--output to start again."
            ) from error

    def save(self, record: SiteRecord) -> None:
        write_text(self.index, record.model_dump_json(indent=1))

    def imagery_folder(self, name: str, key: str) -> Path:
        return self.folder / "imagery" / f"{name}-{key}"

    def imagery(self, survey: PlacedSurvey, crs: str) -> Imagery:
        folder = self.imagery_folder(survey.name, survey.imagery_key)
        return Imagery(folder, crs, survey.grid, shapely.from_wkb(survey.footprint_wkb))

    def survey_folder(self, key: str) -> Path:
        return self.state / "surveys" / key

    def epoch_folder(self, key: str) -> Path:
        return self.state / "history" / key

    def sweep(self, surveys: list[SurveyRecord], epoch_keys: list[str]) -> None:
        """Remove the folders of ours that nothing refers to any more."""
        for parent in (".", ".state", ".state/history", ".state/surveys", "issued", "pictures"):
            remove_drafts(self.folder / parent)
        keys = {*epoch_keys, *(key for one in surveys for key in (one.key, one.imagery_key))}
        for pattern in ("imagery/*-", ".state/surveys/*", ".state/history/"):
            for folder in self.folder.glob(pattern + "[0-9a-f]" * 12):
                if folder.name[-12:] not in keys:
                    shutil.rmtree(folder, ignore_errors=True)  # Windows refuses while QGIS shows it


def write_tables(folder: Path, tables: dict[str, pd.DataFrame]) -> None:
    """The folder appears whole or not at all. Its name is a digest of what made it."""
    if folder.exists():
        return
    with atomically(folder) as draft:
        draft.mkdir()
        for name, table in tables.items():
            table.to_parquet(draft / f"{name}.parquet", index=False)


@contextmanager
def stored_table(folder: Path, name: str) -> Iterator[Path]:
    path = folder / f"{name}.parquet"
    try:
        yield path
    except (pyarrow.ArrowInvalid, FileNotFoundError) as error:
        raise InputError(f"{path} is damaged or missing. Restore it from a backup.") from error


def read_table(folder: Path, name: str) -> pd.DataFrame:
    with stored_table(folder, name) as path:
        spatial = b"geo" in pyarrow.parquet.read_schema(path).metadata
        return gpd.read_parquet(path) if spatial else pd.read_parquet(path)


def count_rows(folder: Path, name: str) -> int:
    with stored_table(folder, name) as path:
        return int(pyarrow.parquet.read_metadata(path).num_rows)
