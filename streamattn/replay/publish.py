"""Sends files to a running service, a row a message, as fast as they are answered.

The service answers each accepted row on errors/<stream>, in order, and says nothing of a row that it rejects.
So when answers stop we ask for the stream's status. A reply means that the rows sent before it were
rejected, and no reply means that no service is there.
"""

import asyncio
import heapq
import time
import uuid
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import aiomqtt
import msgspec

from streamattn.client import Client
from streamattn.events import Command, Event, Frames, Image, Readings
from streamattn.mistakes import UserError
from streamattn.replay.notes import counted
from streamattn.replay.progress import progress
from streamattn.replay.sources import Source
from streamattn.settings import Settings

WINDOW = 500
_QUIET_SECONDS = 2.0  # before we ask for a status
_ABSENT_SECONDS = 10.0  # before we give up on a service that never answered
_RESTART_SECONDS = 60.0  # and on one that did
_NAMED_STREAMS = 16  # With more, one wildcard is cheaper than a subscription for each.


class _Message(NamedTuple):
    ts: float
    channel: str
    stream: str
    payload: bytes
    answer: float | str | None  # the `ts` of its errors record, the `id` of its reply, or any errors record


class _Answer(msgspec.Struct, gc=False):
    ts: float | None = None
    id: Any = None
    error: str | None = None


_ANSWER = msgspec.json.Decoder(_Answer)


async def publish_sources(sources: Sequence[Source], settings: Settings, rate: float | None = None) -> str:
    """Returns a sentence on what was done. Any message that goes unanswered is a UserError."""
    async with Client(settings) as client:
        publisher = _Publisher(client, rate)
        with progress("Publishing", sum(source.size for source in sources)) as advance:
            await publisher.publish(sources, advance)
    if publisher.rejected:
        raise UserError(publisher.verdict())
    names = list(publisher.sent_to)
    streams = names[0] if len(names) == 1 else f"{len(names):,} streams"
    return f"Published {counted(publisher.sent, 'message')} to {streams}, and each was answered."


