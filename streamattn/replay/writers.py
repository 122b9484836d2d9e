"""Errors records and alerts, as JSON Lines or CSV."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import IO, Any, Protocol

import msgspec

from streamattn.events import Alert, ErrorCells, Errors, Found, Objects, Output

_encoder = msgspec.json.Encoder()
_ERRORS = (
    "stream",
    "time",
    "ts",
    "seq",
    "value",
    "expected",
    "score",
    "surprise",
    "size",
    "active",
    "attended",
)
_ALERTS = ("stream", "time", "ts", "id", "state", "cause", "value", "expected", "summary")


class Sink(Protocol):
    def take(self, outputs: Sequence[Output]) -> None:
        """What one event gave."""


@contextmanager
def open_writer(path: Path, zone: tzinfo, *, alerts: bool) -> Iterator[Sink]:
    if path.suffix.lower() == ".csv":
        with path.open("w", encoding="utf-8", newline="") as text:
            yield _Csv(text, zone, alerts)
    else:
        with path.open("wb") as file:
            yield _JsonLines(file, alerts)


def clock_time(ts: float, zone: tzinfo = UTC) -> datetime | None:
    """None where a sender's `ts` is outside the calendar."""
    try:
        return datetime.fromtimestamp(ts, zone)
    except (ValueError, OverflowError, OSError):
        return None


def _errors(outputs: Sequence[Output]) -> Iterator[tuple[Errors, list[Found] | None]]:
    """Each errors message, with the objects that were found if it comes from an image."""
    seen = {output.stream: output.objects for output in outputs if isinstance(output, Objects)}
    return ((output, seen.get(output.stream)) for output in outputs if isinstance(output, Errors))


class _JsonLines:
    def __init__(self, file: IO[bytes], alerts: bool) -> None:
        self._file, self._alerts = file, alerts

    def take(self, outputs: Sequence[Output]) -> None:
        if self._alerts:
            self._file.write(_encoder.encode_lines(output for output in outputs if isinstance(output, Alert)))
            return
        for errors, objects in _errors(outputs):
            added = {"stream": errors.stream} | ({} if objects is None else {"objects": objects})
            # Quotes inside a string are escaped, so this text occurs only where a record begins.
            opening = _encoder.encode(added)[:-1] + b',"active"'
            self._file.write(_encoder.encode_lines(errors.records).replace(b'{"active"', opening))


class _Csv:
    def __init__(self, text: IO[str], zone: tzinfo, alerts: bool) -> None:
        self._writer, self._zone, self._alerts = csv.writer(text), zone, alerts
        self._writer.writerow(_ALERTS if alerts else (*_ERRORS, "objects"))

    def take(self, outputs: Sequence[Output]) -> None:
        if self._alerts:
            self._writer.writerows(self._alert_row(output) for output in outputs if isinstance(output, Alert))
            return
        for errors, objects in _errors(outputs):
            stream, names = (
                _as_text(errors.stream),
                _as_text(", ".join(found.name for found in objects or ())),
            )
            self._writer.writerows((stream, *self._record_row(cells), names) for cells in errors.records)

    def _alert_row(self, alert: Alert) -> list[Any]:
        time = self._time(alert.ts)
        return [time if name == "time" else _as_text(getattr(alert, name)) for name in _ALERTS]

    def _record_row(self, cells: ErrorCells) -> tuple[Any, ...]:
        return (
            self._time(cells.ts),
            cells.ts,
            cells.seq,
            _as_text(getattr(cells, "value", None)),
            _as_text(getattr(cells, "expected", None)),
            getattr(cells, "score", None),
            cells.surprise,
            cells.size,
            " ".join(map(str, cells.active)),
            " ".join(map(str, cells.attended)),
        )

    def _time(self, ts: float) -> str | None:
        moment = clock_time(ts, self._zone)
        return moment.isoformat() if moment else None


def _as_text(cell: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if type(cell) is str and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
