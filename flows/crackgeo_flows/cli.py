"""The command line. Heavy imports wait inside the commands, so that --help is quick."""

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


CATALOG = Path("data_catalog.yaml")
Source = Annotated[Path, typer.Argument(help="A catalog, or one site's folder of surveys.")]
Sites = Annotated[list[str] | None, typer.Option("--site", help="Only this site. Can be repeated.")]
Output = Annotated[Path | None, typer.Option(help="Default: the catalog's, else ./output.")]
FolderSurface = Annotated[Surface | None, typer.Option(help="For a folder. Default: pavement.")]
DeviceOption = Annotated[Device, typer.Option(help="auto takes a CUDA GPU if there is one.")]


@app.command()
def run(
    source: Source = CATALOG,
    site: Sites = None,
    output: Output = None,
    surface: FolderSurface = None,
    device: DeviceOption = Device.auto,
    scheduler: Annotated[str | None, typer.Option(help="A running Dask scheduler.")] = None,
) -> None:
    """Process new and changed surveys, and publish each site's GeoPackage."""
    from crackgeo.catalog.sites import load_catalog

    catalog = load_catalog(source, surface.value if surface else None)
    sites = catalog.chosen(site or [])
    from crackgeo_flows.site import process_site

    failed = False
    for name, settings in sites.items():
        folder = (output or catalog.output).resolve()
        state = process_site(name, settings, folder, device.value, scheduler, return_state=True)
        typer.echo(f"{name}: {state.message}", err=not state.is_completed())
        failed |= not state.is_completed()
    if failed:
        raise typer.Exit(1)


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
    model: Annotated[Path | None, typer.Option(help="A folder with your own weights.")] = None,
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
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "ERROR")
    try:
        app()
    except InputError as error:
        sys.exit(str(error))
    except OSError as error:
        if not error.filename:
            raise
        sys.exit(f"{error.filename}: {error.strerror}. Check the path and its permissions.")
