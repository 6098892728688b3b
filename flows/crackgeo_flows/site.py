"""The flows of one site. Prefect sees a few tasks per survey, and Dask the patches."""

import datetime as dt
from functools import partial
from pathlib import Path
from typing import Annotated

from prefect import State, flow
from prefect.runtime import flow_run
from pydantic import BeforeValidator

from crackgeo.api.site import Device, Redo, RunResult, Surface, open_site
from crackgeo_flows.announce import emit
from crackgeo_flows.tasks import final_state, run_as_task, shown_workers


def nearest_day(value: object) -> object:
    """A form may send local midnight as a moment in UTC, such as 23:00 on the day before."""
    if isinstance(value, str) and "T" in value:
        return (dt.datetime.fromisoformat(value) + dt.timedelta(hours=13, seconds=1)).date()
    return value or None


Day = Annotated[dt.date | None, BeforeValidator(nearest_day)]


def backfill_title(site: str) -> str:
    """Name a backfill's run by what it is, what it redoes, and the dates that were asked for."""
    asked = flow_run.get_parameters()
    kind = "preview" if asked.get("preview") else "trial" if asked.get("trial") else "backfill"
    limits = ("from", nearest_day(asked.get("start"))), ("to", nearest_day(asked.get("end")))
    dates = " ".join(f"{word} {day}" for word, day in limits if day) or "all dates"
    return f"{site}: {kind} of {asked.get('redo', 'detection')}, {dates}"


@flow(name="process-site", flow_run_name="{site}", persist_result=False)
def process_site(
    site: str,
    source: Path,
    output: Path | None = None,
    surface: Surface | None = None,
    device: Device = "auto",
    scheduler: str | None = None,
    settle_minutes: float = 0,
) -> State[None]:
    """Process the surveys that are new or changed, compare them, and publish the results.

    Args:
        site: The site's name in the catalog.
        source: The catalog, which is read anew for each run.
        output: None means the catalog's.
        surface: Only for a source that is a folder.
        device: Where the networks run. "auto" takes a CUDA GPU if there is one.
        scheduler: A running Dask scheduler. None means this machine.
        settle_minutes: Leave a survey alone if a file of it arrived within this time.
    """

    def update() -> RunResult:
        with shown_workers(device, scheduler) as workers:
            return open_site(source, site, output=output, surface=surface).update(
                workers=workers,
                settle_minutes=settle_minutes,
                run_step=run_as_task,
                notify=partial(emit, site),
            )

    return final_state(site, update)


@flow(
    name="backfill",
    flow_run_name=lambda: backfill_title(flow_run.get_parameters()["site"]),
    persist_result=False,
)
def backfill_site(
    site: str,
    source: Path,
    redo: Redo = "detection",
    start: Day = None,
    end: Day = None,
    model: Path | None = None,
    preview: bool = False,
    output: Path | None = None,
    surface: Surface | None = None,
    device: Device = "auto",
    scheduler: str | None = None,
    trial: bool = False,
    settle_minutes: float = 0,
) -> State[None]:
    """Redo a site's surveys, whole or not at all. Crack ids and reviews are kept.

    Args:
        site: The site's name in the catalog.
        source: The catalog.
        redo: From which step on. "everything" also solves and aligns the surveys again.
        start: The first survey date to redo. None means from the first.
        end: The last survey date to redo. None means to the last.
        model: A folder of weights, or an Ultralytics .pt. None means the site's usual model.
        preview: List the work without doing it.
        output: None means the catalog's.
        surface: Only for a source that is a folder.
        device: Where the networks run. "auto" takes a CUDA GPU if there is one.
        scheduler: A running Dask scheduler. None means this machine.
        trial: Do the work and say what would differ, but publish nothing.
        settle_minutes: Do not read a survey's own files if one of them arrived within this time.
    """

    def backfill() -> RunResult:
        opened = open_site(source, site, output=output, surface=surface)
        if preview:
            text = opened.preview(redo, start, end, model=model, settle_minutes=settle_minutes)
            return RunResult(text)
        with shown_workers(device, scheduler) as workers:
            return opened.backfill(
                redo,
                start,
                end,
                model=model,
                trial=trial,
                workers=workers,
                settle_minutes=settle_minutes,
                run_step=run_as_task,
                notify=partial(emit, site),
            )

    return final_state(site, backfill)
