"""The flows of one site. Prefect sees a few tasks per survey, and Dask the patches."""

import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

from distributed import KilledWorker
from filelock import Timeout
from prefect import State, flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed
from pydantic import BeforeValidator

from crackgeo.catalog.sites import Surface, load_catalog
from crackgeo.core.errors import InputError, explain_disk_errors
from crackgeo.core.workers import Device, Workers
from crackgeo.pipeline import backfill
from crackgeo.pipeline.backfill import Redo
from crackgeo.pipeline.run import SiteRun
from crackgeo.pipeline.store import Store
from crackgeo.pipeline.summary import outcomes, summary
from crackgeo_flows.announce import SURVEYS_FAILED, ProgressBar, announce, announce_failure

Result = TypeVar("Result")
RETRY_DELAYS_S = [5.0, 60.0]


def nearest_day(value: object) -> object:
    """A form may send local midnight as a moment in UTC, such as 23:00 on the day before."""
    if isinstance(value, str) and "T" in value:
        return (dt.datetime.fromisoformat(value) + dt.timedelta(hours=13, seconds=1)).date()
    return value or None


Day = Annotated[dt.date | None, BeforeValidator(nearest_day)]


def is_transient(task: object, run: object, state: State[object]) -> bool:
    return isinstance(state.data, OSError | KilledWorker)


def as_task(kind: str, subject: str, work: Callable[[], Result]) -> Result:
    """Results live in the site's store, so Prefect neither caches nor keeps them."""

    @task(
        name=kind,
        task_run_name="{title}",
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS_S),
        retry_delay_seconds=RETRY_DELAYS_S,
        retry_condition_fn=is_transient,
    )
    def step(title: str) -> Result | State[InputError]:
        try:
            with explain_disk_errors():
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
    settle_minutes: float = 0,
) -> Iterator[SiteRun]:
    """The catalog is read anew for each run, so edits need no restart."""
    catalog = load_catalog(source, surface)
    site = catalog.chosen([name])[name]
    if model:  # the catalog's trust is in its own model, not in whatever a form names
        site = site.model_copy(
            update={"model": model, "trust_model": site.trust_model and model == site.model}
        )
    workers.on_progress = bar = ProgressBar()
    store = Store((output or catalog.output).resolve(), name)
    try:
        with explain_disk_errors(), store.lock(), workers:
            yield SiteRun(site, store, workers, 60 * settle_minutes)
        bar.finish()
    except Timeout:
        raise InputError(f"Another run is working in {store.folder}. Wait for it to end.") from None


def finished(run: SiteRun) -> State[None]:
    written = run.bring_up_to_date(as_task)
    rows = outcomes(run)
    announce(run, rows, bool(written))
    get_run_logger().info(message := summary(run, written, rows))
    if run.record.failures:
        return Failed(name=SURVEYS_FAILED, message=message)
    return Completed(message=message)


@flow(
    name="process-site", flow_run_name="{site}", persist_result=False, on_failure=[announce_failure]
)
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
        source: The catalog.
        output: None means the catalog's.
        surface: Only for a source that is a folder.
        device: Where the networks run. "auto" takes a CUDA GPU if there is one.
        scheduler: A running Dask scheduler. None means this machine.
        settle_minutes: Leave a survey alone if a file of it arrived within this time.
    """
    try:
        workers = Workers(device, scheduler)
        with working_on(site, source, output, surface, workers, None, settle_minutes) as run:
            return finished(run)
    except InputError as error:
        return Failed(message=str(error))


@flow(
    name="backfill",
    flow_run_name="{site}: redo {redo}",
    persist_result=False,
    on_failure=[announce_failure],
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
) -> State[None]:
    """Redo a site's surveys. Crack ids and reviews are kept.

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
    """
    try:
        with working_on(site, source, output, surface, Workers(device, scheduler), model) as run:
            work = backfill.plan(run, redo, start, end)
            if preview:
                lines = (f"  {name}: {step}" for name, step in work.items())
                get_run_logger().info(message := "\n".join(["A backfill would redo:", *lines]))
                return Completed(message=message)
            backfill.carry_out(run, work, as_task)
            return finished(run)
    except InputError as error:
        return Failed(message=str(error))
