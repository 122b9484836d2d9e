"""Snapshots in JetStream, each in the ledger of its stream's partition.

A snapshot's chunks go into the slot that is not in use, and then its index entry points there. So a crash at
any moment leaves a whole one.
"""

import asyncio
from collections.abc import Callable, Iterator, Mapping

import msgspec

from streamattn.cluster.jetstream import JetStream
from streamattn.cluster.ledger import Ledger
from streamattn.store.snapshots import Snapshot, key, pack, unpack

_CHUNK_BYTES = 512 << 10  # within NATS's default max_payload


class _Front(msgspec.Struct):
    name: str
    record: bytes
    slot: int
    chunks: int


class LedgerShelf:
    """A Shelf. `read` and `write` are called off the loop, and wait for it."""

    def __init__(self, jetstream: JetStream, ledgers: Mapping[int, Ledger], fronts: list[bytes]) -> None:
        self._jetstream, self._ledgers = jetstream, ledgers
        self._fronts = {front.name: front for front in map(msgspec.msgpack.Decoder(_Front).decode, fronts)}
        self._loop = asyncio.get_running_loop()

    def records(self, on_damage: Callable[[str, str], None]) -> Iterator[tuple[str, bytes]]:
        return ((name, front.record) for name, front in self._fronts.items())

    def read(self, name: str) -> Snapshot:
        async def fetch() -> bytes:
            front, ledger = self._fronts[name], self._ledgers[self._jetstream.partition_of(name)]
            return b"".join([await ledger.get(_chunk(front, index)) or b"" for index in range(front.chunks)])

        return unpack(asyncio.run_coroutine_threadsafe(fetch(), self._loop).result())

    def write(self, snapshots: Mapping[str, Snapshot | None]) -> None:
        shares: dict[int, list[tuple[str, Snapshot | None]]] = {}
        for name, snapshot in snapshots.items():
            packed = snapshot and Snapshot(snapshot.record, pack(name, snapshot))
            shares.setdefault(self._jetstream.partition_of(name), []).append((name, packed))

        async def store_share(partition: int) -> None:
            ledger = self._ledgers[partition]
            for name, packed in shares[partition]:
                if packed:
                    await self._store(ledger, name, *packed)
                elif self._fronts.pop(name, None):
                    await ledger.delete(f"index.{key(name)}", f"chunk.{key(name)}.>")

        async def store_all() -> None:
            await asyncio.gather(*map(store_share, shares))

        asyncio.run_coroutine_threadsafe(store_all(), self._loop).result()

    def set_aside(self, name: str) -> None:
        self._fronts[name].slot += 2  # A new pair of slots leaves the damaged chunks where they are.

    async def _store(self, ledger: Ledger, name: str, record: bytes, data: bytes) -> None:
        starts = range(0, len(data), _CHUNK_BYTES)
        front = _Front(name, record, self._fronts[name].slot ^ 1 if name in self._fronts else 0, len(starts))
        for index, start in enumerate(starts):
            await ledger.put(_chunk(front, index), data[start : start + _CHUNK_BYTES])
        await ledger.put(f"index.{key(name)}", msgspec.msgpack.encode(front))
        self._fronts[name] = front


def _chunk(front: _Front, index: int) -> str:
    return f"chunk.{key(front.name)}.{front.slot}.{index}"
