"""The checks on input that need a stream's memory. Each returns what passes, and outputs its refusals."""

import zlib
from typing import TypeVar

import msgspec

from streamattn.detect.verdicts import Watcher
from streamattn.events import Frame, Gap, Output, Reading, Readings, Rejected
from streamattn.streams.record import Kind, Record

DEFAULT_SIZE = 256
_RESEND_WINDOW_BYTES = 8 * 512  # fingerprints of the latest items
_STRAY_NUMBERS, _BOOT_CHANGES, _FEW_CHANGES = 3, 4, 10

Item = TypeVar("Item", Frame, Reading)
_pack = msgspec.msgpack.Encoder().encode


def conflict(name: str, record: Record, kind: Kind, source: str | None) -> Rejected | None:
    if record.kind is not None and record.kind != kind:
        return _conflict(name, f"holds {record.kind}, not {kind}")
    if source != record.source and source is not None and record.source is not None:
        return _conflict(name, f"comes from {record.source}, not {source}")
    return None


def fitting_frames(
    name: str, size: int | None, frames: list[Frame], outputs: list[Output]
) -> tuple[int | None, list[Frame]]:
    """Also returns the stream's size, which its first good frame fixes."""
    kept = []
    for frame in frames:
        fixed = size or frame.size or DEFAULT_SIZE
        if frame.size is not None and frame.size != fixed:
            outputs.append(_conflict(name, f"has size {fixed}, not {frame.size}"))
        elif frame.active and frame.active[-1] >= fixed:
            outputs.append(_conflict(name, f"has size {fixed}, and so no column {frame.active[-1]}"))
        else:
            size = fixed
            kept.append(frame)
    return size, kept


def fitting_readings(record: Record, event: Readings, outputs: list[Output]) -> list[Reading]:
    words = record.words
    kept = [item for item in event.items if isinstance(item.value, str) is words]
    if len(kept) < len(event.items):
        holds = "state words" if words else "numbers"
        strays = (item.value for item in event.items if isinstance(item.value, str) is not words)
        outputs += [_conflict(event.stream, f"holds {holds}, not {value!r}") for value in strays]
    elif kept[0].value == record.value and _is_bare(event) and record.rhythm.is_echo(event.received):
        outputs.append(Rejected(event.stream, "repeat", "a slow device sent the same value again at once"))
        return []
    return kept


def changes_kind(record: Record, watcher: Watcher, event: Readings) -> bool:
    """Whether a stream of words is a numeric sensor that began with "booting", or with noise.

    One with no model to lose follows its first number, and turns back if a word comes before the third.
    """
    if record.taught or not (record.words or 0 < record.strays < _STRAY_NUMBERS):
        return False
    previous = record.value
    for item in event.items:
        if isinstance(item.value, str):
            record.strays, record.changes = 0, record.changes + (item.value != previous)
            previous = item.value
        else:
            record.strays += 1
    if not record.words:
        return all(isinstance(item.value, str) for item in event.items)
    if not record.strays:
        return False
    if "warning" in watcher.status():  # Its words are free text.
        record.strays = _STRAY_NUMBERS
        return True
    if record.changes <= _BOOT_CHANGES and record.warmup < 1 and record.strays >= len(event.items):
        return True
    return record.strays >= _STRAY_NUMBERS and record.changes <= _FEW_CHANGES


def new_items(
    name: str, record: Record, fingerprints: bytearray, items: list[Item], outputs: list[Output]
) -> list[Item]:
    """Only equal `seq`, `ts` and content make a resend. A sender that counts from 0 again is believed."""
    kept = []
    for item in items:
        if (seq := item.seq) is not None:
            if item.ts is not None:
                fingerprint = (zlib.crc32(_pack(item)) << 32 | seq & 0xFFFFFFFF).to_bytes(8)
                if seq - 1 != record.seq and fingerprint in fingerprints:
                    outputs.append(
                        Rejected(name, "repeat", f"seq {seq} came again with the same ts and content")
                    )
                    continue
                fingerprints += fingerprint
                if len(fingerprints) > 2 * _RESEND_WINDOW_BYTES:
                    del fingerprints[:-_RESEND_WINDOW_BYTES]
            # A field of an object may be absent from any message, so a jump in its seq shows no loss.
            if record.seq is not None and seq > record.seq + 1 and (record.source or name).endswith(name):
                outputs.append(Gap(name, seq - record.seq - 1))
            record.seq = seq
        kept.append(item)
    return kept


def _is_bare(event: Readings) -> bool:
    return not event.listed and event.items[0].ts is None and event.items[0].seq is None


def _conflict(name: str, fact: str) -> Rejected:
    return Rejected(name, "conflict", f"this stream {fact}; reset it to change that")
