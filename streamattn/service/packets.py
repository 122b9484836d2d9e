"""MQTT's framing, and its two packets that travel once for every message: PUBLISH and PUBACK."""

from typing import NamedTuple

from streamattn import limits

PUBLISH, PUBACK, PINGREQ = 3, 4, 12
PINGRESP = b"\xd0\x00"

# Of a longer packet only this much is kept, which is enough for the decoder to refuse it.
_KEPT_BYTES = 2 * limits.IMAGE_BYTES


class Delivery(NamedTuple):
    topic: bytes
    payload: bytes
    packet_id: int  # 0 at QoS 0
    dup: bool
    retain: bool


class Splitter:
    """Cuts a stream of bytes into each packet's first byte and body."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._to_discard = 0

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        buffer, packets = self._buffer, []
        buffer += data
        offset = self._to_discard
        while offset + 1 < len(buffer):
            try:
                length, start = _read_length(buffer, offset + 1)
            except IndexError:
                break
            end = start + min(length, _KEPT_BYTES)
            if end > len(buffer):
                break
            packets.append((buffer[offset], bytes(buffer[start:end])))
            offset = start + length
        self._to_discard = max(0, offset - len(buffer))
        del buffer[:offset]
        return packets


def frame(first: int, body: bytes) -> bytes:
    """
    >>> frame(0x30, bytes(321))[:3].hex()
    '30c102'
    """
    header, length = [first], len(body)
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length]) + body


def read_publish(first: int, body: bytes, v5: bool) -> Delivery:
    topic_end = start = 2 + (body[0] << 8 | body[1])
    packet_id = 0
    if first & 0b0110:  # We subscribe at QoS 1, so none comes at 2.
        packet_id, start = body[start] << 8 | body[start + 1], start + 2
    if v5:  # We allow no topic aliases, and need no other property.
        length, start = _read_length(body, start)
        start += length
    return Delivery(body[2:topic_end], body[start:], packet_id, bool(first & 0b1000), bool(first & 1))


def write_publish(topic: str, payload: bytes, packet_id: int, retain: bool, v5: bool) -> bytes:
    name, properties = topic.encode(), b"\0" if v5 else b""
    return frame(
        0x32 | retain, b"".join((len(name).to_bytes(2), name, packet_id.to_bytes(2), properties, payload))
    )


def read_puback(body: bytes) -> tuple[int, int]:
    """The packet id, and MQTT 5's reason code, which is 128 or more for a refusal."""
    return body[0] << 8 | body[1], body[2] if len(body) > 2 else 0


def write_puback(packet_id: int) -> bytes:
    return (0x4002_0000 | packet_id).to_bytes(4)


def _read_length(data: bytes | bytearray, offset: int) -> tuple[int, int]:
    """A variable byte integer, and the offset after it."""
    if data[offset] < 128:
        return data[offset], offset + 1
    length = 0
    for place in range(4):
        length |= (data[offset + place] & 127) << 7 * place
        if data[offset + place] < 128:
            return length, offset + place + 1
    raise ValueError("a packet's length is malformed")
