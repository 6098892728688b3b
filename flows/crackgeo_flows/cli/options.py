"""The arguments and options that commands share."""

import datetime as dt
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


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
FolderSurface = Annotated[
    Surface | None, typer.Option(help="For a folder. Default: as last run, else pavement.")
]
DeviceOption = Annotated[Device, typer.Option(help="auto takes a CUDA GPU if there is one.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a running Dask scheduler.")]
Day = Annotated[dt.datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Default: no limit.")]
Model = Annotated[Path | None, typer.Option(help="A folder from 'train', or an Ultralytics .pt.")]
Trust = Annotated[
    bool, typer.Option("--trust-model", help="Let a .pt with custom layers run its own code.")
]
