"""What the working state remembers about a site and its surveys. Its paths are all relative."""

import datetime as dt
from typing import Literal

from pydantic import BaseModel

from crackgeo.core.tiles import Grid
from crackgeo.export.verdict import Verdict

FORMAT = 1


class FileRecord(BaseModel, frozen=True):
    size: int
    modified_ns: int
    digest: str


class SurveyManifest(BaseModel, frozen=True):
    name: str
    date: dt.date
    files: dict[str, FileRecord]

    @property
    def contents(self) -> list[str]:
        return sorted(file.digest for file in self.files.values())


class PlacedSurvey(SurveyManifest, frozen=True):
    imagery_key: str  # names its patches, and changes with its files or its placement
    quality: Literal["pass", "warn"]
    reason: str | None
    grid: Grid
    footprint_wkb: str
    alignment_error_m: float | None
    settings: str


class SurveyRecord(PlacedSurvey, frozen=True):
    key: str  # names its cracks, and changes with its imagery or the model
    model: str
    revision: int = 0  # raised by a backfill, to have it compared again


class Failure(BaseModel, frozen=True):
    reason: str
    arrival: SurveyManifest | None = None
    lasts_while: str | None = None  # a digest of what would have to change for another try


class Publication(BaseModel, frozen=True):
    digest: str  # a file that no longer has it was opened or edited
    contents: str  # and one that no longer has this holds edits other than reviews
    reviews: int  # how much of the review log the file held


class SiteRecord(BaseModel):
    format: int = FORMAT
    crs: str | None = None
    reference: str | None = None
    surveys: dict[str, SurveyRecord] = {}
    failures: dict[str, Failure] = {}
    published_key: str | None = None
    diverted: bool = False  # the last results went beside a GeoPackage that was in use
    publications: dict[str, Publication] = {}
    pending: Publication | None = None  # the one being moved into place
    shelved: dict[str, list[str]] = {}  # other published files, and digests that need no copy kept
    verdict: Verdict | None = None
    announced: list[str] = []
