"""What each column of a table is for, judged from its first rows.

A wide table has a column for each stream. A long table has key columns, whose cells say which stream a row
belongs to. A table may be both.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, filterfalse, islice, takewhile
from operator import ne

from streamattn.mistakes import UserError, near_miss
from streamattn.replay.header import Row, first_data_row, header_row, headings_of, mostly
from streamattn.replay.headings import (
    is_calendar_heading,
    is_id_heading,
    is_key_heading,
    is_remark_heading,
    is_row_number_heading,
    is_sensor_id_heading,
    is_time_heading,
    is_value_heading,
    plain,
)
from streamattn.replay.numbers import is_gap, looks_numeric
from streamattn.replay.options import Options, folded
from streamattn.replay.timeparts import Time, find_time
from streamattn.replay.times import has_clock, has_date, is_epoch

SAMPLE_ROWS = 2_000
_SAMPLE_CELLS = 200_000
_COLUMNS = 16_384  # as in a spreadsheet

_SPARE_KEYS = 16  # Each is tried with all the others.
_ROW_NUMBERS = list(map(str, range(1, 21)))
_INFLUX_OWN = {"", "result", "table", "_start", "_stop", "_time"}


@dataclass(frozen=True)
class Layout:
    headings: list[str]
    time: Time
    keys: list[str]
    values: list[str]
    main: str | None = None  # the value column that the keys alone name
    ditto: Sequence[str] = ()  # columns in which an empty cell repeats the one above
    markers: frozenset[str] = frozenset()  # cells by which the header is known when it comes again

    @property
    def unread(self) -> list[str]:
        used = {*self.time.columns, *self.keys, *self.values}
        used |= _INFLUX_OWN if "_time" in used else set()
        return [heading for heading in self.headings if heading and heading not in used]

    def is_header(self, row: Row) -> bool:
        """A cell of data may equal the time's heading too, as PostgreSQL's `t` for true does."""
        if self.markers.isdisjoint(row):
            return False
        time = dict(zip(self.headings, row, strict=False)).get(self.time.columns[0], "")
        return "_time" in row or not time[:1].isdecimal()

    def under(self, header: Row) -> "Layout":
        """The layout after another header: joined exports and InfluxDB's tables each bring their own."""
        known = {folded(name): name for name in self.headings} | {name: name for name in self.headings}
        headings = headings_of([known.get(cell) or known.get(folded(cell), cell) for cell in header])
        if self.main == "_value":
            return replace(self, headings=headings, keys=_influx_keys(headings))
        if missing := {*self.time.columns, *self.keys} - {*headings}:
            raise UserError(f"a later header has no column {min(missing)!r}. Give each table its own file.")
        others = {"", *self.headings} - {*self.values}
        values = [name for name in headings if name not in others]
        return replace(self, headings=headings, values=values)


