"""The flow that brings a site up to date. Prefect sees a few tasks per survey, Dask the patches."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from filelock import Timeout
from prefect import State, flow, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed

from crackgeo.catalog.sites import Site
from crackgeo.errors import InputError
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


@flow(name="process-site", flow_run_name="{name}", persist_result=False)
def process_site(
    name: str, site: Site, output: Path, device: Device = "auto", scheduler: str | None = None
) -> State[None]:
    """Process the surveys that are new or changed, compare them, and publish the GeoPackage."""
    store = Store(output, name)
    try:
        with store.lock(), Workers(device, scheduler) as workers:
            run = SiteRun(site, store, workers)
            message = summary(run, run.bring_up_to_date(as_task))
    except Timeout:
        return Failed(message=f"Another run is working in {store.folder}. Wait for it to end.")
    except InputError as error:
        return Failed(message=str(error))
    return Failed(message=message) if run.record.failures else Completed(message=message)
