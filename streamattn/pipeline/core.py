"""A Hub with a Shelf behind it: streams wake when needed, and are parked to keep within a budget."""

import threading
from collections import OrderedDict
from collections.abc import Callable

import msgspec

from streamattn.events import Event, Output, Rejected
from streamattn.settings import Settings
from streamattn.store.snapshots import DamagedError, Shelf, Snapshot
from streamattn.streams import Hub, Record

UNSAVED_BYTES = 32 << 20  # Snapshots are written in batches of about this much.
_NEWCOMERS_A_KEEPER = 8
_OVERHEAD_BYTES = 4_096  # Python's own, for a stream that is awake


class Pipeline:
    """Only `fetch` and `write` wait for the disk, so a service can run just those off its loop."""

    def __init__(self, settings: Settings, shelf: Shelf, on_damage: Callable[[str, str], None]) -> None:
        decode = msgspec.msgpack.Decoder(Record).decode
        self.hub = Hub(settings, {name: decode(record) for name, record in shelf.records(on_damage)})
        self._shelf = shelf
        self.unsaved: dict[str, Snapshot | None] = {}  # taken, and not yet on the shelf
        self.unsaved_bytes = 0
        self.awake_bytes = self._newcomers = 0
        self._on_damage = on_damage
        self._writing = threading.Lock()
        self._budget_bytes = settings.memory_mb << 20
        self._lane_bytes = OrderedDict[str, int]()  # least recently used first

    def parked(self, lane: str) -> list[str]:
        hub = self.hub
        return [name for name in hub.members(lane) if name not in hub.awake and name in hub.records]

    def fetch(self, name: str) -> bytes | DamagedError:
        try:
            return (self.unsaved.get(name) or self._shelf.read(name)).model
        except DamagedError as error:
            return error

    def wake(self, name: str, fetched: bytes | DamagedError, now: float) -> list[Output]:
        try:
            if isinstance(fetched, DamagedError):
                raise fetched
            self.hub.wake(name, fetched)
        except ValueError as error:
            self._shelf.set_aside(name)
            self._on_damage(name, str(error))
            return self.hub.start_afresh(name, now)
        return []

    def handle(self, event: Event, position: int | None = None) -> list[Output]:
        try:
            return self.hub.handle(event, position)
        except Exception as error:  # A fault of ours must not stop other streams, nor every later recovery.
            return [Rejected(event.stream, "internal", repr(error))]

    def weigh(self, lane: str) -> None:
        """Note that a lane was used, and park others until the awake ones fit the budget."""
        awake = self.hub.awake
        while self.hub.dropped:
            name = self.hub.dropped.pop()
            self.awake_bytes -= self._lane_bytes.pop(name, 0)
            self._shelve(name, None)
        size = sum([awake[name].nbytes + _OVERHEAD_BYTES for name in self.hub.members(lane) if name in awake])
        before = self._lane_bytes.pop(lane, 0)
        self.awake_bytes += size - before
        if size:
            self._lane_bytes[lane] = size
        while self.awake_bytes > self._budget_bytes and len(self._lane_bytes) > 1:
            oldest, freed = self._lane_bytes.popitem(last=False)
            self.awake_bytes -= freed
            self.snapshot(oldest)
            for name in self.hub.members(oldest):
                awake.pop(name, None)
        # Sensors report in turn, and then the least recently used is the next one needed. So most newcomers
        # are first in line to be parked again, unless they are used before that.
        if size and not before:
            self._newcomers += 1
            self._lane_bytes.move_to_end(lane, last=self._newcomers % _NEWCOMERS_A_KEEPER == 0)

    def snapshot(self, lane: str) -> None:
        for name in self.hub.members(lane):
            if name in self.hub.changed:
                self.hub.changed.remove(name)
                stream = self.hub.awake[name]
                self._shelve(name, Snapshot(msgspec.msgpack.encode(stream.record), stream.model_bytes()))

    def write(self, snapshots: dict[str, Snapshot | None]) -> None:
        """A stream goes before the one that feeds it. After a crash, replaying the lower completes both."""
        waves: dict[int, dict[str, Snapshot | None]] = {}
        for name, snapshot in snapshots.items():
            waves.setdefault(len(self.hub.members(name)), {})[name] = snapshot
        with self._writing:  # A caller that was cancelled leaves its thread at work.
            for size in sorted(waves):
                self._shelf.write(waves[size])

    def saved(self, written: dict[str, Snapshot | None]) -> None:
        for name, snapshot in written.items():
            if self.unsaved.get(name) is snapshot:
                self.unsaved_bytes -= _size(self.unsaved.pop(name, None))

    def _shelve(self, name: str, snapshot: Snapshot | None) -> None:
        self.unsaved_bytes += _size(snapshot) - _size(self.unsaved.pop(name, None))
        self.unsaved[name] = snapshot


def _size(snapshot: Snapshot | None) -> int:
    return len(snapshot.model) + len(snapshot.record) if snapshot else 0
