"""The shape of an object: the paths of its fields, and which of them tell senders apart."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from streamattn import limits
from streamattn.wire import payloads
from streamattn.wire.patterns import fold
from streamattn.wire.payloads import Refusal
from streamattn.wire.topics import escape

Leaf = tuple[str, Any]  # a dotted path of percent-encoded names, and the value there

# Folded names. With no rule to say otherwise, these tell apart the things that share a topic or a list.
_SENDERS = (
    *("device_id", "deviceid", "dev_id", "device", "device_name", "dev_eui", "deveui", "mac", "mac_address"),
    *("node_id", "machine_id", "asset_id", "station_id", "meter_id", "sensor_id", "sensorid", "sensor"),
)
_QUANTITIES = (
    *("name", "tag", "tag_name", "metric", "measurement", "variable", "parameter", "key", "type"),
    *("sensor_type", "value_type", "reading_type", "measurement_type", "measurement_id", "channel"),
)
_ITEMS = ("id", "label", "address", "phase")
# Else the first of these that reads as a name. The id "oven-2" is a device's, but 7 may be a message's.
_NAMES = ("id", "sensor_name", "node", "node_name", "hostname", "host", "room", "location")
_DEVICE_NAME = re.compile(
    r"(?!msg|message|evt|event|req|[a-f0-9]+$)(?:esp32|esp8266|[a-z]{2})[a-z_ -]{0,29}[0-9]{0,3}", re.I
)
_URL_SECRETS = re.compile(r"(?<=://)[^/]*@|(?<=[?&])\w*(?:key|token|secret|pass|auth|sig)\w*=[^&]*", re.I)
_TIMES = frozenset({"ts", "t", "time", "timestamp", "time_stamp", "date", "datetime", "date_time"})


@lru_cache(maxsize=4096)
def _spellings(name: str) -> tuple[str, str]:
    return escape(name), fold(name)


def _spell(name: object) -> tuple[str, str]:
    """A field's name as a path holds it, and folded."""
    if not isinstance(name, str | int):
        raise Refusal("malformed", f"a field's name must be text, not {type(name).__name__}")
    if len(text := str(name)) > limits.NAME_LENGTH:
        raise Refusal("too_large", f"a field's name is longer than {limits.NAME_LENGTH} characters")
    return _spellings(text)


def key_text(value: object) -> str | None:
    """A key's value as part of a stream's name, or None if it can't be one."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, str | int | float) and value != "":
        text = str(value)[: limits.NAME_LENGTH + 1]  # Any longer, and the name is refused anyway.
        return escape(_URL_SECRETS.sub("", text) if "://" in text else text)
    return None


def natural_keys(record: dict[Any, Any], *, listed: bool) -> dict[str, str]:
    """The fields that say whose record this is, by path, with their values as parts of a name."""
    present: dict[str, Leaf] = {}
    for name, value in record.items():
        path, folded = _spell(name)
        if isinstance(value, dict) and "id" in value:  # {"device": {"id": ...}}
            path, value = f"{path}.id", value["id"]
        present[folded] = path, value
    wanted = [*_SENDERS, *(_QUANTITIES if listed or "value" in present else ()), *(_ITEMS if listed else ())]
    found = [present[name] for name in wanted if name in present]
    if not found:
        found = [present[name] for name in _NAMES if name in present and _is_device_name(present[name][1])][
            :1
        ]
    return {path: text for path, value in found if type(value) is not float and (text := key_text(value))}


def _is_device_name(value: object) -> bool:
    return isinstance(value, str) and _DEVICE_NAME.fullmatch(value) is not None


def is_series(items: list[Any]) -> bool:
    """Whether a list holds one thing at several times, as against several things at one time."""
    times = [
        [value for name, value in item.items() if _spell(name)[1] in _TIMES and _is_time(name, value)]
        for item in items
        if isinstance(item, dict)
    ]
    return len(times) == len(items) > 0 and all(times) and (len(times) == 1 or times[0] != times[-1])


def _is_time(name: str, value: object) -> bool:
    return (
        name not in ("t", "T") or isinstance(value, str) or (payloads.finite(value) or 0) > 1e9
    )  # or temperature


class Flattener:
    """Lists the values in the objects and arrays of one message, up to the limits.

    An item of an array goes by its own name or id where it has one, since positions shift.

    >>> Flattener().flatten({"a": {"b.c": [1, 2]}, "probes": [{"id": "in", "t": 4}]})
    [('a.b%2Ec.0', 1), ('a.b%2Ec.1', 2), ('probes.in.t', 4)]
    """

    def __init__(self) -> None:
        self._room = limits.VALUES

    def flatten(self, node: dict[Any, Any] | list[Any], prefix: str = "", depth: int = 1) -> list[Leaf]:
        if depth > limits.NESTING:
            raise payloads.too_deep()
        if len(prefix) > limits.NAME_LENGTH:
            raise Refusal("too_large", f"a field's path is longer than {limits.NAME_LENGTH} characters")
        self._room -= len(node)
        if self._room < 0:
            raise Refusal("too_large", f"more than {limits.VALUES} values in one message")
        leaves: list[Leaf] = []
        for name, value in _children(node):
            if isinstance(value, dict | list):
                leaves += self.flatten(value, prefix if name is None else f"{prefix}{name}.", depth + 1)
            else:
                leaves.append((f"{prefix}{name}", value))
        return leaves


def _children(node: dict[Any, Any] | list[Any]) -> Iterable[tuple[str | None, Any]]:
    if isinstance(node, dict):
        return [(_spell(name)[0], value) for name, value in node.items()]
    payloads.check_length(node)
    series = is_series(node)
    children: list[tuple[str | None, Any]] = []
    for position, item in enumerate(node):
        if isinstance(item, dict) and (keys := natural_keys(item, listed=True)):
            rest = {name: value for name, value in item.items() if _spell(name)[0] not in keys}
            children.append((".".join(keys.values()), rest))
        else:
            children.append((None if series else str(position), item))
    return children
