"""`streamattn serve`: an Intake and a Worker, joined by a journal on this machine."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from streamattn.broker import Broker
from streamattn.events import Command, Event, Image
from streamattn.pipeline.compiling import on_first_compile
from streamattn.pipeline.warm_up import warm_up
from streamattn.service.intake import Intake, filters_of
from streamattn.service.lifecycle import Spawn, killable, supervised
from streamattn.service.lookout import Lookout
from streamattn.service.monitor import Monitor
from streamattn.service.web import Web
from streamattn.service.worker import Worker
from streamattn.settings import Settings
from streamattn.store.deliveries import Marks
from streamattn.store.journal import Entry, entry_of
from streamattn.store.state import Session, State

Result = TypeVar("Result")


class Service:
    """It is the Intake's Sink and the Worker's Log."""

    def __init__(self, settings: Settings, state: State, monitor: Monitor) -> None:
        self._state, self._journal, self._monitor = state, state.journal, monitor
        self._thread = ThreadPoolExecutor(1, "journal")
        self._client_id = settings.client_id or state.session.client_id
        self.marks: Iterable[int] = state.journal.marks
        self.filters = state.session.filters
        self.intake = Intake(settings, filters_of(settings), self, monitor)
        self.worker = Worker(
            settings, state.shelf, Lookout(settings, monitor), monitor, f"{settings.prefix}status"
        )
        self._stepper = self.worker.stepper
        self._stepper.confirmed = state.journal.confirmed
        # Snapshots are ahead of a journal that was lost or restored.
        positions = [record.position for record in self.worker.hub.records.values()]
        self._journal.head = max([self._journal.head, *positions])
        monitor.gauge(
            "broker_connected",
            "1 while subscribed and able to publish.",
            lambda: self.intake.subscribed.is_set() and self.worker.outbox.connected,
        )

    async def run(self, spawn: Spawn, stop: asyncio.Event) -> None:
        receiving = spawn(self._recover_and_receive(self._journal.tail()))

        async def stop_receiving() -> None:
            await stop.wait()
            await self.intake.stop(receiving)

        await self.worker.run(self, self.intake, f"{self._client_id}out", spawn, stop_receiving())
        with suppress(OSError):
            await self._in_turn(lambda: self._journal.append([], Marks([]), self._stepper.confirmed))

    async def commit(self, entries: list[Entry], marks: Marks) -> None:
        stepper = self._stepper
        await stepper.until(lambda: not stepper.full)
        first = await self._write(lambda: self._journal.append(entries, marks, stepper.confirmed))
        stepper.add(entries, first, first, published=0)

    async def append(self, events: list[Event]) -> None:
        await self.commit([entry_of(event) for event in events], Marks([]))

    async def trim(self, saved: int) -> None:
        await self._write(lambda: self._journal.trim(saved, self._stepper.confirmed))

    async def remember(self, filters: list[str]) -> None:
        await self._write(lambda: self._state.remember(Session(self._state.session.client_id, filters)))
        self.filters = filters

    def label(self, command: Command) -> None:
        self.worker.lookout.label(command)

    def offer(self, image: Image) -> None:
        self.worker.lookout.offer(image)

    async def _recover_and_receive(self, tail: Iterator[tuple[int, list[Entry]]]) -> None:
        stepper, published = self._stepper, self._journal.confirmed
        for first, entries in tail:
            await stepper.until(lambda: not stepper.full)
            stepper.add(entries, first, first, published)
        await self.intake.run(self._client_id)

    async def _write(self, write: Callable[[], Result]) -> Result:
        return await self._monitor.persist(lambda: self._in_turn(write))

    def _in_turn(self, write: Callable[[], Result]) -> asyncio.Future[Result]:
        return asyncio.get_running_loop().run_in_executor(self._thread, write)


async def serve(settings: Settings, monitor: Monitor, stop: asyncio.Event) -> None:
    Broker(settings)  # A bad URL or certificate should stop us before anything slow.
    with State(settings.state) as state, Web(settings.http, monitor.registry) as web:
        monitor.log.info("starting", state=str(settings.state), http=settings.http)
        with killable(), on_first_compile(monitor.compiling):
            service = Service(settings, state, monitor)
            warm_up()
        web.records = service.worker.hub.records
        web.obstacles = lambda: service.intake.obstacles() + service.worker.obstacles() + monitor.obstacles()
        async with supervised(web) as spawn:
            await service.run(spawn, stop)
    monitor.log.info("stopped")
