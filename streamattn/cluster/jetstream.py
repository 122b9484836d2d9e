"""Our streams and subjects in NATS, and calls that outlast the loss of a server."""

import asyncio
import secrets
import zlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec
import nats
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import APIError, NotFoundError

from streamattn.cancelling import cancellable
from streamattn.mistakes import UserError
from streamattn.service.monitor import Monitor
from streamattn.settings import Settings
from streamattn.store.journal import Entry
from streamattn.store.snapshots import FORMAT, key, refuse_newer

_TIMEOUT_SECONDS = 3
_NOT_CLUSTERED = 10074

Result = TypeVar("Result")


class Batch(msgspec.Struct, array_like=True):
    """One message in a partition. A sender's numbers rise, so one that was sent twice is stepped once."""

    sender: str
    number: int
    entries: list[Entry]


class JetStream:
    def __init__(self, settings: Settings, monitor: Monitor) -> None:
        self._settings, self._monitor = settings, monitor
        # Services with different prefixes can share one NATS.
        self.root = f"streamattn-{key(settings.prefix)[:6]}"
        self.nats = Client()
        self.api = self.nats.jetstream(timeout=_TIMEOUT_SECONDS)
        monitor.gauge("nats_connected", "1 while connected to NATS.", lambda: self.nats.is_connected)

    async def open(self) -> None:
        async def complain(error: Exception) -> None:
            self._monitor.warn(
                "nats",
                "NATS can't be used. Check that it runs, and the --nats URLs and login.",
                detail=repr(error),
            )

        servers = self._settings.nats.get_secret_value().split(",")
        try:
            await self.nats.connect(
                servers, error_cb=complain, max_reconnect_attempts=-1, reconnect_time_wait=1, ping_interval=5
            )
        except (nats.errors.Error, ValueError) as error:
            raise UserError(
                f"Can't use NATS ({type(error).__name__}). Check the --nats URLs and login."
            ) from None
        proposed = f"{FORMAT} {self._settings.partitions} {secrets.token_hex()}"
        self._layout = str((await self.ensure("layout", description=proposed)).description)
        version, partitions = map(int, self._layout.split()[:2])
        refuse_newer(version, "NATS")
        if partitions != self._settings.partitions:
            raise UserError(
                f"This cluster was made with {partitions} partitions, for good. Set `partitions` to that."
            )
        await self._agree_on_feeds()
        await asyncio.gather(*(self.ensure(f"events-{partition}") for partition in range(partitions)))

    async def _agree_on_feeds(self) -> None:
        """A fed stream lives in its source's partition, so feeds may be added, but not moved or left out."""
        settings, layout = self._settings, self.name("layout")
        known = msgspec.json.decode(await self.last("layout", "lanes") or b"{}", type=dict[str, str])
        for upper, lane in known.items():
            if settings.lane(upper) != lane:
                raise UserError(
                    f"In this cluster {upper!r} is fed from {lane!r}. Give every gateway and worker the same "
                    f"`feeds`, or forget the old ones with `nats stream purge {layout}`."
                )
        if (lanes := {upper: settings.lane(upper) for upper in settings.feeds}) != known:
            await self.retry(lambda: self.api.publish(f"{layout}.lanes", msgspec.json.encode(lanes)))

    async def close(self) -> None:
        with suppress(nats.errors.Error, OSError):
            await self.nats.close()

    def obstacles(self) -> list[str]:
        return [] if self.nats.is_connected else ["not connected to NATS"]

    def client_id(self, role: str) -> str:
        """A lasting MQTT client id. Whoever could guess it could end its session."""
        return f"streamattn{key(self._layout + role)[:13]}"

    def partition_of(self, stream: str) -> int:
        return zlib.crc32(self._settings.lane(stream).encode()) % self._settings.partitions

    def name(self, stream: str) -> str:
        """A stream's name, which also begins each of its subjects."""
        return f"{self.root}-{stream}"

    async def retry(self, call: Callable[[], Awaitable[Result]]) -> Result:
        async def attempt() -> Result:
            try:
                with cancellable():
                    return await call()
            except nats.errors.Error as error:
                if self.nats.is_closed:  # nats-py gives up for good after most of a server's refusals.
                    raise UserError(f"NATS closed the connection ({self.nats.last_error}).") from None
                raise OSError(f"{error}. Check that JetStream is on, and has a quorum and room") from None

        return await self._monitor.persist(attempt)

    async def ensure(self, stream: str, **config: Any) -> api.StreamConfig:
        name = self.name(stream)

        async def find_or_make() -> api.StreamInfo:
            with suppress(NotFoundError):
                return await self.api.stream_info(name)
            try:
                return await self.api.add_stream(name=name, subjects=[f"{name}.>"], num_replicas=3, **config)
            except APIError as error:
                if error.err_code != _NOT_CLUSTERED:
                    raise
            return await self.api.add_stream(name=name, subjects=[f"{name}.>"], **config)

        return (await self.retry(find_or_make)).config

    async def last(self, stream: str, subject: str) -> bytes | None:
        name = self.name(stream)

        async def read() -> bytes | None:
            try:
                return (await self.api.get_last_msg(name, f"{name}.{subject}")).data
            except NotFoundError:
                return None

        return await self.retry(read)

    async def stream_names(self) -> list[str]:
        names: list[str] = []
        while page := await self.api.streams_info(offset=len(names)):
            names += [str(info.config.name) for info in page]
        return names

    async def distribute(self, sender: str, number: int, entries: list[Entry]) -> None:
        """Append each entry to the partition of its stream."""
        shares: dict[int, list[Entry]] = {}
        for entry in entries:
            shares.setdefault(self.partition_of(entry[0]), []).append(entry)

        async def append(partition: int, share: list[Entry]) -> None:
            subject, data = (
                f"{self.name(f'events-{partition}')}.batch",
                msgspec.msgpack.encode(Batch(sender, number, share)),
            )
            await self.retry(lambda: self.api.publish(subject, data))

        await asyncio.gather(*(append(*share) for share in shares.items()))

    async def follow(self, stream: str, subjects: str, after: int) -> AsyncGenerator[Msg, None]:
        """Every message after a sequence number, once and in order, for ever."""
        name = self.name(stream)
        while True:
            start = api.ConsumerConfig(
                deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE,
                opt_start_seq=after + 1,
                ack_policy=api.AckPolicy.NONE,
                inactive_threshold=10,
                mem_storage=True,
                num_replicas=1,
            )
            subscription = await self.retry(
                partial(
                    self.api.subscribe,
                    f"{name}.{subjects}",
                    stream=name,
                    config=start,
                    flow_control=True,
                    idle_heartbeat=5,
                )
            )
            delivered = 0
            try:
                while True:
                    try:
                        with cancellable():
                            message = await subscription.next_msg(_TIMEOUT_SECONDS)
                    except TimeoutError:
                        # A consumer dies with its server, and a message can be lost in a reconnection.
                        with cancellable():
                            state = await subscription.consumer_info()
                        if (
                            state.num_pending
                            or not state.delivered
                            or state.delivered.consumer_seq != delivered
                        ):
                            break
                        continue
                    delivered += 1
                    if message.metadata.sequence.consumer != delivered:
                        break
                    after = message.metadata.sequence.stream
                    yield message
            except nats.errors.Error:
                continue
            finally:
                with suppress(nats.errors.Error), cancellable():
                    await subscription.unsubscribe()
