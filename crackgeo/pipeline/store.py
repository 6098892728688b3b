"""A site's output folder: results at the top, imagery below, and working state in `.state`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from crackgeo.core.errors import InputError
from crackgeo.core.files import remove_drafts, write_text
from crackgeo.patches.imagery import Imagery
from crackgeo.pipeline import migration
from crackgeo.pipeline.artifacts import Artifacts
from crackgeo.pipeline.records import FORMAT, SiteRecord, SurveyRecord


class Store:
    def __init__(self, output: Path, name: str) -> None:
        self.name, self.folder = name, output / name
        self.state = self.folder / ".state"
        self.geopackage = self.folder / f"{name}.gpkg"
        self.review_log = self.state / "reviews.json"
        self.index = self.state / "site.json"
        self.artifacts = Artifacts(self.folder)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other runs out. The operating system holds the lock, so it dies with its process."""
        self.state.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.state / "lock", timeout=0).acquire()
        except Timeout:
            raise InputError(
                f"Another run is working in {self.folder}. Wait for it to end."
            ) from None
        with held:
            yield

    def load(self) -> SiteRecord:
        """Read the site record, writing nothing. One of format 1 is converted in memory."""
        if not self.index.exists():
            self.require_no_results()
            return SiteRecord()
        try:
            entries = json.loads(self.index.read_bytes())
            if entries["format"] > FORMAT:
                raise InputError(f"{self.index} was written by a newer crackgeo. Upgrade this one.")
            if entries["format"] == 1:
                return migration.convert_record(entries, self.folder)
            return SiteRecord.model_validate(entries)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.index} is damaged. Restore {self.folder} from a backup, or choose a new "
                "--output to start again."
            ) from error

    def load_for_writing(self) -> SiteRecord:
        """Read the site record while holding the lock, and migrate the store if it is older."""
        record = self.load()
        if record.format < FORMAT:
            migration.write_manifests(record, self.artifacts)
            record.format = FORMAT
            self.save(record)
        return record

    def require_no_results(self) -> None:
        """Refuse results without their state: ids would start again, and reviews change cracks."""
        results = self.geopackage, self.folder / "imagery", self.folder / "issued", self.review_log
        if any(path.exists() for path in results):
            raise InputError(
                f"{self.folder} holds results, but not their working state, {self.index}. Copy the "
                "hidden folder .state from where the results came from, or choose a new --output "
                "to start again."
            )

    def save(self, record: SiteRecord) -> None:
        write_text(self.index, record.model_dump_json(indent=1))

    def imagery(self, survey: SurveyRecord, crs: str) -> Imagery:
        folder = self.artifacts.folder(survey.artifacts["imagery"])
        return Imagery(folder, crs, survey.grid, survey.footprint)

    def remove_unused(self, record: SiteRecord) -> None:
        """Remove what killed runs left, and the artifacts that the saved `record` does not use."""
        for parent in (".", ".state", "issued", "pictures"):
            remove_drafts(self.folder / parent)
        keys = {artifact.key for artifact in record.artifacts()}
        # A record restored from a backup lacks the later surveys, whose imagery may be all that is
        # left of them.
        for folder in self.folder.glob("imagery/*-*"):
            name, _, key = folder.name.rpartition("-")
            if name not in record.surveys:
                keys.add(key)
        self.artifacts.remove_all_but(keys)
