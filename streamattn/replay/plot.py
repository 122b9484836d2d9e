"""The picture of a replay. However long it runs, each stream is held as a fixed number of buckets."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from datetime import tzinfo
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from numpy.typing import NDArray

from streamattn.events import Alert, ErrorCells, Errors, Frames, Output, ReadingErrorCells
from streamattn.mistakes import printable

_BUCKETS = 2_048
_RASTER_ROWS = 256
_DRAWN = 8  # streams
_TRACED = 256  # streams of readings, of which those with most alerts are drawn
_MARKED = 500  # alerts on one stream
_WORDS = 20
_INK, _EXPECTED, _ALERT, _NOTICE = "#1f3b57", "#e69f00", "#d62728", "#009e73"


class _Buckets:
    """Rows, merged with their neighbours by `merge` whenever there are too many."""

    def __init__(self, merge: np.ufunc, empty: float, width: int, dtype: type = np.float64) -> None:
        self._merge, self._empty = merge, empty
        self._data: NDArray[Any] = np.full((_BUCKETS, width), empty, dtype)
        self.stride, self.count = 1, 0

    def add(self, rows: NDArray[Any]) -> None:
        data = self._data
        while self.count + len(rows) > _BUCKETS * self.stride:
            data[: _BUCKETS // 2], data[_BUCKETS // 2 :] = self._merge(data[::2], data[1::2]), self._empty
            self.stride *= 2
        buckets, starts = np.unique((self.count + np.arange(len(rows))) // self.stride, return_index=True)
        data[buckets] = self._merge(data[buckets], self._merge.reduceat(rows, starts))
        self.count += len(rows)

    @property
    def filled(self) -> NDArray[Any]:
        return self._data[: -(-self.count // self.stride)]


class _Trace:
    """Readings. A bucket keeps its extremes, so that no spike is averaged away."""

    def __init__(self) -> None:
        self._buckets = _Buckets(np.fmax, np.nan, 6)
        self._words: dict[str, int] = {}

    def add(self, records: Sequence[ReadingErrorCells]) -> None:
        rows: list[tuple[Any, ...]]
        rows = [(cells.ts, cells.score, cells.value, cells.expected) for cells in records]
        if isinstance(records[0].value, str):
            rows = [(ts, score, self._level(value), self._level(guess)) for ts, score, value, guess in rows]
        table = np.array(rows, float)
        self._buckets.add(np.hstack([table, -table[:, 2:]]))

    def draw(self, axes: Sequence[Axes], alerts: list[Alert], zone: tzinfo) -> None:
        ts, score, high, expected_high, low, expected_low = self._buckets.filled.T
        is_dated = 1e8 <= ts.min() <= ts.max() < 1e11
        unit = 86_400 if is_dated else 1  # Matplotlib counts dates in days since 1970.
        style = "steps-post" if self._words else "default"
        for label, colour, layer, ends in (
            ("value", _INK, 3, (-low, high)),
            ("expected", _EXPECTED, 2, (-expected_low, expected_high)),
        ):
            x, y = np.repeat(ts / unit, 2), np.column_stack(ends).ravel()
            axes[0].plot(x, y, color=colour, linewidth=0.6, label=label, drawstyle=style, zorder=layer)
        if self._words:
            axes[0].set_yticks(range(len(self._words)), list(map(printable, self._words)), parse_math=False)
        else:
            axes[0].ticklabel_format(axis="y", useOffset=False)
        axes[1].fill_between(ts / unit, score, color=_INK, linewidth=0.6)
        axes[1].set(ylabel="score", ylim=(0, 1.05))
        for panel in axes:
            _mark(panel, [(alert, alert.ts / unit) for alert in alerts], ts.max() / unit)
            panel.margins(x=0.005)
        axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderpad=0)
        if is_dated:
            axes[1].xaxis.set_major_locator(locator := AutoDateLocator(tz=zone))  # type: ignore[no-untyped-call]
            axes[1].xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=zone))  # type: ignore[no-untyped-call]
        else:
            axes[1].set_xlabel("seconds")

    def _level(self, word: float | str | None) -> int | None:
        if word is None:
            return None
        has_room = word in self._words or len(self._words) < _WORDS
        return self._words.setdefault(str(word) if has_room else "other", len(self._words))


class _Rasters:
    """Frames: how often each column was active, and how often it was an error."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.inputs = _Buckets(np.add, 0, _RASTER_ROWS, np.float32)
        self._errors = _Buckets(np.add, 0, _RASTER_ROWS, np.float32)
        self._surprise = _Buckets(np.add, 0, 2)
        self._times = _Buckets(np.fmax, np.nan, 1)

    def add(self, records: Sequence[ErrorCells], given: Frames | None) -> None:
        if given:
            self.inputs.add(self._raster([frame.active for frame in given.items]))
        self._errors.add(self._raster([cells.active for cells in records]))
        self._surprise.add(np.array([(cells.surprise, 1) for cells in records]))
        self._times.add(np.array([[cells.ts] for cells in records]))

    def _raster(self, frames: list[list[int]]) -> NDArray[np.float32]:
        steps = np.repeat(np.arange(len(frames)), list(map(len, frames)))
        rows = np.fromiter(chain.from_iterable(frames), int) * min(self._size, _RASTER_ROWS) // self._size
        raster = np.zeros((len(frames), _RASTER_ROWS), np.float32)
        raster[steps, np.minimum(rows, _RASTER_ROWS - 1)] = 1
        return raster

    def draw(self, axes: Sequence[Axes], alerts: list[Alert], _zone: tzinfo) -> None:
        stride, steps = self._errors.stride, self._errors.count
        rasters = [("input", _INK, self.inputs), ("error cells", _ALERT, self._errors)]
        for panel, (label, colour, buckets) in zip(axes, rasters[-(len(axes) - 1) :], strict=False):
            image = np.sqrt(buckets.filled[:, : self._size].T)  # The root keeps rare errors visible.
            colours = LinearSegmentedColormap.from_list(label, ["white", colour])
            extent = (0, len(buckets.filled) * buckets.stride, 0, self._size)
            panel.imshow(
                image, colours, aspect="auto", origin="lower", extent=extent, vmin=0, vmax=max(1, image.max())
            )
            panel.set_ylabel(label)
        total, count = self._surprise.filled.T
        axes[-1].fill_between(
            np.arange(len(total)) * stride, total / count, color=_INK, step="post", linewidth=0.6
        )
        axes[-1].set(ylabel="surprise", xlabel="frame", ylim=(0, 1.05), xlim=(0, steps))
        times = np.maximum.accumulate(self._times.filled[:, 0])
        _mark(axes[-1], [(alert, float(times.searchsorted(alert.ts) * stride)) for alert in alerts], steps)


