"""Plays files through the service's own core."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import tzinfo
from math import inf

from streamattn.events import Command, Event, Frames, Image, Output, Reply
from streamattn.interrupts import on_stop_signal
from streamattn.mistakes import UserError
from streamattn.pipeline.offline import Offline
from streamattn.replay.progress import compile_notice, progress
from streamattn.replay.report import Report
from streamattn.replay.sources import Source
from streamattn.replay.stopping import Stopping
from streamattn.replay.targets import Targets, draft_of
from streamattn.replay.writers import Sink, open_writer
from streamattn.settings import Settings


def replay(
    sources: Sequence[Source], settings: Settings, targets: Targets, zone: tzinfo
) -> tuple[list[str], list[str]]:
    """Returns the lines of the closing tables, and notes on what the core rejected."""
    report, plot = Report(zone), None
    sinks: list[Sink] = [report]
    if targets.plot:
        from streamattn.replay.plot import Plot

        plot = Plot()
    stopping = Stopping()
    with on_stop_signal(stopping.receive), ExitStack() as stack:
        # Unwound in reverse: the files are finished, the models saved, and only then older files replaced.
        out, alerts, picture = (
            path and stack.enter_context(draft_of(path))
            for path in (targets.out, targets.alerts, targets.plot)
        )
        stack.enter_context(compile_notice())
        core = stack.enter_context(Offline(settings, targets.state))
        stack.callback(stopping.too_late)
        for path in filter(None, (out, alerts)):
            sinks.append(stack.enter_context(open_writer(path, zone, alerts=path is alerts)))
        advance = stack.enter_context(progress("Replaying", sum(source.size for source in sources)))
        for event, outputs in play(sources, core, advance):
            stopping.check()
            if plot:
                plot.take(outputs, event if isinstance(event, Frames) else None)
            for sink in sinks:
                sink.take(outputs)
        if not report.streams:
            notes = [*report.notes.lines(), *(line for source in sources for line in source.notes.lines())]
            raise UserError(" ".join(["Nothing could be replayed.", *notes[:1]]))
        tables = list(report.lines(lambda name: _warmup(core, name)))
        if plot and picture:
            plot.save(picture, zone)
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
