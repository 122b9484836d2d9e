"""Which columns hold a table's time."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC
from functools import cache, partial
from itertools import pairwise, takewhile
from operator import call
from typing import NamedTuple

from streamattn.mistakes import UserError
from streamattn.replay import respell
from streamattn.replay.header import mostly
from streamattn.replay.headings import (
    CALENDAR,
    is_clock_heading,
    is_date_heading,
    is_day_of_year_heading,
    is_time_heading,
    plain,
)
from streamattn.replay.numbers import looks_numeric
from streamattn.replay.options import Options
from streamattn.replay.respell import Spelling
from streamattn.replay.times import Clock, as_number, has_clock, has_date, is_dotted_clock, is_epoch

Columns = Mapping[str, list[str]]

_NUMBERED_DAY = re.compile(r"\d{5}|\d{8}")  # a serial date, or 20260314
_ZONE_IN_HEADING = re.compile("utc|gmt")
_ZONE_IN_CELL = re.compile(r":\d\d(\.\d+)? ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$")
_HALF_DAY = re.compile("[AP]M", re.I)


class Time(NamedTuple):
    columns: list[str]  # one, or the parts of a time, or none
    join: Callable[[Sequence[str]], str] | None = None  # unless one column holds it as the Clock reads it
    date_parts: int = 0  # how many give the date, if the others give the time of day
    note: str | None = None


def find_time(columns: Columns, options: Options) -> Time:
    """A whole time comes first, then a date with its time of day, then either alone, then a count."""
    if "_time" in columns:
        return Time(["_time"])
    survey = _Survey(columns)
    return (
        survey.whole_time(options)
        or _in_formatted_parts(columns)
        or survey.time_in_parts()
        or survey.count(options)
    )


def _in_formatted_parts(columns: Columns) -> Time | None:
    """A date and time of day whose parts have the format of a number, as in 2026.0 or 20,260,314."""
    is_part = (*CALENDAR, is_date_heading, is_day_of_year_heading, is_clock_heading)
    bare = {
        name: [*map(respell.bare_figures, cells)]
        for name, cells in columns.items()
        if any(test(name) for test in is_part) and respell.are_formatted_figures(cells)
    }
    time = _Survey({**columns, **bare}).time_in_parts() if bare else None
    if not (time and len(time.columns) > 1 and (join := time.join)):  # Alone, 1.250 may be seconds.
        return None
    spellings: list[Spelling] = [respell.bare_figures if name in bare else str for name in time.columns]
    return time._replace(join=lambda row: join([*map(call, spellings, row)]))


class _Survey:
    """Which columns look like which part of a time. Dicts serve as sets that keep the file's order."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._named = dict.fromkeys(filter(is_time_heading, columns))
        self._dated, self._clocked = self._having(has_date, columns), self._having(has_clock, columns)
        first_date = next(iter(self._dated), None)
        dotted = [name for name in self._having(is_dotted_clock, self._named) if name != first_date]
        for name in (*dotted, *self._having(respell.DAY_ZERO.match, self._dated)):
            self._dated.pop(name, None)
            self._clocked[name] = None
        undated = (name for name in columns if is_clock_heading(name) and name not in self._dated)
        self._of_day = self._having(lambda cell: cell[:1].isdecimal(), undated)

    def whole_time(self, options: Options) -> Time | None:
        columns = self._columns
        stamped = [name for name in self._dated if name in self._clocked]
        if self._of_day.keys() & self._clocked:
            stamped = [
                name
                for name in stamped
                if not all(map(respell.MIDNIGHT.search, filter(has_date, columns[name])))
            ]
        epochs = self._having(is_epoch, self._named)
        if not (stamped or epochs):
            return None
        (chosen,) = self._best(stamped or epochs)
        _refuse_tables_side_by_side(columns, chosen, stamped or epochs)
        return Time([_in_known_zone(columns, chosen, [*stamped, *epochs], options)])

    def time_in_parts(self) -> Time | None:
        columns = self._columns
        units = [self._whole_numbers(is_unit) for is_unit in CALENDAR]
        if any(plain(name) == "max" for name in columns) and plain(units[4]) == "min":
            units[4] = ""  # a minimum, not a minute
        date, spell_date = self._date(*units[:3])
        days = list(zip(*(columns[name] for name in date), strict=True))
        days_repeat = len(set(days)) < len(days)
        # With a row a day, a column such as `sunrise` is no part of the row's time.
        clock = self._best(
            name
            for name in self._clocked
            if name not in self._dated
            and (name in self._named or days_repeat or (date and name.startswith("column ")))
        )
        halves = [*self._having(_HALF_DAY.fullmatch, columns)][:1]
        if not date:
            return Time(clock + halves, " ".join) if clock else self._figures_alone()

        def beside_date(clock: list[str], spell: Spelling, note: str | None = None) -> Time:
            return Time(date + clock, partial(respell.joined, len(date), spell_date, spell), len(date), note)

        if clock:
            return beside_date(clock + halves, partial(respell.DAY_ZERO.sub, ""))
        if units[3] and units[4]:
            return beside_date([*takewhile(bool, units[3:])], respell.from_parts)
        if name := next(iter(self._of_day), None):
            cells = [cell for cell in columns[name] if cell[:1].isdecimal()]
            if spell := respell.time_of_day(cells):
                return beside_date([name, *halves], spell, respell.how_read(cells, spell))
            if 2 * len(set(days)) < len(days):  # Otherwise it may well be a reading.
                raise UserError(
                    f"the column {name!r}, with {cells[len(cells) // 2]!r}, can't be read as times of day. "
                    "Write them as 09:20, or name the dates alone with --time-column."
                )
        return Time(date, lambda row: spell_date("-".join(map(str.strip, row))))

    def count(self, options: Options) -> Time:
        columns, named = self._columns, self._named
        counted = [name for name, cells in columns.items() if _runs_one_way(cells)]
        found = [*self._having(is_epoch, counted), *(name for name in counted if name in named)][:1]
        if not found and named and not mostly(looks_numeric, columns[name := next(iter(named))]):
            raise UserError(
                f"{columns[name][0]!r} in the column {name!r} is no time. Write it as 2026-03-14 09:20."
            )
        others = [name for name in counted if name in named]
        return Time([_in_known_zone(columns, name, others, options) for name in found])

    def _date(self, year: str, month: str, day: str) -> tuple[list[str], Spelling]:
        if self._dated:
            return self._best(self._dated), str
        if self._of_day or self._named.keys() & self._clocked:
            others = [name for name in self._named if name not in self._of_day]
            figures = self._having(str.isdecimal, filter(is_date_heading, others))
            if packed := [name for name in figures if respell.are_packed_days(self._columns[name])]:
                return self._best(packed), respell.from_packed_day
            if numbered := self._having(_NUMBERED_DAY.fullmatch, others):
                return self._best(numbered), str
        if year and month and day:
            return [year, month, day], str
        past_any_month = day and any(cell.isdecimal() and float(cell) > 31 for cell in self._columns[day])
        if year and (ordinal := day if past_any_month else self._whole_numbers(is_day_of_year_heading)):
            return [year, ordinal], respell.from_day_of_year
        return [], str

    def _figures_alone(self) -> Time | None:
        name = next(iter(self._having(str.isdecimal, self._of_day)), None)
        cells = [cell for cell in self._columns[name] if cell.isdecimal()] if name else []
        if name and (spell := respell.clock_not_count(cells)):
            return Time([name], lambda row: spell(row[0].strip()), note=respell.how_read(cells, spell))
        return None

    def _having(self, test: Callable[[str], object], names: Iterable[str]) -> dict[str, None]:
        return dict.fromkeys(name for name in names if mostly(test, self._columns[name]))

    def _whole_numbers(self, is_heading: Callable[[str], bool]) -> str:
        return next(iter(self._having(str.isdecimal, filter(is_heading, self._columns))), "")

    def _best(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: (name not in self._named, -len(set(self._columns[name]))))[:1]


