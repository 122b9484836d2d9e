"""What each column of a table is for, judged from its first rows.

A wide table has a column for each stream. A long table has key columns, whose cells say which stream a row
belongs to. A table may be both.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, islice, pairwise, takewhile
from operator import ne

from streamattn.mistakes import UserError, near_miss
from streamattn.replay.numbers import is_gap, looks_numeric
from streamattn.replay.options import Options, folded, tidy
from streamattn.replay.times import as_number, has_clock, has_date, is_dotted_clock, is_epoch

Row = Sequence[str]
SAMPLE_ROWS = 2_000


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace(" ", "|"))


# These match a heading as `_plain` spells it.
_TIME = _words(
    r"time date zeit datum fecha hora heure tijd tid$ czas ^(ts|t|when|epoch|millis|seconds|elapsed)(_|$) "
    r"_(at|ts)$ ^last_(changed|updated)"
)
_VALUE = _words(r"(var_|measure_)?value(_double)? val reading payload wert messwert valeur valor waarde")
_KEY = _words(
    r"(\w+_)?(entity|sensor|device|machine|station|node|host|meter|asset|tag|metric|series|stream|topic|var|"
    r"channel|location|site|item|field|measure|measurement|variable|parameter|signal)(_?name|_?path)? "
    r"(friendly_)?name key tags"
)
_ID = _words(r"(\w+_|sensor|device|machine|station|node|meter|item|tag)?(id|uuid|eui|mac|serial)")
_ROW_NUMBER = _words(r"(unnamed_0|index|idx|row|no|nr|seq|record)?")
_REMARK = _words(
    r"(remark|comment|note|unit|annotation)s? unit_of_measurement description quality validity "
    r"einheit bemerkung kommentar"
)
_INFLUX_OWN = {"", "result", "table", "_start", "_stop", "_time"}
_NUMBERED_DAY = re.compile(r"\d{5}|\d{8}")  # a serial date, or 20260314
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_PREAMBLE_ROWS = 200


@dataclass(frozen=True)
class Layout:
    headings: list[str]
    time: list[str]  # one column, or the parts of a time, or none
    keys: list[str]
    values: list[str]
    main: str | None = None  # the value column that the keys alone name
    marker: str | None = None  # a cell by which the header is known when it comes again

    @property
    def unread(self) -> list[str]:
        used = {*self.time, *self.keys, *self.values} | (_INFLUX_OWN if self.time == ["_time"] else set())
        return [heading for heading in self.headings if heading and heading not in used]

    def under(self, header: Row) -> "Layout":
        """The layout after another header: joined exports and InfluxDB's tables each bring their own."""
        headings = _headings(header)
        if self.main == "_value":
            return replace(self, headings=headings, keys=_influx_keys(headings))
        if missing := {*self.time, *self.keys} - {*headings}:
            raise UserError(f"a later header has no column {min(missing)!r}. Give each table its own file.")
        values = [name for name in headings if name in self.values or (name and name not in self.headings)]
        return replace(self, headings=headings, values=values)


def find_layout(rows: Iterator[list[str]], options: Options) -> tuple[Layout, int]:
    """The layout, and how many rows come before its data."""
    sample = list(islice(rows, SAMPLE_ROWS))
    layout, preamble = _judge(sample, options)
    if layout.keys or len(sample) < SAMPLE_ROWS:
        return layout, preamble
    # In a file that is grouped by sensor, the key shows itself only where the second group begins.
    steady = [
        (place, cell)
        for place, (heading, cell) in enumerate(zip(layout.headings, sample[-1], strict=False))
        if not is_gap(cell) and (heading in layout.unread or not looks_numeric(cell))
        if all(row[place : place + 1] in ([cell], []) for row in sample[-SAMPLE_ROWS // 2 :])
    ]
    if not steady:
        return layout, preamble
    rest = dropwhile(lambda row: all(row[place : place + 1] in ([cell], []) for place, cell in steady), rows)
    return _judge([*sample, *islice(rest, SAMPLE_ROWS)], options)


def _judge(rows: list[list[str]], options: Options) -> tuple[Layout, int]:
    filled = [(number, row) for number, row in enumerate(rows) if any(map(str.strip, row))]
    influx_headers = [place for place, (_, row) in enumerate(filled) if "_time" in row]
    if influx_headers:  # Only its first table, without the annotations.
        first, second, *_ = *influx_headers, len(filled)
        filled = [(n, row) for n, row in filled[first:second] if not row[0].startswith("#")]
    sample = [[cell.strip() for cell in row] for _, row in filled]
    start = _first_data_row(sample)
    above = _header_row(sample, start)
    header = [f"column {n + 1}" for n in range(len(sample[start]))] if above is None else sample[above]
    headings = _headings(header)
    body = [row + [""] * (len(headings) - len(row)) for row in sample[start:] if row != header]
    columns = {heading: [row[place] for row in body] for place, heading in enumerate(headings)}
    layout = _assign_roles(columns, options)
    if above is None:
        return layout, filled[start][0]
    marker = filled[above][1][headings.index(layout.time[0])] if layout.time else None
    return replace(layout, marker=marker or None), filled[above][0] + 1


def is_time_heading(heading: str) -> bool:
    return _TIME.search(_plain(heading)) is not None


def _plain(heading: str) -> str:
    """
    >>> _plain("Sensor ID"), _plain("createdAt"), _plain("_value")
    ('sensor_id', 'created_at', 'value')
    """
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading)).strip("_").lower()


