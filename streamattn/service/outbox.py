"""Outputs on their way to the broker, in order. Each stays here until the broker confirms it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

import aiomqtt

from streamattn.service.link import Link, stay_connected
from streamattn.service.monitor import Monitor
from streamattn.settings import Settings

_MAX_MESSAGES = 2_000
_MAX_BYTES = 32 << 20
_HEADER_BYTES = 10
_MAX_DISCONNECTS = 5  # in a row over one message, before we take them for its refusal

_Message = tuple[int, str, bytes]  # serial number, topic and payload


class Outbox:
    def __init__(self, settings: Settings, monitor: Monitor, status_topic: str) -> None:
        self._settings, self._monitor, self._status_topic = settings, monitor, status_topic
        self._waiting: deque[_Message] = deque()
        self._in_flight: dict[int, _Message] = {}  # by packet id, oldest first
        self._serial = self._bytes = self._disconnects = 0
        self._link: Link | None = None
        self._progress = asyncio.Event()
        self._closing = asyncio.get_running_loop().create_future()

    def __len__(self) -> int:
        return len(self._waiting) + len(self._in_flight)

    @property
    def connected(self) -> bool:
        return self._link is not None

    @property
    def full(self) -> bool:
        return len(self._waiting) >= _MAX_MESSAGES or self._bytes >= _MAX_BYTES

    def put(self, topic: str, payload: bytes) -> None:
        self._serial += 1
        self._bytes += len(payload)
        self._waiting.append((self._serial, topic, payload))
        self._send()

    async def room(self) -> None:
        await self._until(lambda: not self.full)

    async def flushed(self) -> None:
        """Returns once all that was put before the call is confirmed."""
        last = self._serial
        await self._until(lambda: not self or next(iter(self._in_flight.values() or self._waiting))[0] > last)

    async def run(self, client_id: str, listening: Callable[[], Awaitable[object]]) -> None:
        """Publish until `close`. The status says online once `listening` returns."""

        async def say_online(link: Link) -> None:
            await listening()
            link.send(self._status_topic, b"online", retain=True)

        async def publish(link: Link) -> None:
            self._link, link.on_confirm = link, self._confirm
            greeting = asyncio.create_task(say_online(link))
            try:
                self._send()
                await asyncio.wait([link.ended, self._closing], return_when=asyncio.FIRST_COMPLETED)
            finally:
                link.send(self._status_topic, b"offline", retain=True)  # A goodbye cancels the will.
                greeting.cancel()
                self._link, link.on_confirm = None, lambda packet_id, refusal: None
                self._take_back()

        will = aiomqtt.Will(self._status_topic, b"offline", qos=1, retain=True)
        await stay_connected(self._settings, client_id, publish, self._monitor, will)

    def close(self) -> None:
        self._closing.set_result(None)

    def _send(self) -> None:
        if link := self._link:
            # After a disconnect the oldest message goes alone, to show whether it was the cause.
            window = 1 if self._disconnects else link.window
            while self._waiting and len(self._in_flight) < window:
                message = self._waiting.popleft()
                _, topic, payload = message
                if len(topic.encode()) + len(payload) + _HEADER_BYTES > link.largest_packet:
                    self._finish(message, f"it takes packets of at most {link.largest_packet} bytes")
                else:
                    self._in_flight[link.send(topic, payload)] = message

    def _confirm(self, packet_id: int, refusal: str | None) -> None:
        message = self._in_flight.pop(packet_id, None)
        if message is not None:
            self._finish(message, refusal)
            self._send()
        elif refusal:
            self._monitor.publish_refused(self._status_topic, refusal)

    def _finish(self, message: _Message, refusal: str | None) -> None:
        _, topic, payload = message
        self._bytes -= len(payload)
        self._disconnects = 0
        self._progress.set()
        if refusal:
            self._monitor.publish_refused(topic, refusal)

    def _take_back(self) -> None:
        self._disconnects += bool(self._in_flight)
        self._waiting.extendleft(reversed(self._in_flight.values()))
        self._in_flight.clear()
        # MQTT 3.1.1 has no other way to refuse a message that is too large or not allowed.
        if self._disconnects > _MAX_DISCONNECTS:
            self._finish(self._waiting.popleft(), "the broker closes the connection each time it is sent")

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._progress.clear()
            await self._progress.wait()
