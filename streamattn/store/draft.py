"""Changes to a Folder that can still be abandoned."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from typing import Self

from streamattn.store.snapshots import Folder, Snapshot


class Draft:
    """A Shelf that reads through to `real`, and writes to a folder inside it until `commit`."""

    def __init__(self, real: Folder) -> None:
        self._real, self._root = real, real.path / "draft"
        shutil.rmtree(self._root, ignore_errors=True)  # that of a run that was killed
        self._root.mkdir()
        self._scratch = Folder(self._root, durable=False)
        self._changed: set[str] = set()  # written or deleted

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        shutil.rmtree(self._root, ignore_errors=True)

    def records(self, on_damage: Callable[[str, str], None]) -> Iterator[tuple[str, bytes]]:
        return self._real.records(on_damage)

    def read(self, name: str) -> Snapshot:
        return self._holder(name).read(name)

    def write(self, snapshots: Mapping[str, Snapshot | None]) -> None:
        self._scratch.write(snapshots)
        self._changed.update(snapshots)

    def set_aside(self, name: str) -> None:
        self._holder(name).set_aside(name)

    def commit(self) -> None:
        self._real.take(self._scratch, self._changed)

    def _holder(self, name: str) -> Folder:
        return self._scratch if name in self._changed else self._real
