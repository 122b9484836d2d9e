"""Recordings: one live message on each line, with its topic and the time that it arrived."""

from base64 import b64decode, b64encode
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from streamattn.events import Event, Image, Rejected, Skipped
from streamattn.replay.jsonlines import JsonLines
from streamattn.replay.notes import Notes
from streamattn.replay.times import in_seconds
from streamattn.wire import Decoder


class _Message(msgspec.Struct, omit_defaults=True, kw_only=True):
    ts: float | datetime | None = None
    topic: str
    payload: str
    encoding: Literal["text", "base64"] = "text"
    retain: bool = False


_DECODER = msgspec.json.Decoder(_Message)


def recorded_line(ts: float, topic: str, payload: bytes, retain: bool) -> bytes:
    r"""
    >>> recorded_line(5.0, "a/b", b"\xff", False)
    b'{"ts":5.0,"topic":"a/b","payload":"/w==","encoding":"base64"}\n'
    """
    message = _Message(ts=ts, topic=topic, payload="", retain=retain)
    try:
        message.payload = payload.decode()
    except UnicodeDecodeError:
        message.payload, message.encoding = b64encode(payload).decode(), "base64"
    return msgspec.json.encode(message) + b"\n"


def is_recording(first_line: Any) -> bool:
    return (
        isinstance(first_line, dict) and "topic" in first_line and isinstance(first_line.get("payload"), str)
    )


def play_recording(lines: JsonLines, decoder: Decoder, notes: Notes) -> Iterator[list[Event | Image]]:
    """The events of each message, as the service would have decoded them."""
    now = -1.0
    for number, line in lines.lines():
        try:
            message = _DECODER.decode(line)
            payload = b64decode(message.payload) if message.encoding == "base64" else message.payload.encode()
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            notes.count("Lines left out", f"line {number}: {error}")
            continue
        if isinstance(message.ts, datetime):
            now = message.ts.replace(tzinfo=message.ts.tzinfo or UTC).timestamp()
        else:
            now = now + 1 if message.ts is None else in_seconds(message.ts)
        events = []
        for decoded in decoder.decode(message.topic, payload, now, message.retain):
            if isinstance(decoded, Rejected):
                notes.count("Messages rejected", f"line {number}: {decoded.detail}")
            elif not isinstance(decoded, Skipped):
                events.append(decoded)
        yield events
