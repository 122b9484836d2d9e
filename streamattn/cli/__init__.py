"""The command line. Each command imports what it needs when it runs, so that --help stays quick."""

import sys
from io import TextIOWrapper
from typing import cast

import typer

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


def main() -> None:
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # for names, in any locale
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"streamattn: {printable(str(error))}")
