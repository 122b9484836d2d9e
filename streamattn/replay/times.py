"""A column of times, as seconds since the epoch.

dateutil reads the spellings, with two things kept from it. The order of day and month is settled once for the
whole file, since dateutil would swap them row by row. And the time of day is added afterwards, so that
dateutil runs once for each day instead of each row.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cached_property, lru_cache
from statistics import median_low
from typing import get_args

from dateutil import parser

from streamattn.mistakes import UserError
from streamattn.replay.headings import is_date_heading
from streamattn.replay.months import DAY_MONTH_YEAR, in_english
from streamattn.replay.options import DateOrder, Options

_EPOCH = datetime(1970, 1, 1)
_NO_YEAR = datetime(4, 1, 1)
_DAY = 86_400
_SERIAL_EPOCH = 25_569  # 1970-01-01, as spreadsheets count days
_DOTNET_EPOCH = 621_355_968 * 10**9  # and as .NET counts ticks
_LAST_SECOND = 253_402_214_400  # in the year 9999

_CLOCK = re.compile(
    r"(?<!\d)(?<!(?:GMT|UTC)[-+])(\d\d?)(?::|h(?=\d\d\b))(\d\d)(?::(\d\d)(?:[.,:](\d+))?)?"
    r"(?:\s?([apAP])(?:\.?\s?[mM])?\b\.?)?"
)
_OFFSET = re.compile(r"(?:GMT|UTC) ?([-+])(0?\d|1[0-4]):?([0-5]\d)?(?![\d.])")
_DOTTED_CLOCK = re.compile(r"(?<![^ ])([01]?\d|2[0-3])\.([0-5]\d)(?:\.([0-5]\d))?$")
_SHORT_DATE = re.compile(r"(?<![\d.:])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:]|\.\d)")
_ISO_DATE = re.compile(r"(?<!\d)\d{4}([-/.]) ?\d\d?\1 ?\d\d?(?!\d)|^\d{8}T\d|\d{4}年\d\d?月\d")
_MONTH_DAY_YEAR = re.compile(r"[^\W\d_]{3,9}\.? +\d\d?\w{0,2},? (?:[\d:]{5,8} )?\d{4}")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])([0-5]\d){0,2})?")
_INTERVAL_END = re.compile(r"(?<= \d\d:\d\d)[-\N{EN DASH}]\d\d:\d\d$|(?<=:\d\d) [-\N{EN DASH}] .*\d:\d\d$")
# What dateutil refuses or, with "GMT+1", reads with POSIX's reversed sign.
_CLUTTER = re.compile(r"(?:GMT|UTC)(?=[-+]\d)|(?<= [-+]\d{4}) [A-Z]+$|\(.*\)$|\[.*\]$|[@_年月日]| - |Uhr")
_UNIT = re.compile(r"(?<![a-z])(ns|[uµ]s|micros|ms|millis|min|h(?![a-z:])|hours|days|s(?![a-z])|sec)", re.I)
_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "micros": 1e-6, "ms": 1e-3, "millis": 1e-3}
_UNIT_SECONDS |= {"s": 1, "sec": 1, "min": 60, "h": 3_600, "hours": 3_600, "days": _DAY}


def has_date(text: str) -> bool:
    return any(pattern.search(text) for pattern in (_ISO_DATE, _SHORT_DATE, DAY_MONTH_YEAR, _MONTH_DAY_YEAR))


def has_clock(text: str) -> bool:
    return _CLOCK.search(text) is not None


def is_dotted_clock(text: str) -> bool:
    """18.00.00, which only its column's heading tells from a date."""
    return text.count(".") == 2 and _DOTTED_CLOCK.fullmatch(text) is not None


def is_epoch(text: str) -> bool:
    """Whether this counts seconds, or thousandths of them and so on, to a year from 2001 to 2065."""
    number = as_number(text)
    return number is not None and 1e9 <= in_seconds(number) < 3e9


def in_seconds(count: float) -> float:
    """An epoch time in seconds, from one in milliseconds, microseconds or nanoseconds."""
    return count if count < 1e11 else count / _ticks_a_second(count)


def as_number(text: str) -> float | None:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def later_twin(ts: float, zone: tzinfo) -> float:
    """The second time that the zone's clocks showed this, when they were put back; otherwise `ts`."""
    return datetime.fromtimestamp(ts, zone).replace(fold=1).timestamp()


