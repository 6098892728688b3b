"""What a run tells its user, and whoever is to be notified."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path

from crackgeo.core.files import short_digest
from crackgeo.export.schema import CHANGES
from crackgeo.export.verdict import format_count
from crackgeo.pipeline import epochs
from crackgeo.pipeline.context import STEPS
from crackgeo.pipeline.publication import published_verdict
from crackgeo.pipeline.state import SiteState

NOTICEABLE_OFFSET_PX = 5


@dataclass(frozen=True)
class SurveyOutcome:
    """A survey's quality and its numbers of cracks and changes. A failed one has no numbers."""

    survey: str
    quality: str
    cracks: int | None = None
    new: int | None = None
    extended: int | None = None
    remarks: str = ""


@dataclass(frozen=True)
class Notice:
    """Something that needs attention. `event` is such as `changes.found` or `survey.failed`."""

    event: str
    survey: str
    message: str

    @property
    def key(self) -> str:
        return short_digest(self.event, self.survey, self.message)


def survey_outcomes(state: SiteState) -> list[SurveyOutcome]:
    """List the history's surveys in order, and then the failed ones."""
    rows = []
    for survey in state.surveys:
        epoch, artifacts = survey.artifacts["epoch"], state.store.artifacts
        status = artifacts.read_table(epoch, "observations")["status"]
        cracks = int((status != "repaired").sum())
        new, extended = (artifacts.count_rows(epoch, name) for name in CHANGES)
        remarks = survey.reason or ""
        rows.append(SurveyOutcome(survey.name, survey.quality, cracks, new, extended, remarks))
    failures = sorted(state.record.failures.items())
    return rows + [SurveyOutcome(name, "fail", remarks=one.reason) for name, one in failures]


def describe_results(state: SiteState, written: Path | None) -> str:
    """Say where the current results are, unless they are unchanged and in their usual place."""
    main, results = state.store.geopackage, state.record.output.results
    if results in (None, main.name):
        return f"Results are in {written}" if written else "Nothing new."
    return (
        f"{'Results' if written else 'Nothing new. The current results'} are in "
        f"{main.with_name(str(results))}, as {main.name} is in use. Close it in QGIS or, if it is "
        "not open, open and close it once. Then run again."
    )


def describe_run(state: SiteState, written: Path | None, rows: list[SurveyOutcome]) -> list[str]:
    surveys = state.surveys
    lines = [describe_results(state, written)]
    if rows and not surveys:
        lines = ["No survey could be processed."]
    for count, row in enumerate(rows, start=1):
        if row.quality == "fail":
            kept = any(survey.name == row.survey for survey in surveys)
            ending = " Its earlier results are kept." if kept else ""
            lines.append(f"  {row.survey} failed: {row.remarks}{ending}")
        elif written:
            found = f"{row.new} new, {row.extended} extended"
            if epochs.is_baseline(surveys[:count], state.site):
                found = f"baseline of {format_count(row.cracks or 0, 'crack')}"
            lines.append(f"  {row.survey}: {found}. {row.remarks}".rstrip())
    lines += [f"  {name} is left alone, as it may still be copying." for name in state.copying]
    return lines + [f"  {text}" for text in suggest_backfills(state)]


def suggest_backfills(state: SiteState) -> list[str]:
    """Name what the results do not yet follow, and the backfill that would make them."""
    command = f"crackgeo backfill --site {state.store.name} --redo"
    suggestions = []
    reference = state.record.surveys.get(state.record.reference or "")
    if reference and reference.offset_m > NOTICEABLE_OFFSET_PX * reference.grid.gsd_m:
        suggestions.append(
            f"The reference survey, {reference.name}, is now georeferenced "
            f"{reference.offset_m:.2f} m from the site's frame, and was aligned back. "
            f"To move the results instead: {command} frame"
        )
    changed: dict[str, set[str]] = {step: set() for step in STEPS}
    for survey in state.surveys:
        for step, artifact in survey.artifacts.items():
            if step != "imagery" or survey.name in state.present:  # or it could not be redone
                changed[step] |= state.context().changed_settings(artifact)
    if steps := [step for step, names in changed.items() if names]:
        names = ", ".join(sorted(set().union(*changed.values())))
        redo = STEPS[steps[0]].redo
        suggestions.append(f"Some results predate a change of {names}. Apply it: {command} {redo}")
    return suggestions


def new_notices(state: SiteState, rows: list[SurveyOutcome], today: dt.date) -> list[Notice]:
    """List what needs attention and has not been announced before."""
    site, verdict, found = state.store.name, published_verdict(state.record), []
    for row in rows:
        if row.quality == "fail":
            found.append(Notice("survey.failed", row.survey, f"{site}: {row.remarks}"))
        elif row.new or row.extended:
            text = f"{site}: {row.new} new and {row.extended} extended cracks in {row.survey}."
            found.append(Notice("changes.found", row.survey, text))
    if verdict and "overdue" in verdict.states(today):
        text = (
            f"{site} was last surveyed on {verdict.last_date}, and was due by {verdict.due_date}."
        )
        found.append(Notice("survey.overdue", "", text))
    return [notice for notice in found if notice.key not in state.record.announced]
