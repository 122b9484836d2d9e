"""Which columns hold a table's time, and how their cells join into one text for the Clock."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from itertools import pairwise, takewhile
from typing import NamedTuple

from streamattn.mistakes import UserError
from streamattn.replay.header import mostly
from streamattn.replay.headings import CALENDAR, is_clock_heading, is_time_heading, plain
from streamattn.replay.numbers import looks_numeric
from streamattn.replay.times import as_number, has_clock, has_date, is_dotted_clock, is_epoch

Columns = Mapping[str, list[str]]
Spelling = Callable[[str], str]  # from a time of day as the file has it, to one with colons

_NUMBERED_DAY = re.compile(r"\d{5}|\d{8}")  # a serial date, or 20260314
_HALF_DAY = re.compile("[AP]M", re.I)
# Programs with one type for dates and times fill in the missing half.
_MIDNIGHT = re.compile(r"[ T](0?0:00(:00(\.0+)?)?|12:00(:00)? AM)$")
_DAY_ZERO = re.compile(r"^(1899-12-3[01]|1900-01-01|[\d./]{6}1899)[ T]")
_HOUR, _SIXTY = r"([01]?\d|2[0-4])", r"([0-5]\d)"
# Times of day without a colon, each with its width before a spreadsheet drops the leading zeros.
_FIGURES = [
    (width, re.compile(rf"{pattern}(?P<half> ?[ap]\.?m?\.?)?(?: ?(?:h|hrs|uhr))?", re.I))
    for width, pattern in (
        (0, rf"{_HOUR}()()"),
        (0, rf"{_HOUR}[.,]{_SIXTY}()"),
        (4, rf"{_HOUR}{_SIXTY}()"),
        (6, rf"{_HOUR}{_SIXTY}([0-5]\d(?:\.\d+)?)"),
    )
]


class Time(NamedTuple):
    columns: list[str]  # one, or the parts of a time, or none
    join: Callable[[Sequence[str]], str] = " ".join
    date_parts: int = 0  # how many give the date, if the others give the time of day
    note: str | None = None


def find_time(columns: Columns) -> Time:
    """A whole time comes first, then a date with its time of day, then either alone, then a count."""
    if "_time" in columns:
        return Time(["_time"])

    def having(test: Callable[[str], object], names: Iterable[str] = columns) -> dict[str, None]:
        return dict.fromkeys(name for name in names if mostly(test, columns[name]))

    def best(names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: (name not in named, -len(set(columns[name]))))[:1]

    named = dict.fromkeys(filter(is_time_heading, columns))
    of_day = having(lambda cell: cell[:1].isdecimal(), filter(is_clock_heading, columns))
    dated, clocked = having(has_date), having(has_clock)
    dotted = [name for name in having(is_dotted_clock, named) if name != next(iter(dated), None)]
    for name in (*dotted, *having(_DAY_ZERO.match, dated)):
        dated.pop(name, None)
        clocked[name] = None
    of_day = {name: None for name in of_day if name not in dated}
    stamped = [name for name in dated if name in clocked]
    if of_day.keys() & clocked:
        stamped = [
            name for name in stamped if not all(map(_MIDNIGHT.search, filter(has_date, columns[name])))
        ]
    if stamped:
        _refuse_tables_side_by_side(columns, best(stamped)[0], stamped)
        return Time(best(stamped))
    if epochs := having(is_epoch, named):
        _refuse_tables_side_by_side(columns, best(epochs)[0], epochs)
        return Time(best(epochs))

    units = [next(iter(having(str.isdecimal, filter(is_unit, columns))), "") for is_unit in CALENDAR]
    if any(plain(name) == "max" for name in columns) and plain(units[4]) == "min":
        units[4] = ""  # a minimum, not a minute
    has_times = of_day or named.keys() & clocked
    numbered = having(_NUMBERED_DAY.fullmatch, (name for name in named if has_times and name not in of_day))
    date = best(dated or numbered) or (units[:3] if all(units[:3]) else [])
    days = list(zip(*(columns[name] for name in date), strict=True))
    days_repeat = len(set(days)) < len(days)
    # With a row a day, a column such as `sunrise` is no part of the row's time.
    clock = best(
        name
        for name in clocked
        if name not in dated and (name in named or days_repeat or (date and name.startswith("column ")))
    )
    halves = [*having(_HALF_DAY.fullmatch)][:1]

    def beside_date(parts: list[str], spell: Spelling, note: str | None = None) -> Time:
        return Time(date + parts, partial(_joined, len(date), spell), len(date), note)

    if date and clock:
        return beside_date(clock + halves, partial(_DAY_ZERO.sub, ""))
    if date and units[3] and units[4]:
        return beside_date([*takewhile(bool, units[3:])], _from_parts)
    if date and of_day:
        name = next(iter(of_day))
        cells = [cell for cell in columns[name] if cell[:1].isdecimal()]
        if spell := _time_of_day(cells):
            example = max(cells, key=lambda cell: (has_clock(spell(cell)), len(cell), cell))
            note = f"Times of day such as {example} were read as {spell(example)}."
            return beside_date([name, *halves], spell, note)
        if 2 * len(set(days)) < len(days):  # Otherwise it may well be a reading.
            raise UserError(
                f"the column {name!r}, with {cells[len(cells) // 2]!r}, can't be read as times of day. "
                "Write them as 09:20, or name the dates alone with --time-column."
            )
    if date:
        return Time(date, lambda parts: "-".join(map(str.strip, parts)))
    if clock:
        return Time(clock + halves)
    counted = [name for name, cells in columns.items() if _runs_one_way(cells)]
    found = [*having(is_epoch, counted), *(name for name in counted if name in named)][:1]
    if not found and named and not mostly(looks_numeric, columns[name := next(iter(named))]):
        raise UserError(
            f"{columns[name][0]!r} in the column {name!r} is no time. Write it as 2026-03-14 09:20."
        )
    return Time(found)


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


def _time_of_day(cells: list[str]) -> Spelling | None:
    """How to put the colons into a column such as 1430, if one way fits nearly all of it."""
    spellings: list[Spelling] = [partial(_from_figures, *figures) for figures in _FIGURES]
    for spell in (*spellings, _from_fraction):
        if 10 * sum(has_clock(spell(cell)) for cell in cells) >= 9 * len(cells):
            return spell
    return None


def _from_figures(width: int, pattern: re.Pattern[str], cell: str) -> str:
    """
    >>> _from_figures(*_FIGURES[2], "5"), _from_figures(*_FIGURES[0], "2pm")
    ('00:05:00', '02:00:00pm')
    """
    digits, space, rest = cell.partition(" ")
    if found := pattern.fullmatch(digits.zfill(width) + space + rest if digits.isdecimal() else cell):
        return "{:0>2}:{:0>2}:{:0>2}{}".format(*found.groups(""))
    return cell if has_clock(cell) else "?"


def _from_fraction(cell: str) -> str:
    """A spreadsheet keeps a time as a share of the day."""
    days = as_number(cell)
    return str(timedelta(seconds=round(days * 86_400))) if days is not None and 0 <= days < 1 else "?"


def _from_parts(clock: str) -> str:
    return ":".join(part.zfill(2) for part in clock.split())


def _joined(date_parts: int, spell: Spelling, parts: Sequence[str]) -> str:
    """A date with no time beside it, as in a day's total, is no reading at midnight."""
    cells = [part.strip() for part in parts]
    date, clock = "-".join(cells[:date_parts]), " ".join(cells[date_parts:]).rstrip()
    return f"{_MIDNIGHT.sub('', date)} {spell(clock)}" if date and re.search(r"\d", cells[date_parts]) else ""


def _runs_one_way(cells: list[str]) -> bool:
    numbers = [number for number in map(as_number, cells[:100]) if number is not None]
    steps = [after > before for before, after in pairwise(numbers) if after != before]
    return 2 * len(numbers) > len(cells[:100]) and not 0.2 * len(steps) < sum(steps) < 0.8 * len(steps)
