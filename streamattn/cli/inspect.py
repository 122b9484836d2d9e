"""`streamattn inspect`: what the service would make of live topics."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from streamattn.cli import options
from streamattn.events import Command, Frames, Image, Readings, Rejected, Skipped
from streamattn.mistakes import printable
from streamattn.replay.notes import counted

if TYPE_CHECKING:
    from streamattn.settings import Settings
    from streamattn.wire import Decoded

_COLOURS = {"read": "green", "reject": "red", "missing": "yellow"}
_LINES_KEPT = 200_000


def inspect(
    filters: Annotated[list[str], typer.Argument(metavar="FILTER...", help="Topic filters, such as '#'.")],
    seconds: options.Seconds = None,
    broker: options.Broker = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Show what would be read from live topics, what would be skipped, and why.

    Nothing is published or learned. Each finding is printed once, and Ctrl-C ends with a summary.
    """
    import asyncio

    from streamattn.settings import load_settings
    from streamattn.wire.topics import check_filter

    for topic_filter in filters:
        check_filter(topic_filter)
    settings = load_settings(config, broker=broker, prefix=prefix)
    report = _Report(settings)
    with suppress(KeyboardInterrupt):
        asyncio.run(_listen(settings, filters, seconds, report))
    for line in report.summary():
        typer.echo(printable(line))


async def _listen(settings: "Settings", filters: list[str], seconds: float | None, report: "_Report") -> None:
    from streamattn.replay.record import listen

    async with listen(settings, filters, seconds) as messages:
        typer.echo(printable(f"Listening to {', '.join(filters)}. Ctrl-C stops."), err=True)
        async for message in messages:
            report.add(message.topic.value, message.payload, retained=message.retain)


class _Finding(NamedTuple):
    verdict: str
    subject: str
    kind: str  # With the two above, it says whether this is news.
    detail: str


def _describe(result: "Decoded") -> _Finding:
    match result:
        case Readings(stream=stream, items=items, hints=hints):
            value = items[-1].value
            kind = (hints and hints.kind) or ("state" if isinstance(value, str) else "number")
            return _Finding(
                "read", stream, kind, f"{kind} {value if isinstance(value, str) else f'{value:.12g}'}"
            )
        case Frames(stream=stream, items=frames):
            return _Finding("read", stream, "frame", f"frame of {len(frames[-1].active)} active bits")
        case Image(stream=stream, data=data):
            return _Finding(
                "read", stream, "image", f"image of {len(data):,} bytes, if there are --templates"
            )
        case Command(stream=stream, op=op, error=None):
            return _Finding("obey", stream, op, op)
        case Command(stream=stream, error=str(error)):
            return _Finding("reject", stream, error, error)
        case Skipped(field=field, reason=reason, detail=detail):
            verdict = {"gap": "gap", "missing_field": "missing"}.get(reason, "skip")
            return _Finding(verdict, field or "(message)", reason, detail)
        case Rejected(reason=reason, detail=detail):
            return _Finding("reject", "(message)", reason, f"{reason}: {detail}")
    raise AssertionError(f"a message never decodes to {result}")


class _Report:
    """Prints what is new in each message, under its topic, and keeps the totals."""

    def __init__(self, settings: "Settings") -> None:
        from streamattn.wire import Decoder
        from streamattn.wire.rules import Rule

        self._decoder = Decoder(settings.prefix, settings.rules)
        self._unmatched = [(number, Rule(table, number)) for number, table in enumerate(settings.rules, 1)]
        self._messages = 0
        self._counts: Counter[tuple[str, ...]] = Counter()  # by verdict, subject, kind and topic
        self._missing: dict[tuple[str, ...], str] = {}

    def add(self, topic: str, payload: bytes, *, retained: bool) -> None:
        self._messages += 1
        self._unmatched = [(number, rule) for number, rule in self._unmatched if not rule.topics.match(topic)]
        news = []
        for finding in map(_describe, self._decoder.decode(topic, payload, time.time())):
            key = (*finding[:3], topic)
            if key not in self._counts:
                if len(self._counts) == _LINES_KEPT:
                    continue
                news.append(finding)
            self._counts[key] += 1
            if finding.verdict == "missing":
                self._missing[key] = finding.detail
        if news:
            note = (
                "  (retained: the service skips it, and reads it so when it is sent live)" if retained else ""
            )
            typer.echo(typer.style(printable(topic), bold=True) + note)
            _print_findings(news)

    def summary(self) -> Iterator[str]:
        if not self._messages:
            yield "No message arrived. Check the filter: 'a/#' covers all below a, and 'a/+' one level."
            return
        streams = {key[1] for key in self._counts if key[0] == "read"}
        rejected = sum(count for key, count in self._counts.items() if key[0] == "reject")
        yield ""
        yield f"{counted(self._messages, 'message')}, {counted(len(streams), 'stream')}, {rejected} rejected."
        if len(self._counts) == _LINES_KEPT:
            yield f"Only the first {_LINES_KEPT:,} findings were kept. Use a narrower filter."
        for key, detail in self._missing.items():
            yield f"{key[-1]}: {counted(self._counts[key], 'message')}, {detail}"
        for number, rule in self._unmatched:
            yield f"Rule {number} matched none of these topics: {', '.join(rule.table.topic)}"


def _print_findings(findings: list[_Finding]) -> None:
    """A line for each, except that fields skipped for one reason share theirs."""
    skipped: dict[str, list[str]] = {}
    for verdict, subject, _, detail in findings:
        if verdict == "skip":
            skipped.setdefault(detail, []).append(subject)
        else:
            _print_line(verdict, detail if verdict == "missing" else f"{subject}: {detail}")
    for detail, subjects in skipped.items():
        _print_line("skip", f"{', '.join(subjects)}: {detail}")


def _print_line(verdict: str, text: str) -> None:
    typer.echo(f"  {typer.style(f'{verdict:8}', fg=_COLOURS.get(verdict))}{printable(text)}")
