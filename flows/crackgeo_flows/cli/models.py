"""The commands that work on plain photos and on models."""

import math
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crackgeo.core.errors import InputError
from crackgeo_flows.cli.options import Device, DeviceOption, Model, Surface, Trust

if TYPE_CHECKING:
    from crackgeo.detect.runtime import Models


class Preset(StrEnum):
    fine_tune = "fine-tune"
    vcdh_paper = "vcdh-paper"
    lcfnet_paper = "lcfnet-paper"


Labels = Annotated[
    list[Path],
    typer.Argument(help="YOLO, VOC or mask folders, drawn lines, or a site's GeoPackage."),
]
Imagery = Annotated[Path | None, typer.Option(help="The raster that the lines were drawn over.")]


def chosen(surface: Surface, model: Path | None, trusted: bool, device: Device) -> "Models":
    from crackgeo.core.workers import local_gpus
    from crackgeo.detect.runtime import Models

    models = Models.find(surface.value, model, trusted)
    return replace(models, cuda=bool(local_gpus(device.value)), threads=0)


def detect(
    photos: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    output: Annotated[Path, typer.Option(help="The folder for the masks and detections.json.")],
    surface: Surface = Surface.pavement,
    min_score: Annotated[
        float | None, typer.Option(min=0.001, max=1, help="The lowest box score kept.")
    ] = None,
    model: Model = None,
    trust_model: Trust = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Find cracks in plain photos."""
    from crackgeo.detect.photos import detect_photos

    faults = detect_photos(photos, output, chosen(surface, model, trust_model, device), min_score)
    typer.echo(f"Masks and detections.json are in {output}")
    if faults:
        raise InputError("\n".join(map(str, faults)))


def train(
    labels: Labels,
    output: Annotated[Path, typer.Option(help="The folder for the weights.")],
    surface: Surface = Surface.pavement,
    imagery: Imagery = None,
    start: Annotated[
        Path | None, typer.Option(help="Your own weights or .pt. Default: the shipped weights.")
    ] = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Start at random.")] = False,
    preset: Annotated[Preset, typer.Option(help="The detector's recipe.")] = Preset.fine_tune,
    epochs: Annotated[int | None, typer.Option(min=1, help="Default: the preset's.")] = None,
    without: Annotated[
        list[str] | None, typer.Option(help="Leave out dual, lse, pdr, strips or isotropic.")
    ] = None,
    harmonics: Annotated[int | None, typer.Option(min=0, help="LCFConv's N.")] = None,
    minutes: Annotated[float | None, typer.Option(min=0, help="Pause after this long.")] = None,
    trust_model: Trust = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Train on your own labels. After a pause or a kill, the same command goes on."""
    from crackgeo.ml.datasets.reading import read_labels
    from crackgeo.ml.training.own import Request, train_own

    models = chosen(surface, start, trust_model, device)
    request = Request(
        surface.value, models, from_scratch, preset.value, epochs, tuple(without or ()), harmonics
    )
    examples = read_labels(labels, imagery, "reading")
    typer.echo(train_own(examples, output, request, math.inf if minutes is None else minutes))


def evaluate(
    labels: Labels,
    output: Annotated[Path | None, typer.Option(help="A folder for scores and plots.")] = None,
    surface: Surface = Surface.pavement,
    imagery: Imagery = None,
    history: Annotated[
        Path | None, typer.Option(help="Score this site's GeoPackage against labelled changes.")
    ] = None,
    tolerance_px: Annotated[
        float, typer.Option(min=0.1, help="How near a change must lie to its label.")
    ] = 6,
    model: Model = None,
    stress: Annotated[
        bool, typer.Option("--stress", help="Also under blur, haze, noise, shadow and a turn.")
    ] = False,
    pytorch: Annotated[
        bool, typer.Option("--pytorch", help="Run the float32 model, not its OpenVINO export.")
    ] = False,
    trust_model: Trust = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Score a model on labelled photos, or a site's history on labelled changes."""
    if history:
        from crackgeo.ml.evaluation.changes import report_changes

        typer.echo(report_changes(labels, history, tolerance_px, output))
        return
    from crackgeo.ml.datasets.reading import read_labels
    from crackgeo.ml.evaluation.conditions import CONDITIONS
    from crackgeo.ml.evaluation.photos import score_photos
    from crackgeo.ml.evaluation.report import write_report

    models = replace(chosen(surface, model, trust_model, device), exported=not pytorch)
    examples = read_labels(labels, imagery, "scoring")
    typer.echo(write_report(score_photos(examples, models, CONDITIONS if stress else ()), output))
