"""Rows of text to readings: wide and long tables, a chunk at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple, cast

from streamattn import limits
from streamattn.events import Reading, Readings
from streamattn.mistakes import UserError
from streamattn.replay.headings import is_total_heading
from streamattn.replay.layout import SAMPLE_ROWS, Layout, find_layout
from streamattn.replay.notes import Notes, brief
from streamattn.replay.numbers import Cells, MixedUnits, Spelling, Unreadable, is_gap
from streamattn.replay.options import Options, tidy, topic_safe
from streamattn.replay.spool import Samples, Spool
from streamattn.replay.times import Clock, has_clock, has_date

Rows = Callable[[], Iterator[list[str]]]

_CHUNK_CELLS = 200_000
_FOOTER_ROWS = 10


class _Chunk(NamedTuple):
    layout: Layout
    rows: Sequence[int]  # numbered from 1, as a spreadsheet shows them
    columns: dict[str, Sequence[str]]
    overlong: dict[int, int]  # by row: how many cells, where there are more than headings

    def times(self) -> Sequence[str]:
        parts = [self.columns[name] for name in self.layout.time.columns]
        join = self.layout.time.join
        return list(map(join, zip(*parts, strict=True))) if join else next(iter(parts), ())

    def only(self, places: list[int]) -> "_Chunk":
        columns = {name: [cells[place] for place in places] for name, cells in self.columns.items()}
        return _Chunk(self.layout, [self.rows[place] for place in places], dict(columns), self.overlong)


class Table:
    """`rows` gives the whole file each time that it is called."""

    def __init__(self, rows: Rows, separator: str, options: Options, notes: Notes) -> None:
        self._rows, self._options, self._notes = rows, options, notes
        self.layout, self._preamble = find_layout(rows(), options)
        self.headings: dict[str, str] = {}  # of each label, also those that --column leaves out
        self._left_out: set[str] = set()
        self._untimed: list[str] = []  # rows that hold digits where a time should be
        self._timed = self._overlong = 0

        sample = next(self._chunks(SAMPLE_ROWS), None)
        if sample is None:
            raise UserError("it has no rows below its header.")
        self._clock = None
        if heading := self.layout.time.columns:
            self._clock = Clock(" ".join(heading), sample.times()[:200], self._every_time, options)
        self._respellings = _respellings(sample)
        values = {name: sample.columns.get(name, ())[:200] for name in self.layout.values}
        self._spelling = Spelling(values, self._every_cell, options.decimal, separator)

    def read_into(self, spool: Spool) -> list[str]:
        """Returns the labels of the streams. A label is the row's keys and the column's heading."""
        for chunk in self._chunks():
            chunk, times = self._with_times(chunk)
            events: list[Samples] = []
            for cells, places in self._split(chunk):
                stamps = times if places is None else [times[place] for place in places]
                if items := self._readings(cells, stamps):
                    events.append(Readings(cells.label, 0, None, True, False, items))
            spool.add(events)
        self._check_times()
        if self._clock is None:
            self._notes.say("It has no column of times, so its rows were taken as one second apart.")
        else:
            for note in filter(None, (self.layout.time.note, self._clock.note)):
                self._notes.say(note)
        if self._clock and self._clock.dateless:
            self._notes.say("Its times have no date, so its days were counted from 1970-01-01.")
            spool.dateless = True
        elif self._clock and self._clock.zoned:
            spool.zone = self._options.timezone
        labels = [label for label in spool.sizes() if label not in self._left_out]
        if not self._options.columns and not self.layout.keys and len(labels) > 1:
            labels = [label for label in labels if not spool.never_changes(label)] or labels
        read = {self.headings[label] for label in labels}
        unread = [*self.layout.unread, *(name for name in self.layout.values if name not in read)]
        unread = [name for name in unread if name and not name.startswith("column ")]
        if unread and labels and not self._options.columns:
            self._notes.say(
                f"Columns that made no stream: {', '.join(unread[:10])}. Ask for one with --column."
            )
        return labels

    def _chunks(self, size: int = limits.LIST_LENGTH) -> Iterator[_Chunk]:
        layout, rows, first = self.layout, islice(self._rows(), self._preamble, None), self._preamble + 1
        size = min(size, _CHUNK_CELLS // len(layout.headings) + 1)
        above = dict.fromkeys(layout.ditto, "")
        while batch := list(islice(rows, size)):
            headers = [place for place, row in enumerate(batch) if layout.is_header(row)]
            for header, end in pairwise([-1, *headers, len(batch)]):
                if header >= 0:
                    layout = layout.under(batch[header])
                if body := batch[header + 1 : end]:
                    chunk = _columns(layout, range(first + header + 1, first + end), body)
                    for name in above:
                        chunk.columns[name] = cells = _filled_down(above[name], chunk.columns[name], body)
                        above[name] = next(filter(None, reversed(cells)), above[name])
                    yield chunk
            first += len(batch)

    def _every_time(self) -> Iterator[str]:
        return chain.from_iterable(chunk.times() for chunk in self._chunks())

    def _every_cell(self) -> Iterator[Cells]:
        for chunk in self._chunks():
            if self._clock:  # A row of totals has no say.
                times = self._clock.read(chunk.times())
                chunk = chunk.only([place for place, ts in enumerate(times) if ts is not None])
            yield from (cells for cells, _ in self._split(chunk))

    def _with_times(self, chunk: _Chunk) -> tuple[_Chunk, Sequence[float]]:
        times: Sequence[float | None]
        if self._clock:
            times = self._clock.read(texts := chunk.times())
        else:
            texts = chunk.columns[chunk.layout.headings[0]]
            times = [
                None if text[:1].isalpha() and is_total_heading(text) else float(row - self._preamble - 1)
                for row, text in zip(chunk.rows, texts, strict=True)
            ]
        self._check_widths(chunk, times)
        if None in times:
            for place in (place for place, ts in enumerate(times) if ts is None):
                self._pass_over(chunk, place, texts[place].strip())
            chunk = chunk.only([place for place, ts in enumerate(times) if ts is not None])
            times = [ts for ts in times if ts is not None]
        self._timed += len(times)
        return chunk, cast(Sequence[float], times)

    def _check_widths(self, chunk: _Chunk, times: Sequence[float | None]) -> None:
        """A footer's prose may hold the separator. In a row of data, it would shift the cells."""
        for row, cells in chunk.overlong.items():
            self._overlong += 1
            if times[row - chunk.rows[0]] is not None or self._overlong > _FOOTER_ROWS + self._timed // 50:
                raise UserError(
                    f"row {row} has {cells} cells, but the header has {len(chunk.layout.headings)}. "
                    "Put quotes round cells that hold the separator, or name the right --separator."
                )

    def _pass_over(self, chunk: _Chunk, place: int, time: str) -> None:
        cells = [column[place].strip() for column in chunk.columns.values()]
        if any(cells) and not cells[0].startswith("#"):
            example = f"row {chunk.rows[place]}: {brief(', '.join(filter(None, cells)))}"
            self._notes.count("Rows left out for want of a time", example)
            if has_date(time) or has_clock(time) or time[:1].isdigit():
                self._untimed.append(f"row {chunk.rows[place]}: {brief(time)}")
                if len(self._untimed) % 1_000 == 0:
                    self._check_times(len(chunk.rows))

    def _check_times(self, pending: int = 0) -> None:
        """A damaged row or two is left out. Many mean a spelling that we don't know."""
        if len(self._untimed) > (self._timed and 2 + (self._timed + pending) // 50):
            raise UserError(
                f"{self._untimed[0]} can't be read as a time. "
                "Write it as 2026-03-14 09:20, or check the --separator."
            )

    def _split(self, chunk: _Chunk) -> Iterator[tuple[Cells, list[int] | None]]:
        """Each stream's cells, and their places in the chunk unless they fill it."""
        layout = chunk.layout
        groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for place, key in enumerate(zip(*(chunk.columns[name] for name in layout.keys), strict=True)):
            groups[key].append(place)
        merged: dict[str, list[int]] = defaultdict(list)
        for key, group in groups.items():
            merged[self._respellings.get(path := _path(key), path)] += group
        for path, places in merged.items() if layout.keys else [("", None)]:
            if places and len(merged) < len(groups):
                places.sort()  # Keys that differ only in spacing, accents or case are one.
            for heading in layout.values:
                label = topic_safe(
                    path if path and heading == layout.main else f"{path}/{heading}".lstrip("/")
                )
                self.headings[label] = heading
                if not self._options.columns or self._options.choice_for(label, heading):
                    column = chunk.columns[heading]
                    texts = column if places is None else [column[place] for place in places]
                    yield Cells(label, heading, texts), places

    def _readings(self, cells: Cells, times: Sequence[float]) -> list[Reading]:
        try:
            values = [] if cells.label in self._left_out else self._spelling.read(cells)
        except MixedUnits as error:
            self._notes.say(f"{cells.label} was left out: {error}.")
            self._left_out.add(cells.label)
            return []
        kinds = set(map(type, values))
        if kinds <= {float, str}:
            return list(map(Reading, cast(list[float | str], values), times))
        if Unreadable in kinds:
            faults = [value for value in values if isinstance(value, Unreadable)]
            self._notes.count("Cells left out", f"in {cells.label}, {faults[0].why}", len(faults))
        pairs = zip(values, times, strict=True)
        return [Reading(value, ts) for value, ts in pairs if isinstance(value, float | str)]


def _path(key: Sequence[str]) -> str:
    return "/".join(filter(None, map(tidy, key)))


def _respellings(sample: _Chunk) -> dict[str, str]:
    """Fridge and fridge are one sensor, but Va and VA are two if they report at the same time."""
    paths = list(map(_path, zip(*(sample.columns[name] for name in sample.layout.keys), strict=True)))
    usual = {path.casefold(): path for path, _ in Counter(paths).most_common()[::-1]}
    reports = set(zip(sample.times(), paths, strict=False))
    if len(reports) > len({(time, path.casefold()) for time, path in reports}):
        return {}
    return {path: usual[path.casefold()] for path in paths}


def _columns(layout: Layout, numbers: range, rows: list[list[str]]) -> _Chunk:
    width, overlong = len(layout.headings), {}
    if set(map(len, rows)) != {width}:
        for number, row in zip(numbers, rows, strict=True):
            if len(row) > width and not row[0].startswith("#") and not all(map(is_gap, row[width:])):
                overlong[number] = len(row)
            row[width:] = [""] * (width - len(row))
    return _Chunk(layout, numbers, dict(zip(layout.headings, zip(*rows, strict=True), strict=True)), overlong)


def _filled_down(above: str, cells: Sequence[str], rows: list[list[str]]) -> list[str]:
    """Empty rows stay empty."""
    filled = []
    for cell, row in zip(cells, rows, strict=True):
        above = cell.strip() or above
        filled.append(above if any(row) else "")
    return filled