def _is_moment(cell: str) -> bool:
    return has_date(cell) or has_clock(cell) or is_epoch(cell)


def _mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    present = [cell for cell in cells[:100] if cell]
    return bool(present) and 2 * sum(bool(test(cell)) for cell in present) >= len(present)


def _first_data_row(rows: list[list[str]]) -> int:
    """Where a run of times begins, or failing that a run of numbers."""
    for test in (_is_moment, looks_numeric):
        for start, row in enumerate(rows[:_PREAMBLE_ROWS]):
            below = rows[start + 1 : start + 21] or [row]
            if row[0].startswith("#") or any(
                _heads(later, row) for later in below if later not in rows[:start]
            ):
                continue  # A comment, a title or the export's details may hold a date too.
            for place, cell in enumerate(row):
                if test(cell) and _mostly(test, ["".join(r[place : place + 1]) or "-" for r in below]):
                    return start
    if len(rows) > 1 and any(map(_names_time, rows[:-1])):
        raise UserError(
            f"no time can be read in {', '.join(rows[-1])[:80]!r}. Check the times and the --separator."
        )
    raise UserError("it has no rows of times or numbers. Check that the export covered a period with data.")


def _heads(later: Row, row: Row) -> bool:
    """Whether `later` is a header, of a wider table than `row` belongs to."""
    labels = list(filter(None, later))
    is_wider = len(labels) > sum(map(bool, row)) and not later[0].startswith("#")
    return is_wider and not any(_is_moment(cell) or looks_numeric(cell) for cell in labels)


def _names_time(row: Row) -> bool:
    return any(is_time_heading(cell) and not _is_moment(cell) for cell in row)


def _header_row(rows: list[list[str]], start: int) -> int | None:
    """The header, among titles above it and units below it: the nearest full row that names a time."""
    width = sum(map(bool, rows[start]))
    above = [n for n in range(max(0, start - 5), start) if 2 * sum(map(bool, rows[n])) >= width]
    above = [n for n in above if len(rows[n]) > 1 or len(rows[start]) == 1]

    def rank(n: int) -> tuple[bool, bool, int, int]:
        named = [cell for cell in rows[n] if is_time_heading(cell)]
        fits = len(rows[n]) >= width and not any(map(has_date, rows[n]))
        return fits, any(len(cell) > 2 for cell in named), sum(map(bool, rows[n])), n

    return max(above, key=rank, default=None)


def _headings(header: Row) -> list[str]:
    names = [tidy(cell) for cell in header]
    names[0] = names[0].removeprefix("# ")
    seen: Counter[str] = Counter()
    for place, name in enumerate(names):
        name = name or (f"column {place + 1}" if place else "")
        seen[name] += 1
        names[place] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names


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


