"""Where a table's data begins, and which row above it is the header."""

from collections import Counter
from collections.abc import Callable, Sequence

from streamattn.mistakes import UserError
from streamattn.replay.headings import is_time_heading
from streamattn.replay.numbers import looks_numeric
from streamattn.replay.options import tidy
from streamattn.replay.times import has_clock, has_date, is_epoch

Row = Sequence[str]

_PREAMBLE_ROWS = 200


def mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    present = [cell for cell in cells[:100] if cell]
    return bool(present) and 2 * sum(bool(test(cell)) for cell in present) >= len(present)


def first_data_row(rows: list[list[str]]) -> int:
    """Where a run of times begins, or failing that a run of numbers."""
    for test in (_is_moment, looks_numeric):
        for start, row in enumerate(rows[:_PREAMBLE_ROWS]):
            below = rows[start + 1 : start + 21] or [row]
            unseen = (later for later in below if later not in rows[:start])
            if row[0].startswith("#") or any(_heads(later, row) for later in unseen):
                continue  # A comment, a title or the export's details may hold a date too.
            for place, cell in enumerate(row):
                if test(cell) and mostly(test, ["".join(r[place : place + 1]) or "-" for r in below]):
                    return start
    if len(rows) > 1 and any(is_time_heading(cell) for row in rows[:-1] for cell in row):
        raise UserError(
            f"no time can be read in {', '.join(rows[-1])[:80]!r}. Check the times and the --separator."
        )
    raise UserError("it has no rows of times or numbers. Check that the export covered a period with data.")


def _heads(later: Row, row: Row) -> bool:
    """Whether `later` is a header, of a wider table than `row` belongs to."""
    labels = list(filter(None, later))
    is_wider = len(labels) > sum(map(bool, row)) and not later[0].startswith("#")
    return is_wider and not any(_is_moment(cell) or looks_numeric(cell) for cell in labels)


def header_row(rows: list[list[str]], start: int) -> int | None:
    """The header, among titles above it and units below it: the nearest full row that names a time."""
    width = sum(map(bool, rows[start]))
    above = [n for n in range(max(0, start - 5), start) if 2 * sum(map(bool, rows[n])) >= width]
    above = [n for n in above if len(rows[n]) > 1 or len(rows[start]) == 1]

    def rank(n: int) -> tuple[bool, bool, int, int]:
        named = [cell for cell in rows[n] if is_time_heading(cell)]
        fits = len(rows[n]) >= width and not any(map(has_date, rows[n]))
        return fits, any(len(cell) > 2 for cell in named), sum(map(bool, rows[n])), n

    return max(above, key=rank, default=None)


def headings_of(header: Row) -> list[str]:
    """A different name for each column."""
    names = [tidy(cell) for cell in header]
    names[0] = names[0].removeprefix("# ")
    seen: Counter[str] = Counter()
    for place, name in enumerate(names):
        name = name or (f"column {place + 1}" if place else "")
        seen[name] += 1
        names[place] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names


def _is_moment(cell: str) -> bool:
    return has_date(cell) or has_clock(cell) or is_epoch(cell)
