"""The command line. Heavy imports wait inside the commands, so that --help is quick."""

import errno
import sys
from typing import Annotated

import typer

import crackgeo
from crackgeo_flows.cli.models import detect, evaluate, export_model, train
from crackgeo_flows.cli.sites import backfill, check, demo, run, serve

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (demo, check, run, backfill, serve, detect, train, evaluate, export_model):
    app.command()(command)


def print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"crackgeo {crackgeo.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Repeated drone surveys in, a GeoPackage of new and extended cracks out."""


def main() -> None:
    try:
        app()
    except crackgeo.InputError as error:
        sys.exit(str(error))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            sys.exit("The disk is full. Free some space, and run again.")
        if not error.filename:
            raise
        sys.exit(f"{error.filename}: {error.strerror}. Check the path and its permissions.")