class Clock:
    """Reads one column. `every_cell` goes through all of it, and is called only if dates are in doubt.

    >>> cells = ["01/02/2024 9:30 PM", "Total", "13/02/2024"]
    >>> Clock("when", cells, lambda: cells, Options()).read(cells)
    [1706823000.0, None, 1707782400.0]
    """

    def __init__(
        self, heading: str, sample: Sequence[str], every_cell: Callable[[], Iterable[str]], options: Options
    ) -> None:
        self._every_cell = every_cell
        self._dates = options.dates
        self._zone = _zone_in(heading) if options.timezone is UTC else options.timezone
        self._midnight = lru_cache(4_096)(self._parse_day)
        self._scale = 1.0  # seconds in one unit, where times are numbers
        self._origin = 0  # those numbers at the start of 1970
        self.zoned = False  # whether any time took its zone from the options or the heading
        self.note: str | None = None
        self.dateless = any(map(has_clock, sample)) and not any(map(_has_day, sample))
        # The end of 22:00-22:15 looks like an offset, but a zone has only two of those.
        self._intervals = len({end[0] for cell in sample if (end := _INTERVAL_END.search(cell))}) > 2
        self._read_one = self._choose_reader(heading, [cell.strip() for cell in sample])

    def read(self, cells: Sequence[str]) -> Sequence[float | None]:
        """None stands for a cell that holds no time. An interval counts at its start."""
        if self._intervals:
            cells = [_INTERVAL_END.sub("", cell) for cell in cells]
        if self._read_one == self._from_text:
            with suppress(ValueError, TypeError):  # The usual case at C's speed: ISO 8601 throughout.
                moments = list(map(datetime.fromisoformat, cells))
                if moments[0].tzinfo or self._zone is UTC:
                    epoch = _EPOCH.replace(tzinfo=moments[0].tzinfo and UTC)
                    return [(moment - epoch).total_seconds() for moment in moments]
        return list(map(self._read_one, cells))

    def _choose_reader(self, heading: str, sample: list[str]) -> Callable[[str], float | None]:
        numbers = [number for number in map(as_number, sample) if number is not None]
        if 2 * len(numbers) <= sum(map(bool, sample)):
            return self._from_text
        if "E+" in sample[0] and 2 * len(set(numbers)) < len(numbers):
            raise UserError(f"a spreadsheet has rounded its times to {sample[0]}. Use the original export.")
        if sum(bool(_COMPACT.fullmatch(cell)) for cell in sample) == len(numbers):
            return self._from_compact
        typical, unit = median_low(numbers), _UNIT.search(heading)
        if 6.2e17 < typical < 6.6e17:  # As nanoseconds these would all be in 1989 or 1990.
            self._scale, self._origin = 1e-7, _DOTNET_EPOCH
            self.note = "Times were read as .NET ticks, in UTC."
        elif typical >= 1e11 or (typical >= 1e8 and not unit):
            self._scale = 1 / _ticks_a_second(typical)
        elif unit:
            self._scale = _UNIT_SECONDS[unit[0].lower()]
        elif min(numbers) > _SERIAL_EPOCH and max(numbers) < 3 * _SERIAL_EPOCH:
            self.note = f"Times such as {numbers[0]} were read as a spreadsheet's serial dates."
            return self._from_serial
        elif is_date_heading(heading) and typical >= 10_000:
            raise UserError(f"{typical:.0f} in the column {heading!r} is no date. Write it as 2026-03-14.")
        else:
            self.note = f"Times such as {numbers[0]:g} were read as seconds."
        return self._from_count

    def _from_count(self, text: str) -> float | None:
        number = as_number(text)
        if number is None:
            return None
        number -= self._origin
        # Dividing by 1,000 is exact where multiplying by 0.001 is not.
        ts = number * self._scale if self._scale >= 1 else number / round(1 / self._scale)
        return ts if abs(ts) < _LAST_SECOND else None

    def _from_serial(self, text: str) -> float | None:
        days = as_number(text)
        if days is None or not 0 < days < 10 * _SERIAL_EPOCH:
            return None
        return self._seconds(_EPOCH + timedelta(seconds=round((days - _SERIAL_EPOCH) * _DAY, 3)))

    def _from_compact(self, text: str) -> float | None:
        text = text.strip()
        return self._from_text(f"{text[:8]}T{text[8:] or '00'}")

    def _from_text(self, text: str) -> float | None:
        text = text.strip()
        if text[:4].isdigit():
            try:
                return self._seconds(datetime.fromisoformat(text))
            except ValueError:
                pass
        clock = _CLOCK.search(text)
        if clock is None and " " in text:
            clock = _CLOCK.search(text := _DOTTED_CLOCK.sub(lambda found: found[0].replace(".", ":"), text))
        midnight = self._midnight(f"{text[: clock.start()]}00:00{text[clock.end() :]}" if clock else text)
        if midnight is None or clock is None:
            return self._seconds(midnight) if midnight else None
        hour, minute, second, fraction, half = clock.groups("0")
        hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half in "pP")
        if hours > 24 or minute >= "60" or second > "60":
            return None
        seconds = 3_600 * hours + 60 * int(minute) + int(second)
        return self._seconds(midnight + timedelta(0, seconds, int(fraction[:6].ljust(6, "0"))))

    def _seconds(self, moment: datetime) -> float:
        if moment.tzinfo:
            return moment.timestamp()
        if self._zone is UTC:
            return (moment - _EPOCH).total_seconds()
        self.zoned = True
        return moment.replace(tzinfo=self._zone).timestamp()

    def _parse_day(self, text: str) -> datetime | None:
        if text == "00:00":
            return _EPOCH
        if serial := re.fullmatch(r"(\d{5}) 00:00", text):
            return _EPOCH + timedelta(int(serial[1]) - _SERIAL_EPOCH)
        if not has_date(text) and not _COMPACT.match(text):
            return None
        spelt = in_english(_CLUTTER.sub(" ", text))
        if not _ISO_DATE.search(text) and (short := _SHORT_DATE.search(spelt)):
            day = _as_date(short, self._order)
            if day is None:
                raise UserError(
                    f"{short[0]!r} is no {self._order} date. Make the file's dates agree, or change --dates."
                )
            spelt = spelt.replace(short[0], day.isoformat())
        try:
            midnight = parser.parse(spelt, default=_NO_YEAR, tzinfos=self._zone_named)
        except (ValueError, OverflowError):
            return None
        return midnight if _NO_YEAR.year < midnight.year < 9_999 else None

    def _zone_named(self, name: str | None, offset: int | None) -> tzinfo | None:
        if offset is not None:
            return timezone(timedelta(seconds=offset))
        if name and self._zone is UTC:
            raise UserError(
                f"several time zones may be called {name}. Say which, as in --timezone Europe/Berlin."
            )
        return None

    @cached_property
    def _order(self) -> DateOrder:
        if self._dates:
            return self._dates
        order, self.note = _only_order(self._short_dates())
        return order

    def _short_dates(self) -> Iterator[re.Match[str]]:
        last = None
        for match in map(_SHORT_DATE.search, self._every_cell()):
            if match and match[0] != last:
                last = match[0]
                yield match


