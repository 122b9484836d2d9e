"""The patterns that rules use to pick topics and fields."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache

from streamattn.wire.topics import escape

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[- ]")


@lru_cache(maxsize=8192)
def fold(name: str) -> str:
    """One spelling for the many styles of a name.

    >>> {fold(name) for name in ("deviceId", "DeviceID", "device-id", "DEVICE_ID", "Device Id")}
    {'device_id'}
    """
    return _WORD_BREAK.sub("_", name).lower()


def _glob(text: str, separator: str) -> str:
    """`*` is any text within one level. As in fnmatch, atomic groups keep the time linear."""
    first, *rest = map(re.escape, text.split("*"))
    if not rest:
        return first
    middle = "".join(f"(?>[^{separator}]*?{piece})" for piece in rest[:-1])
    return f"{first}{middle}[^{separator}]*{rest[-1]}"


class TopicPatterns:
    """MQTT filters, extended: `#` may stand anywhere, and `*` is any text within a level.

    >>> TopicPatterns(["zigbee*/#/set"]).match("zigbee2mqtt/cellar/plug/set")
    True
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        wildcards = {"#": "(?:[^/]*+/)*", "+": "[^/]*+/"}
        self._regex = re.compile(
            "|".join(
                "".join(wildcards.get(level) or _glob(level, "/") + "/" for level in pattern.split("/"))
                for pattern in patterns
            )
        )

    def match(self, topic: str) -> bool:
        return self._regex.fullmatch(topic + "/") is not None


class FieldPatterns:
    """Dotted names that match at any depth of a folded path.

    >>> patterns = FieldPatterns(["ENERGY"])
    >>> patterns.covers("status.energy.power"), patterns.names("status.energy.power")
    (True, False)
    >>> patterns.names("energy.0")
    True
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        # A dot may also be part of a name, as in PM2.5, where the path has it percent-encoded.
        choices = (
            _glob(fold(pattern), ".").replace(r"\.", rf"(?:\.|{escape('.').lower()})") for pattern in patterns
        )
        self._start = rf"(?:^|\.)(?:{'|'.join(choices) or '(?!)'})"

    @cached_property
    def _covering(self) -> re.Pattern[str]:
        return re.compile(rf"{self._start}(?:\.|$)")

    @cached_property
    def _naming(self) -> re.Pattern[str]:
        return re.compile(rf"{self._start}(?:\.[0-9]+)*(?:\.value)?$")

    def covers(self, path: str) -> bool:
        """Whether a pattern matches the field, or an object that holds it."""
        return self._covering.search(path) is not None

    def below(self, path: str) -> str | None:
        """What is left of the path below the object that a pattern matches."""
        found = self._covering.search(path)
        return path[found.end() :] if found else None

    def names(self, path: str) -> bool:
        """Whether a pattern matches the field itself. A closing array position or `value` doesn't count."""
        return self._naming.search(path) is not None
