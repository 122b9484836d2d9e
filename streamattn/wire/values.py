"""What a piece of text says: a number, a state word, or that there is no reading."""

import re
from math import isfinite

from streamattn import limits

_GAPS = frozenset(
    {"", "-", "--", "---", "?", "n/a", "#n/a", "na", "nil", "none", "null", "undef", "undefined"}
    | {"unavailable", "unknown", "ovf"}  # Arduino prints "ovf" for a float that is too large.
    | {sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity")}
)
# Only units that a sender is unlikely to rescale: "900 W" and "1.2 kW" must never share a stream as numbers.
_UNITS = (
    "(?:°|deg ?)[CF]?|[CFVAW℃℉]|% ?(?:RH)?|Hz|hPa|kWh|bar|psi|ppm|lu?x|dB[mA]?|rpm|cm|kg|m/s|km/h|mph"
    "|[lL]/min|[u\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]g/m[3³]"
)
_NUMBER = re.compile(rf"([-+−]?(?:[0-9]+(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s?(?:{_UNITS})?")  # noqa: RUF001
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_WORDS = re.compile(
    r"(?:[0-9]{1,2}_)?[^\W\d_][^\s\x00-,./:-@\[-^`{-\x9f]*(?:[ /][^\s\x00-,./:-@\[-^`{-\x9f]+){0,3}"
)
_IDENTIFIER = re.compile(r"(?:[^0-9]*[0-9]){5}|(?=.*[0-9])[0-9a-fA-F-]{6,}$")
_LONGEST_NUMBER = 400  # The largest float, written in full, has 309 digits.


class AmbiguousNumber(ValueError):
    """It is a number, but which one depends on the sender's language."""


def read_text(text: str) -> float | str | None:
    """A finite number, a state word, or None for a gap. Anything else is a ValueError that says why.

    >>> [read_text(text) for text in ("21.5", " 182,4 ", "45 %", "ON", "True", "unavailable", "1e999")]
    [21.5, 182.4, 45.0, 'ON', 'true', None, None]
    >>> read_text("2026-03-14")
    Traceback (most recent call last):
    ValueError: '2026-03-14' is neither a number nor a state word
    """
    text = text.strip()
    if len(text) <= _LONGEST_NUMBER and (found := _NUMBER.fullmatch(text)):
        digits = found[1].replace("\N{MINUS SIGN}", "-")
        if _THOUSANDS.fullmatch(digits):
            readings = f"{digits.replace(',', '.')} or {digits.replace(',', '')}"
            raise AmbiguousNumber(f"{text!r} could be {readings}; write it as one of those")
        number = float(digits.replace(",", "."))
        return number if isfinite(number) else None
    lowered = text.lower()
    if lowered in _GAPS:
        return None
    if lowered in ("true", "false"):
        return lowered
    if len(text) > limits.WORD_LENGTH:
        raise ValueError(f"text of {len(text)} characters; a state word has at most {limits.WORD_LENGTH}")
    if not (_WORDS.fullmatch(text) and text.isprintable()):
        raise ValueError(f"{text!r} is neither a number nor a state word")
    if _IDENTIFIER.match(text):
        raise ValueError(f"{text!r} looks like an id")
    return text


def read_value(value: object) -> float | str | None:
    """As `read_text`, for any value of JSON or msgpack. A boolean is a state, never 0 or 1."""
    match value:
        case bool():
            return "true" if value else "false"
        case float():
            return value if isfinite(value) else None
        case int():
            return float(value) if value.bit_length() < 1024 else None
        case str():
            return read_text(value)
        case None:
            return None
    raise ValueError(f"{type(value).__name__} is neither a number nor a state word")
