"""The command line. Each command imports what it needs when it runs, so that --help stays quick."""

import sys
from io import TextIOWrapper
from typing import Annotated, cast

import typer

import streamattn
from streamattn.cli import commands, files, images, inspect, serving
from streamattn.mistakes import UserError, printable

app = typer.Typer(
    help="Learn MQTT sensor streams online, and report what is surprising or attended to.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    serving.demo,
    serving.serve,
    commands.watch,
    commands.streams,
    commands.teach,
    commands.attend,
    commands.release,
    commands.forget,
    commands.control,
    inspect.inspect,
    files.replay,
    files.publish,
    files.record,
    images.identify,
    images.learn_templates,
    serving.gateway,
    serving.worker,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"streamattn {streamattn.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # for names, in any locale
    try:
        app()
    except (UserError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"Can't use {error.filename}: {error.strerror}. Check the path and its permissions."
        sys.exit(f"streamattn: {printable(message)}")
