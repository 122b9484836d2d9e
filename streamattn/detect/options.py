"""The keys of `set`, and what they mean to the rules."""

import math
from typing import Any, Literal

import msgspec
import numpy as np

from streamattn.detect.records import Record
from streamattn.mistakes import near_miss

# The fields of envelopes.CAUTION; the patience of the stuck rule; the evidence that the order rule needs.
_SENSITIVITIES = {
    "low": ((5.0, 7.0, 0.15, 4.0), 5.0, 2.0),
    "normal": ((3.5, 3.5, 0.03, 3.0), 3.0, 1.0),
    "high": ((2.75, 2.0, 0.03, 2.0), 2.0, 0.7),
}


class Options(msgspec.Struct, frozen=True, omit_defaults=True):
    sensitivity: Literal["low", "normal", "high"] = "normal"
    direction: Literal["both", "up", "down"] = "both"
    min_deviation: float = 0.0
    low: float = -math.inf
    high: float = math.inf


_WORDS = {"sensitivity": tuple(_SENSITIVITIES), "direction": ("both", "up", "down")}


def revise(options: Options, changes: dict[str, Any]) -> Options:
    """None restores a key's default."""
    values = msgspec.structs.asdict(options)
    for key, value in changes.items():
        if key not in values:
            raise ValueError(f"There is no setting {key!r}.{near_miss(key, values)}")
        if value is None:
            values[key] = getattr(Options(), key)
        elif key in _WORDS:
            if value not in _WORDS[key]:
                raise ValueError(f"{key} must be one of {', '.join(_WORDS[key])}, not {value!r}.")
            values[key] = value
        elif isinstance(value, int | float | np.number) and -1.79e308 < value < 1.79e308:
            values[key] = float(value)
        else:
            raise ValueError(f"{key} must be a finite number, not {value!r}.")
    revised = Options(**values)
    if revised.min_deviation < 0:
        raise ValueError(f"min_deviation must be 0 or more, not {revised.min_deviation}.")
    if revised.low >= revised.high:
        raise ValueError(f"low ({revised.low}) must be below high ({revised.high}).")
    return revised


def apply(options: Options, settings: Record) -> None:
    """Write them into a `stepping.SETTINGS`."""
    ignored = options.direction == "down", options.direction == "up"
    settings.caution, settings.patience, settings.evidence = _SENSITIVITIES[options.sensitivity]
    settings.ignored, settings.min_deviation = ignored, options.min_deviation
    settings.low, settings.high, settings.stale = options.low, options.high, True
