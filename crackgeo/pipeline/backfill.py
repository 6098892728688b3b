"""Redo old surveys on request, such as with a new model. It takes effect whole or not at all."""

import datetime as dt
from dataclasses import dataclass
from typing import Literal, get_args

from crackgeo.core.errors import ClusterError, InputError
from crackgeo.pipeline import intake
from crackgeo.pipeline.checks import require_same_frame
from crackgeo.pipeline.records import SurveyRecord
from crackgeo.pipeline.run import work_of
from crackgeo.pipeline.state import SiteState
from crackgeo.pipeline.steps import Step, StepRunner, explain

Redo = Literal["comparison", "detection", "everything", "frame"]
# A flight with more of its photos gone than this is being archived, not weeded.
MAX_REMOVED_SHARE = 0.2


class RequestError(InputError):
    """The fault is in what was asked for, such as a mistyped date, and not in the site."""


@dataclass(frozen=True)
class Backfill:
    """A request to redo the surveys from `start` to `end`, from the step `redo` on."""

    redo: Redo
    start: dt.date | None = None
    end: dt.date | None = None

    def __post_init__(self) -> None:
        if self.redo not in get_args(Redo):
            raise RequestError(f"Choose what to redo from: {', '.join(get_args(Redo))}.")
        if self.start and self.end and self.end < self.start:
            raise RequestError(
                f"The end, {self.end}, is before the start, {self.start}. Swap them."
            )
        if self.redo == "frame" and (self.start or self.end):
            raise RequestError("A frame moves for all surveys at once. Leave out start and end.")

    def chosen(self, state: SiteState) -> list[SurveyRecord]:
        start, end = self.start or dt.date.min, self.end or dt.date.max
        if surveys := [survey for survey in state.surveys if start <= survey.date <= end]:
            return surveys
        dates = (
            ", ".join(str(survey.date) for survey in state.surveys) or "none: run the site first"
        )
        raise RequestError(
            f"No survey of {state.store.name} is in that range. Its dates are {dates}."
        )

    def describe(self, state: SiteState) -> str:
        chosen = self.chosen(state)
        return f"{self.redo} for the surveys from {chosen[0].date} to {chosen[-1].date}"

    def plan(self, state: SiteState) -> list[Step]:
        """List every step on a survey that the backfill takes. It looks at no new survey."""
        if self.redo != "frame":
            require_same_frame(state.site, state.store, state.record)
        chosen, surveys = {survey.name for survey in self.chosen(state)}, state.surveys
        reference = state.site.reference or state.record.reference
        steps: list[Step] = []
        for survey in sorted(surveys, key=lambda survey: survey.name != reference):
            redo = self.redo if survey.name in chosen else "comparison"
            if step := first_step(state, survey, redo):
                steps.append(step)
        remade = [step.subject for step in steps if step.kind == "process"]
        state.require_usable(survey for survey in surveys if survey.name not in remade)

        changed = chosen | {step.subject for step in steps} | {s.name for s in state.uncompared()}
        first = next(number for number, survey in enumerate(surveys) if survey.name in changed)
        return steps + [Step("compare", survey.name) for survey in surveys[first:]]

    def carry_out(self, state: SiteState, steps: list[Step], run_step: StepRunner) -> None:
        """Take the planned steps. The site record is changed in memory, and is not saved."""
        state.record.revision += 1
        state.record.surface = state.site.surface
        for step in steps:
            as_reference = self.redo == "frame" and step is steps[0]
            try:
                run_step(step, work_of(state, step, as_reference))
            except ClusterError:
                raise
            except Exception as error:
                raise InputError(
                    f"The backfill has changed nothing, as {step.subject} failed. {explain(error)}"
                ) from error
            if step.kind == "process":
                state.record.failures.pop(step.subject, None)


def first_step(state: SiteState, survey: SurveyRecord, redo: Redo) -> Step | None:
    """Choose what a survey needs before it is compared, for `redo` or to mend damaged files."""
    fault = state.imagery_fault(survey)
    if fault or redo in ("everything", "frame"):
        at_hand, note = files_at_hand(state, survey)
        if at_hand:
            return Step("process", survey.name, fault or note)
        if redo == "frame":
            raise RequestError(
                f"The frame cannot move without {survey.name}, and {note}. Put its files back, or "
                "add it to 'exclude' in the catalog."
            )
        return Step("detect", survey.name, f"not solved or aligned again, as {note}")
    if redo == "detection" or state.damaged_files(survey.artifacts["detection"]):
        return Step("detect", survey.name)
    return None


def files_at_hand(state: SiteState, survey: SurveyRecord) -> tuple[bool, str]:
    """Say whether a survey can be processed from its own files, with a note on any difference."""
    if survey.name in state.copying:
        return False, "its files may still be copying"
    file_state = state.file_state(survey)
    if file_state is None:
        return False, "its files are archived or unreadable"
    if file_state == "unchanged":
        return True, ""
    delivery = state.delivery(survey.name)
    removed = intake.removed_files(delivery, survey)
    if not set(delivery.contents) <= set(survey.contents):
        return True, "from its files as they are now"
    is_flight = state.present[survey.name].kind == "flight"
    if file_state == "corrected" or (
        is_flight and len(removed) <= MAX_REMOVED_SHARE * len(survey.files)
    ):
        return True, f"without {', '.join(removed[:3])}" + ", ..." * (len(removed) > 3)
    return False, "some of its files are archived"
