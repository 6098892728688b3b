"""The commands that work on sites."""

import logging
import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from crackgeo_flows.cli.options import (
    CATALOG,
    Day,
    Device,
    DeviceOption,
    FolderSurface,
    Model,
    Output,
    Scheduler,
    Sites,
    Source,
    Surface,
)


class Redo(StrEnum):
    comparison = "comparison"
    detection = "detection"
    everything = "everything"
    frame = "frame"


def run_sites(
    flow: str, source: Path, names: list[str], surface: Surface | None, **options: object
) -> None:
    """Run a flow for each site. One site's failure stops no other."""
    from crackgeo.api.site import open_sites

    sites = open_sites(source, names, surface=surface.value if surface else None)
    # A run's final state says all that Prefect would, and is printed below.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_SERVER_LOGGING_LEVEL", "ERROR")
    logging.getLogger("EventsWorker").setLevel(logging.ERROR)  # its chatter as it shuts down
    from crackgeo_flows.server import server

    failed = False
    with server():
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        from crackgeo_flows import site as flows

        options |= {"surface": surface and surface.value, "return_state": True}
        try:
            for name in sites:
                state = getattr(flows, flow)(name, source.resolve(), **options)
                typer.echo(f"{name}: {state.message}", err=not state.is_completed())
                failed |= not state.is_completed()
        except KeyboardInterrupt:
            typer.echo(f"{name}: Stopped. Run the same command to go on.", err=True)
            raise
        finally:
            for messenger in (EventsWorker, APILogWorker):  # while there is a server to hear them
                messenger.drain_all()
    if failed:
        raise typer.Exit(1)


def run(
    source: Source = CATALOG,
    site: Sites = None,
    output: Output = None,
    surface: FolderSurface = None,
    device: DeviceOption = Device.auto,
    scheduler: Scheduler = None,
) -> None:
    """Process new and changed surveys, and publish each site's GeoPackage."""
    run_sites(
        "process_site",
        source,
        site or [],
        surface,
        output=output,
        device=device.value,
        scheduler=scheduler,
    )


def backfill(
    site: Annotated[list[str], typer.Option(help="The site. Can be repeated.")],
    source: Source = CATALOG,
    redo: Annotated[Redo, typer.Option(help="From which step on.")] = Redo.detection,
    start: Day = None,
    end: Day = None,
    model: Model = None,
    preview: Annotated[bool, typer.Option("--preview", help="Only list the work.")] = False,
    trial: Annotated[
        bool, typer.Option("--trial", help="Say what would differ, and publish nothing.")
    ] = False,
    output: Output = None,
    surface: FolderSurface = None,
    device: DeviceOption = Device.auto,
    scheduler: Scheduler = None,
) -> None:
    """Redo a site's old surveys, such as with a new model. It takes effect whole or not at all."""
    work = {"redo": redo.value, "start": start and start.date(), "end": end and end.date()}
    where = {"output": output, "device": device.value, "scheduler": scheduler}
    how = {"model": model and model.resolve(), "preview": preview, "trial": trial}
    run_sites("backfill_site", source, site, surface, **work, **how, **where)


def serve(
    source: Source = CATALOG,
    output: Output = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="For the UI.")] = 4200,
    device: DeviceOption = Device.auto,
    scheduler: Scheduler = None,
    settle_minutes: Annotated[
        float, typer.Option(min=0, help="Scheduled runs leave alone a survey that is this fresh.")
    ] = 10,
) -> None:
    """Run the Prefect UI, with each site's schedule and backfill."""
    from crackgeo_flows.serve import serve_sites

    serve_sites(source, output, port, device.value, scheduler, settle_minutes)


def check(source: Source = CATALOG, site: Sites = None, output: Output = None) -> None:
    """Validate the catalog and the surveys without processing them."""
    from crackgeo.api.site import open_sites

    failed = False
    for name, opened in open_sites(source, site or [], output=output).items():
        findings = opened.check()
        typer.echo(f"{name} ({opened.surface})")
        for finding in findings:
            typer.echo(f"  {finding}")
            failed |= not finding.ok
    if failed:
        raise typer.Exit(1)


def demo(folder: Annotated[Path, typer.Argument(help="Where to put it.")] = Path("demo")) -> None:
    """Simulate three flights over a cracking road, and run the real pipeline on them."""
    from crackgeo.api.site_demo import describe_demo_results, write_demo_site

    run(write_demo_site(folder))
    typer.echo(describe_demo_results(folder))
