"""Recordings: one live message on each line, with its topic and the time that it arrived."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import Any, Literal

import msgspec

from streamattn.events import Event, Image, Rejected, Skipped
from streamattn.replay.jsonlines import JsonLines
from streamattn.replay.notes import Notes
from streamattn.replay.times import in_seconds
from streamattn.wire import Decoder


class _Message(msgspec.Struct, omit_defaults=True, kw_only=True):
    ts: float | str | None = None
    tst: float | str | None = None  # as `mosquitto_sub -F %j` calls it
    timestamp: float | str | None = None  # and as flows in Node-RED do
    time: float | str | None = None
    topic: str
    payload: Any
    encoding: Literal["text", "base64"] = "text"
    retain: bool = False


_TIMES = ("ts", "tst", "timestamp", "time")
_DECODER = msgspec.json.Decoder(_Message, strict=False)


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


def is_recording(lines: JsonLines) -> bool:
    """Messages with a time by another name are a table, whose key is the topic."""
    first = lines.first
    if not isinstance(first, dict) or "topic" not in first:
        return False
    is_timed_text = isinstance(first.get("payload"), str) and not first.keys().isdisjoint(_TIMES)
    return is_timed_text or "tst" in first or ("payload" in first and not lines.is_table)


def play_recording(
    lines: JsonLines, decoder: Decoder, zone: tzinfo, notes: Notes
) -> Iterator[list[Event | Image]]:
    """The events of each message, as the service would have decoded them."""
    now = -1.0
    for number, line in lines.lines():
        try:
            message = _DECODER.decode(line)
            payload, ts = _payload(message), _arrival(message, zone)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            notes.count("Lines left out", f"line {number}: {error}")
            continue
        if ts is None:
            notes.count("Lines with no ts, taken as one second apart", f"line {number}")
        now = now + 1 if ts is None else ts
        events = []
        for decoded in decoder.decode(message.topic, payload, now, message.retain):
            if isinstance(decoded, Rejected):
                notes.count("Messages rejected", f"line {number}: {decoded.detail}")
            elif not isinstance(decoded, Skipped):
                events.append(decoded)
        yield events


def _payload(message: _Message) -> bytes:
    if not isinstance(message.payload, str):
        return msgspec.json.encode(message.payload)
    return b64decode(message.payload) if message.encoding == "base64" else message.payload.encode()


def _arrival(message: _Message, zone: tzinfo) -> float | None:
    ts = (message.tst or message.timestamp or message.time) if message.ts is None else message.ts
    if not isinstance(ts, str):
        return None if ts is None else in_seconds(ts)
    # Mosquitto 2.0 puts a Z between the local time and its offset.
    moment = datetime.fromisoformat(re.sub("Z(?=[-+])", "", ts))
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
