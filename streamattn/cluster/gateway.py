"""`streamattn gateway`: an Intake whose commits go to JetStream.

A commit spans partitions, so it is first written whole to the gateway's own ledger, with its marks. After a
crash the last one is distributed again, and workers know it by its number. The gateway needs no disk.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterable
from functools import partial

import msgspec
from nats.aio.msg import Msg

from streamattn.broker import Broker
from streamattn.cluster.jetstream import JetStream
from streamattn.cluster.ledger import Ledger
from streamattn.events import Command, Image, Rejected
from streamattn.service.intake import Intake, filters_of
from streamattn.service.lifecycle import Spawn, supervised, unless_stopped
from streamattn.service.monitor import Monitor
from streamattn.service.web import Web
from streamattn.settings import Settings
from streamattn.store.deliveries import KEPT, Marks
from streamattn.store.journal import Entry
from streamattn.store.snapshots import key

_SLOTS = 256  # Commits take turns in these, and the first holds all the marks.
_FRAMING_BYTES = 1_024


class _Commit(msgspec.Struct):
    number: int
    marks: Marks
    entries: list[Entry]


class Gateway:
    """The Intake's Sink."""

    def __init__(self, jetstream: JetStream, only: list[str], monitor: Monitor) -> None:
        self._jetstream, self._monitor = jetstream, monitor
        self.name = f"gateway-{key(repr(sorted(only)))[:12]}"
        self.ledger = Ledger(jetstream, self.name)
        self._marks: deque[int] = deque(maxlen=KEPT)
        self.marks: Iterable[int] = self._marks
        self.filters: list[str] = []
        self._number = self._slot = 0
        self._images: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue(16)

    async def recover(self) -> None:
        index = await self.ledger.claim()
        self.filters = msgspec.json.decode(index.pop("filters", b"[]"))
        commits = [msgspec.msgpack.decode(data, type=_Commit) for data in index.values()]
        for commit in commits:
            commit.marks.apply(self._marks)
        if commits:
            self._number = commits[-1].number
            await self._jetstream.distribute(self.name, self._number, commits[-1].entries)

    async def commit(self, entries: list[Entry], marks: Marks) -> None:
        marks.apply(self._marks)
        # By the clock, numbers rise even if the ledger is deleted.
        self._number = max(self._number + 1, time.time_ns())
        commit = _Commit(
            self._number, marks if self._slot else Marks(list(self._marks), replace=True), list(entries)
        )
        while len(data := msgspec.msgpack.encode(commit)) > self._room:
            self._refuse(commit.entries.pop()[0])  # Only its last message can make a commit large.
        await self.ledger.put(f"index.{self._slot}", data)
        self._slot = (self._slot + 1) % _SLOTS
        await self._jetstream.distribute(self.name, commit.number, commit.entries)

    async def remember(self, filters: list[str]) -> None:
        await self.ledger.put("index.filters", msgspec.json.encode(filters))
        self.filters = filters

    def label(self, command: Command) -> None:
        """Workers have the templates, and do this."""

    def offer(self, image: Image) -> None:
        data = msgspec.msgpack.encode(image)
        if len(data) > self._room:
            self._refuse(image.stream)
            return
        if self._images.full():
            self._images.get_nowait()
            self._monitor.images_dropped.inc()
        self._images.put_nowait(
            (f"{self._jetstream.root}.images.{self._jetstream.partition_of(image.stream)}", data)
        )

    async def forward_images(self) -> None:
        """Pixels go by plain NATS: at most once, and never stored."""
        while True:
            subject, data = await self._images.get()
            await self._jetstream.retry(partial(self._jetstream.nats.publish, subject, data))

    @property
    def _room(self) -> int:
        return self._jetstream.nats.max_payload - _FRAMING_BYTES

    def _refuse(self, stream: str) -> None:
        self._monitor.observe(Rejected(stream, "too_large", "it does not fit in NATS's max_payload"))


async def run_gateway(settings: Settings, only: list[str], stop: asyncio.Event) -> None:
    Broker(settings)
    monitor = Monitor(settings)
    jetstream = JetStream(settings, monitor)
    gateway = Gateway(jetstream, only, monitor)

    async def run(spawn: Spawn) -> None:
        intake = Intake(settings, only or filters_of(settings), gateway, monitor)

        async def answer(probe: Msg) -> None:
            await intake.prove_listening()
            await probe.respond(str(time.time() - intake.listening_since).encode())

        await jetstream.nats.subscribe(
            f"{jetstream.root}.listening.{jetstream.name(gateway.name)}", cb=answer
        )
        monitor.gauge("broker_connected", "1 while subscribed.", intake.subscribed.is_set)
        web.obstacles = lambda: intake.obstacles() + jetstream.obstacles() + monitor.obstacles()
        spawn(gateway.forward_images())
        spawn(gateway.ledger.keep_checking())
        receiving = spawn(intake.run(settings.client_id or jetstream.client_id(gateway.name)))
        await stop.wait()
        await intake.stop(receiving)

    with Web(settings.http, monitor.registry) as web:
        monitor.log.info("starting", ledger=jetstream.name(gateway.name), http=settings.http)
        try:
            if await unless_stopped(stop, jetstream.open, gateway.recover):
                async with supervised(web) as spawn:
                    await run(spawn)
        finally:
            await jetstream.close()
