"""Messages on feedback/<stream> and control/<stream>.

A bad command still becomes a Command, with `error` set, so that its sender gets an answer.
"""

from collections.abc import Callable
from reprlib import repr as brief
from typing import Any

import msgspec

from streamattn import limits
from streamattn.events import Command, Op
from streamattn.mistakes import near_miss
from streamattn.wire import payloads
from streamattn.wire.payloads import Decoded, Refusal, finite

_OPS: dict[str, dict[Op, tuple[str, ...]]] = {
    "feedback": {
        "attend": ("name", "code", "seconds"),
        "teach": ("name", "code", "next", "last", "from", "to"),
        "release": ("name", "code"),
        "forget": ("name", "code"),
    },
    "control": {
        "status": (),
        "mute": ("seconds",),
        "unmute": (),
        "freeze": (),
        "learn": (),
        "set": ("sensitivity", "direction", "min_deviation", "low", "high"),
        "reset": (),
    },
}
_LONGEST_SECONDS = 10**9


def _is_name(value: Any) -> bool:
    return type(value) is str and 0 < len(value) <= limits.WORD_LENGTH and value.isprintable()


def _is_code(value: Any) -> bool:
    return (
        type(value) is list and {*map(type, value)} == {int} and 0 <= min(value) <= max(value) < limits.AXONS
    )


def _is_count(value: Any) -> bool:
    return type(value) is int and 1 <= value <= limits.HISTORY


def _is_number(value: Any) -> bool:
    return finite(value) is not None


_COUNT = (_is_count, f"a whole number from 1 to {limits.HISTORY}")
_TIME = (_is_number, "a number of seconds since the epoch")
_VALUES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "name": (_is_name, f"text of 1 to {limits.WORD_LENGTH} printable characters"),
    "code": (_is_code, f"a list of one or more axon indices from 0 to {limits.AXONS - 1}"),
    "next": _COUNT,
    "last": _COUNT,
    "from": _TIME,
    "to": _TIME,
    "seconds": (lambda value: _is_number(value) and 0 < value <= _LONGEST_SECONDS, "above 0 and at most 1e9"),
    "sensitivity": (lambda value: value in ("low", "normal", "high"), "low, normal or high"),
    "direction": (lambda value: value in ("both", "up", "down"), "both, up or down"),
    "min_deviation": (lambda value: _is_number(value) and value >= 0, "a number, 0 or more"),
    "low": (_is_number, "a number"),
    "high": (_is_number, "a number"),
}


def read_command(channel: str, stream: str, payload: bytes, received: float) -> list[Decoded]:
    """`channel` is "feedback" or "control"."""
    payloads.check_size(payload)
    command = Command(stream, received, next(iter(_OPS[channel])))
    try:
        message = payloads.parse(payload, not_finite=b"1e999")  # As null, it would clear a limit.
        if not isinstance(message, dict):
            raise ValueError(f'a command is an object, such as {{"op": "{command.op}"}}')
        command.id = _repeatable(message.pop("id", None))
        command.op = _op(channel, message.pop("op", None))
        _check_keys(command.op, _OPS[channel][command.op], message)
        if command.op == "set":
            command.settings = _settings(message)
        else:
            _fill(command, {key: value for key, value in message.items() if value is not None}, channel)
    except (Refusal, ValueError) as error:
        return [Command(stream, received, command.op, command.id, error=str(error))]
    return [command]


def _repeatable(command_id: Any) -> Any:
    """The id, if both the journal and a JSON reply can hold it unchanged."""
    try:
        text = msgspec.json.encode(command_id)
        shallow = isinstance(command_id, str) or text.count(b"[") + text.count(b"{") <= limits.NESTING
        if shallow and len(text) <= limits.ID_BYTES and msgspec.json.decode(text) == command_id:
            msgspec.msgpack.encode(command_id)
            return command_id
    except (TypeError, OverflowError, RecursionError):
        pass
    raise ValueError(
        f"id must be plain JSON of at most {limits.ID_BYTES} bytes, with numbers that fit 64 bits"
    )


def _op(channel: str, op: Any) -> Op:
    if op is None and channel == "feedback":
        return "attend"
    for known in _OPS[channel]:
        if op == known:
            return known
    for other, ops in _OPS.items():
        if op in list(ops):
            raise ValueError(f"{op!r} belongs on {other}/<stream>, not {channel}/<stream>")
    fault = "op is missing" if op is None else f"unknown op {brief(op)}"
    raise ValueError(f"{fault}; {channel} takes {', '.join(_OPS[channel])}.{_hint(op, list(_OPS[channel]))}")


def _hint(word: Any, known: list[str]) -> str:
    return near_miss(word[: limits.WORD_LENGTH].lower(), known) if isinstance(word, str) else ""


def _check_keys(op: Op, keys: tuple[str, ...], message: dict[Any, Any]) -> None:
    for key, value in message.items():
        if key not in keys:
            known = ["op", "id", *keys]
            raise ValueError(f"unknown key {brief(key)}; {op} takes {', '.join(known)}.{_hint(key, known)}")
        is_valid, wanted = _VALUES[key]
        if value is not None and not is_valid(value):
            raise ValueError(f"{key} must be {wanted}, not {brief(value)}")


def _settings(message: dict[str, Any]) -> dict[str, Any]:
    settings = {key: float(value) if type(value) is int else value for key, value in message.items()}
    if not settings:
        raise ValueError(f"set needs at least one of {', '.join(_OPS['control']['set'])}")
    low, high = settings.get("low"), settings.get("high")
    if low is not None and high is not None and low >= high:
        raise ValueError(f"low ({low:g}) must be below high ({high:g})")
    return settings


def _fill(command: Command, given: dict[str, Any], channel: str) -> None:
    if channel == "feedback" and ("name" in given) == ("code" in given):
        raise ValueError(f"{command.op} needs either name or code")
    if command.op == "teach":
        if given.keys() - {"name", "code"} not in ({"next"}, {"last"}, {"from", "to"}):
            raise ValueError("teach needs exactly one of: next, last, or both from and to")
        if given.get("from", 0) > given.get("to", 0):
            raise ValueError("from must not be after to")
    command.name = given.get("name")
    command.code = sorted(set(given["code"])) if "code" in given else None
    command.next, command.last = given.get("next"), given.get("last")
    command.start, command.end = finite(given.get("from")), finite(given.get("to"))
    command.seconds = finite(given.get("seconds"))
