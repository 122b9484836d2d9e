"""Messages in: decode, commit, and only then acknowledge."""

import asyncio
import math
import re
import time
from collections.abc import Iterable
from typing import Protocol

import aiomqtt

from streamattn.events import Command, Image, Rejected, Skipped
from streamattn.service.link import Link, stay_connected
from streamattn.service.monitor import Monitor
from streamattn.service.packets import Delivery
from streamattn.settings import Settings
from streamattn.store.deliveries import Deliveries, Marks, mark_of
from streamattn.store.journal import Entry, entry_of
from streamattn.wire import Decoder, topics
from streamattn.wire.decoder import INPUTS

_BEHIND_SECONDS = 2  # A longer wait may hide a sensor's message, so it is no evidence of silence.
_BEHIND_MESSAGES = 100  # With this many in hand after a commit, the broker may have more waiting.
# Under steady traffic a short wait makes fewer, larger commits. A lone message never waits.
_SMALL_BATCH, _LINGER_SECONDS = 20, 0.002
_COMMIT_BYTES = 1 << 18  # A commit is cut after the message that passes this.


class Sink(Protocol):
    """Where accepted messages go, and what is remembered of the broker's session."""

    marks: Iterable[int]
    filters: list[str]

    async def commit(self, entries: list[Entry], marks: Marks) -> None:
        """Returns once both are safe. After a crash either both are there, or neither."""

    async def remember(self, filters: list[str]) -> None: ...

    def label(self, command: Command) -> None: ...

    def offer(self, image: Image) -> None: ...


def filters_of(settings: Settings) -> list[str]:
    return [f"{settings.prefix}{kind}/#" for kind in INPUTS] + settings.subscribe


class Intake:
    def __init__(self, settings: Settings, wanted: list[str], sink: Sink, monitor: Monitor) -> None:
        for topic_filter in wanted:
            topics.check_filter(topic_filter)
        self._settings, self._sink, self._monitor = settings, sink, monitor
        self._decoder = Decoder(prefix=settings.prefix, rules=settings.rules)
        self._filters = topics.merge_filters(wanted)
        # What was not asked for comes through a filter that merging widened, or was queued under an old one.
        self._surplus = {*self._filters, *sink.filters} - set(wanted)
        self._wanted = [re.sub(r"^\$share/[^/]+/", "", topic_filter) for topic_filter in wanted]
        self._deliveries = Deliveries(sink.marks)
        self._link: Link | None = None
        self._stopping = False
        self._busy_since = math.inf
        self.subscribed = asyncio.Event()
        self.listening_since = math.inf

    async def run(self, client_id: str) -> None:
        await stay_connected(self._settings, client_id, self._receive, self._monitor)

    async def stop(self, running: asyncio.Task[None]) -> None:
        """End the task that awaits `run`, giving it a moment to commit and acknowledge what is in hand."""
        self._stopping = True
        if self._link:
            self._link.interrupt()
            await asyncio.wait([running], timeout=1)
        running.cancel()

    def obstacles(self) -> list[str]:
        return [] if self.subscribed.is_set() else ["not subscribed"]

    async def ready(self) -> None:
        await self.subscribed.wait()

    async def prove_listening(self) -> None:
        """A dead link looks just like silent sensors, so ask the broker before believing in them."""
        if self._link:
            asked = time.time()
            try:
                await self._link.round_trip(f"{self._settings.prefix}probe")
            except aiomqtt.MqttError:
                asked = -math.inf
            self._note_wait(min(asked, self._busy_since))

    async def _receive(self, link: Link) -> None:
        self._deliveries.connected(link.session_present)
        if not link.session_present:
            await self._sink.commit([], self._deliveries.take_change())
        self._link = link
        # The stored session's backlog comes ahead of the answer to SUBSCRIBE, so read meanwhile.
        subscribing = asyncio.create_task(self._subscribe(link))
        subscribing.add_done_callback(lambda _: link.interrupt())
        try:
            while not (subscribing.done() and subscribing.exception()):
                last = self._stopping  # QoS 0 is never sent again, so take what has come.
                if last and not link.waiting:
                    break
                if batch := await link.receive():
                    await self._accept(batch)
                    link.acknowledge(batch)
                if 0 < link.waiting < _SMALL_BATCH:
                    await asyncio.sleep(_LINGER_SECONDS)
                if last or (link.ended.done() and not link.waiting):
                    break
            if subscribing.done():
                subscribing.result()
        finally:
            subscribing.cancel()
            self._link, self.listening_since = None, math.inf
            self.subscribed.clear()

    async def _subscribe(self, link: Link) -> None:
        weak = await link.subscribe(self._filters, stale=set(self._sink.filters) - set(self._filters))
        if self._sink.filters != self._filters:
            await self._sink.remember(self._filters)
        if weak:
            self._monitor.warn("qos", "The broker grants only QoS 0, so it may lose messages.", filters=weak)
        self._monitor.log.info("subscribed", filters=self._filters)
        self.listening_since = time.time()
        self.subscribed.set()

    async def _accept(self, batch: list[Delivery]) -> None:
        now, entries, images, size = time.time(), list[Entry](), list[Image](), 0
        self._busy_since = min(self._busy_since, now)
        self._monitor.messages.inc(len(batch))
        for name, payload, packet_id, dup, retain in batch:
            if packet_id and self._deliveries.is_repeat(mark_of(packet_id, name, payload), dup):
                self._monitor.redeliveries.inc()
                continue
            topic = name.decode(errors="replace")
            if (
                self._surplus
                and topics.covers(self._surplus, topic)
                and not topics.covers(self._wanted, topic)
            ):
                continue
            for decoded in self._decoder.decode(topic, payload, now, retain):
                if isinstance(decoded, Skipped | Rejected):
                    self._monitor.observe(decoded)
                elif isinstance(decoded, Image):
                    images.append(decoded)
                else:
                    if isinstance(decoded, Command):
                        self._sink.label(decoded)
                    entries.append(entry := entry_of(decoded))
                    size += len(entry[1])
            if size > _COMMIT_BYTES:
                await self._sink.commit(entries, self._deliveries.take_change())
                entries, size = [], 0
        if entries or images:  # Its mark is all that keeps an image from being seen twice.
            await self._sink.commit(entries, self._deliveries.take_change())
        for image in images:
            self._sink.offer(image)
        self._note_wait(self._busy_since)
        if not (self._link and self._link.waiting >= _BEHIND_MESSAGES):
            self._busy_since = math.inf

    def _note_wait(self, since: float) -> None:
        now = time.time()
        if now - since > _BEHIND_SECONDS:
            self.listening_since = max(self.listening_since, now)
