"""Whether a field's value is a reading. A rule that names the field, or its kind, overrides each guess."""

import re

from streamattn import limits
from streamattn.wire.rules import Ruling
from streamattn.wire.values import read_value

_AVAILABILITY = ("online", "offline")
_PADDED_ID = re.compile(r"0[0-9]{3,}|[0-9]{12,}")
_TIME_NAME = re.compile(r"time|date|stamp|clock|epoch|last|seen|since|sunrise|sunset|utc|expir|creat|\bd?t$")
_CLOCK_ERROR_SECONDS = 86_400


def interpret(raw: object, path: str, ruling: Ruling, now: float, *, own: bool) -> float | str | None:
    """A number, a state word, or None for a gap. A ValueError says why it is none of them."""
    kind = ruling.hints.kind if ruling.hints else None
    # This is an alarm's usual state, so it must be learned. A failed read prints "None".
    if raw == "none" and (kind == "state" or (path and not kind)):
        return "none"
    if kind == "state":
        return _as_state(raw)
    value = read_value(raw)
    if isinstance(value, str):
        if kind and value in ("true", "false"):
            return float(value == "true")
        if kind:
            raise ValueError(f"{value!r} is not a number")
        if value.lower() in _AVAILABILITY and not (own or ruling.asked):
            raise ValueError("availability")
    elif value is not None and path and not (kind or ruling.asked):
        if isinstance(raw, str) and _PADDED_ID.fullmatch(raw):
            raise ValueError(f"{raw!r} looks like an id")
        if value > 1e9 and _is_time(path, value, now):
            raise ValueError("it looks like a time")
    return value


def _as_state(raw: object) -> str | None:
    """Where a rule says that a field is a state, numbers and any short text are words too."""
    try:
        value = read_value(raw)
    except ValueError:
        if isinstance(raw, str) and len(raw) <= limits.WORD_LENGTH and raw.isprintable():
            return raw.strip()
        raise
    return repr(value).removesuffix(".0") if isinstance(value, float) else value


def _is_time(path: str, value: float, now: float) -> bool:
    """An epoch time, in seconds or a finer unit, is about now or is named like one."""
    for seconds in (value, value / 1e3, value / 1e6, value / 1e9):
        if 1e9 < seconds < 2**32:
            return abs(seconds - now) < _CLOCK_ERROR_SECONDS or _TIME_NAME.search(path.lower()) is not None
    return False
