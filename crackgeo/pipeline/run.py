"""Bring one site up to date. A step is taken only if its work is not already done."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from crackgeo.core.errors import ClusterError, InputError, PlacementError, explain_disk_errors
from crackgeo.core.files import short_digest
from crackgeo.pipeline import intake
from crackgeo.pipeline.checks import require_same_frame
from crackgeo.pipeline.placement import on_same_surface, preceding
from crackgeo.pipeline.publication import publish
from crackgeo.pipeline.records import Delivery, Failure, SurveyRecord
from crackgeo.pipeline.state import SiteState
from crackgeo.pipeline.steps import Step, StepRunner, explain, run_directly


class SiteRun(SiteState):
    """An ordinary run, in which each survey takes effect as soon as it is done, or fails alone."""

    def bring_up_to_date(self, run_step: StepRunner = run_directly) -> Path | None:
        """Take every step that is due, and return the GeoPackage that was written, if any."""
        self.take_stock()
        self.record.surface = self.site.surface
        self.store.save(self.record)
        unreported = dict(self.record.failures)
        while steps := self.waiting():
            self.attempt(steps[0], run_step)
            unreported.pop(steps[0].subject, None)
        for name, failure in unreported.items():  # so that each failed survey has a failed step
            self.report(Step("process", name), failure, run_step)
        self.require_usable(self.surveys)
        while surveys := self.uncompared():
            self.attempt(Step("compare", surveys[0].name), run_step)
        return run_step(Step("publish", self.store.name), partial(publish, self))

    def plan(self) -> list[Step]:
        """List the steps that a run would take if none failed."""
        self.take_stock()
        steps = self.waiting()
        dates = {survey.name: survey.date for survey in self.surveys}
        changed = {survey.name for survey in self.uncompared()}
        for step in steps:
            if delivery := self.readable_delivery(step.subject):
                dates[step.subject] = delivery.date
            changed.add(step.subject)
        order = sorted(dates, key=lambda name: (dates[name], name))
        first = min((order.index(name) for name in changed & set(order)), default=len(order))
        comparisons = [Step("compare", name) for name in order[first:]]
        return [*steps, *comparisons, Step("publish", self.store.name)]

    def take_stock(self) -> None:
        """Note what has become of the surveys' files, and forget the failures that may pass."""
        require_same_frame(self.site, self.store, self.record)
        here = {*self.present, *self.copying}
        failures = self.record.failures.items()
        self.record.failures = {n: one for n, one in failures if n in here and one.lasts_while}
        for survey in self.surveys:
            delivery = self.readable_delivery(survey.name)
            if delivery and (state := self.file_state(survey)) != "corrected":
                same = {n: file for n, file in delivery.files.items() if n in survey.files}
                files = delivery.files if state == "unchanged" else survey.files | same
                self.amend(survey.name, date=delivery.date, files=files)
                if not self.imagery_fault(survey):
                    self.record.failures.pop(survey.name, None)
        self.require_usable(
            survey
            for survey in self.surveys
            if self.file_state(survey) in (None, "partly archived")
            and survey.name not in self.copying
        )

    def readable_delivery(self, name: str) -> Delivery | None:
        """If it cannot be read, the survey's own step will fail with the reason."""
        try:
            return self.delivery(name)
        except Exception:
            return None

    def waiting(self) -> list[Step]:
        """List the surveys that must be processed or detected: the reference first, then by date.

        One that matched nothing gets another try, last, whenever the others have changed.
        """
        steps, reference = [], self.site.reference or self.record.reference
        for name in self.present:
            failure, delivery = self.record.failures.get(name), self.readable_delivery(name)
            if failure and (
                not delivery or failure.lasts_while in (None, self.retry_key(delivery))
            ):
                continue
            if note := self.reason_to_process(name) if delivery else "it cannot be read":
                order = bool(failure), name != reference, str(delivery and delivery.date), name
                steps.append((order, Step("process", name, note)))
        ordered = [step for _, step in sorted(steps, key=lambda pair: pair[0])]
        for survey in self.surveys:
            damaged = self.damaged_files(survey.artifacts["detection"])
            if damaged and not self.imagery_fault(survey):
                ordered.append(Step("detect", survey.name, f"{damaged[0]} is missing or damaged"))
        return ordered

    def reason_to_process(self, name: str) -> str | None:
        if (survey := self.record.surveys.get(name)) is None:
            return "it is new"
        state = intake.compare_files(self.delivery(name), survey)
        if state == "corrected":
            return "its files have changed"
        if state == "unchanged":
            return self.imagery_fault(survey) or self.reason_to_realign(survey)
        return None

    def reason_to_realign(self, survey: SurveyRecord) -> str | None:
        """A survey is aligned again when an earlier one arrives, as if they had come in order.

        That must not slip in a new model or setting, which only a backfill applies.
        """
        others = [other for other in self.surveys if other.name != survey.name]
        earlier = preceding(
            survey, on_same_surface(self.site, survey, others), self.record.reference
        )
        late = [
            o.name for o in earlier if o.name not in survey.anchors and not self.imagery_fault(o)
        ]
        made = survey.artifacts["imagery"], survey.artifacts["detection"]
        if late and not any(map(self.context().changed_settings, made)):
            return f"{late[0]} arrived after it"
        return None

    def retry_key(self, delivery: Delivery) -> str:
        """Digest all that could make a survey align which did not before."""
        site = self.site
        others = (survey.artifacts["imagery"].key for survey in self.surveys)
        settings = site.surface, site.stable_ground, site.resurfaced, delivery.date
        return short_digest(*delivery.contents, *settings, *others)

    def attempt(self, step: Step, run_step: StepRunner) -> None:
        """Take one step, and save the site record with its result or with why it failed."""
        name = step.subject
        try:
            run_step(step, work_of(self, step))
        except ClusterError:
            raise
        except Exception as error:
            delivery = self.readable_delivery(name)
            lasting = delivery and isinstance(error, PlacementError)
            self.record.failures[name] = Failure(
                reason=explain(error),
                delivery=delivery,
                lasts_while=self.retry_key(delivery) if delivery and lasting else None,
                left_out=step.kind != "process",
            )
        else:
            if step.kind == "process":
                self.record.failures.pop(name, None)
        self.store.save(self.record)

    def report(self, step: Step, failure: Failure, run_step: StepRunner) -> None:
        def fail() -> None:
            raise InputError(failure.reason)

        with suppress(InputError):
            run_step(step, fail)


def work_of(state: SiteState, step: Step, as_reference: bool = False) -> Callable[[], None]:
    """Return the function that carries out one step on a survey."""

    def work() -> None:
        with explain_disk_errors():
            if step.kind == "process":
                state.process(step.subject, as_reference)
            elif step.kind == "detect":
                state.detect(step.subject)
            else:
                state.compare(step.subject)

    return work
