"""Commands that read and write files: replay, publish and record."""

import gc
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Option

from streamattn.cli.options import Broker, Config, Prefix, Seconds, Templates
from streamattn.mistakes import UserError, printable
from streamattn.replay.notes import counted
from streamattn.replay.targets import Targets

if TYPE_CHECKING:
    from streamattn.replay.options import Options
    from streamattn.replay.sources import Source
    from streamattn.settings import Settings


def _flag(metavar: str, purpose: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=purpose, show_default=False)


Files = Annotated[
    list[Path],
    Argument(
        metavar="FILE...", readable=False, help="CSV, JSON Lines, .npy, a recording or a folder of images."
    ),
]
Stream = Annotated[str | None, _flag("NAME", "Names a single stream, or goes before the names of several.")]
Columns = Annotated[
    list[str] | None,
    _flag("NAME[=STREAM]", "Read only this column or key, as this stream. May be repeated.", "--column"),
]
Keys = Annotated[
    list[str] | None, _flag("COLUMN", "A column that tells sensors apart. May be repeated.", "--key")
]
TimeColumn = Annotated[str | None, _flag("COLUMN", "The column of times.")]
Timezone = Annotated[
    str | None, _flag("ZONE", "Of times that give none, as in Europe/Berlin.  [default: UTC]")
]
Dates = Annotated[
    Literal["day-first", "month-first", "year-first"] | None,
    Option(help="How to read 01/02/03, if in doubt."),
]
Decimal = Annotated[Literal["point", "comma"] | None, Option(help="The decimal mark of 1.234, if in doubt.")]
Separator = Annotated[str | None, _flag("CHARACTER", "Between cells; `tab` is a tab.")]
Encoding = Annotated[str | None, _flag("NAME", "If not UTF-8, UTF-16 or cp1252.")]


def replay(
    context: Context,
    files: Files,
    out: Annotated[Path | None, _flag("FILE", "Write each errors record to a .jsonl or .csv file.")] = None,
    alerts: Annotated[Path | None, _flag("FILE", "Write each alert to a .jsonl or .csv file.")] = None,
    plot: Annotated[Path | None, _flag("FILE", "Draw the streams and their alerts in a .png file.")] = None,
    state: Annotated[Path | None, _flag("DIR", "Pre-train the service that has this state folder.")] = None,
    stream: Stream = None,
    columns: Columns = None,
    keys: Keys = None,
    time_column: TimeColumn = None,
    timezone: Timezone = None,
    dates: Dates = None,
    decimal: Decimal = None,
    separator: Separator = None,
    encoding: Encoding = None,
    templates: Templates = None,
    prefix: Prefix = None,
    config: Config = None,
) -> None:
    """Run files through the service's core, with no broker, and list the incidents."""
    from streamattn.replay import run
    from streamattn.settings import load_settings

    settings, options = load_settings(config, templates=templates, prefix=prefix), _options(context)
    targets = Targets(out, alerts, plot, state)
    targets.check(files)
    sources = _read(files, options, settings)
    tables, notes = run.replay(sources, settings, targets, options.timezone)
    _tell([*_notes(sources), *notes])
    print("\n".join(tables))
    if state:
        print(f"\nThe models are saved. To use them: streamattn serve --state {printable(str(state))}")


def publish(
    context: Context,
    files: Files,
    stream: Stream = None,
    rate: Annotated[
        float | None, _flag("PER_SECOND", "Messages a second.  [default: as fast as answered]")
    ] = None,
    columns: Columns = None,
    keys: Keys = None,
    time_column: TimeColumn = None,
    timezone: Timezone = None,
    dates: Dates = None,
    decimal: Decimal = None,
    separator: Separator = None,
    encoding: Encoding = None,
    broker: Broker = None,
    prefix: Prefix = None,
    config: Config = None,
) -> None:
    """Send files to a running service, a row a message."""
    import asyncio

    from streamattn.replay.publish import publish_sources
    from streamattn.settings import load_settings

    if rate is not None and not rate > 0:
        raise UserError("--rate must be above 0. Leave it out to send as fast as the service answers.")
    settings = load_settings(config, broker=broker, prefix=prefix)
    sources = _read(files, _options(context), settings)
    try:
        summary = asyncio.run(publish_sources(sources, settings, rate))
    finally:
        _tell(_notes(sources))
    print(printable(summary))


def record(
    filters: Annotated[list[str], Argument(metavar="FILTER...", help="Topics, as in 'plant/#'.")],
    out: Annotated[Path, _flag("FILE", "The recording to make, as in today.jsonl.")],
    seconds: Seconds = None,
    broker: Broker = None,
    prefix: Prefix = None,
    config: Config = None,
) -> None:
    """Save live messages and the service's commands, for replay."""
    import asyncio

    from streamattn.replay.record import Recorder
    from streamattn.settings import load_settings

    recorder = Recorder(filters, out, load_settings(config, broker=broker, prefix=prefix))
    with suppress(KeyboardInterrupt):
        asyncio.run(recorder.record(seconds, lambda: _tell([f"Recording to {out}. Ctrl-C stops."])))
    print(printable(f"Recorded {counted(recorder.messages, 'message')} in {out}."))


def _options(context: Context) -> "Options":
    from streamattn.replay.options import Options

    return Options.from_flags(context.params)


def _read(files: list[Path], options: "Options", settings: "Settings") -> list["Source"]:
    from streamattn.replay.progress import progress
    from streamattn.replay.sources import read_sources

    # Rows make many short-lived lists and no cycles. Collecting as usual takes a third of the time.
    gc.set_threshold(200_000)
    with progress("Reading"):
        return read_sources(files, options, settings)


def _notes(sources: list["Source"]) -> list[str]:
    return [f"{source.path.name}: {line}" for source in sources for line in source.notes.lines()]


def _tell(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)
