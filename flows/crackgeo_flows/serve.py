"""Serve every site: a Prefect server with its UI, and a deployment and a backfill per site."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import prefect
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.types.entrypoint import EntrypointType

from crackgeo.catalog.sites import load_catalog
from crackgeo.errors import InputError
from crackgeo.workers import LOOPBACK, Device, console
from crackgeo_flows.site import backfill_site, process_site


def answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def server(port: int) -> Iterator[None]:
    """The user's own Prefect server if one is configured, else ours, on loopback."""
    if PREFECT_API_URL.value():
        yield
        return
    if answers(port):
        raise InputError(f"Port {port} is taken. Choose another --port, or set PREFECT_API_URL.")
    api = f"http://{LOOPBACK}:{port}/api"
    command = ["-m", "prefect", "server", "start", "--host", LOOPBACK, "--port", str(port)]
    environment = os.environ | {"PREFECT_API_URL": api}
    with subprocess.Popen(
        [sys.executable, *command], env=environment, stdout=subprocess.DEVNULL
    ) as process:
        try:
            while not answers(port):
                if process.poll() is not None:
                    raise InputError("Prefect's server did not start. Its reason is printed above.")
                time.sleep(0.3)
            console.print(f"The Prefect UI is at http://{LOOPBACK}:{port}")
            with temporary_settings({PREFECT_API_URL: api}):
                yield
        finally:
            process.terminate()


def serve_sites(
    source: Path, output: Path | None, port: int, device: Device, scheduler: str | None
) -> None:
    catalog = load_catalog(source)
    shared = {"source": str(source.resolve()), "output": output and str(output.resolve())}
    shared |= {"device": device, "scheduler": scheduler}
    with server(port):
        deployments = [
            flow.to_deployment(
                name=re.sub(r"[%&.]", "_", name),  # Prefect takes none of these in a name
                parameters={"site": name, **shared},
                cron=cron,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            for name, site in catalog.sites.items()
            for flow, cron in ((process_site, site.schedule), (backfill_site, None))
        ]
        console.print(f"Serving {', '.join(catalog.sites)}. Stop with Ctrl+C.")
        # A run takes every core, so the others wait their turn.
        prefect.serve(*deployments, limit=1, print_starting_message=False)  # type: ignore[arg-type]
