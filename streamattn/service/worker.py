"""All that follows the journal: stepping, images, ticks, snapshots and publishing."""

import asyncio
import math
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Protocol

from streamattn.events import Event
from streamattn.pipeline.core import Pipeline
from streamattn.service.lifecycle import Spawn
from streamattn.service.lookout import Lookout
from streamattn.service.monitor import Monitor
from streamattn.service.outbox import Outbox
from streamattn.service.series import StreamSeries
from streamattn.service.stepper import Stepper
from streamattn.settings import Settings
from streamattn.store.snapshots import Shelf

_TICK_SECONDS = 0.5
_BEHIND_FULLNESS = 0.05
_JUMP_SECONDS = 2
_DRAIN_SECONDS = 3
_SAVE_SECONDS = 4


class Ears(Protocol):
    """Whoever receives messages, and so knows whether silence is the sensors' or our own."""

    listening_since: float  # infinity while not listening

    async def ready(self) -> None:
        """Returns once what senders publish will reach us."""

    async def prove_listening(self) -> None:
        """Bring `listening_since` up to date."""


class Log(Protocol):
    """Where events are kept. It hands them to the Stepper once they are safe."""

    async def append(self, events: list[Event]) -> None: ...

    async def trim(self, saved: int) -> None:
        """The events up to this serial number are all in snapshots."""


class Worker:
    def __init__(
        self, settings: Settings, shelf: Shelf, lookout: Lookout, monitor: Monitor, status_topic: str
    ) -> None:
        self.pipeline = pipeline = Pipeline(settings, shelf, monitor.damaged)
        self.hub = hub = pipeline.hub
        self.outbox = Outbox(settings, monitor, status_topic)
        self.stepper = Stepper(settings, pipeline, self.outbox, monitor)
        self.lookout = lookout

        monitor.registry.register(StreamSeries(settings, hub, monitor))
        monitor.gauge("streams", "Streams known, parked or not.", lambda: len(hub.records))
        monitor.gauge(
            "streams_parked", "Streams that are only on disk.", lambda: len(hub.records) - len(hub.awake)
        )
        monitor.gauge(
            "model_bytes", "Memory held by the streams that are not parked.", lambda: pipeline.awake_bytes
        )
        monitor.gauge(
            "backlog_events", "Events journalled and not yet stepped.", lambda: self.stepper.backlog
        )
        monitor.gauge(
            "outbox_messages", "Outputs that the broker has yet to confirm.", lambda: len(self.outbox)
        )

    def obstacles(self) -> list[str]:
        checks = {
            "not connected to the broker": not self.outbox.connected,
            "the backlog is full": self.stepper.full,
        }
        return [obstacle for obstacle, present in checks.items() if present]

    async def run(self, log: Log, ears: Ears, client_id: str, spawn: Spawn, stop: Awaitable[object]) -> None:
        """Work until `stop` returns, and then do what fits in a supervisor's grace period."""
        stepper, outbox = self.stepper, self.outbox
        publishing = spawn(outbox.run(client_id, ears.ready))
        spawn(stepper.run())
        chores = [
            spawn(stepper.keep_saving(log.trim)),
            spawn(self._keep_time(log, ears)),
            spawn(self.lookout.run(self.hub, log.append)),
        ]
        await stop
        for chore in chores:
            chore.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                await stepper.until(lambda: not stepper.backlog or not outbox.connected)
        with suppress(TimeoutError):  # What is left is safe in the journal.
            async with asyncio.timeout(_SAVE_SECONDS):
                while (outbox.connected or not outbox) and await stepper.save(log.trim, math.inf):
                    pass
        outbox.close()
        await asyncio.wait([publishing], timeout=1 if outbox.connected else 0)

    async def _keep_time(self, log: Log, ears: Ears) -> None:
        offset = time.time() - time.monotonic()
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now = time.time()
            before, offset = offset, now - time.monotonic()
            if abs(offset - before) > _JUMP_SECONDS and ears.listening_since < math.inf:
                ears.listening_since = now  # The clock was set, or the machine slept.
            if self.stepper.fullness > _BEHIND_FULLNESS:  # A sensor's message may be queued behind the flood.
                ears.listening_since = max(ears.listening_since, now)
            if ears.listening_since < now and self.hub.anything_due(now, ears.listening_since):
                await ears.prove_listening()
                if ears.listening_since < now and (ticks := self.hub.due(now, ears.listening_since)):
                    await log.append([*ticks])
