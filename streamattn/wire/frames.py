"""Messages on frames/<stream>."""

from math import isfinite
from typing import Annotated, Any

import msgspec

from streamattn import limits
from streamattn.events import Frame, Frames
from streamattn.wire import payloads
from streamattn.wire.payloads import Decoded, Refusal


class _Sent(msgspec.Struct, gc=False):
    """Other keys are ignored, which is what makes an errors message a frame."""

    active: list[int] | None = None
    bits: bytes | None = None
    size: Annotated[int, msgspec.Meta(ge=1)] | None = None
    ts: float | None = None
    seq: Annotated[int, msgspec.Meta(ge=0, le=payloads.LARGEST_SEQ)] | None = None


_JSON = msgspec.json.Decoder(_Sent | list[_Sent])
_MSGPACK = msgspec.msgpack.Decoder(_Sent | list[_Sent])
_SET_BITS = [tuple(bit for bit in range(8) if byte & 0x80 >> bit) for byte in range(256)]


def read_frames(stream: str, topic: str, payload: bytes, received: float) -> list[Decoded]:
    payloads.check_size(payload)
    binary = payloads.is_msgpack(payload)
    try:
        if binary:
            payloads.check_msgpack(payload)
        message = (_MSGPACK if binary else _JSON).decode(payload)
    except (msgspec.DecodeError, ValueError, RecursionError):
        message = payloads.parse(payload)  # Untyped, so that each item can fail by itself.
    if not isinstance(message, list):
        return [Frames(stream, received, topic, False, binary, [_frame(message, binary)])]

    payloads.check_length(message)
    frames = []
    room = limits.MESSAGE_ACTIVE_BITS  # Only `bits` can pack so many into one message.
    results: list[Decoded] = []
    for position, item in enumerate(message):
        try:
            frames.append(frame := _frame(item, binary))
            room -= len(frame.active)
        except Refusal as refusal:
            results.append(refusal.of(topic, f"item {position}: "))
        if room < 0:
            raise Refusal("too_large", f"more than {limits.MESSAGE_ACTIVE_BITS} active bits in one message")
    if frames:
        results.append(Frames(stream, received, topic, True, binary, frames))
    return results


def _frame(item: Any, binary: bool) -> Frame:
    sent = item if type(item) is _Sent else _convert(item)
    if sent.bits is None and sent.active is not None:
        active = sorted(set(sent.active))
    else:
        active = _unpack(sent, binary)
    size, ts = sent.size, sent.ts
    if size is not None and size > limits.FRAME_SIZE:
        raise Refusal("too_large", f"size is above the limit of {limits.FRAME_SIZE}")
    if active and (active[0] < 0 or active[-1] >= (size or limits.FRAME_SIZE)):
        if active[0] < 0 or size:
            raise Refusal("malformed", f"indices must be from 0 to {size - 1 if size else 'size - 1'}")
        raise Refusal("too_large", f"indices must be below the limit of {limits.FRAME_SIZE}")
    if len(active) > limits.ACTIVE_BITS:
        raise Refusal("too_large", f"{len(active)} active bits; the limit is {limits.ACTIVE_BITS}")
    return Frame(active, size, ts if ts is None or isfinite(ts) else None, sent.seq)


def _convert(item: Any) -> _Sent:
    try:
        return msgspec.convert(item, _Sent, builtin_types=(bytes,))
    except msgspec.ValidationError as error:
        raise Refusal("malformed", f'not a frame such as {{"active": [3, 17]}}: {error}') from None


def _unpack(sent: _Sent, binary: bool) -> list[int]:
    if sent.bits is None:
        raise Refusal("malformed", 'a frame needs "active", as in {"active": [3, 17]}')
    if sent.active is not None:
        raise Refusal("malformed", 'a frame has "active" or "bits", not both')
    if not binary:
        raise Refusal("malformed", '"bits" needs msgpack; in JSON, send "active"')
    if len(sent.bits) * 8 > limits.FRAME_SIZE:
        raise Refusal("too_large", f"bits holds more than the limit of {limits.FRAME_SIZE} columns")
    return [8 * place + bit for place, byte in enumerate(sent.bits) if byte for bit in _SET_BITS[byte]]
