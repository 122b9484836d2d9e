"""Plays files through the service's own core."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import tzinfo
from math import inf
from pathlib import Path
from typing import NamedTuple

from streamattn.events import Command, Event, Frames, Image, Output, Reply
from streamattn.mistakes import UserError, require_extra
from streamattn.pipeline.compiling import on_first_compile
from streamattn.pipeline.offline import Offline
from streamattn.replay.progress import progress
from streamattn.replay.report import Report
from streamattn.replay.sources import Source
from streamattn.replay.writers import Sink, check_format, open_writer
from streamattn.settings import Settings

_COMPILING = "Compiling the engine for this machine. This happens once."


class Targets(NamedTuple):
    out: Path | None = None
    alerts: Path | None = None
    plot: Path | None = None
    state: Path | None = None

    def check(self, inputs: Sequence[Path]) -> None:
        """Before the work, so that a slip of the finger costs neither time nor a file."""
        taken = {path.resolve() for path in inputs}
        for path in filter(None, (self.out, self.alerts, self.plot)):
            if path.resolve() in taken:
                raise UserError(f"{path} is named twice, and would be overwritten. Choose another name.")
            if not path.parent.is_dir():
                raise UserError(f"There is no folder {path.parent} for {path.name}. Make it first.")
            taken.add(path.resolve())
        for path in filter(None, (self.out, self.alerts)):
            check_format(path)
        if self.state and self.state.is_file():
            raise UserError(f"{self.state} is a file. Give --state the service's state folder, or a new one.")
        if self.plot:
            require_extra("plot", "--plot")
            if self.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
                raise UserError(
                    f"The name {self.plot} doesn't say what to draw. End it in .png, .svg or .pdf."
                )


def replay(
    sources: Sequence[Source], settings: Settings, targets: Targets, zone: tzinfo
) -> tuple[list[str], list[str]]:
    """Returns the lines of the closing tables, and notes on what the core rejected."""
    report, plot = Report(zone), None
    sinks: list[Sink] = [report]
    if targets.plot:
        from streamattn.replay.plot import Plot

        plot = Plot()
    with ExitStack() as stack:
        stack.enter_context(on_first_compile(lambda: print(_COMPILING, file=sys.stderr)))
        core = stack.enter_context(Offline(settings, targets.state))
        for path, alerts in ((targets.out, False), (targets.alerts, True)):
            if path:
                sinks.append(stack.enter_context(open_writer(path, zone, alerts=alerts)))
        advance = stack.enter_context(progress("Replaying", sum(source.size for source in sources)))
        for event, outputs in play(sources, core, advance):
            if plot:
                plot.take(outputs, event if isinstance(event, Frames) else None)
            for sink in sinks:
                sink.take(outputs)
        if not report.streams:
            notes = [*report.notes.lines(), *(line for source in sources for line in source.notes.lines())]
            raise UserError(" ".join(["Nothing could be replayed.", *notes[:1]]))
        tables = list(report.lines(lambda name: _warmup(core, name)))
    if plot and targets.plot:
        plot.save(targets.plot, zone)
    return tables, report.notes.lines()


def play(
    sources: Sequence[Source], core: Offline, advance: Callable[[int], None]
) -> Iterator[tuple[Event | Image | None, list[Output]]]:
    """Each event with its outputs. The passing of time is None."""
    ends = []
    for source in sources:
        end = -inf
        for batch in source.batches:
            if source.recorded and batch and (outputs := core.advance(batch[0].received)):
                yield None, outputs
            for event in batch:
                end = max(end, event.received)
                yield event, core.handle(event)
            advance(source.weight(batch))
        ends += [end] if end > -inf else []
    # Files may cover different periods, and the end of a file is not the silence of its sensors.
    yield None, core.advance(min(ends, default=-inf))


def _warmup(core: Offline, stream: str) -> float:
    replies = (output for output in core.handle(Command(stream, -inf, "status")) if isinstance(output, Reply))
    return float(next(replies).body.get("warmup", 1))
