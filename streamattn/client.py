"""Publish to a running service, command it and listen to it, from Python."""

import asyncio
import math
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Literal, NamedTuple, Self

import aiomqtt
import msgpack
import msgspec

from streamattn.broker import Broker
from streamattn.cancelling import cancellable
from streamattn.mistakes import UserError
from streamattn.settings import Settings, load_settings
from streamattn.wire.topics import check_filter, name_fault

_ATTENTION_OPS = ("teach", "attend", "release", "forget")
_WINDOW = 500  # messages that the broker has yet to acknowledge

Kind = Literal["errors", "alerts", "objects", "replies"]


class Heard(NamedTuple):
    kind: str
    stream: str
    body: dict[str, Any]


class Client:
    """An async context manager. It takes the service's connection settings, as keywords or variables.

    A broker that can't be reached, and a command that is refused or unanswered, raise UserError.
    """

    def __init__(self, broker: str | Settings | None = None, **settings: Any) -> None:
        self.settings = broker if isinstance(broker, Settings) else load_settings(broker=broker, **settings)
        self.prefix = self.settings.prefix
        self._broker = Broker(self.settings)
        self._listeners: dict[str, list[asyncio.Queue[aiomqtt.Message | None]]] = {}

    async def __aenter__(self) -> Self:
        version = (
            aiomqtt.ProtocolVersion.V5 if self.settings.protocol == "5" else aiomqtt.ProtocolVersion.V311
        )
        self._mqtt = self._broker.client(protocol=version, max_inflight_messages=_WINDOW)
        self._mqtt.pending_calls_threshold = 65_535  # Concurrent calls are no cause for a warning.
        with self._calling():
            await self._mqtt.__aenter__()
        self._dispatcher = asyncio.create_task(self._dispatch())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._dispatcher.cancel()
        with self._calling():
            await self._mqtt.__aexit__(None, None, None)

    async def publish(self, stream: str, item: Any) -> None:
        """Send a frame (`{"active": [...]}`), a reading, a list of either, or the bytes of an image."""
        if isinstance(item, bytes | bytearray):
            return await self.send(self._topic("images", stream), bytes(item))
        item = _plain(item)
        first = item[0] if isinstance(item, list | tuple) and item else item
        kind = (
            "frames"
            if isinstance(first, dict) and isinstance(first.get("active"), list | tuple)
            else "readings"
        )
        return await self.send(self._topic(kind, stream), _encode(item))

    async def command(
        self, stream: str, op: str, *, timeout_seconds: float = 10, **keys: Any
    ) -> dict[str, Any]:
        """Send a command, and return its reply. Write the key `from` as `from_`."""
        body = {"op": op, "id": uuid.uuid4().hex} | {
            key.removesuffix("_"): value for key, value in keys.items()
        }
        for key, value in keys.items():
            if isinstance(value, float) and not math.isfinite(value):  # JSON would turn it into null.
                raise UserError(f"{key} must be a finite number, not {value}.")
        topic = self._topic("feedback" if op in _ATTENTION_OPS else "control", stream)
        async with self.listen("replies", stream=stream) as replies:
            await self.send(topic, _encode(_plain(body)))
            try:
                async with asyncio.timeout(timeout_seconds):
                    reply = await anext(
                        heard.body async for heard in replies if heard.body.get("id") == body["id"]
                    )
            except TimeoutError:
                raise UserError(
                    f"No reply within {timeout_seconds:g} s. Check that `streamattn serve` runs on "
                    f"{self._broker}, and that this login may publish to {topic}."
                ) from None
        if not reply["ok"]:
            raise UserError(reply["error"])
        return reply

    @asynccontextmanager
    async def listen(self, *kinds: Kind, stream: str = "#") -> AsyncIterator[AsyncIterator[Heard]]:
        """Outputs from now on, a record at a time: errors and alerts by default. `stream` may be a filter."""
        filters = [f"{self.prefix}{kind}/{stream}" for kind in kinds or ("errors", "alerts")]
        async with self.subscription(*filters) as messages:
            yield (heard async for message in messages for heard in self._records(message))

    @asynccontextmanager
    async def subscription(self, *filters: str) -> AsyncIterator[AsyncIterator[aiomqtt.Message]]:
        """Raw messages on any topics, from the moment that the block is entered."""
        for topic_filter in filters:
            check_filter(topic_filter)
        queue: asyncio.Queue[aiomqtt.Message | None] = asyncio.Queue()

        async def messages() -> AsyncIterator[aiomqtt.Message]:
            while message := await queue.get():
                yield message
            raise UserError(f"The broker at {self._broker} closed the connection.")

        for topic_filter in filters:
            self._listeners.setdefault(topic_filter, []).append(queue)
        try:
            with self._calling():
                granted = await self._mqtt.subscribe([(topic_filter, 1) for topic_filter in filters])
            if any(getattr(code, "is_failure", False) for code in granted):
                raise UserError(
                    f"The broker refused the subscription to {', '.join(filters)}. Check its ACL."
                )
            yield messages()
        finally:
            for topic_filter in filters:
                self._listeners[topic_filter].remove(queue)
                if not self._listeners[topic_filter]:
                    del self._listeners[topic_filter]
            if unheard := [topic_filter for topic_filter in filters if topic_filter not in self._listeners]:
                with suppress(UserError), self._calling():
                    await self._mqtt.unsubscribe(unheard)

    async def send(self, topic: str, payload: bytes) -> None:
        """Publish any message at QoS 1, and wait until the broker has it."""
        with self._calling():
            await self._mqtt.publish(topic, payload, qos=1)

    def _topic(self, channel: str, stream: str) -> str:
        if fault := name_fault(stream):  # The service would not answer, or the broker would hang up.
            raise UserError(f"Give another name than {stream[:80]!r}: {fault}.")
        return f"{self.prefix}{channel}/{stream}"

    async def _dispatch(self) -> None:
        with suppress(aiomqtt.MqttError):
            async for message in self._mqtt.messages:
                matching = (queues for name, queues in self._listeners.items() if message.topic.matches(name))
                for queue in set().union(*matching):
                    queue.put_nowait(message)
        for queue in set().union(*self._listeners.values()):
            queue.put_nowait(None)

    def _records(self, message: aiomqtt.Message) -> list[Heard]:
        kind, _, stream = message.topic.value.removeprefix(self.prefix).partition("/")
        payload = message.payload
        try:
            body = msgspec.json.decode(payload) if payload[:1] in b"[{" else msgpack.unpackb(payload)
        except ValueError:
            return []  # Anyone may publish on these topics.
        records = body if isinstance(body, list) else [body]
        return [Heard(kind, stream, record) for record in records if isinstance(record, dict)]

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            with cancellable():
                yield
        except aiomqtt.MqttError as error:
            raise UserError(self._broker.explain(error)) from None
        except ValueError as error:
            raise UserError(f"That name can't be used in an MQTT topic: {error}") from None


def _plain(value: Any) -> Any:
    """Any arrays, sets and numbers as Python's lists and numbers, without importing numpy."""

    def convert(other: Any) -> Any:
        if hasattr(other, "tolist"):
            return other.tolist()
        if isinstance(other, range):
            return list(other)
        raise UserError(f"A {type(other).__name__} can't be sent. Use numbers, text, lists and dicts.")

    return msgspec.to_builtins(value, enc_hook=convert)


def _encode(item: Any) -> bytes:
    try:
        return item.encode() if isinstance(item, str) else msgspec.json.encode(item)
    except UnicodeEncodeError as error:
        raise UserError(f"{error.object[:80]!r} is not valid text. Write it in UTF-8.") from None
