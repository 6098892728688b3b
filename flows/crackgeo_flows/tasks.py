"""Run a site's steps as Prefect tasks, and end the flow run in a state that says what happened."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from distributed import KilledWorker
from prefect import State, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import FailedRun
from prefect.states import Completed, Failed

from crackgeo.api.site import Device, InputError, Notice, RequestError, RunResult, Step, Workers
from crackgeo_flows.announce import ProgressBar, emit, show_tables

Result = TypeVar("Result")
RETRY_DELAYS_S = [5.0, 60.0]


def is_not_a_returned_failure(record: logging.LogRecord) -> bool:
    """Prefect logs a flow that returns a failed state as an "unexpected exception" of its own."""
    return not (record.exc_info and isinstance(record.exc_info[1], FailedRun))


for logger in ("prefect.flow_runs", "prefect.engine"):
    logging.getLogger(logger).addFilter(is_not_a_returned_failure)


def is_transient(task: object, run: object, state: State[object]) -> bool:
    return isinstance(state.data, OSError | KilledWorker)


def run_as_task(step: Step, work: Callable[[], Result]) -> Result:
    """Take one step as a task. Its results are in the site's store, so Prefect keeps none."""

    @task(
        name=step.kind,
        task_run_name="{title}",
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS_S),
        retry_delay_seconds=RETRY_DELAYS_S,
        retry_condition_fn=is_transient,
    )
    def take_step(title: str) -> Result | State[InputError]:
        try:
            return work()
        except InputError as error:  # raised from here, it would be logged with a traceback
            return Failed(message=str(error), data=error)

    result: Result = take_step(step.title, return_state=True).result()  # type: ignore[assignment]
    return result


@contextmanager
def shown_workers(device: Device, scheduler: str | None) -> Iterator[Workers]:
    """Yield Dask workers whose progress shows in the UI."""
    with Workers(device, scheduler) as workers:
        workers.on_progress = bar = ProgressBar()
        yield workers
    bar.finish()


def final_state(site: str, work: Callable[[], RunResult]) -> State[None]:
    """Do a flow's work, log how it went, and send `run.failed` if nobody has otherwise been told.

    A failed survey has an event of its own, and a mistyped form has its author at the screen.
    """
    log = get_run_logger()
    try:
        result = work()
    except RequestError as error:
        log.error(message := str(error))
        return Failed(name="Refused", message=message)
    except Exception as error:
        message = str(error) if isinstance(error, InputError) else traceback.format_exc()
        log.error(message)
        emit(site, Notice("run.failed", "", f"{site}: {message.strip().splitlines()[-1]}"))
        return Failed(message=message)
    show_tables(site, result)
    if result.failures:
        log.error(result.message)
        return Failed(name="SurveyFailed", message=result.message)
    log.info(result.message)
    return Completed(message=result.message)
