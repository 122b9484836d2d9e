"""From a topic to the reader of its messages."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from streamattn import limits
from streamattn.events import Reason, Rejected, Skipped
from streamattn.mistakes import near_miss
from streamattn.wire.commands import read_command
from streamattn.wire.frames import read_frames
from streamattn.wire.images import read_image
from streamattn.wire.payloads import Decoded, Refusal
from streamattn.wire.readings import TopicReader
from streamattn.wire.rules import Rule, shipped_rules
from streamattn.wire.topics import name_fault

INPUTS = ("frames", "readings", "images", "feedback", "control")
OUTPUTS = ("errors", "alerts", "objects", "replies", "status")
_ROUTES_KEPT = 32_768

_Route = Callable[[bytes, float], list[Decoded]]


class Decoder:
    """Turns messages into events, and says what it left out and why.

    >>> decoder = Decoder(rules=[{"topic": "plant/#", "skip": ["setpoint"]}])
    >>> reading, skipped = decoder.decode("plant/oven", b'{"temp": "182.4", "setpoint": 180}', received=0.0)
    >>> reading.stream, reading.items[0].value, skipped.field
    ('plant/oven/temp', 182.4, 'setpoint')
    """

    def __init__(self, prefix: str = "streamattn/", rules: Iterable[Mapping[str, Any]] = ()) -> None:
        """`rules` are the user's [[rules]] tables. A bad one is a UserError."""
        self._prefix = prefix
        self._outputs = tuple(f"{prefix}{channel}/" for channel in OUTPUTS)
        theirs = [Rule(table, number) for number, table in enumerate(rules, 1)]
        self._own_rules = [*theirs, *shipped_rules("general")]
        self._device_rules = [*theirs, *shipped_rules("devices"), *shipped_rules("general")]
        self._routes: dict[str, _Route] = {}

    def decode(self, topic: str, payload: bytes, received: float, retained: bool = False) -> list[Decoded]:
        """Never raises. Our own outputs give an empty list."""
        route = self._routes.get(topic)
        if route is None and f"{topic}/".startswith(self._outputs):
            return []
        if retained:
            return [Skipped(topic, "", "retained", "an old message that the broker kept")]
        try:
            return (route or self._remember(topic))(payload, received)
        except Refusal as refusal:
            return [refusal.of(topic)]
        except Exception as error:  # One message must never stop the others, even through a fault of ours.
            return [Rejected(topic, "internal", f"{type(error).__name__}: {error}")]

    def _remember(self, topic: str) -> _Route:
        route = self._route(topic)
        if len(self._routes) == _ROUTES_KEPT:
            self._routes.clear()
        self._routes[topic] = route
        return route

    def _route(self, topic: str) -> _Route:
        if not topic.startswith(self._prefix):
            if topic.startswith("spBv1.0/"):
                raise Refusal("unsupported_format", "Sparkplug B; send JSON or msgpack")
            return TopicReader(topic, _checked(topic), self._device_rules, own=False).read
        channel, _, stream = topic.removeprefix(self._prefix).partition("/")
        if channel not in INPUTS:
            hint = near_miss(channel[: limits.WORD_LENGTH], INPUTS)
            raise Refusal("bad_topic", f"the inputs under {self._prefix} are {', '.join(INPUTS)}.{hint}")
        _checked(stream)
        match channel:
            case "readings":
                return TopicReader(topic, stream, self._own_rules, own=True).read
            case "frames":
                return partial(read_frames, stream, topic)
            case "images":
                return partial(read_image, stream, topic)
        return partial(read_command, channel, stream)


def _checked(stream: str) -> str:
    if fault := name_fault(stream):
        reason: Reason = "too_large" if len(stream) > limits.NAME_LENGTH else "bad_topic"
        raise Refusal(reason, fault)
    return stream
