"""Bytes to plain values, within the limits."""

import re
from codecs import BOM_UTF8
from math import isfinite
from reprlib import repr as brief
from typing import Any

import msgspec

from streamattn import limits
from streamattn.events import Event, Image, Reason, Rejected, Skipped

Decoded = Event | Image | Skipped | Rejected
LARGEST_SEQ = 2**63 - 1

_MSGPACK_MARKERS = frozenset(bytes([marker]) for marker in (*range(0x80, 0xA0), *range(0xDC, 0xE0)))
_JSON = msgspec.json.Decoder(float_hook=float)  # With the hook, 1e999 costs one field and not the message.
_MSGPACK = msgspec.msgpack.Decoder()
_MSGPACK_EXTENT = msgspec.msgpack.Decoder(msgspec.Raw)
_STRING_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|[-+]?\b(?:nan|inf|infinity)\b', re.I | re.S)


class Refusal(Exception):
    """A message, or one item of it, that can't be accepted."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason

    def of(self, subject: str, place: str = "") -> Rejected:
        return Rejected(subject, self.reason, f"{place}{self}")


def is_msgpack(payload: bytes) -> bool:
    return payload[:1] in _MSGPACK_MARKERS


def check_size(payload: bytes) -> None:
    if len(payload) > limits.MESSAGE_BYTES:
        raise Refusal("too_large", f"{len(payload)} bytes; the limit is {limits.MESSAGE_BYTES}")


def check_length(items: list[Any]) -> None:
    if len(items) > limits.LIST_LENGTH:
        raise Refusal("too_large", f"a list of {len(items)} items; the limit is {limits.LIST_LENGTH}")


def too_deep() -> Refusal:
    return Refusal("too_large", f"nested more than {limits.NESTING} deep")


def check_msgpack(payload: bytes) -> None:
    """Walk it unbuilt. Five bytes can announce a list of gigabytes, which decoding would reserve."""
    _MSGPACK_EXTENT.decode(payload)


def trim(payload: bytes) -> bytes:
    """Text without a byte order mark, the terminator of a C string, or space around it."""
    return payload.removeprefix(BOM_UTF8).rstrip(b"\0").strip()


def parse(payload: bytes, not_finite: bytes = b"null") -> Any:
    """JSON or msgpack. NaN and infinity, which JSON lacks and devices print anyway, read as `not_finite`."""
    binary = is_msgpack(payload)
    try:
        if binary:
            check_msgpack(payload)
            return _MSGPACK.decode(payload)
        try:
            return _JSON.decode(payload)
        except msgspec.DecodeError:
            return _JSON.decode(
                _STRING_OR_NOT_FINITE.sub(lambda found: found[1] or not_finite, trim(payload))
            )
    except RecursionError:
        raise too_deep() from None
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError) as error:
        raise Refusal("malformed", f"not valid {'msgpack' if binary else 'JSON'}: {error}") from None


def finite(value: object) -> float | None:
    """The value as a float, if it is a finite number. A boolean is not."""
    if type(value) is int and value.bit_length() < 1024:
        return float(value)
    return value if type(value) is float and isfinite(value) else None


def stamps(record: dict[Any, Any]) -> tuple[float | None, int | None]:
    """The `ts` and `seq` of a reading on our own topics."""
    ts, seq = record.get("ts"), record.get("seq")
    if ts is not None and type(ts) not in (int, float):
        raise Refusal("malformed", f"ts must be a number of seconds since the epoch, not {brief(ts)}")
    if seq is not None and not (type(seq) is int and 0 <= seq <= LARGEST_SEQ):
        raise Refusal("malformed", f"seq must be a whole number from 0 to 2^63 - 1, not {brief(seq)}")
    return finite(ts), seq