def _in_known_zone(columns: Columns, chosen: str, whole_times: list[str], options: Options) -> str:
    """Where a file has its times both in UTC and locally, the local ones are right only with --timezone."""

    def is_read_rightly(name: str) -> bool:
        if mostly(_ZONE_IN_CELL.search, columns[name]) or mostly(is_epoch, columns[name]):
            return True
        return bool(_ZONE_IN_HEADING.search(plain(name))) == (options.timezone is UTC)

    @cache
    def moments(name: str) -> Sequence[float | None]:
        cells = columns[name]
        return Clock(name, cells[:200], lambda: cells, Options(dates=options.dates)).read(cells)

    if not is_read_rightly(chosen):
        for name in filter(is_read_rightly, whole_times):
            with suppress(UserError):  # The column that is kept reports its own faults.
                if _differ_by_zone(moments(chosen), moments(name)):
                    return name
    return chosen


def _differ_by_zone(ours: Sequence[float | None], theirs: Sequence[float | None]) -> bool:
    """Zones are whole quarters of an hour from UTC, up to 14 hours, and summer time adds one hour."""
    if any(one and not other for one, other in zip(ours, theirs, strict=True)):
        return False
    shifts = [one - other for one, other in zip(ours, theirs, strict=True) if one and other]
    quarters = {round(shift / 900) for shift in shifts}
    return (
        any(quarters)
        and all(abs(math.remainder(shift, 900)) < 1 for shift in shifts)
        and max(map(abs, quarters)) <= 56
        and quarters <= {min(quarters), min(quarters) + 4}
    )


def _refuse_tables_side_by_side(columns: Columns, chosen: str, others: Iterable[str]) -> None:
    """In `time, a, time, b`, the times of a are not those of b."""
    unnumbered = partial(re.sub, r"[\W\d_]", "")
    for name in others:
        pairs = zip(columns[name], columns[chosen], strict=True)
        differ = (a != b for a, b in pairs if a[:1].isdecimal() and b[:1].isdecimal())
        if unnumbered(name) == unnumbered(chosen) != "column" and any(differ):
            raise UserError(
                f"the columns {chosen!r} and {name!r} hold different times. "
                "Name one with --time-column, and its readings with --column."
            )


def _runs_one_way(cells: list[str]) -> bool:
    numbers = [number for number in map(as_number, cells[:100]) if number is not None]
    steps = [after > before for before, after in pairwise(numbers) if after != before]
    return 2 * len(numbers) > len(cells[:100]) and not 0.2 * len(steps) < sum(steps) < 0.8 * len(steps)
