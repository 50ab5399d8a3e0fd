"""The command line: one thin file a verb. Each imports its heavy parts when it runs."""

import logging
import os
import sys

import typer

from nocicept.cli import (
    adapt,
    check,
    demo,
    evaluate,
    inject,
    models,
    publish,
    record,
    replay,
    run,
    train,
    tune,
)
from nocicept.contract import InputError

app = typer.Typer(
    help="Find failed robot sensors, actuators and links in MQTT telemetry.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for verb in (demo, check, record, train, tune, evaluate, inject, replay, publish, run, adapt):
    app.command(verb.__name__.rpartition(".")[2])(verb.command)
app.add_typer(models.app, name="models")


def main() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s: %(message)s")
    logging.getLogger("nocicept").setLevel(logging.INFO)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except BrokenPipeError:
        os._exit(1)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        mistake = isinstance(error, InputError | PermissionError | NotADirectoryError)
        sys.exit(2 if mistake else 1)
