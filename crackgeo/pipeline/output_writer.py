"""Put published files in place, losing nothing that an analyst saved in the old ones."""

import datetime as dt
import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from crackgeo.core.files import atomically, file_digest, write_bytes
from crackgeo.core.progress import console
from crackgeo.export import reviews
from crackgeo.export.geopackage import content_digest, is_being_edited
from crackgeo.pipeline.records import Publication, SiteRecord
from crackgeo.pipeline.store import Store


def dated(path: Path, word: str) -> Path:
    return path.with_stem(f"{path.stem}-{word}-{dt.datetime.now():%Y%m%d-%H%M%S.%f}"[:-3])


def keep_copy(path: Path) -> None:
    with atomically(copy := dated(path, "edited")) as draft:
        shutil.copyfile(path, draft)
    console.print(f"{path} had been edited. It is kept whole as {copy.name}.")


@dataclass
class OutputWriter:
    store: Store
    record: SiteRecord

    def collect_edits(self) -> None:
        """Log the reviews in every GeoPackage of ours. Copy the main one if it has other edits."""
        main = self.store.geopackage
        unknown = {main.name: Publication(digest="", contents="", reviews=0)}
        for name, published in (unknown | self.record.publications).items():
            path = self.store.folder / name
            if not path.exists() or is_being_edited(path):
                continue
            if (digest := file_digest(path)) != published.digest:
                if self.record.pending and digest == self.record.pending.digest:
                    self.record.publications[name] = self.record.pending  # we were killed just then
                    continue
                reviews.read_back(path, published.reviews, self.store.review_log)
                contents = content_digest(path)
                if path == main and contents != published.contents:
                    keep_copy(path)
                seen = {"digest": digest, "contents": contents}
                self.record.publications[name] = published.model_copy(update=seen)

    def put_geopackage(self, draft: Path, reviews_held: int) -> Path:
        """In the main file's place, or beside it if that is open or has edits not yet kept."""
        target, kept = (
            self.store.geopackage,
            self.record.publications.get(self.store.geopackage.name),
        )
        self.record.pending = published = Publication(
            digest=file_digest(draft), contents=content_digest(draft), reviews=reviews_held
        )
        self.store.save(self.record)
        try:
            if is_being_edited(target) or (
                target.exists() and not (kept and file_digest(target) == kept.digest)
            ):
                raise PermissionError
            draft.replace(target)
        except PermissionError:  # as Windows says too, while QGIS has the file loaded
            target = draft.replace(dated(target, "results"))
            console.print(
                f"{self.store.geopackage} is in use, so the results are in {target.name}."
            )
        self.record.publications[target.name], self.record.pending = published, None
        return target

    def put(self, name: str, data: bytes) -> None:
        """For the project, the report and the spreadsheet."""
        path, digest = self.store.folder / name, hashlib.sha256(data).hexdigest()
        found = file_digest(path) if path.exists() else None
        if found == digest:
            return
        if found and found not in self.record.shelved.get(name, []):
            keep_copy(path)
        self.record.shelved[name] = [*filter(None, [found]), digest]
        self.store.save(self.record)
        try:
            write_bytes(path, data)
        except PermissionError:  # Excel locks what it shows
            write_bytes(beside := dated(path, "results"), data)
            console.print(f"{path} is in use, so the new one is {beside.name}.")