class _Publisher:
    def __init__(self, client: Client, rate: float | None) -> None:
        self._client, self._rate = client, rate
        self.sent = self.answered = 0
        self.rejected: dict[str, int] = defaultdict(int)  # by stream
        self._awaited: dict[str, deque[float | str | None]] = defaultdict(deque)
        self._unanswered = 0
        self._heard_at = time.monotonic()
        self._changed = asyncio.Event()
        self.sent_to: dict[str, int] = defaultdict(int)
        self._probes: dict[str, int] = {}  # by id: how many messages the stream had been sent by then

    async def publish(self, sources: Sequence[Source], advance: Callable[[int], None]) -> None:
        names = {name for source in sources for name in source.streams or ["#"]}
        names = {"#"} if "#" in names or len(names) > _NAMED_STREAMS else names
        filters = [f"{self._client.prefix}{kind}/{name}" for kind in ("errors", "replies") for name in names]
        async with self._client.subscription(*filters) as answers:
            try:
                async with asyncio.TaskGroup() as tasks:
                    helpers = [tasks.create_task(self._listen(answers)), tasks.create_task(self._watch())]
                    await self._send_all(_messages(sources, advance), tasks)
                    for helper in helpers:
                        helper.cancel()
            except* (UserError, OSError) as failures:
                raise failures.exceptions[0] from None

    async def _send_all(self, messages: Iterable[_Message], tasks: asyncio.TaskGroup) -> None:
        due = time.monotonic()
        for message in messages:
            # Topics aren't ordered against each other, and a newer image displaces one that waits.
            goes_alone = not isinstance(message.answer, float)
            await self._until_at_most(0 if goes_alone else WINDOW - 1)
            if self._rate:
                await asyncio.sleep(due - time.monotonic())
                due = max(due, time.monotonic() - 0.05) + 1 / self._rate  # A hold-up causes no burst.
            if not self._unanswered:
                self._heard_at = time.monotonic()
            self._awaited[message.stream].append(message.answer)
            self._unanswered += 1
            self.sent_to[message.stream] += 1
            self.sent += 1
            tasks.create_task(self._send(message.channel, message.stream, message.payload))
            if goes_alone:
                await self._until_at_most(0)
        await self._until_at_most(0)

    async def _send(self, channel: str, stream: str, payload: bytes) -> None:
        await self._client.send(f"{self._client.prefix}{channel}/{stream}", payload)

    async def _until_at_most(self, unanswered: int) -> None:
        while self._unanswered > unanswered:
            self._changed.clear()
            await self._changed.wait()

    async def _listen(self, answers: AsyncIterator[aiomqtt.Message]) -> None:
        async for message in answers:
            kind, _, stream = message.topic.value.removeprefix(self._client.prefix).partition("/")
            if awaited := self._awaited.get(stream):
                with suppress(msgspec.DecodeError):  # Other senders' answers may be lists or msgpack.
                    self._hear(kind, stream, _ANSWER.decode(message.payload), awaited)

    def _hear(self, kind: str, stream: str, answer: _Answer, awaited: deque[float | str | None]) -> None:
        token = answer.id if kind == "replies" else None if awaited[0] is None else answer.ts
        if isinstance(token, str) and token in self._probes:
            sent_since = self.sent_to[stream] - self._probes.pop(token)
            self._settle(stream, rejected=max(0, len(awaited) - sent_since), answered=0)
        elif token in awaited and (kind == "errors" or token is not None):
            refused = answer.error is not None
            self._settle(stream, rejected=awaited.index(token) + refused, answered=int(not refused))

    def _settle(self, stream: str, rejected: int, answered: int) -> None:
        for _ in range(rejected + answered):
            self._awaited[stream].popleft()
        self._unanswered -= rejected + answered
        self.answered += answered
        self._heard_at = time.monotonic()
        self._changed.set()
        if rejected:
            self.rejected[stream] += rejected
            if sum(self.rejected.values()) >= max(WINDOW, self.answered):
                raise UserError(f"Stopped. {self.verdict()}")

    async def _watch(self) -> None:
        asked_at = 0.0
        while True:
            await asyncio.sleep(_QUIET_SECONDS / 8)
            quiet = time.monotonic() - self._heard_at
            if not self._unanswered or quiet < _QUIET_SECONDS:
                continue
            if quiet > (_RESTART_SECONDS if self.answered else _ABSENT_SECONDS):
                raise UserError(
                    f"No answer for {quiet:.0f} s, after {self.answered:,} of {self.sent:,} messages sent. "
                    "Check that `streamattn serve` runs on this broker, with the same prefix."
                )
            if time.monotonic() - asked_at > _QUIET_SECONDS:
                asked_at = time.monotonic()
                await self._ask_for_statuses()

    async def _ask_for_statuses(self) -> None:
        for stream, awaited in list(self._awaited.items()):
            if awaited:
                probe = uuid.uuid4().hex
                self._probes[probe] = self.sent_to[stream]
                await self._send("control", stream, msgspec.json.encode({"op": "status", "id": probe}))

    def verdict(self) -> str:
        stream = max(self.rejected, key=self.rejected.__getitem__)
        return (
            f"The service rejected {sum(self.rejected.values()):,} of {counted(self.sent, 'message')}, "
            f"most of them for {stream}. Its log says why. If other data has that name, change --stream."
        )


def _messages(sources: Sequence[Source], advance: Callable[[int], None]) -> Iterator[_Message]:
    for source in sources:
        for batch in source.batches:
            for message in heapq.merge(*map(_rows, batch), key=lambda message: message.ts):
                yield message
                advance(0 if source.recorded else 1)
            advance(1 if source.recorded else 0)


def _rows(event: Event | Image) -> Iterator[_Message]:
    """Everything goes to the service's own topics, so that a recording can never command a device."""
    match event:
        case Image():
            yield _Message(event.received, "images", event.stream, event.data, None)
        case Command(error=None):
            keys = {key: getattr(event, key) for key in ("op", "name", "code", "next", "last", "seconds")}
            keys |= {"from": event.start, "to": event.end, "id": uuid.uuid4().hex}
            channel = "feedback" if event.name or event.code else "control"
            payload = msgspec.json.encode(_given(keys) | event.settings)
            yield _Message(event.received, channel, event.stream, payload, keys["id"])
        case Readings() | Frames():
            channel = "frames" if isinstance(event, Frames) else "readings"
            for item in event.items:
                ts = float(event.received if item.ts is None else item.ts)
                payload = msgspec.json.encode(_given(msgspec.structs.asdict(item)) | {"ts": ts})
                yield _Message(ts, channel, event.stream, payload, ts)


def _given(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}
