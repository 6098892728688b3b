"""Bring one site up to date. Each step does nothing if its work is already done."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol, TypeVar

from crackgeo.catalog.sites import Site
from crackgeo.catalog.surveys import Survey, date_of
from crackgeo.core.errors import ClusterError, InputError, PlacementError
from crackgeo.core.files import short_digest
from crackgeo.core.workers import Pool
from crackgeo.detect.runtime import Models
from crackgeo.pipeline import epochs, intake
from crackgeo.pipeline.checks import check_settings
from crackgeo.pipeline.process import RunContext, find_cracks, place
from crackgeo.pipeline.publication import publish, write_index
from crackgeo.pipeline.records import Failure, SurveyManifest, SurveyRecord
from crackgeo.pipeline.store import Store

Result = TypeVar("Result")


class Step(Protocol):
    def __call__(self, kind: str, subject: str, work: Callable[[], Result]) -> Result: ...


def directly(kind: str, subject: str, work: Callable[[], Result]) -> Result:
    return work()


class SiteRun:
    """Make and use it while holding `store.lock()`."""

    def __init__(self, site: Site, store: Store, pool: Pool, settle_s: float = 0) -> None:
        """A survey with a file newer than `settle_s` may still be copying, and is left alone."""
        self.site, self.store, self.pool = site, store, pool
        self.record = store.load()
        found = check_settings(site, store, self.record)
        self.copying = [s.name for s in found if settle_s and s.quiet_s() < settle_s]
        self.present = [survey for survey in found if survey.name not in self.copying]
        here = {survey.name for survey in found}
        self.record.failures = {
            n: f for n, f in self.record.failures.items() if n in here and f.lasts_while
        }
        for name in site.overrides.keys() & self.record.surveys.keys():
            self.amend(name, date=site.overrides[name].date)

    @cached_property
    def models(self) -> Models:
        models = Models.find(self.site.surface, self.site.model, self.site.trust_model)
        return replace(models, cuda=self.pool.cuda)

    @property
    def surveys(self) -> list[SurveyRecord]:
        """In the history's order. One whose files are gone stays; only `exclude` withdraws it."""
        included = (r for r in self.record.surveys.values() if r.name not in self.site.exclude)
        return sorted(included, key=lambda record: (record.date, record.name))

    def bring_up_to_date(self, step: Step = directly) -> Path | None:
        """Returns the GeoPackage that was written, if any. `step` is told of each piece of work."""
        # A survey that matched nothing gets another try once the others are placed.
        while waiting := self.waiting():
            for survey, arrival in waiting:
                step("process", survey.name, partial(self.process, survey, arrival))
        for record in self.uncompared():
            step("compare", record.name, partial(self.compare, record))
        return step("publish", self.store.name, self.publish)

    def amend(self, name: str, **changes: object) -> None:
        self.record.surveys[name] = self.record.surveys[name].model_copy(update=changes)

    def setting(self, crs: str | None = None) -> RunContext:
        return RunContext(
            self.site, self.store, crs or str(self.record.crs), self.models, self.pool
        )

    def circumstances(self, arrival: SurveyManifest) -> str:
        others = [record.key for record in self.surveys]
        return short_digest(*arrival.contents, self.site.stable_ground, self.site.surface, *others)

    def waiting(self) -> list[tuple[Survey, SurveyManifest]]:
        """Surveys that are new, changed or worth another try: the reference first, then by date."""
        work = []
        for survey in self.present:
            known, failure = (
                self.record.surveys.get(survey.name),
                self.record.failures.get(survey.name),
            )
            if failure and not failure.lasts_while:
                continue
            earlier = (failure and failure.arrival) or known
            try:
                files = intake.file_records(survey, earlier.files if earlier else {})
                date = date_of(survey, self.site)
                # Fewer photos mean that archiving has begun, not that the survey was corrected.
                if known and {file.digest for file in files.values()} <= set(known.contents):
                    self.amend(survey.name, files=known.files | files, date=date)
                    self.record.failures.pop(survey.name, None)
                    continue
                arrival = SurveyManifest(name=survey.name, date=date, files=files)
            except InputError as error:
                self.record.failures[survey.name] = Failure(reason=str(error))
                continue
            if not failure or failure.lasts_while != self.circumstances(arrival):
                work.append((survey, arrival))
        self.store.save(self.record)
        return sorted(
            work, key=lambda job: (job[0].name != self.site.reference, job[1].date, job[0].name)
        )

    def process(self, survey: Survey, arrival: SurveyManifest) -> None:
        """Place one survey and find its cracks, or record why not."""
        anchors = [other for other in self.surveys if other.name != survey.name]
        anchors.sort(
            key=lambda other: (other.name != self.record.reference, abs(other.date - arrival.date))
        )
        try:
            for twin in (other for other in anchors if other.contents == arrival.contents):
                raise InputError(
                    f"{survey.path} is a copy of the survey {twin.name}. Remove it or, if it was "
                    f"renamed, add {twin.name} to 'exclude' in the catalog."
                )
            if not anchors and self.site.reference not in (None, survey.name, *self.record.surveys):
                raise InputError(f"It waits for the 'reference' survey, {self.site.reference}.")
            own_crs = intake.own_crs(survey)
            crs = self.record.crs or self.site.crs or own_crs
            placed = place(survey, arrival, anchors, self.setting(crs))
            self.record.surveys[survey.name] = find_cracks(placed, self.setting(crs))
        except ClusterError:
            raise
        except InputError as error:
            lasts_while = self.circumstances(arrival) if isinstance(error, PlacementError) else None
            self.record.failures[survey.name] = Failure(
                reason=str(error), arrival=arrival, lasts_while=lasts_while
            )
        else:
            self.record.failures.pop(survey.name, None)
            self.record.crs = crs
            if not anchors:
                self.record.reference = survey.name
        self.store.save(self.record)

    def uncompared(self) -> list[SurveyRecord]:
        pairs = zip(self.surveys, epochs.keys(self.surveys), strict=True)
        return [survey for survey, key in pairs if not self.store.epoch_folder(key).exists()]

    def compare(self, survey: SurveyRecord) -> None:
        epochs.write(self.surveys[: self.surveys.index(survey) + 1], self.setting())

    def publish(self) -> Path | None:
        """The GeoPackage that was written, if the one on disk was out of date."""
        if not self.record.surveys and not self.record.failures:
            return None
        written = publish(self.site, self.store, self.record, self.surveys, self.pool)
        self.store.save(self.record)
        write_index(self.store.folder.parent)
        self.store.sweep(list(self.record.surveys.values()), epochs.keys(self.surveys))
        return written
