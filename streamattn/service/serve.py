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
from streamattn.service.monitor import Monitor
from streamattn.service.web import Web
from streamattn.service.worker import Worker
from streamattn.settings import Settings
from streamattn.store.deliveries import Marks
from streamattn.store.state import State

Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]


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


@asynccontextmanager
async def supervised(web: Web) -> AsyncIterator[Spawn]:
    """Tasks that end with the block. If one fails, so does the process, rather than run on deaf."""
    tasks: list[asyncio.Task[None]] = []

    async def beat() -> None:
        while True:
            web.heartbeat = time.monotonic()
            await asyncio.sleep(1)

    try:
        async with asyncio.TaskGroup() as group:

            def spawn(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
                tasks.append(group.create_task(work))
                return tasks[-1]

            spawn(beat())
            yield spawn
            for task in tasks:
                task.cancel()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


def run_until_signalled(main: Callable[[asyncio.Event], Awaitable[None]]) -> None:
    async def run() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        await main(stop)

    # Windows' default loop can't watch a socket, which aiomqtt needs.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(run())
