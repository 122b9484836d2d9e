"""`streamattn serve`: an Intake and a Worker, joined by a journal on this machine."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any

from streamattn.broker import Broker
from streamattn.events import Event
from streamattn.pipeline.core import encode_event
from streamattn.service.intake import INPUTS, Intake
from streamattn.service.lifecycle import Spawn, supervised
from streamattn.service.monitor import Monitor
from streamattn.service.web import Web
from streamattn.service.worker import Worker
from streamattn.settings import Settings
from streamattn.store.deliveries import Marks
from streamattn.store.state import State



class Service:
    def __init__(self, settings: Settings, state: State, monitor: Monitor) -> None:
        self._settings, self._state, self._monitor = settings, state, monitor
        self._journal, self._journal_thread = state.journal, ThreadPoolExecutor(1, "journal")
        wanted = [f"{settings.prefix}{kind}/#" for kind in INPUTS] + settings.subscribe
        self.intake = Intake(settings, wanted, state, monitor, self._commit, lambda image: self.worker.lookout.offer(image))
        self.worker: Worker = Worker(settings, state.shelf, monitor, state.journal.confirmed, f"{settings.prefix}status")
        # Snapshots may be newer than the journal, if it was lost or restored.
        self._journal.head = max([self._journal.head, *(record.position for record in self.worker.hub.records.values())])
        monitor.gauge("broker_connected", "1 while subscribed and able to publish.", self._connected)

    def obstacles(self) -> list[str]:
        return self.worker.obstacles() + self.intake.obstacles()

    async def run(self, spawn: Spawn, stop: asyncio.Event) -> None:
        worker, intake, stepper = self.worker, self.intake, self.worker.stepper
        client_id = self._settings.client_id or self._state.session.client_id
        publishing = spawn(worker.outbox.run(f"{client_id}out", intake.subscribed.wait))
        spawn(stepper.run())
        tail = list(self._journal.tail())  # Read first: saving trims the journal.
        saving = spawn(stepper.keep_saving(self._trim))

        async def receive() -> None:
            while tail:
                first, entries = tail.pop(0)
                await stepper.until(lambda: not stepper.full)
                for position, entry in enumerate(entries, first):
                    stepper.add(position, *entry)
            producers.append(spawn(worker.keep_time(intake, self._commit)))
            producers.append(spawn(worker.lookout.run(worker.hub, self._commit)))
            await intake.run(client_id)

        producers = [spawn(receive())]
        await stop.wait()
        intake.stop()
        await asyncio.wait(producers[:1], timeout=1 if intake.subscribed.is_set() else 0)
        for task in (*producers, saving):
            task.cancel()
        await worker.finish(self._trim)
        worker.outbox.close()
        await asyncio.wait([publishing], timeout=1 if worker.outbox.connected else 0)
        with suppress(OSError):
            await asyncio.wrap_future(self._journal_thread.submit(self._journal.append, [], Marks([]), stepper.confirmed))

    def _connected(self) -> bool:
        return self.intake.subscribed.is_set() and self.worker.outbox.connected

    async def _commit(self, events: list[Event], marks: Marks | None = None) -> None:
        stepper = self.worker.stepper
        self.worker.lookout.label(events)
        entries = [(event.stream, encode_event(event)) for event in events]
        await stepper.until(lambda: not stepper.full)
        first = await self._monitor.persist(
            self._journal.append, entries, marks or Marks([]), stepper.confirmed, thread=self._journal_thread
        )
        for position, entry in enumerate(entries, first):
            stepper.add(position, *entry)

    async def _trim(self, saved: int, confirmed: int) -> None:
        await self._monitor.persist(self._journal.trim, saved, confirmed, thread=self._journal_thread)


async def serve(settings: Settings, monitor: Monitor, stop: asyncio.Event) -> None:
    Broker(settings)  # A bad URL or certificate should stop us before anything slow.
    with State(settings.state) as state, Web(settings.http, monitor.registry) as web:
        monitor.log.info("starting", state=str(settings.state), http=settings.http)
        service = Service(settings, state, monitor)
        web.records, web.obstacles = service.worker.hub.records, service.obstacles
        async with supervised(web) as spawn:
            await service.run(spawn, stop)
    monitor.log.info("stopped")
