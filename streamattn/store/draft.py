"""Changes to a Shelf that can still be abandoned."""

from collections.abc import Callable, Iterator, Mapping

from streamattn.store.snapshots import Shelf, Snapshot

_BATCH = 16  # snapshots in memory at once, since each may be large


class Draft:
    """A Shelf that reads through to `real`, and writes to `scratch` until `commit`."""

    def __init__(self, real: Shelf, scratch: Shelf) -> None:
        self._real, self._scratch = real, scratch
        self._exists: dict[str, bool] = {}  # of each stream that was written or deleted

    def records(self, on_damage: Callable[[str, str], None]) -> Iterator[tuple[str, bytes]]:
        return self._real.records(on_damage)

    def read(self, name: str) -> Snapshot:
        return self._holder(name).read(name)

    def write(self, snapshots: Mapping[str, Snapshot | None]) -> None:
        self._scratch.write(snapshots)
        self._exists |= {name: snapshot is not None for name, snapshot in snapshots.items()}

    def set_aside(self, name: str) -> None:
        self._holder(name).set_aside(name)

    def commit(self) -> None:
        names = list(self._exists)
        for start in range(0, len(names), _BATCH):
            batch = names[start : start + _BATCH]
            self._real.write({name: self.read(name) if self._exists[name] else None for name in batch})

    def _holder(self, name: str) -> Shelf:
        return self._scratch if name in self._exists else self._real
