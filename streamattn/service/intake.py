"""Messages in: decode, commit, and only then acknowledge."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

import aiomqtt
from paho.mqtt.client import MQTTMessage

from streamattn.events import Event, Image, Rejected, Skipped
from streamattn.service.link import Link, stay_connected
from streamattn.service.monitor import Monitor
from streamattn.settings import Settings
from streamattn.store.deliveries import Deliveries, Marks, mark_of
from streamattn.store.state import Session, State
from streamattn.wire import Decoder, topics

INPUTS = ("frames", "readings", "images", "feedback", "control")

_BEHIND_SECONDS = 2  # A longer wait may hide a sensor's message, so it is no evidence of silence.
_BEHIND_MESSAGES = 100  # With this many in hand after a commit, the broker may have more waiting.
_SLICE_BYTES = 1 << 18  # decoded between turns of the loop


class Intake:
    def __init__(
        self,
        settings: Settings,
        wanted: list[str],
        state: State,
        monitor: Monitor,
        commit: Callable[[list[Event], Marks], Awaitable[None]],
        on_image: Callable[[Image], None],
    ) -> None:
        for topic_filter in wanted:
            topics.check_filter(topic_filter)
        self._settings, self._state, self._monitor = settings, state, monitor
        self._commit, self._on_image = commit, on_image
        self._decoder = Decoder(prefix=settings.prefix, rules=settings.rules)
        self._filters = topics.merge_filters(wanted)
        # Merging can widen a filter, and then some of what arrives was not asked for.
        self._only = wanted if set(self._filters) - set(wanted) else None
        self._deliveries = Deliveries(state.journal.marks)
        self._link: Link | None = None
        self._stopping = False
        self._busy_since = math.inf
        self.subscribed = asyncio.Event()
        self.listening_since = math.inf

    async def run(self, client_id: str) -> None:
        await stay_connected(self._settings, client_id, self._receive, self._monitor)

    def stop(self) -> None:
        """Make `run` return, once what has arrived is committed and acknowledged."""
        self._stopping = True
        if self._link:
            self._link.interrupt()

    def obstacles(self) -> list[str]:
        checks = {"not subscribed": not self.subscribed.is_set(), "state can't be written": self._monitor.failing_writes}
        return [obstacle for obstacle, present in checks.items() if present]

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
            await self._commit([], self._deliveries.take_change())
        self._link = link
        # The stored session's backlog comes ahead of the answer to SUBSCRIBE, so read meanwhile.
        subscribing = asyncio.create_task(self._subscribe(link))
        subscribing.add_done_callback(lambda _: link.interrupt())
        try:
            while not (self._stopping or (subscribing.done() and subscribing.exception())):
                if batch := await link.receive():
                    await self._accept(batch)
                    link.acknowledge(batch)
                elif link.ended.done():
                    break
            if subscribing.done():
                subscribing.result()
        finally:
            subscribing.cancel()
            self._link, self.listening_since = None, math.inf
            self.subscribed.clear()

    async def _subscribe(self, link: Link) -> None:
        session = self._state.session
        weak = await link.subscribe(self._filters, stale=set(session.filters) - set(self._filters))
        if session.filters != self._filters:
            await self._monitor.persist(self._state.remember, Session(session.client_id, self._filters))
        if weak:
            self._monitor.warn("qos", "The broker grants only QoS 0, so it may lose messages.", filters=weak)
        self._monitor.log.info("subscribed", filters=self._filters)
        self.listening_since = time.time()
        self.subscribed.set()

    async def _accept(self, batch: list[MQTTMessage]) -> None:
        now, events, must_commit, decoded_bytes = time.time(), list[Event](), False, 0
        self._busy_since = min(self._busy_since, now)
        self._monitor.messages.inc(len(batch))
        for message in batch:
            topic, payload = message.topic, message.payload
            if message.qos and self._deliveries.is_repeat(mark_of(message.mid, topic.encode(), payload), message.dup):
                self._monitor.redeliveries.inc()
                continue
            if self._only and not any(topics.matches(wanted, topic) for wanted in self._only):
                continue
            for decoded in self._decoder.decode(topic, payload, now, message.retain):
                if isinstance(decoded, Skipped | Rejected):
                    self._monitor.observe(decoded)
                elif isinstance(decoded, Image):
                    self._on_image(decoded)
                    must_commit = True  # Its mark keeps it from being handled twice.
                else:
                    events.append(decoded)
            decoded_bytes += len(payload)
            if decoded_bytes > _SLICE_BYTES:
                decoded_bytes = 0
                await asyncio.sleep(0)
        if events or must_commit:
            await self._commit(events, self._deliveries.take_change())
        self._note_wait(self._busy_since)
        if not (self._link and self._link.waiting >= _BEHIND_MESSAGES):
            self._busy_since = math.inf

    def _note_wait(self, since: float) -> None:
        now = time.time()
        if now - since > _BEHIND_SECONDS:
            self.listening_since = max(self.listening_since, now)
