"""The tables that end a replay: its streams and its incidents."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo

from streamattn.events import Alert, Errors, Output, Rejected, Reply
from streamattn.mistakes import UserError, duration, printable
from streamattn.replay.notes import Notes
from streamattn.replay.writers import clock_time

_STREAMS_SHOWN = 20
_INCIDENTS_SHOWN = 40


@dataclass
class _Span:
    steps: int = 0
    first: float = 0
    last: float = 0
    incidents: int = 0


class Report:
    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self.notes = Notes()
        self.streams: dict[str, _Span] = defaultdict(_Span)
        self._latest: dict[str, tuple[Alert, float | None]] = {}  # by id: how it opened, and when it ended

    def take(self, outputs: Sequence[Output]) -> None:
        for output in outputs:
            match output:
                case Errors():
                    span = self.streams[output.stream]
                    span.first = span.first if span.steps else output.records[0].ts
                    span.steps, span.last = span.steps + len(output.records), output.records[-1].ts
                case Alert(state="resolved"):
                    if output.id in self._latest:
                        self._latest[output.id] = (self._latest[output.id][0], output.ts)
                case Alert():
                    self.streams[output.stream].incidents += 1
                    self._latest[output.id] = (output, None)
                    if len(self._latest) > _INCIDENTS_SHOWN:
                        del self._latest[next(iter(self._latest))]
                case Rejected(
                    reason="internal"
                ):  # The service carries on, but a replay with a hole misleads.
                    raise UserError(
                        f"streamattn failed on {output.subject}: {output.detail}. Please report it."
                    )
                case Rejected():
                    self.notes.count("Rejected", f"{output.subject}: {output.detail.removesuffix('.')}")
                case Reply(error=str(error)):
                    self.notes.count("Commands refused", f"{output.stream}: {error.removesuffix('.')}")

    def lines(self, warmup: Callable[[str], float]) -> Iterator[str]:
        shown = sorted(self.streams.items(), key=lambda pair: -pair[1].incidents)[:_STREAMS_SHOWN]
        rows = [self._stream_row(name, span, warmup(name)) for name, span in shown]
        yield from _aligned(("stream", "steps", "from", "to", "model", "incidents"), rows)
        if len(self.streams) > len(shown):
            yield f"And {len(self.streams) - len(shown):,} more streams."
        yield ""
        total = sum(span.incidents for span in self.streams.values())
        if not total:
            yield "No incidents."
            return
        incidents = sorted(self._latest.values(), key=lambda pair: pair[0].ts)
        rows = [self._incident_row(*incident) for incident in incidents]
        yield from _aligned(("opened", "lasted", "stream", "cause", "summary"), rows)
        if total > len(rows):
            yield f"These are {len(rows)} of {total:,} incidents. --alerts FILE.csv writes them all."

    def _stream_row(self, name: str, span: _Span, warmup: float) -> tuple[str, ...]:
        model = "ready" if warmup >= 1 else f"warming up, {int(100 * warmup)}%"
        return (
            name,
            f"{span.steps:,}",
            self._time(span.first),
            self._time(span.last),
            model,
            f"{span.incidents:,}",
        )

    def _incident_row(self, alert: Alert, end: float | None) -> tuple[str, ...]:
        lasted = "still open" if end is None else duration(max(0, end - alert.ts))
        lasted = "-" if alert.state == "notice" else lasted
        return self._time(alert.ts), lasted, alert.stream, alert.cause, alert.summary

    def _time(self, ts: float) -> str:
        moment = clock_time(ts, self._zone) if abs(ts) >= 1e8 else None  # Small times count from the start.
        return f"{moment:%Y-%m-%d %H:%M:%S}" if moment else f"{ts:,.10g} s"


def _aligned(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> Iterator[str]:
    table = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
