"""`streamattn worker`: a Worker whose Log is its share of the partitions.

All state belongs to a partition, and none to a worker. So a worker may start anywhere, with any K and N.
"""

import asyncio
import re
import time
from collections import deque
from functools import partial
from typing import NamedTuple

import msgspec
import nats
from nats.aio.msg import Msg

from streamattn.broker import Broker
from streamattn.cancelling import cancellable
from streamattn.cluster.jetstream import Batch, JetStream
from streamattn.cluster.ledger import Ledger
from streamattn.cluster.shelf import LedgerShelf
from streamattn.events import Command, Event, Image
from streamattn.mistakes import UserError
from streamattn.pipeline.compiling import on_first_compile
from streamattn.pipeline.warm_up import warm_up
from streamattn.service.lifecycle import Spawn, killable, supervised, unless_stopped
from streamattn.service.lookout import Lookout
from streamattn.service.monitor import Monitor
from streamattn.service.web import Web
from streamattn.service.worker import Ears, Worker
from streamattn.settings import Settings
from streamattn.store.journal import Entry, decode_event, entry_of

_ENTRY_BITS = 20  # An event's position is its message's sequence number, then its index there.
_TICKS_A_BATCH = 500
_PROBE_SECONDS = 3
_REPORT_SECONDS = 2


class _Progress(msgspec.Struct):
    """A partition's marks, as sequence numbers."""

    saved: int = 0
    confirmed: int = 0
    numbers: dict[str, int] = {}  # each sender's latest, as of `saved`


class _Read(NamedTuple):
    serial: int  # of the message's last event
    partition: int
    sequence: int
    sender: str
    number: int


class Partitions:
    def __init__(self, settings: Settings, jetstream: JetStream, share: range) -> None:
        self._settings, self._jetstream = settings, jetstream
        self._ledgers = {partition: Ledger(jetstream, f"state-{partition}") for partition in share}
        self._progress: dict[int, _Progress] = {}
        self._fronts: list[bytes] = []
        self._unsaved, self._unconfirmed = deque[_Read](), deque[_Read]()
        self._serial = self._number = 0
        self._appending = asyncio.Lock()

    async def claim(self) -> None:
        indexes = await asyncio.gather(*(ledger.claim() for ledger in self._ledgers.values()))
        for partition, index in zip(self._ledgers, indexes, strict=True):
            self._progress[partition] = msgspec.json.decode(index.pop("progress", b"{}"), type=_Progress)
            self._fronts += index.values()
            self._number = max(self._number, self._progress[partition].numbers.get("worker", 0))

    def make_worker(self, lookout: Lookout, monitor: Monitor, status_topic: str) -> Worker:
        shelf, self._fronts = LedgerShelf(self._jetstream, self._ledgers, self._fronts), []
        self._worker = Worker(self._settings, shelf, lookout, monitor, status_topic)
        return self._worker

    async def run(self, ears: Ears, client_id: str, spawn: Spawn, stop: asyncio.Event) -> None:
        async def offer(message: Msg) -> None:
            self._worker.lookout.offer(msgspec.msgpack.decode(message.data, type=Image))

        tasks = [
            spawn(self._keep_reporting()),
            *(spawn(ledger.keep_checking()) for ledger in self._ledgers.values()),
            *(spawn(self._read(partition)) for partition in self._ledgers),
        ]
        for partition in self._ledgers:
            await self._jetstream.nats.subscribe(f"{self._jetstream.root}.images.{partition}", cb=offer)

        async def stop_reading() -> None:
            await stop.wait()
            for task in tasks:
                task.cancel()

        await self._worker.run(self, ears, client_id, spawn, stop_reading())

    async def append(self, events: list[Event]) -> None:
        async with self._appending:  # Numbers must reach each partition in order.
            for start in range(0, len(events), _TICKS_A_BATCH):
                self._number = max(self._number + 1, time.time_ns())
                entries = [entry_of(event) for event in events[start : start + _TICKS_A_BATCH]]
                await self._jetstream.distribute("worker", self._number, entries)

    async def trim(self, saved: int) -> None:
        moved = set()
        while self._unsaved and self._unsaved[0].serial <= saved:
            read = self._unsaved.popleft()
            progress = self._progress[read.partition]
            progress.saved, progress.numbers[read.sender] = read.sequence, read.number
            moved.add(read.partition)
        floors = {partition: self._progress[partition].saved for partition in moved}
        await self._report(moved)
        for partition, floor in floors.items():
            name = self._jetstream.name(f"events-{partition}")
            await self._jetstream.retry(partial(self._jetstream.api.purge_stream, name, seq=floor + 1))

    async def _read(self, partition: int) -> None:
        stepper, progress = self._worker.stepper, self._progress[partition]
        numbers, published = dict(progress.numbers), ((progress.confirmed + 1) << _ENTRY_BITS) - 1
        decode = msgspec.msgpack.Decoder(Batch).decode
        async for message in self._jetstream.follow(f"events-{partition}", "batch", progress.saved):
            batch, sequence = decode(message.data), message.metadata.sequence.stream
            if batch.number <= numbers.get(batch.sender, 0):
                continue
            numbers[batch.sender] = batch.number
            if batch.sender == "worker":
                self._number = max(self._number, batch.number)  # The last owner's clock may have been ahead.
            await stepper.until(lambda: not stepper.full)
            entries = (
                [self._labelled(entry) for entry in batch.entries]
                if self._settings.templates
                else batch.entries
            )
            stepper.add(entries, self._serial + 1, sequence << _ENTRY_BITS, published)
            self._serial += len(entries)
            read = _Read(self._serial, partition, sequence, batch.sender, batch.number)
            self._unsaved.append(read)
            self._unconfirmed.append(read)

    def _labelled(self, entry: Entry) -> Entry:
        if not isinstance(event := decode_event(entry[1]), Command):
            return entry
        self._worker.lookout.label(event)
        return entry_of(event)

    async def _keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            await self._report(set())

    async def _report(self, moved: set[int]) -> None:
        changed = set(moved)
        while self._unconfirmed and self._unconfirmed[0].serial <= self._worker.stepper.confirmed:
            read = self._unconfirmed.popleft()
            progress = self._progress[read.partition]
            progress.confirmed = max(progress.confirmed, read.sequence)
            changed.add(read.partition)
        await asyncio.gather(
            *(
                self._ledgers[each].put("index.progress", msgspec.json.encode(self._progress[each]))
                for each in changed
            )
        )


