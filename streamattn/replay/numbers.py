"""Cells as numbers and state words.

A live message stands alone, but a cell has its column for context. That settles what the wire must refuse:
whether 1.234 is about one or about a thousand, and how 1.21 kW compares with 940 W.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, lru_cache
from math import isfinite
from typing import NamedTuple

from streamattn.mistakes import UserError
from streamattn.replay.options import DecimalMark, tidy
from streamattn.wire.values import read_text

_MARKS = {"point": ".", "comma": ","}
_QUANTITY = re.compile(
    r"[$€£]?(?P<sign>[-+\N{MINUS SIGN}\N{EN DASH}]?)[$€£]?"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}))*+)"
    r"(?P<exponent>[eE][-+]?\d{1,3})?"
    r"\s?(?P<unit>(?![-+:_.,])[^\d\s]{0,10}(?:(?<=m)[23](?:/[a-z]+)?)?)"
)
_SPACING = re.compile(r"[^\d.,]")
_VALID = {
    mark: re.compile(rf"(\d*|(?!0)\d{{1,3}}([{group}]\d{{3}})+)([{mark}]\d*)?")
    for mark, group in (".,", ",.")
}
_POWERS = {
    "n": -9,
    "µ": -6,
    "μ": -6,
    "u": -6,
    "m": -3,
    "c": -2,
    "": 0,
    "h": 2,
    "k": 3,
    "M": 6,
    "G": 9,
    "T": 12,
}
_PREFIXES = {prefix: Decimal(10) ** power for prefix, power in _POWERS.items()}
_PREFIXES |= {f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGT", 1)}
_ABBREVIATIONS = {"k", "K", "M", "G", "B", "Mil", "Bil", "Tri"}  # as in 940 followed by 1.2 K
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_LONGEST = 400


class Unreadable(NamedTuple):
    why: str


Value = float | str | Unreadable | None  # None is a gap


class Cells(NamedTuple):
    """Part of one stream, as the file spells it."""

    label: str
    heading: str
    texts: Sequence[str]


def looks_numeric(text: str) -> bool:
    return _quantity(text) is not None


def is_gap(text: str) -> bool:
    return _word(text) is None


class Spelling:
    """How one file writes its numbers. `everything` goes through the file, and is a last resort."""

    def __init__(
        self,
        sample: Mapping[str, Iterable[str]],
        everything: Callable[[], Iterable[Cells]],
        mark: DecimalMark | None,
        separator: str,
    ) -> None:
        self._everything = everything
        self._given = _MARKS[mark] if mark else None
        self._sampled = {heading: _marks_shown(_quantities(texts)) for heading, texts in sample.items()}
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        self._points_expected = separator != ";" and not any("," in m for m in self._sampled.values())
        self._scales: dict[str, dict[str, Decimal] | None] = {}
        self._read_one = lru_cache(1 << 16)(self._parse)

    def read(self, cells: Cells) -> Sequence[Value]:
        label, heading, texts = cells
        marks = {self._given} if self._given else self._sampled.get(heading, set())
        joined = "".join(texts)
        if "_" in joined or ("." in joined and marks != {"."} and not self._points_expected):
            return [self._read_one(label, heading, text) for text in texts]
        if marks == {","} and "." not in joined:
            plain: Sequence[str] = [text.replace(",", ".") for text in texts]
        else:
            plain = texts if self._given != "," else ["?"] * len(texts)
        with suppress(ValueError):
            numbers = list(map(float, plain))
            if isfinite(sum(numbers)):
                return numbers
        return [
            float(digits)
            if len(digits) < 99 and digits.replace(".", "", 1).isdecimal()
            else self._read_one(label, heading, text)
            for digits, text in zip(plain, texts, strict=True)
        ]

    def _parse(self, label: str, heading: str, text: str) -> Value:
        found = _quantity(text)
        marks = _marks_possible(found) if found else ""
        if not found or not marks:
            return _word(text)
        digits = _SPACING.sub("", found["digits"])
        if len(marks) > 1 and not digits.isdecimal():
            marks = self._given or self._settle(heading, found["digits"])
        whole, _, fraction = digits.partition(marks[0])
        sign = "" if found["sign"] in "+" else "-"
        exact = Decimal(f"{sign}0{re.sub('[.,]', '', whole)}.{fraction}{found['exponent'] or ''}")
        if found["unit"]:
            if label not in self._scales:
                self._scales[label] = _common_scale(self._survey[1][label])
            if (scales := self._scales[label]) is None:
                units = ", ".join(sorted(unit or "none" for unit in self._survey[1][label])[:4])
                raise MixedUnits(f"its units differ ({units}). Export raw values, not formatted ones")
            exact *= scales[found["unit"]]
        return number if isfinite(number := float(exact)) else None

    def _settle(self, heading: str, digits: str) -> str:
        """The decimal mark of a number such as 1.234: its column's, or else the whole file's."""
        marks = (
            self._sampled.get(heading) or self._survey[0][heading] or set().union(*self._survey[0].values())
        )
        if len(marks) == 1:
            return min(marks)
        if not marks and "." in digits and self._points_expected:
            return "."
        raise UserError(
            f"{digits} in the column {heading!r} could be a fraction or thousands. "
            "No other cell settles it, so add --decimal point or --decimal comma."
        )

    @cached_property
    def _survey(self) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
        """The decimal marks of each column, and the units of each stream."""
        marks, units = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        for label, heading, texts in self._everything():
            quantities = _quantities(texts)
            marks[heading] |= _marks_shown(quantities)
            units[label] |= {found["unit"] for found in quantities}
        return marks, units


class MixedUnits(Exception):
    """A stream's numbers can't be put on one scale."""


def _word(text: str) -> Value:
    if text.startswith("#"):
        return None  # A spreadsheet's error, such as #DIV/0! or #NV.
    try:
        return read_text(tidy(text).translate(_FULL_WIDTH))
    except ValueError as error:
        return Unreadable(str(error))


def _quantity(text: str) -> re.Match[str] | None:
    return _QUANTITY.fullmatch(text.strip().translate(_FULL_WIDTH)) if len(text) < _LONGEST else None


def _quantities(texts: Iterable[str]) -> list[re.Match[str]]:
    return [found for text in set(texts) if (found := _quantity(text))]


def _marks_possible(found: re.Match[str]) -> str:
    digits = _SPACING.sub("", found["digits"])
    marks = "".join(mark for mark, valid in _VALID.items() if valid.fullmatch(digits))
    # Nobody groups thousands before an exponent.
    return "".join(mark for mark in marks if mark in digits) or marks if found["exponent"] else marks


def _marks_shown(quantities: Iterable[re.Match[str]]) -> set[str]:
    return {marks for marks in map(_marks_possible, quantities) if len(marks) == 1}


def _common_scale(units: set[str]) -> dict[str, Decimal] | None:
    """What to multiply each unit by. A single unit stays as it is, and several lose their prefixes.

    >>> int(_common_scale({"kW", "MW"})["kW"]), int(_common_scale({"kW"})["kW"]), _common_scale({"s", "min"})
    (1000, 1, None)
    """
    if "" in units and units & _ABBREVIATIONS:
        return None
    units = units - {""}
    shortest = min(units, key=len)
    # By hand, °C is also c and kWh is also KWH. But milli isn't mega, and a bit isn't a byte.
    spellings = {re.sub("[AC-LN-Z]|(?<=.)M", lambda c: c[0].lower(), unit).strip("°º*?") for unit in units}
    if len(spellings - {""}) <= 1:
        return dict.fromkeys(units, Decimal(1))
    for base in (shortest, shortest[1:], shortest[2:]):
        prefixes = {unit: unit.removesuffix(base) if unit.endswith(base) else "?" for unit in units}
        if base and not re.match("m[23²³]", base) and {*prefixes.values()} <= {*_PREFIXES}:
            return {unit: _PREFIXES[prefix] for unit, prefix in prefixes.items()}
    return None
