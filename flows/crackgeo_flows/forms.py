"""The flows that `crackgeo serve` deploys, whose parameters are only what an operator chooses.

The rest is fixed by the command, and reaches each run's process through the environment.
"""

import os
from pathlib import Path
from typing import Annotated

from prefect import State, flow
from prefect.runtime import deployment
from pydantic import BaseModel, Field

from crackgeo.api.site import Device, Redo
from crackgeo_flows.site import Day, backfill_site, backfill_title, process_site

VARIABLE = "CRACKGEO_SERVED"


class Served(BaseModel, frozen=True):
    """What `crackgeo serve` was started with."""

    sites: dict[str, str]  # by the name of their deployments
    source: Path
    output: Path | None
    device: Device
    scheduler: str | None
    settle_minutes: float

    @classmethod
    def current(cls) -> "Served":
        return cls.model_validate_json(os.environ[VARIABLE])

    @property
    def site(self) -> str:
        """The site of the deployment that started this run."""
        return self.sites[str(deployment.get_name())]


@flow(name="process-site", flow_run_name=lambda: Served.current().site, persist_result=False)
def process_form(settle_minutes: Annotated[float, Field(ge=0)] = 0) -> State[None]:
    """Process the site's new and changed surveys, compare them, and publish the results.

    Args:
        settle_minutes: A survey is left alone if a file of it arrived within this many minutes,
            since it may still be copying. Use 0 when you know that the upload is complete.
    """
    served = Served.current()
    fixed = served.model_dump(exclude={"sites", "settle_minutes"})
    return process_site.fn(served.site, settle_minutes=settle_minutes, **fixed)


@flow(
    name="backfill",
    flow_run_name=lambda: backfill_title(Served.current().site),
    persist_result=False,
)
def backfill_form(
    redo: Redo = "detection",
    start: Day = None,
    end: Day = None,
    model: str = "",
    preview: bool = False,
    trial: bool = False,
) -> State[None]:
    """Redo the site's surveys. It takes effect whole or not at all, and keeps ids and reviews.

    Args:
        redo: Choose "comparison" after an upgrade or a change of rules, "detection" for another
            model, "everything" after a change of area, stable ground or DEM, and "frame" to move
            the site to the corrected georeferencing of its reference survey.
        start: The first survey date to redo. Leave it empty to begin with the first survey.
        end: The last survey date to redo. Later surveys are always compared again.
        model: The path, on the server, of a folder of weights or an Ultralytics .pt. Leave it
            empty for the site's own model.
        preview: Only list the steps. This takes seconds, and changes nothing.
        trial: Do the work and say which changes would differ, but publish nothing.
    """
    served, weights = Served.current(), Path(model) if model else None
    fixed = served.model_dump(exclude={"sites"})
    return backfill_site.fn(
        served.site,
        redo=redo,
        start=start,
        end=end,
        model=weights,
        preview=preview,
        trial=trial,
        **fixed,
    )
