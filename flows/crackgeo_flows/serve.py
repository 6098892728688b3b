"""Serve every site: a scheduled run that an upload also starts, and a backfill."""

import re
from pathlib import Path
from typing import Any

import prefect
from prefect.events import DeploymentEventTrigger
from prefect.types.entrypoint import EntrypointType

from crackgeo.catalog.sites import Site, load_catalog
from crackgeo.core.progress import console
from crackgeo.core.workers import Device
from crackgeo_flows.announce import resource_id
from crackgeo_flows.server import server
from crackgeo_flows.site import backfill_site, process_site


def deployments(
    name: str, site: Site, shared: dict[str, object], settle_minutes: float
) -> list[Any]:
    common: dict[str, Any] = {
        "name": re.sub(r"[%&.]", lambda odd: f"_{ord(odd[0]):x}", name),  # Prefect refuses these
        "entrypoint_type": EntrypointType.MODULE_PATH,
    }
    uploaded = DeploymentEventTrigger(
        expect={"crackgeo.survey.uploaded"},
        match={"prefect.resource.id": resource_id(name)},
        parameters={"settle_minutes": 0},
    )
    parameters = {"site": name, **shared}
    return [
        process_site.to_deployment(
            parameters=parameters | {"settle_minutes": settle_minutes},
            cron=site.schedule,
            triggers=[uploaded],
            **common,
        ),
        backfill_site.to_deployment(parameters=parameters, **common),
    ]


def serve_sites(
    source: Path,
    output: Path | None,
    port: int,
    device: Device,
    scheduler: str | None,
    settle_minutes: float,
) -> None:
    catalog = load_catalog(source)
    shared: dict[str, object] = {
        "source": str(source.resolve()),
        "output": output and str(output.resolve()),
    }
    shared |= {"device": device, "scheduler": scheduler}
    with server(port) as api:
        served = [
            d
            for name, site in catalog.sites.items()
            for d in deployments(name, site, shared, settle_minutes)
        ]
        console.print(f"The Prefect UI is at {api.removesuffix('/api')}")
        console.print(f"Serving {', '.join(catalog.sites)}. Stop with Ctrl+C.")
        # A run takes every core, so the others wait their turn.
        prefect.serve(*served, limit=1, print_starting_message=False)
