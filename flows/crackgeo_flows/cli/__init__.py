"""The command line. Heavy imports wait inside the commands, so that --help is quick."""

import sys

import typer

from crackgeo.core.errors import InputError
from crackgeo_flows.cli.models import detect, evaluate, train
from crackgeo_flows.cli.sites import backfill, check, demo, run, serve

app = typer.Typer(
    help="Repeated drone surveys in, a GeoPackage of new and extended cracks out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo, check, run, backfill, serve, detect, train, evaluate):
    app.command()(command)


def main() -> None:
    try:
        app()
    except InputError as error:
        sys.exit(str(error))
    except OSError as error:
        if not error.filename:
            raise
        sys.exit(f"{error.filename}: {error.strerror}. Check the path and its permissions.")
