"""The command line. Heavy imports wait inside the commands, so that --help is quick."""

import datetime as dt
import logging
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from crackgeo.errors import InputError

app = typer.Typer(
    help="Repeated drone surveys in, a GeoPackage of new and extended cracks out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


class Surface(StrEnum):
    pavement = "pavement"
    slope = "slope"


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


class Redo(StrEnum):
    comparison = "comparison"
    detection = "detection"
    everything = "everything"


CATALOG = Path("data_catalog.yaml")
Source = Annotated[Path, typer.Argument(help="A catalog, or one site's folder of surveys.")]
Sites = Annotated[list[str] | None, typer.Option("--site", help="Only this site. Can be repeated.")]
Output = Annotated[Path | None, typer.Option(help="Default: the catalog's, else ./output.")]
FolderSurface = Annotated[Surface | None, typer.Option(help="For a folder. Default: pavement.")]
DeviceOption = Annotated[Device, typer.Option(help="auto takes a CUDA GPU if there is one.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a running Dask scheduler.")]
Day = Annotated[dt.datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Default: no limit.")]
Model = Annotated[Path | None, typer.Option(help="A folder with your own weights.")]


def run_sites(
    flow: str, source: Path, names: list[str], surface: Surface | None, **options: object
) -> None:
    """Run a flow for each site. One site's failure stops no other."""
    from crackgeo.catalog.sites import load_catalog

    sites = load_catalog(source, surface.value if surface else None).chosen(names)
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "ERROR")
    logging.getLogger("EventsWorker").setLevel(logging.ERROR)  # Prefect's chatter as it shuts down
    from crackgeo_flows import site as flows

    failed = False
    for name in sites:
        state = getattr(flows, flow)(
            name, source.resolve(), surface=surface and surface.value, return_state=True, **options
        )
        typer.echo(f"{name}: {state.message}", err=not state.is_completed())
        failed |= not state.is_completed()
    if failed:
        raise typer.Exit(1)


@app.command()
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


@app.command()
def backfill(
    site: Annotated[list[str], typer.Option(help="The site. Can be repeated.")],
    source: Source = CATALOG,
    redo: Annotated[Redo, typer.Option(help="From which step on.")] = Redo.detection,
    start: Day = None,
    end: Day = None,
    model: Model = None,
    preview: Annotated[bool, typer.Option("--preview", help="Only list the work.")] = False,
    output: Output = None,
    surface: FolderSurface = None,
    device: DeviceOption = Device.auto,
    scheduler: Scheduler = None,
) -> None:
    """Redo a site's old surveys, such as with a new model."""
    work = {"redo": redo.value, "start": start and start.date(), "end": end and end.date()}
    where = {"output": output, "device": device.value, "scheduler": scheduler}
    model = model and model.resolve()
    run_sites("backfill_site", source, site, surface, model=model, preview=preview, **work, **where)


@app.command()
def serve(
    source: Source = CATALOG,
    output: Output = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="For the UI.")] = 4200,
    device: DeviceOption = Device.auto,
    scheduler: Scheduler = None,
) -> None:
    """Run the Prefect UI, with each site's schedule and backfill."""
    from crackgeo_flows.serve import serve_sites

    serve_sites(source, output, port, device.value, scheduler)


@app.command()
def check(source: Source = CATALOG, site: Sites = None, output: Output = None) -> None:
    """Validate the catalog and the surveys without processing them."""
    from crackgeo.catalog.sites import load_catalog

    catalog = load_catalog(source)
    from crackgeo.site.checks import check_settings, check_surveys
    from crackgeo.site.store import Store

    failed = False
    for name, settings in catalog.chosen(site or []).items():
        typer.echo(f"{name} ({settings.surface})")
        try:
            check_settings(settings, Store((output or catalog.output).resolve(), name))
            findings = list(check_surveys(settings))
        except InputError as error:
            findings = [("site", str(error), False)]
        for subject, finding, fit in findings:
            typer.echo(f"  {'ok  ' if fit else 'FAIL'} {subject}: {finding}")
            failed |= not fit
    if failed:
        raise typer.Exit(1)


@app.command()
def detect(
    photos: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    output: Annotated[Path, typer.Option(help="The folder for the masks and detections.json.")],
    surface: Surface = Surface.pavement,
    min_score: Annotated[
        float | None, typer.Option(min=0.001, max=1, help="The lowest box score kept.")
    ] = None,
    model: Model = None,
    device: DeviceOption = Device.auto,
) -> None:
    """Find cracks in plain photos."""
    from dataclasses import replace

    from crackgeo.detect.photos import detect_photos
    from crackgeo.detect.runtime import Models
    from crackgeo.workers import local_gpus

    models = replace(
        Models.find(surface.value, model), cuda=bool(local_gpus(device.value)), threads=0
    )
    faults = detect_photos(photos, output, models, min_score)
    typer.echo(f"Masks and detections.json are in {output}")
    if faults:
        raise InputError("\n".join(map(str, faults)))


@app.command()
def demo(folder: Annotated[Path, typer.Argument(help="Where to put it.")] = Path("demo")) -> None:
    """Simulate three flights over a cracking road, and run the real pipeline on them."""
    from crackgeo.simulate import demo as simulated

    road = simulated.road()
    run(simulated.write_site(folder, road))
    typer.echo(simulated.report(road, folder))


def main() -> None:
    try:
        app()
    except InputError as error:
        sys.exit(str(error))
    except OSError as error:
        if not error.filename:
            raise
        sys.exit(f"{error.filename}: {error.strerror}. Check the path and its permissions.")
