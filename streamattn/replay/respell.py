"""The parts of a time as files spell them, rewritten and joined into one text for the Clock."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial
from itertools import pairwise

from streamattn.replay.times import as_number, has_clock

Spelling = Callable[[str], str]  # from a date or a time of day as the file has it, to what the Clock reads

# Programs with one type for dates and times fill in the missing half.
MIDNIGHT = re.compile(r"[ T](0?0:00(:00(\.0+)?)?|12:00(:00)? AM)$")
DAY_ZERO = re.compile(r"^(1899-12-3[01]|1900-01-01|[\d./]{6}1899)[ T]")
_FORMATTED = re.compile(r"\d+(?=[.,]0$)|[1-9]\d{0,2}(?:[.,'\s]\d{3})+$")
_PACKED_DAY = re.compile(r"\d{5,6}")
_TELLING_TIMES = 20  # Fewer numbers may all fit a clock by chance.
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


def are_formatted_figures(cells: list[str]) -> bool:
    others = [cell for cell in cells if cell[:1].isdecimal() and not cell.isdecimal()]
    return bool(others) and all(map(_FORMATTED.match, others))


def bare_figures(cell: str) -> str:
    """
    >>> bare_figures("2026.0"), bare_figures("20,260,314"), bare_figures("14.00")
    ('2026', '20260314', '14.00')
    """
    found = _FORMATTED.match(cell.strip())
    return re.sub(r"\D", "", found[0]) if found else cell


def time_of_day(cells: list[str]) -> Spelling | None:
    """How to put the colons into a column such as 1430, if one way fits nearly all of it."""
    spellings: list[Spelling] = [partial(_from_figures, *figures) for figures in _FIGURES]
    for spell in (*spellings, _from_fraction):
        if 10 * sum(has_clock(spell(cell)) for cell in cells) >= 9 * len(cells):
            return spell
    return None


def clock_not_count(cells: list[str]) -> Spelling | None:
    """With no date beside them, 1450, 1500 and 1510 are times of day only because they then step evenly."""
    spell = partial(_from_figures, *_FIGURES[2 if max(map(len, cells)) <= 4 else 3])
    clocks = list(map(spell, cells))
    if len(set(cells)) < _TELLING_TIMES or not all(map(has_clock, clocks)):
        return None
    seconds = [3_600 * int(clock[:2]) + 60 * int(clock[3:5]) + int(clock[6:]) for clock in clocks]
    time_steps = {(after - before) % 86_400 for before, after in pairwise(seconds)}
    count_steps = {int(after) - int(before) for before, after in pairwise(cells)}
    return spell if len(time_steps) < len(count_steps) else None


def how_read(cells: list[str], spell: Spelling) -> str:
    example = max(cells, key=lambda cell: (has_clock(spell(cell)), len(cell), cell))
    return f"Times of day such as {example} were read as {spell(example)}."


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


def from_parts(clock: str) -> str:
    return ":".join(part.zfill(2) for part in clock.split())


def are_packed_days(cells: list[str]) -> bool:
    """140326. Without its leading zero it looks like a serial date, but its last two figures stand still."""
    days = set(filter(_PACKED_DAY.fullmatch, cells))
    return any(len(day) == 6 for day in days) or (len(days) > 1 and len({day[-2:] for day in days}) == 1)


def from_packed_day(day: str) -> str:
    """The Clock settles the order, as for any date with a short year.

    >>> from_packed_day("90326")
    '09-03-26'
    """
    return "{}{}-{}{}-{}{}".format(*day.zfill(6)) if _PACKED_DAY.fullmatch(day) else day


@lru_cache(16)
def from_day_of_year(day: str) -> str:
    """
    >>> from_day_of_year("2026-73"), from_day_of_year("2026-366")
    ('2026-03-14', '?')
    """
    try:
        moment = datetime.strptime(day, "%Y-%j")
    except ValueError:
        return "?"
    return moment.date().isoformat() if day.startswith(f"{moment.year}-") else "?"


def joined(date_parts: int, spell_date: Spelling, spell: Spelling, parts: Sequence[str]) -> str:
    """A date with no time beside it, as in a day's total, is no reading at midnight."""
    cells = [part.strip() for part in parts]
    date, clock = "-".join(cells[:date_parts]), " ".join(cells[date_parts:]).rstrip()
    return (
        f"{spell_date(MIDNIGHT.sub('', date))} {spell(clock)}"
        if date and re.search(r"\d", cells[date_parts])
        else ""
    )
