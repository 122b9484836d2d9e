"""PNG and JPEG payloads: raw, in base64, or as a data URL. Nothing here decodes pixels."""

import re
from base64 import b64decode

from streamattn import limits
from streamattn.events import Image
from streamattn.wire.payloads import Decoded, Refusal

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
_OPENINGS = (_PNG, _JPEG, b"iVBORw0KGg", b"/9j/", b"data:image/")  # The third and fourth are base64.
_DATA_URL = re.compile(rb"data:[^,]{0,100},")


def is_image(payload: bytes) -> bool:
    return payload.startswith(_OPENINGS)


def read_image(stream: str, topic: str, payload: bytes, received: float) -> list[Decoded]:
    if len(payload) > limits.IMAGE_BYTES:
        raise Refusal("too_large", f"an image of {len(payload)} bytes; the limit is {limits.IMAGE_BYTES}")
    data = payload if payload.startswith((_PNG, _JPEG)) else _from_base64(payload)
    if data.startswith(_PNG):
        complete = b"IEND" in data
    elif data.startswith(_JPEG):
        # The end marker follows the scan. It need not come last, since cameras pad their buffers.
        complete = data.rfind(b"\xff\xd9") > data.find(b"\xff\xda") > 0
    else:
        raise Refusal("bad_image", "not a PNG or JPEG")
    if not complete:
        raise Refusal("bad_image", "the image is cut short; check the sender's MQTT buffer size")
    return [Image(stream, received, topic, data)]


def _from_base64(payload: bytes) -> bytes:
    header = _DATA_URL.match(payload)
    try:
        return b64decode(payload[header.end() if header else 0 :] + b"==")  # Spare padding is ignored.
    except ValueError:
        raise Refusal("bad_image", "not a PNG or JPEG, either raw or in base64") from None