def _assign_roles(columns: dict[str, list[str]], options: Options) -> Layout:
    headings = list(columns)
    time = [_named(options.time_column, headings)] if options.time_column else _time_columns(columns)
    keys = [_named(key, headings) for key in options.keys]
    if time == ["_time"] and "_value" in columns and not keys:
        return Layout(headings, time, _influx_keys(headings), ["_value"], "_value")

    own = {*time, *keys} | (_INFLUX_OWN if time == ["_time"] else set())
    rest = {name: cells for name, cells in columns.items() if name not in own}
    texts = {name for name, cells in rest.items() if _is_text(cells)}
    main = next((name for name in rest if _VALUE.fullmatch(_plain(name))), None)
    if not main and any(_plain(name) == "entity_id" for name in columns):
        main = next((name for name in rest if _plain(name) == "state"), None)
    if time and not keys:
        keys = _key_columns(rest, texts, main, list(zip(*(columns[name] for name in time), strict=True)))

    def is_signal(name: str, cells: list[str]) -> bool:
        if any(pattern.fullmatch(_plain(name)) for pattern in (_ID, _REMARK)):
            return False
        if _mostly(has_date, cells) or _mostly(has_clock, cells):
            return False
        if name in texts:
            return not main and len(set(cells)) <= max(20, len(cells) // 2)
        if _ROW_NUMBER.fullmatch(_plain(name)):
            return not _mostly(str.isdecimal, cells)
        return not (is_time_heading(name) and ((main and keys) or _mostly(is_epoch, cells)))

    others = [name for name in rest if name not in keys]
    values = [n for n in others if n == main or options.choice_for(n) or is_signal(n, rest[n])]
    if not time and texts.intersection(values):
        raise UserError(
            f"no column of times was found among {', '.join(map(repr, headings[:8]))}. "
            "Name one with --time-column, or check the --separator."
        )
    if keys and [*map(_plain, values)] == ["state"]:
        main = values[0]
    return Layout(headings, time, keys, values, main)


def _is_text(cells: list[str]) -> bool:
    present = [cell for cell in cells if not is_gap(cell)][:100]
    return 5 * sum(map(looks_numeric, present)) < len(present)


def _time_columns(columns: dict[str, list[str]]) -> list[str]:
    if "_time" in columns:
        return ["_time"]
    by_unit = {_plain(name): name for name in columns}
    parts = [by_unit[unit] for unit in takewhile(by_unit.__contains__, _CALENDAR)]
    dated = [name for name, cells in columns.items() if _mostly(has_date, cells)]
    clocked = [name for name, cells in columns.items() if _mostly(has_clock, cells)]
    named = [name for name in columns if is_time_heading(name)]
    clocked += [name for name in named if _mostly(is_dotted_clock, columns[name]) and dated[:1] != [name]]
    counted = [name for name, cells in columns.items() if _runs_one_way(cells)]
    epochs = [name for name in (*named, *counted) if _mostly(is_epoch, columns[name])]

    def best(names: list[str]) -> list[str]:
        return [max(names, key=lambda name: (name in named, len(set(columns[name]))))] if names else []

    dated = [name for name in dated if name not in clocked or _mostly(has_clock, columns[name])]
    clock_only = [name for name in clocked if name not in dated and (name in named or dated)]
    if clock_only and not dated:
        dated = [name for name in named if _mostly(_NUMBERED_DAY.fullmatch, columns[name])]
    found = (
        best([name for name in dated if name in clocked])
        or best([name for name in epochs if name in named])
        or best(dated) + best(clock_only)
        or (parts if len(parts) >= 3 else [])
        or epochs[:1]
        or [name for name in named if name in counted][:1]
    )
    if not found and named and not _mostly(looks_numeric, columns[named[0]]):
        raise UserError(
            f"{columns[named[0]][0]!r} in the column {named[0]!r} is no time. Write it as 2026-03-14 09:20."
        )
    return found


def _runs_one_way(cells: list[str]) -> bool:
    numbers = [number for number in map(as_number, cells[:100]) if number is not None]
    steps = [after > before for before, after in pairwise(numbers) if after != before]
    return 2 * len(numbers) > len(cells[:100]) and not 0.2 * len(steps) < sum(steps) < 0.8 * len(steps)


def _key_columns(
    columns: dict[str, list[str]], texts: set[str], main: str | None, times: list[tuple[str, ...]]
) -> list[str]:
    """Columns that are named like keys, and others if they explain why times repeat."""
    keys, spare = [], []
    before_main = main is not None
    for name, cells in columns.items():
        plain, distinct = _plain(name), len(set(cells))
        before_main &= name != main
        if name == main or _REMARK.fullmatch(plain) or _mostly(has_date, cells):
            continue
        is_id, is_key = bool(_ID.fullmatch(plain)), bool(_KEY.fullmatch(plain))
        if name not in texts and not ((is_id or is_key) and _mostly(str.isdecimal, cells)):
            continue
        if is_id and not _KEY.match(plain):  # It may as well number the rows, or batches of one sensor's.
            if distinct > len(cells) // 2:
                continue
            is_key = distinct > 1 and (main is not None or 4 * sum(map(ne, cells, cells[1:])) > len(cells))
        else:
            is_key = is_id or (is_key and (name in texts or main is not None))
        if is_key or (before_main and distinct > 1 and plain != "status"):
            keys.append(name)
        else:
            spare.append(name)

    def repeats(names: list[str]) -> int:
        return len(times) - len(set(zip(times, *(columns[name] for name in names), strict=True)))

    unexplained = repeats(keys)
    if 5 * unexplained > len(times) and 10 * repeats(keys + spare) < unexplained:
        for name in spare[::-1]:
            fewer = [other for other in spare if other != name]
            if 10 * repeats(keys + fewer) < unexplained:
                spare = fewer
        keys += spare
    return [name for name in columns if name in keys][: len(columns) - 1]
