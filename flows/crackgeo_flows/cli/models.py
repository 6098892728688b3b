"""The commands that work on plain photos and on models."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from crackgeo import InputError
from crackgeo_flows.cli.options import Device, DeviceOption, Model, Surface, Trust


class Preset(StrEnum):
    fine_tune = "fine-tune"
    vcdh_paper = "vcdh-paper"
    lcfnet_paper = "lcfnet-paper"


class ModelFormat(StrEnum):
    onnx = "onnx"
    openvino = "openvino"


Labels = Annotated[
    list[Path],
    typer.Argument(help="YOLO, VOC or mask folders, drawn lines, or a site's GeoPackage."),
]
Imagery = Annotated[Path | None, typer.Option(help="The raster that the lines were drawn over.")]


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
    from crackgeo.api import models as api

    faults = api.detect_photos(
        photos,
        output,
        surface=surface.value,
        min_score=min_score,
        model=model,
        trust_model=trust_model,
        device=device.value,
    )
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
    forget: Annotated[
        bool,
        typer.Option("--forget", help="Train every layer, and lose what the labels leave out."),
    ] = False,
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
    from crackgeo.api import models as api

    result = api.train(
        labels,
        output,
        surface=surface.value,
        imagery=imagery,
        start=start,
        from_scratch=from_scratch,
        forget=forget,
        preset=preset.value,
        epochs=epochs,
        without=without or (),
        harmonics=harmonics,
        minutes=minutes,
        trust_model=trust_model,
        device=device.value,
    )
    typer.echo(result)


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
    levels: Annotated[
        int, typer.Option(min=1, help="Apply --stress at this many strengths, for curves.")
    ] = 1,
    grad_cam: Annotated[
        int, typer.Option(min=0, help="Draw Grad-CAM pictures of this many photos.")
    ] = 0,
    pytorch: Annotated[
        bool, typer.Option("--pytorch", help="Run the float32 model, not its OpenVINO export.")
    ] = False,
    trust_model: Trust = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Score a model on labelled photos, or a site's history on labelled changes."""
    from crackgeo.api import models as api

    if history:
        typer.echo(api.evaluate_history(labels, history, output, tolerance_px=tolerance_px))
        return
    result = api.evaluate(
        labels,
        output,
        surface=surface.value,
        imagery=imagery,
        model=model,
        stress=stress,
        levels=levels,
        grad_cam=grad_cam,
        pytorch=pytorch,
        trust_model=trust_model,
        device=device.value,
    )
    typer.echo(result)
    if output:
        typer.echo(f"scores.json and plots are in {output}")


def export_model(
    model: Annotated[
        Path, typer.Argument(help="Your own model, or a shipped one: tracer, vcdh or lcfnet.")
    ],
    format: Annotated[ModelFormat, typer.Option(help="The format to write.")] = ModelFormat.onnx,
    output: Annotated[Path, typer.Option(help="The folder for the files.")] = Path("exported"),
    trust_model: Trust = False,
) -> None:
    """Write a network as ONNX or OpenVINO, to run on a drone or an edge computer."""
    from crackgeo.api import models as api

    for path in api.export_model(model, output, format=format.value, trust_model=trust_model):
        typer.echo(f"Wrote {path}, and {path.stem}.json beside it.")
