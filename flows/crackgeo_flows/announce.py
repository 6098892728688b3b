"""Tell Prefect about a run: artifacts for the UI, and events for automations."""

import hashlib
import re
from dataclasses import asdict
from typing import Any

from prefect.artifacts import (
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.events import emit_event

from crackgeo.api.site import Notice, RunResult


def resource_id(site: str) -> str:
    return f"crackgeo.site.{site}"


def escape_markdown(text: str) -> str:
    """The UI reads an artifact's description as Markdown."""
    return re.sub(r"[^\w ,.:-]|_", lambda mark: f"&#{ord(mark[0])};", text)


class ProgressBar:
    """One progress artifact for the whole run, which shows the step at hand."""

    def __init__(self) -> None:
        self.artifact: Any = None

    def __call__(self, label: str, share: float) -> None:
        description = escape_markdown(label)
        if self.artifact:
            update_progress_artifact(self.artifact, 100 * share, description)
        else:
            self.artifact = create_progress_artifact(100 * share, description=description)

    def finish(self) -> None:
        if self.artifact:
            self("Finished", 1)


def emit(site: str, notice: Notice) -> None:
    resource = {"prefect.resource.id": resource_id(site), "prefect.resource.name": site}
    emit_event(f"crackgeo.{notice.event}", resource, payload={"site": site, **asdict(notice)})


def show_tables(site: str, result: RunResult) -> None:
    """Show each survey's outcome if it was published, and what a backfill made different."""
    if result.geopackage and (verdict := result.verdict):
        # A key allows only lower-case letters, digits and dashes, so two names could share one.
        suffix = hashlib.sha256(site.encode()).hexdigest()[:4]
        key = "-".join([*re.findall(r"[a-z0-9]+", site.lower()), suffix])
        rows = [asdict(survey) for survey in result.surveys]
        cells = [{name: "" if cell is None else cell for name, cell in r.items()} for r in rows]
        description = f"**{verdict.state.capitalize()}.** {escape_markdown(verdict.finding)}"
        create_table_artifact(cells, key, description)
    if result.differences is not None and len(result.differences):
        table = result.differences.round(2).astype(object).fillna("")
        create_table_artifact(table.to_dict("records"), description="Changes before and after")
