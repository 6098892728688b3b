"""Serve every site: a scheduled run that an upload also starts, and a backfill."""

import os
import re
import sys
from pathlib import Path
from typing import Any

import prefect
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.events import DeploymentEventTrigger
from prefect.states import Cancelled
from prefect.types.entrypoint import EntrypointType

from crackgeo.api.site import Device, MonitoredSite, open_sites
from crackgeo_flows import forms
from crackgeo_flows.announce import resource_id
from crackgeo_flows.server import server

UNFINISHED = ["PENDING", "RUNNING", "CANCELLING"]


def deployment_name(site: str) -> str:
    return re.sub(r"[%&.]", lambda refused: f"_{ord(refused[0]):x}", site)


def description(source: Path) -> str:
    """Every deployment of a catalog ends its description with this, and is found again by it."""
    return f"Served by crackgeo from `{source}`."


def deployments(site: MonitoredSite, served: forms.Served) -> list[Any]:
    uploaded = DeploymentEventTrigger(
        expect={"crackgeo.survey.uploaded"},
        match={"prefect.resource.id": resource_id(site.name)},
        parameters={"settle_minutes": 0},
    )
    scheduled: dict[str, Any] = {
        "parameters": {"settle_minutes": served.settle_minutes},
        "cron": site.settings.schedule,
        "triggers": [uploaded],
    }
    flows: list[tuple[Any, dict[str, Any]]] = [
        (forms.process_form, scheduled),
        (forms.backfill_form, {}),
    ]
    return [
        flow.to_deployment(
            deployment_name(site.name),
            description=f"{flow.description.splitlines()[0]}\n\n{description(served.source)}",
            entrypoint_type=EntrypointType.MODULE_PATH,
            **options,
        )
        for flow, options in flows
    ]


def is_served_from(source: Path, deployment: DeploymentResponse) -> bool:
    by_first_release = not deployment.work_pool_name and deployment.parameters.get("source") == str(
        source
    )
    return by_first_release or (deployment.description or "").endswith(description(source))


def clean_up(served: forms.Served) -> None:
    """End the runs that stopped with `serve`, and delete the deployments of sites that are gone."""
    with prefect.get_client(sync_client=True) as client:
        for deployment in client.read_deployments():
            if not is_served_from(served.source, deployment):
                continue
            runs = {
                "deployment_id": {"any_": [deployment.id]},
                "state": {"type": {"any_": UNFINISHED}},
            }
            for run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(runs)):
                stopped: Any = Cancelled(message="'crackgeo serve' was stopped. Nothing was lost.")
                client.set_flow_run_state(run.id, stopped, force=True)
            if deployment.name not in served.sites:
                client.delete_deployment(deployment.id)


def serve_sites(
    source: Path,
    output: Path | None,
    port: int,
    device: Device,
    scheduler: str | None,
    settle_minutes: float,
) -> None:
    sites = open_sites(source, output=output)
    served = forms.Served(
        sites={deployment_name(name): name for name in sites},
        source=source.resolve(),
        output=output and output.resolve(),
        device=device,
        scheduler=scheduler,
        settle_minutes=settle_minutes,
    )
    os.environ[forms.VARIABLE] = served.model_dump_json()
    with server(port) as api:
        clean_up(served)
        every = [one for site in sites.values() for one in deployments(site, served)]
        print(f"The Prefect UI is at {api.removesuffix('/api')}", file=sys.stderr)
        print(f"Serving {', '.join(sites)}. Stop with Ctrl+C.", file=sys.stderr)
        try:
            # A run takes every core, so the others wait their turn.
            prefect.serve(*every, limit=1, print_starting_message=False)
        finally:
            clean_up(served)
