"""The envelope of a saved model: what it is, in which version, and a checksum."""

import zlib
from typing import TypeVar

import msgspec

Saved = TypeVar("Saved", bound=msgspec.Struct)


def seal(label: bytes, saved: msgspec.Struct) -> bytes:
    body = msgspec.msgpack.encode(saved)
    return b"".join((label, zlib.crc32(body).to_bytes(4), body))


def unseal(label: bytes, data: bytes | memoryview, shape: type[Saved]) -> Saved:
    view = memoryview(data)
    if view[: len(label)] != label:
        raise ValueError(
            f"These bytes are not a saved {label.decode().strip()}. Use this version's to_bytes()."
        )
    checksum, body = view[len(label) : len(label) + 4], view[len(label) + 4 :]
    if zlib.crc32(body).to_bytes(4) != checksum:
        raise ValueError("The saved model is cut short or damaged. Restore another copy, or start afresh.")
    try:
        return msgspec.msgpack.decode(body, type=shape)
    except msgspec.DecodeError as error:
        raise ValueError(
            f"The saved model is damaged ({error}). Restore another copy, or start afresh."
        ) from None
