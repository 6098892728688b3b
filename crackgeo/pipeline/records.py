"""The site record: all that the working state remembers, in one file that is replaced whole."""

import datetime as dt
from typing import Any, Literal

import shapely
from pydantic import BaseModel

from crackgeo.catalog.sites import Surface
from crackgeo.core.tiles import Grid
from crackgeo.export.output_record import OutputRecord
from crackgeo.pipeline.artifacts import Artifact, FileRecord

FORMAT = 2


class Delivery(BaseModel, frozen=True):
    """A survey's date and its files, by their paths within the site's folder of surveys."""

    name: str
    date: dt.date
    files: dict[str, FileRecord]

    @property
    def contents(self) -> list[str]:
        """The files' digests, in an order that does not depend on their names."""
        return sorted(file.digest for file in self.files.values())


class SurveyRecord(Delivery, frozen=True):
    """A survey that has been placed in the site's frame."""

    artifacts: dict[str, Artifact]  # by step
    quality: Literal["pass", "warn"]
    reason: str | None
    grid: Grid
    footprint_wkb: str
    alignment_error_m: float | None  # None if its own georeferencing placed it
    raised_wkb: str | None = None  # what its photos show to stand above the ground
    offset_m: float = 0  # how far alignment moved it from where its own georeferencing puts it
    anchors: list[str] = []  # the surveys that it could be aligned to when it was placed
    frame: int = 0  # `SiteRecord.frame` at that time

    @property
    def footprint(self) -> shapely.Geometry:
        return shapely.from_wkb(self.footprint_wkb)

    @property
    def ground(self) -> shapely.Geometry:
        """The footprint without trees, shrubs and vehicles."""
        return (
            self.footprint - shapely.from_wkb(self.raised_wkb)
            if self.raised_wkb
            else self.footprint
        )

    def with_artifacts(self, *made: Artifact) -> "SurveyRecord":
        artifacts = self.artifacts | {artifact.step: artifact for artifact in made}
        return self.model_copy(update={"artifacts": artifacts})


class Failure(BaseModel, frozen=True):
    reason: str
    delivery: Delivery | None = None
    # A digest of what must change before another try. With None, the next run tries again.
    lasts_while: str | None = None
    left_out: bool = False  # whether it keeps an already placed survey out of the history


class SiteRecord(BaseModel):
    format: int = FORMAT
    crs: str | None = None
    reference: str | None = None  # the survey whose georeferencing the frame is
    frame: int = 0  # counts the times that the frame has moved
    surface: Surface | None = None
    revision: int = 0  # counts the backfills
    surveys: dict[str, SurveyRecord] = {}
    failures: dict[str, Failure] = {}
    ids: Artifact | None = None  # the registries, which say where each id was first given
    output: OutputRecord = OutputRecord()
    published_key: str | None = None  # a digest of all that the published files were made from
    issued: list[str] = []  # the keys of the epochs that are in some folder of `issued/`
    verdict: dict[str, Any] | None = None  # the last published `Verdict`, as JSON
    announced: list[str] = []

    def artifacts(self) -> list[Artifact]:
        """List every artifact in use, including those of excluded surveys."""
        made = [one for survey in self.surveys.values() for one in survey.artifacts.values()]
        return [*made, self.ids] if self.ids else made
