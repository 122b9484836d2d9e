"""Outputs to topics and bytes."""

import msgspec

from streamattn.events import Alert, Errors, Objects, Reply

_json = msgspec.json.Encoder().encode
_msgpack = msgspec.msgpack.Encoder().encode


def encode(output: Errors | Alert | Objects | Reply, prefix: str) -> tuple[str, bytes]:
    """
    >>> encode(Reply("fridge", id=7), "streamattn/")
    ('streamattn/replies/fridge', b'{"id":7,"ok":true,"error":null}')
    """
    match output:
        case Errors():
            body = output.records if output.listed else output.records[0]
            return f"{prefix}errors/{output.stream}", _msgpack(body) if output.binary else _json(body)
        case Alert():
            return f"{prefix}alerts/{output.stream}", _json(output)
        case Objects():
            return f"{prefix}objects/{output.stream}", _json(output)
        case Reply():
            answer = {"id": output.id, "ok": output.error is None, "error": output.error}
            return f"{prefix}replies/{output.stream}", _json(answer | output.body)