def _has_day(text: str) -> bool:
    return has_date(text) or re.match(r"\s*\d{5}", text) is not None


def _zone_in(heading: str) -> tzinfo:
    """Data loggers give the offset once, as in "Date Time, GMT-05:00"."""
    if found := _OFFSET.search(heading):
        sign, hours, minutes = found.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    return UTC


def _ticks_a_second(count: float) -> int:
    return next((10**power for power in (9, 6, 3) if count >= 10 ** (power + 8)), 1)


def _as_date(match: re.Match[str], order: DateOrder) -> date | None:
    first, _, second, third = match.groups()
    year, month, day = {
        "day-first": (third, second, first),
        "month-first": (third, first, second),
        "year-first": (first, second, third),
    }[order]
    try:
        return datetime.strptime(f"{year} {month} {day}", f"%{'Y' if len(year) == 4 else 'y'} %m %d").date()
    except ValueError:
        return None


def _only_order(dates: Iterable[re.Match[str]]) -> tuple[DateOrder, str | None]:
    """The order that fits dates such as 01/02/2024, with a note if another was possible but far-fetched."""
    readings: dict[DateOrder, set[date]] = {order: set() for order in get_args(DateOrder)}
    example = ""
    for match in dates:
        days = {order: day for order in readings if (day := _as_date(match, order))}
        if len(days) == 1:
            return next(iter(days)), None
        if len(set(days.values())) > 1:
            example = example or match[0]
        # A date that fits no order is reported when its row is read.
        readings = {order: readings[order] for order in days} or readings
        for order, day in days.items():
            readings[order].add(day)
    orders = list(readings)
    if not example:
        return orders[0], None
    if "year-first" in readings:
        # With two-digit years, days mistaken for years put a year between neighbouring dates.
        spans = {order: max(days) - min(days) for order, days in readings.items()}
        year_first, year_last = spans.pop("year-first"), min(spans.values())
        orders = list(spans) if year_first > 5 * year_last else orders
        orders = ["year-first"] if year_last > 5 * year_first else orders
    if "." in example and "day-first" in orders:
        orders = ["day-first"]  # No country writes the month first with dots.
    if len(orders) > 1:
        flags = " or ".join(f"--dates {order}" for order in orders)
        raise UserError(
            f"the date {example} can be read in more than one way, and no row settles it. Add {flags}."
        )
    return orders[0], f"Dates such as {example} were read {orders[0]}. If that is wrong, say so with --dates."
