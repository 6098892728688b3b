"""Put published files in place, losing nothing that an analyst saved in the old ones."""

import datetime as dt
import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from crackgeo.core.errors import InputError
from crackgeo.core.files import atomically, file_digest, write_bytes
from crackgeo.core.progress import console
from crackgeo.export import reviews, sqlite_files
from crackgeo.export.geopackage import content_digest, reviews_held_by
from crackgeo.export.output_record import OutputRecord, PublishedFile


def with_timestamp(path: Path, word: str) -> Path:
    return path.with_stem(f"{path.stem}-{word}-{dt.datetime.now():%Y%m%d-%H%M%S.%f}"[:-3])


@dataclass(frozen=True)
class OutputFolder:
    geopackage: Path  # the site's main one
    review_log: Path
    record: OutputRecord
    save_record: Callable[[], None]

    def read_log(self) -> list[reviews.Entry]:
        """Read the review log, and refuse one that has lost entries."""
        log = reviews.read_log(self.review_log)
        if any(len(log) < one.reviews_held for one in self.record.geopackages.values()):
            raise InputError(f"{self.review_log} has lost reviews. Restore it from a backup.")
        return log

    def collect_edits(self) -> None:
        """Log the reviews that are saved in any GeoPackage of ours, even one that is still open.

        The main one is about to be overwritten, so it is copied if it has edits of another kind.
        """
        for name in dict.fromkeys([self.geopackage.name, *self.record.geopackages]):
            path = self.geopackage.with_name(name)
            known = self.record.geopackages.get(name, PublishedFile(digest="", reviews_held=0))
            if not path.exists() or (digest := sqlite_files.digest(path)) == known.digest:
                continue
            with sqlite_files.snapshot(path) as copy:
                if sqlite_files.digest(path) == digest:  # or else it was saved as we copied it
                    self.record.geopackages[name] = self.collect_reviews(copy, known, digest)
                    if path == self.geopackage:
                        self.preserve(path, copy, content_digest(copy))
                    self.save_record()

    def collect_reviews(self, copy: Path, known: PublishedFile, digest: str) -> PublishedFile:
        # The file's own count comes first, as it may be an older one that came back from the field.
        held = reviews_held_by(copy)
        held = known.reviews_held if held is None else held
        already_read = known.reviews_read if held == known.reviews_held else []
        log = self.read_log()
        held = min(held, len(log))
        edits = reviews.find_edits(copy, log[:held], already_read)
        # An edit that is logged already stays where it is, or it would overrule a newer review.
        logged, edited_again = {one[:3] for one in log[held:]}, {one.id for one in already_read}
        fresh = [one for one in edits if one.id in edited_again or one[:3] not in logged]
        reviews.write_log(self.review_log, log + fresh)
        return PublishedFile(digest=digest, reviews_held=held, reviews_read=already_read + edits)

    def preserve(self, path: Path, contents: Path, digest: str) -> None:
        """Keep `contents` beside `path`, unless they are ours or have been kept before."""
        if digest not in self.record.preserved:
            with atomically(kept := with_timestamp(path, "edited")) as draft:
                shutil.copyfile(contents, draft)
            console.print(f"{path} had been edited. It is kept whole as {kept.name}.")
            self.record.preserved.append(digest)

    def is_current(self) -> bool:
        """Say whether the last publication is all there, and is where it can best be."""
        results, main = self.record.results, self.geopackage
        names = [results or main.name, *self.record.other_files]
        in_place = results == main.name or sqlite_files.has_write_ahead_log(main)
        return in_place and all(main.with_name(name).exists() for name in names)

    def put_geopackage(self, draft: Path, reviews_held: int) -> Path:
        """Publish `draft` as the main file or, if that is in use, beside it. Returns which."""
        self.expect(content_digest(draft))
        target, known = self.geopackage, self.record.geopackages.get(self.geopackage.name)
        if not sqlite_files.overwrite(target, draft, known.digest if known else None):
            target = draft.replace(with_timestamp(target, "results"))
        # No digest, so the next run reads the file: an editor may already have saved into it.
        self.record.geopackages[target.name] = PublishedFile(digest="", reviews_held=reviews_held)
        self.record.results = target.name
        self.save_record()
        return target

    def put(self, name: str, data: bytes) -> None:
        """Publish a file that is never read back, such as the report."""
        path, digest = self.geopackage.with_name(name), hashlib.sha256(data).hexdigest()
        if name not in self.record.other_files:
            self.record.other_files.append(name)
        if path.exists():
            if (found := file_digest(path)) == digest:
                return
            self.preserve(path, path, found)
        self.expect(digest)
        try:
            write_bytes(path, data)
        except PermissionError:  # Excel locks what it shows
            write_bytes(beside := with_timestamp(path, "results"), data)
            console.print(f"{path} is in use, so the new one is {beside.name}.")

    def expect(self, digest: str) -> None:
        """Record contents as ours before writing them, so that a kill cannot make them an edit."""
        if digest not in self.record.preserved:
            self.record.preserved.append(digest)
        self.save_record()
