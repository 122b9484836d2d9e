"""All that follows the journal: stepping, images, ticks, snapshots and publishing."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

from streamattn.events import Event
from streamattn.pipeline.core import Pipeline
from streamattn.pipeline.warm_up import warm_up
from streamattn.service.lookout import Lookout
from streamattn.service.monitor import Monitor
from streamattn.service.outbox import Outbox
from streamattn.service.series import StreamSeries
from streamattn.service.stepper import Stepper
from streamattn.settings import Settings
from streamattn.store.snapshots import Shelf

_TICK_SECONDS = 0.5
_DRAIN_SECONDS = 3
_SAVE_SECONDS = 4


class Ears(Protocol):
    """Whoever receives messages, and so knows whether silence is the sensors' or our own."""

    listening_since: float  # infinity while not listening

    async def prove_listening(self) -> None: ...


class Worker:
    def __init__(self, settings: Settings, shelf: Shelf, monitor: Monitor, confirmed: int, status_topic: str) -> None:
        self.pipeline = pipeline = Pipeline(settings, shelf, monitor.damaged)
        self.hub = hub = pipeline.hub
        self.outbox = Outbox(settings, monitor, status_topic)
        self.stepper = Stepper(settings, pipeline, self.outbox, monitor, confirmed)
        warm_up(lambda: monitor.log.info("Compiling kernels. This takes about 20 s, once."))
        self.lookout = Lookout(settings, monitor)

        monitor.registry.register(StreamSeries(settings, hub, monitor))
        monitor.gauge("streams", "Streams known, parked or not.", lambda: len(hub.records))
        monitor.gauge("streams_parked", "Streams that are only on disk.", lambda: len(hub.records) - len(hub.awake))
        monitor.gauge("model_bytes", "Memory held by the streams that are not parked.", lambda: pipeline.awake_bytes)
        monitor.gauge("backlog_events", "Events journalled and not yet stepped.", lambda: self.stepper.backlog)
        monitor.gauge("outbox_messages", "Outputs that the broker has yet to confirm.", lambda: len(self.outbox))

    def obstacles(self) -> list[str]:
        checks = {"not connected to the broker": not self.outbox.connected, "the backlog is full": self.stepper.full}
        return [obstacle for obstacle, present in checks.items() if present]

    async def keep_time(self, ears: Ears, commit: Callable[[list[Event]], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now = time.time()
            if ears.listening_since < now and self.hub.anything_due(now, ears.listening_since):
                await ears.prove_listening()
                if ears.listening_since < now and (ticks := self.hub.due(now, ears.listening_since)):
                    await commit([*ticks])

    async def finish(self, trim: Callable[[int, int], Awaitable[None]]) -> None:
        """Do what fits in a supervisor's grace period. The rest is safe in the journal."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                await self.stepper.until(lambda: not self.stepper.backlog or not self.outbox.connected)
        with suppress(TimeoutError):
            async with asyncio.timeout(_SAVE_SECONDS):
                while (self.outbox.connected or not self.outbox) and await self.stepper.save(trim, math.inf):
                    pass
