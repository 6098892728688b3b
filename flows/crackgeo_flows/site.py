"""The flows of one site. Prefect sees a few tasks per survey, and Dask the patches."""

import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import Timeout
from prefect import State, flow, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed

from crackgeo.catalog.sites import Surface, load_catalog
from crackgeo.errors import InputError
from crackgeo.site import backfill
from crackgeo.site.backfill import Redo
from crackgeo.site.run import SiteRun
from crackgeo.site.store import Store
from crackgeo.site.summary import summary
from crackgeo.workers import Device, Workers

Result = TypeVar("Result")


def as_task(kind: str, subject: str, work: Callable[[], Result]) -> Result:
    """Results live in the site's store, so Prefect neither caches nor keeps them."""

    @task(name=kind, task_run_name="{title}", cache_policy=NO_CACHE, persist_result=False)
    def step(title: str) -> Result | State[InputError]:
        try:
            return work()
        except InputError as error:  # raised from here, it would be logged with a traceback
            return Failed(message=str(error), data=error)

    result: Result = step(f"{kind} {subject}", return_state=True).result()  # type: ignore[assignment]
    return result


@contextmanager
def working_on(
    name: str,
    source: Path,
    output: Path | None,
    surface: Surface | None,
    workers: Workers,
    model: Path | None = None,
) -> Iterator[SiteRun]:
    """The catalog is read anew for each run, so edits need no restart."""
    catalog = load_catalog(source, surface)
    site = catalog.chosen([name])[name]
    store = Store((output or catalog.output).resolve(), name)
    try:
        with store.lock(), workers:
            yield SiteRun(site.model_copy(update={"model": model or site.model}), store, workers)
    except Timeout:
        raise InputError(f"Another run is working in {store.folder}. Wait for it to end.") from None


def finished(run: SiteRun) -> State[None]:
    message = summary(run, run.bring_up_to_date(as_task))
    return Failed(message=message) if run.record.failures else Completed(message=message)


@flow(name="process-site", flow_run_name="{site}", persist_result=False)
def process_site(
    site: str,
    source: Path,
    output: Path | None = None,
    surface: Surface | None = None,
    device: Device = "auto",
    scheduler: str | None = None,
) -> State[None]:
    """Process the surveys that are new or changed, compare them, and publish the GeoPackage."""
    try:
        with working_on(site, source, output, surface, Workers(device, scheduler)) as run:
            return finished(run)
    except InputError as error:
        return Failed(message=str(error))


@flow(name="backfill", flow_run_name="{site}: redo {redo}", persist_result=False)
def backfill_site(
    site: str,
    source: Path,
    redo: Redo = "detection",
    start: dt.date | None = None,
    end: dt.date | None = None,
    model: Path | None = None,
    preview: bool = False,
    output: Path | None = None,
    surface: Surface | None = None,
    device: Device = "auto",
    scheduler: str | None = None,
) -> State[None]:
    """Redo a site's surveys. Crack ids and reviews are kept.

    Args:
        site: The site's name in the catalog.
        source: The catalog.
        redo: From which step on. "everything" also solves and aligns the surveys again.
        start: The first survey date to redo. Blank means from the first.
        end: The last survey date to redo. Blank means to the last.
        model: A folder of weights. Blank means the site's usual model.
        preview: List the work without doing it.
    """
    try:
        with working_on(site, source, output, surface, Workers(device, scheduler), model) as run:
            work = backfill.plan(run, redo, start, end)
            if preview:
                lines = (f"  {name}: {step}" for name, step in work.items())
                return Completed(message="\n".join(["A backfill would redo:", *lines]))
            backfill.carry_out(run, work, as_task)
            return finished(run)
    except InputError as error:
        return Failed(message=str(error))