def find_layout(rows: Iterator[list[str]], options: Options) -> tuple[Layout, int]:
    """The layout, and how many rows come before its data."""
    sample = _sample(rows)
    layout, preamble = _judge(sample, options)
    if layout.keys:
        return layout, preamble
    # In a file that is grouped by sensor, the key shows itself only where the second group begins.
    unread = set(layout.unread)
    steady = [
        (place, cell)
        for place, (heading, cell) in enumerate(zip(layout.headings, sample[-1], strict=False))
        if not is_gap(cell) and (heading in unread or not looks_numeric(cell))
        if all(row[place : place + 1] in ([cell], []) for row in sample[len(sample) // 2 :])
    ]
    if not steady:
        return layout, preamble
    rest = dropwhile(lambda row: all(row[place : place + 1] in ([cell], []) for place, cell in steady), rows)
    later = _sample(rest)
    return _judge(sample + later, options) if later else (layout, preamble)


def _sample(rows: Iterator[list[str]]) -> list[list[str]]:
    sample, cells = [], 0
    for row in islice(rows, SAMPLE_ROWS):
        if len(row) > _COLUMNS:
            raise UserError(f"it has a row of {len(row):,} cells; the limit is {_COLUMNS:,}. Split it.")
        sample.append(row)
        if (cells := cells + len(row)) > _SAMPLE_CELLS:
            break
    return sample


def _judge(rows: list[list[str]], options: Options) -> tuple[Layout, int]:
    filled = [(number, row) for number, row in enumerate(rows) if any(map(str.strip, row))]
    influx_headers = [place for place, (_, row) in enumerate(filled) if "_time" in row]
    if influx_headers:  # Only its first table, without the annotations.
        first, second, *_ = *influx_headers, len(filled)
        options = replace(options, keys=options.keys or _influx_tags([row for _, row in filled[: first + 1]]))
        filled = [(n, row) for n, row in filled[first:second] if not row[0].startswith("#")]
    sample = [[cell.strip() for cell in row] for _, row in filled]
    start = first_data_row(sample)
    above = header_row(sample, start)
    if above is not None and sample[above][0] == "#" and len(sample[above]) > len(sample[start]):
        del sample[above][0], filled[above][1][0]  # "# time temp", where spaces separate
    header = [f"column {n + 1}" for n in range(len(sample[start]))] if above is None else sample[above]
    headings = headings_of(header)
    body = [row + [""] * (len(headings) - len(row)) for row in sample[start:] if row != header]
    columns = {heading: [row[place] for row in body] for place, heading in enumerate(headings)}
    layout = _assign_roles(columns, options)
    if above is None:
        if start and not (layout.time.columns or options.separator) and all(map(_is_split_number, body)):
            raise UserError(
                f"{','.join(body[0])} could be one number or two. "
                "Add --separator ';' if the comma is decimal, or else --separator ','."
            )
        return layout, filled[start][0]
    marker = filled[above][1][headings.index(layout.time.columns[0])] if layout.time.columns else ""
    markers = frozenset({marker, marker.lower(), marker.upper(), marker.title(), marker.capitalize()} - {""})
    return replace(layout, markers=markers), filled[above][0] + 1


def _is_split_number(row: Row) -> bool:
    return re.fullmatch(r"-?\d+,\d*", ",".join(row)) is not None


def _named(wanted: str, headings: Sequence[str]) -> str:
    for heading in headings:
        if folded(heading) == folded(wanted):
            return heading
    hint = near_miss(wanted, headings) or f" It has: {', '.join(headings[:20])}."
    raise UserError(f"it has no column {wanted!r}.{hint}")


def _influx_keys(headings: list[str]) -> list[str]:
    """The measurement, the tags and the field."""
    keys = [name for name in headings if name not in _INFLUX_OWN and name != "_value"]
    return sorted(keys, key=lambda name: (name == "_field", name != "_measurement"))


def _influx_tags(opening: list[list[str]]) -> list[str]:
    """After a pivot each field has a column, and only the #group annotation tells a tag from a field."""
    *annotations, header = opening
    groups = next((row for row in annotations if row[0] == "#group" and "_value" not in header), [])
    return _influx_keys([name for name, grouped in zip(header, groups, strict=False) if grouped == "true"])


def _assign_roles(columns: dict[str, list[str]], options: Options) -> Layout:
    headings = list(columns)
    when = (
        Time([_named(options.time_column, headings)]) if options.time_column else find_time(columns, options)
    )
    time = when.columns
    keys = [_named(key, headings) for key in options.keys]
    if time == ["_time"] and "_value" in columns and not keys:
        return Layout(headings, when, _influx_keys(headings), ["_value"], "_value")

    own = {*time, *keys} | (_INFLUX_OWN if time == ["_time"] else set())
    rest = {name: cells for name, cells in columns.items() if name not in own}
    texts = {name for name, cells in rest.items() if _is_text(cells)}
    main = next((name for name in rest if is_value_heading(name)), None)
    if not main and any(plain(name) == "entity_id" for name in columns):
        main = next((name for name in rest if plain(name) == "state"), None)
    if time and not keys:
        keys = _key_columns(rest, texts, main, list(zip(*(columns[name] for name in time), strict=True)))

    def is_signal(name: str, cells: list[str]) -> bool:
        if is_id_heading(name) or is_remark_heading(name) or (time and is_calendar_heading(name)):
            return False
        if mostly(has_date, cells) or mostly(has_clock, cells):
            return False
        if name in texts:
            return not main and len(set(cells)) <= max(20, len(cells) // 2)
        if is_row_number_heading(name):
            return not mostly(str.isdecimal, cells)
        if time and len(rest) > 1 and name == headings[0] and cells[:20] == _ROW_NUMBERS:
            return False
        return not (is_time_heading(name) and ((main and keys) or mostly(is_epoch, cells)))

    others = [name for name in rest if name not in keys]
    values = [n for n in others if n == main or options.choice_for(n) or is_signal(n, rest[n])]
    if not time and texts.intersection(values):
        raise UserError(
            f"no column of times was found among {', '.join(map(repr, headings[:8]))}. "
            "Name one with --time-column, or check the --separator."
        )
    if not options.columns and 2 * sum(map(has_clock, values)) > max(len(values), 10):
        raise UserError(
            "it has a column for each time of day. Unpivot it to a row for each reading, "
            "or name the columns that you want as daily streams with --column."
        )
    if keys and [*map(plain, values)] == ["state"]:
        main = values[0]
    ditto = [*time[: when.date_parts], *(key for key in keys if _heads_groups(columns[key]))]
    return Layout(headings, when, keys, values, main, ditto)


def _heads_groups(cells: list[str]) -> bool:
    """Whether each name is written once, above a run of empty cells, as merged cells are saved."""
    filled = list(filter(None, cells))
    return bool(cells[0]) and len(set(filled)) == len(filled) < len(cells) / 2


def _is_text(cells: list[str]) -> bool:
    present = list(islice(filterfalse(is_gap, filter(None, cells)), 100))
    return 5 * sum(map(looks_numeric, present)) < len(present)


def _key_columns(
    columns: dict[str, list[str]], texts: set[str], main: str | None, times: list[tuple[str, ...]]
) -> list[str]:
    """Columns that are named like keys, and others if they explain why times repeat."""
    keys, spare = list[str](), list[str]()
    before_main = set(takewhile(lambda name: name != main, columns)) if main else set()
    for name, cells in columns.items():
        is_text, varies = name in texts, len(set(cells)) > 1
        if name == main or is_remark_heading(name) or mostly(has_date, cells):
            continue
        if not is_text and not mostly(str.isdecimal, cells):
            continue
        if is_sensor_id_heading(name):
            is_key = True
        elif is_id_heading(name):  # It may as well number the rows, or the batches that one sensor saw.
            if len(set(cells)) > len(cells) // 2:
                continue
            takes_turns = 4 * sum(map(ne, cells, cells[1:])) > len(cells)
            is_key = takes_turns or (varies and main is not None)
        elif is_key_heading(name):
            is_key = is_text or main is not None
        elif is_text:
            is_key = varies and name in before_main and plain(name) != "status"
        else:
            continue
        (keys if is_key else spare).append(name)

    def repeats(names: list[str]) -> int:
        return len(times) - len(set(zip(times, *(columns[name] for name in names), strict=True)))

    unexplained, spare = repeats(keys), spare[:_SPARE_KEYS]
    if 5 * unexplained > len(times) and 10 * repeats(keys + spare) < unexplained:
        for name in spare[::-1]:
            fewer = [other for other in spare if other != name]
            if 10 * repeats(keys + fewer) < unexplained:
                spare = fewer
        keys += spare
    return [name for name in columns if name in keys][: len(columns) - 1]