class _Gateways:
    """The Worker's Ears: silence counts only while every gateway that has a ledger is listening."""

    def __init__(self, jetstream: JetStream, monitor: Monitor) -> None:
        self._jetstream, self._monitor = jetstream, monitor
        self.listening_since = time.time()

    async def ready(self) -> None:
        while not await self._seconds_listening() > 0:
            await asyncio.sleep(1)

    async def prove_listening(self) -> None:
        seconds = max(0.0, await self._seconds_listening())
        self.listening_since = max(self.listening_since, time.time() - seconds)

    async def _seconds_listening(self) -> float:
        root, connection = self._jetstream.root, self._jetstream.nats
        name = "NATS"
        try:
            answers = []
            with cancellable():
                for name in await self._jetstream.stream_names():
                    if name.startswith(f"{root}-gateway-"):
                        answers.append(
                            await connection.request(f"{root}.listening.{name}", timeout=_PROBE_SECONDS)
                        )
        except nats.errors.Error:
            self._monitor.warn(
                "gateway", "A gateway doesn't answer, so silence raises no alerts.", ledger=name
            )
            return 0
        if not answers:
            self._monitor.warn("gateway", "NATS knows no gateway. Start one with this worker's prefix.")
        return min((float(answer.data) for answer in answers), default=0)


async def run_worker(settings: Settings, partition: str, stop: asyncio.Event) -> None:
    numbers = re.fullmatch(r"(\d+)/(\d+)", partition)
    index, count = map(int, numbers.groups()) if numbers else (0, 0)
    if not index < count <= settings.partitions:
        raise UserError(
            f"--partition must be K/N, with K from 0 to N - 1 and N at most {settings.partitions}."
        )
    Broker(settings)
    monitor = Monitor(settings)
    jetstream = JetStream(settings, monitor)
    partitions = Partitions(settings, jetstream, range(index, settings.partitions, count))
    with Web(settings.http, monitor.registry) as web:
        monitor.log.info("starting", partition=partition, http=settings.http)
        with killable(), on_first_compile(monitor.compiling):  # First: it blocks for longer than NATS waits.
            lookout = Lookout(settings, monitor)
            warm_up()
        try:
            if await unless_stopped(stop, jetstream.open, partitions.claim):
                worker = partitions.make_worker(
                    lookout, monitor, f"{settings.prefix}status" + (f"/{index}" if index else "")
                )
                monitor.gauge("broker_connected", "1 while able to publish.", lambda: worker.outbox.connected)
                web.records = worker.hub.records
                web.obstacles = lambda: worker.obstacles() + jetstream.obstacles() + monitor.obstacles()
                async with supervised(web) as spawn:
                    await partitions.run(
                        _Gateways(jetstream, monitor), jetstream.client_id(f"worker {index}"), spawn, stop
                    )
        finally:
            await jetstream.close()
