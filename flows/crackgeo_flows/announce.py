"""Tell Prefect about a run: artifacts for the UI, and events for automations."""

import datetime as dt
import re
from dataclasses import asdict
from typing import Any

from prefect import State
from prefect.artifacts import (
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.client.schemas import FlowRun
from prefect.events import emit_event

from crackgeo.core.files import short_digest
from crackgeo.pipeline.run import SiteRun
from crackgeo.pipeline.summary import Notice, Outcome, notices

SURVEYS_FAILED = "SurveyFailed"


def resource_id(site: str) -> str:
    return f"crackgeo.pipeline.{site}"


def plain(text: str) -> str:
    """The UI reads a description as Markdown."""
    return re.sub(r"[^\w ,.:-]|_", lambda mark: f"&#{ord(mark[0])};", text)


class ProgressBar:
    """One for the whole run, showing the step at hand."""

    def __init__(self) -> None:
        self.artifact: Any = None

    def __call__(self, label: str, share: float) -> None:
        if self.artifact:
            update_progress_artifact(self.artifact, 100 * share, plain(label))
        else:
            self.artifact = create_progress_artifact(100 * share, description=plain(label))

    def finish(self) -> None:
        if self.artifact:
            self("Finished", 1)


def emit(site: str, notice: Notice) -> None:
    resource = {"prefect.resource.id": resource_id(site), "prefect.resource.name": site}
    emit_event(f"crackgeo.{notice.event}", resource, payload={"site": site, **asdict(notice)})


def announce_failure(flow: object, run: FlowRun, state: State[object]) -> None:
    """A failed survey has an event of its own, which is not repeated night after night."""
    if state.name != SURVEYS_FAILED:
        site = run.parameters["site"]
        emit(site, Notice("run.failed", "", f"{site}: {state.message}"))


def announce(run: SiteRun, rows: list[Outcome], published: bool) -> None:
    site = run.store.name
    if published and (verdict := run.record.verdict):
        key = "-".join([*re.findall(r"[a-z0-9]+", site.lower()), short_digest(site)[:4]])
        cells = [{k: "" if v is None else v for k, v in asdict(row).items()} for row in rows]
        create_table_artifact(
            cells, key, f"**{verdict.state.capitalize()}.** {plain(verdict.finding)}"
        )
    for notice in notices(run, rows, dt.date.today()):
        emit(site, notice)
        run.record.announced.append(notice.key)
    run.store.save(run.record)
