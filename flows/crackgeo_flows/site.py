"""The flow that brings one site up to date. Prefect sees a few tasks per survey; Dask the patches."""

from pathlib import Path
from typing import Any

from filelock import Timeout
from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed, State

from crackgeo.catalog.sites import Site
from crackgeo.errors import InputError
from crackgeo.site.run import SiteRun
from crackgeo.site.store import Store
from crackgeo.site.summary import summary
from crackgeo.workers import Device, Workers


def step(name: str, action: Any, *arguments: Any) -> Any:
    """Run `action` as a named task. Its results live in the site's store, not in Prefect's."""

    def guarded() -> Any:
        try:
            return action(*arguments)
        except InputError as error:
            return Failed(message=str(error), data=error)  # raising would log a traceback

    state = task(
        guarded,
        name=action.__name__,
        task_run_name=name.replace("{", "{{").replace("}", "}}"),
        cache_policy=NO_CACHE,
        persist_result=False,
    )(return_state=True)
    return state.result()


@flow(name="process-site", flow_run_name="{name}", persist_result=False)
def process_site(
    name: str, site: Site, output: Path, device: Device = "auto", scheduler: str | None = None
) -> State[None]:
    """Process the surveys that are new or changed, compare them, and publish the GeoPackage."""
    store = Store(output, name)
    try:
        with store.lock(), Workers(device, scheduler) as workers:
            run = SiteRun(site, store, workers)
            # A survey that matched nothing gets another try once the others are placed.
            while waiting := run.waiting():
                for survey, arrival in waiting:
                    step(f"place and detect {survey.name}", run.process, survey, arrival)
            for record in run.uncompared():
                step(f"compare {record.name}", run.compare, record)
            written = step("publish", run.publish)
            message = summary(run, written)
    except Timeout:
        return Failed(message=f"Another run is working in {store.folder}. Wait for it to end.")
    except InputError as error:
        return Failed(message=str(error))
    return Failed(message=message) if run.record.failures else Completed(message=message)
