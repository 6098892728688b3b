"""Redo old surveys on request, such as with a new model. Ids and reviews are kept."""

import datetime as dt
from functools import partial
from typing import Literal

from crackgeo.catalog.surveys import Survey
from crackgeo.core.errors import InputError
from crackgeo.pipeline import intake
from crackgeo.pipeline.process import find_cracks
from crackgeo.pipeline.records import SurveyManifest, SurveyRecord
from crackgeo.pipeline.run import SiteRun, Step

Redo = Literal["comparison", "detection", "everything"]


def whole_files(run: SiteRun, record: SurveyRecord) -> Survey | None:
    """The survey's files, unless some have been archived or changed since."""
    for survey in (survey for survey in run.present if survey.name == record.name):
        if (
            sorted(f.digest for f in intake.file_records(survey, record.files).values())
            == record.contents
        ):
            return survey
    return None


def plan(run: SiteRun, redo: Redo, start: dt.date | None, end: dt.date | None) -> dict[str, Redo]:
    """What will be redone for each survey. A later one is compared again with those before it."""
    dated = [r for r in run.surveys if (start or dt.date.min) <= r.date <= (end or dt.date.max)]
    if not dated:
        span = ", ".join(str(record.date) for record in run.surveys) or "none: run the site first"
        raise InputError(f"No survey of {run.store.name} is in that range. Its dates are {span}.")
    work: dict[str, Redo] = {}
    for record in run.surveys[run.surveys.index(dated[0]) :]:
        archived = redo == "everything" and record in dated and not whole_files(run, record)
        work[record.name] = "detection" if archived else redo if record in dated else "comparison"
    return work


def redo_survey(run: SiteRun, name: str, redo: Redo) -> None:
    record = run.record.surveys[name]
    if redo == "everything" and (survey := whole_files(run, record)):
        run.process(survey, SurveyManifest(name=name, date=record.date, files=record.files))
    elif redo != "comparison":
        run.record.surveys[name] = find_cracks(record, run.setting())
    run.amend(name, revision=record.revision + 1)
    run.store.save(run.record)


def carry_out(run: SiteRun, work: dict[str, Redo], step: Step) -> None:
    """Afterwards, `run.bring_up_to_date` compares and publishes."""
    for name, redo in work.items():
        step("redo", name, partial(redo_survey, run, name, redo))
