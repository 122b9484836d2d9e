"""Streams in the terminal, for `watch`, `streams` and the demo. All outside text is shown as plain Text."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from streamattn.client import Client, Heard
from streamattn.mistakes import duration, printable
from streamattn.settings import Settings

SURPRISED, ATTENDED = "bright_red", "bright_cyan"
_ALERT_STYLES = {"open": "bold red", "resolved": "green", "notice": "cyan"}
_STRIP_WIDTH = 16
_LEVELS = "▁▂▃▄▅▆▇█"


@dataclass
class _Row:
    cells: dict[str, Any]
    surprises: deque[float] = field(default_factory=lambda: deque(maxlen=_STRIP_WIDTH))


class Board:
    """The latest of each stream, and the latest alerts."""

    def __init__(self, rows: int, alerts: int) -> None:
        self.rows: dict[str, _Row] = {}
        self._limit = rows
        self._alerts: deque[Text] = deque(maxlen=alerts)

    def update(self, heard: Heard) -> None:
        if heard.kind == "alerts":
            self._alerts.append(line(heard))
        elif heard.kind == "errors" and _is_drawable(heard.body):
            row = self.rows.setdefault(heard.stream, _Row(heard.body))
            row.cells = heard.body
            row.surprises.append(heard.body["surprise"])

    def render(self) -> RenderableType:
        table = _table("stream", "error cells", "surprise", "", "value", "expected", "score")
        # When they don't all fit, the most surprised streams get the room.
        shown = sorted(self.rows, key=lambda name: -sum(self.rows[name].surprises))[: self._limit]
        for name in sorted(shown):
            cells = self.rows[name].cells
            trend = "".join(_LEVELS[min(7, int(surprise * 8))] for surprise in self.rows[name].surprises)
            numbers = [_show(cells.get(key)) for key in ("value", "expected")]
            numbers.append(Text(f"{cells['score']:.2f}" if "score" in cells else ""))
            table.add_row(_show(name), _strip(cells), trend, f"{cells['surprise']:.2f}", *numbers)
        if len(self.rows) != len(shown) or not shown:
            table.caption = f"and {len(self.rows) - len(shown)} more" if shown else "Waiting for data."
        return Group(table, *self._alerts)


def line(heard: Heard) -> Text:
    body = heard.body
    start = f"{_clock(body['ts'])} {heard.stream}"
    if heard.kind == "alerts":
        text = f"{start} {body['state'].upper()} {body['cause']}: {body['summary']}"
        return Text(printable(text), _ALERT_STYLES.get(body["state"], ""))
    reading = "".join(f" {key}={_show(body[key])}" for key in ("value", "expected") if key in body)
    reading += f" score={body['score']:.2f}" if "score" in body else ""
    attended = f" attended={body['attended']}" if body["attended"] else ""
    return Text(
        printable(f"{start} surprise={body['surprise']:.2f}{reading} errors={body['active']}{attended}")
    )


def stream_table(described: list[dict[str, Any]]) -> Table:
    table = _table("stream", "kind", "steps", "warm-up", "surprise", "score", "attending", "incidents")
    for stream in described:
        left = stream["warmup_seconds_left"]
        warmup = f"{stream['warmup']:.0%}" + (f", {duration(left)} left" if left else "")
        flags = [flag for flag, on in (("muted", stream["muted"]), ("frozen", not stream["learning"])) if on]
        cells = [
            stream["stream"],
            stream["kind"],
            stream["steps"],
            "ready" if stream["warmup"] >= 1 else warmup,
        ]
        cells += [f"{stream['surprise']:.2f}", f"{stream['score']:.2f}", ", ".join(stream["attending"])]
        table.add_row(
            *map(_show, cells), ", ".join([alert["cause"] for alert in stream["incidents"]] + flags)
        )
    table.caption = None if described else "No streams yet."
    return table


@asynccontextmanager
async def redrawn(console: Console, render: Callable[[], RenderableType]) -> AsyncIterator[None]:
    """Keep a terminal showing `render()`. Drawing stays on the loop, so it never sees a half-made update."""

    async def draw() -> None:
        with Live(console=console, auto_refresh=False) as live:
            while True:
                live.update(render(), refresh=True)
                await asyncio.sleep(0.08)

    task = asyncio.create_task(draw()) if console.is_terminal else None
    try:
        yield
    finally:
        if task:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


async def watch(settings: Settings, stream: str, seconds: float | None) -> None:
    console = Console()
    board = Board(rows=max(3, console.height - 12), alerts=5)
    with suppress(TimeoutError):
        async with (
            Client(settings) as client,
            client.listen(stream=stream) as outputs,
            redrawn(console, board.render),
            asyncio.timeout(seconds),
        ):
            async for heard in outputs:
                with suppress(KeyError, TypeError, ValueError):  # Anyone may publish on these topics.
                    text = line(heard)
                    if console.is_terminal:
                        board.update(heard)
                    else:
                        print(text.plain, flush=True)


def _is_drawable(cells: dict[str, Any]) -> bool:
    size, columns = cells["size"], [*cells["active"], *cells["attended"]]
    inside = type(size) is int and all(type(column) is int and 0 <= column < size for column in columns)
    return inside and bool(0 <= cells["surprise"] <= 1)


def _strip(cells: dict[str, Any]) -> Text:
    marks = [("·", "dim")] * _STRIP_WIDTH
    for key, style in (("active", SURPRISED), ("attended", ATTENDED)):
        for column in cells[key]:
            marks[column * _STRIP_WIDTH // cells["size"]] = ("█", style)
    return Text.assemble(*marks)


def _table(*headings: str) -> Table:
    table = Table(*headings, box=None, pad_edge=False, header_style="bold", caption_justify="left")
    table.columns[0].overflow = "fold"
    return table


def _show(value: object) -> Text:
    return Text(
        "" if value is None else f"{value:.6g}" if isinstance(value, float) else printable(str(value))
    )


def _clock(ts: float) -> str:
    try:
        return time.strftime("%H:%M:%S", time.localtime(ts))
    except (OverflowError, OSError):
        return f"{ts:g}"