class Plot:
    def __init__(self) -> None:
        self._traces: dict[str, _Trace] = {}
        self._rasters: dict[str, _Rasters] = {}
        self._alerts: dict[str, list[Alert]] = defaultdict(list)
        self._streams: set[str] = set()

    def take(self, outputs: Sequence[Output], given: Frames | None = None) -> None:
        for output in outputs:
            if isinstance(output, Errors):
                self._take_errors(output, given if given and given.stream == output.stream else None)
            elif isinstance(output, Alert) and (
                output.stream in self._traces or output.stream in self._rasters
            ):
                alerts = self._alerts[output.stream]
                if len(alerts) < _MARKED or (output.state == "resolved" and len(alerts) < _MARKED + 4):
                    alerts.append(output)

    def save(self, path: Path, zone: tzinfo) -> None:
        every: dict[str, _Trace | _Rasters] = self._traces | self._rasters
        drawn = sorted(every, key=lambda name: -len(self._alerts[name]))[:_DRAWN]
        shapes = [self._heights(name) for name in drawn]
        heights = [sum(shape) + 0.6 for shape in shapes]
        figure = Figure(figsize=(12, sum(heights)), layout="constrained")
        if len(self._streams) > len(drawn):
            figure.suptitle(f"{len(drawn)} of {len(self._streams):,} streams; choose others with --column")
        parts = figure.subfigures(len(drawn), squeeze=False, height_ratios=heights)[:, 0]
        for name, shape, part in zip(drawn, shapes, parts, strict=True):
            axes = part.subplots(len(shape), sharex=True, height_ratios=shape)
            axes[0].set_title(printable(name)[-90:], loc="left", parse_math=False)
            every[name].draw(axes, self._alerts[name], zone)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # A letter that the font lacks is drawn as a box.
            figure.savefig(path, dpi=110)

    def _heights(self, name: str) -> list[float]:
        if name in self._traces:
            return [2.2, 0.7]
        return [1.7, 1.7, 0.7] if self._rasters[name].inputs.count else [1.7, 0.7]

    def _take_errors(self, errors: Errors, given: Frames | None) -> None:
        name = errors.stream
        self._streams.add(name)
        if isinstance(errors.records[0], ReadingErrorCells):
            if name not in self._traces and len(self._traces) < _TRACED:
                self._traces[name] = _Trace()
            if name in self._traces:
                self._traces[name].add(cast(list[ReadingErrorCells], errors.records))
            return
        if name not in self._rasters and len(self._rasters) < _DRAWN:
            self._rasters[name] = _Rasters(errors.records[0].size)
        if name in self._rasters:
            self._rasters[name].add(errors.records, given)


def _mark(panel: Axes, alerts: list[tuple[Alert, float]], end: float) -> None:
    """Shade each incident from its opening to its end, and draw a line for each notice."""
    ends = {alert.id: x for alert, x in alerts if alert.state == "resolved"}
    labels = {"open": "alert", "notice": "attended"}
    for alert, x in alerts:
        if alert.state == "open":
            label = labels.pop("open", None)
            panel.axvspan(x, ends.get(alert.id, end), color=_ALERT, alpha=0.3, linewidth=1.5, label=label)
        elif alert.state == "notice":
            panel.axvline(x, color=_NOTICE, linewidth=1, label=labels.pop("notice", None))
