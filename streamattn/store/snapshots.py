"""A stream's snapshot as bytes, and a folder of them.

The layout is a header, then the name and record with their checksum, then the compressed model. So a start
reads only the front of each file.
"""

import errno
import hashlib
import os
import re
import struct
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

import msgspec
from isal import isal_zlib as zlib  # the same format, and ten times as fast to compress

from streamattn.mistakes import UserError

FORMAT = 1

_WRITERS = 16
_FILE_NAME = re.compile(r"[0-9a-f]{32}\.snapshot")  # not the copies that file managers and sync tools leave
_MAGIC = b"SATN"
_HEADER = struct.Struct("<4sIII")  # magic, format, length of the front, checksum of the format and front


class Snapshot(NamedTuple):
    record: bytes
    model: bytes


class DamagedError(ValueError):
    pass


class Shelf(Protocol):
    """Where snapshots are kept. Every call may block."""

    def records(self, on_damage: Callable[[str, str], None]) -> Iterator[tuple[str, bytes]]:
        """Each stream's name and record. One that is damaged is set aside, and reported with the cause."""

    def read(self, name: str) -> Snapshot:
        """Raises DamagedError."""

    def write(self, snapshots: Mapping[str, Snapshot | None]) -> None:
        """Store each durably and whole; None deletes. Raises OSError."""

    def set_aside(self, name: str) -> None: ...


def key(name: str) -> str:
    """A stream's name as text that is safe in any path."""
    return hashlib.blake2b(name.encode(), digest_size=16).hexdigest()


def refuse_newer(found: int, where: object) -> None:
    if found > FORMAT:
        raise UserError(
            f"{where} holds state of format {found}, and this version reads up to {FORMAT}. "
            "It was left untouched: upgrade streamattn, or use other state."
        )


def pack(name: str, snapshot: Snapshot) -> bytes:
    front = msgspec.msgpack.encode((name, snapshot.record))
    return (
        _HEADER.pack(_MAGIC, FORMAT, len(front), zlib.crc32(front, FORMAT))
        + front
        + zlib.compress(snapshot.model, 1)
    )


def read_front(source: BinaryIO) -> tuple[str, bytes]:
    header = source.read(_HEADER.size)
    if len(header) < _HEADER.size:
        raise DamagedError("it is cut short")
    magic, version, length, checksum = _HEADER.unpack(header)
    front = source.read(min(length, 1 << 24))
    if magic != _MAGIC or zlib.crc32(front, version) != checksum:
        raise DamagedError("its checksum is wrong")
    refuse_newer(version, "A snapshot")
    return msgspec.msgpack.decode(front, type=tuple[str, bytes])


def unpack(data: bytes) -> Snapshot:
    source = BytesIO(data)
    _, record = read_front(source)
    try:
        return Snapshot(record, zlib.decompress(source.read()))
    except zlib.error as error:  # type: ignore[misc]  # Its stub calls the class an instance.
        raise DamagedError(str(error)) from None


def replace_file(path: Path, data: bytes, durable: bool = True) -> None:
    """After a crash the file is whole, old or new."""
    draft = path.with_suffix(".tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def sync_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows can't open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


class Folder:
    """A Shelf of one file for each stream, so that damage to one costs no other."""

    def __init__(self, root: Path, durable: bool = True) -> None:
        self.path, self._damaged, self._durable = root / "streams", root / "damaged", durable
        self.path.mkdir(exist_ok=True)

    def records(self, on_damage: Callable[[str, str], None]) -> Iterator[tuple[str, bytes]]:
        # Not glob, to which a folder that it may not read is an empty one.
        for path in sorted(path for path in self.path.iterdir() if _FILE_NAME.fullmatch(path.name)):
            try:
                with path.open("rb") as file:
                    front = read_front(file)
            except DamagedError as error:
                self._move_away(path)
                on_damage(path.name, str(error))
            else:
                yield front

    def read(self, name: str) -> Snapshot:
        try:
            return unpack(self._file(name).read_bytes())
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.EIO):  # Other errors may pass, and must not cost a model.
                raise DamagedError(str(error)) from None
            raise

    def write(self, snapshots: Mapping[str, Snapshot | None]) -> None:
        def write_one(name: str, snapshot: Snapshot | None) -> None:
            if snapshot is None:
                self._file(name).unlink(missing_ok=True)
            else:
                replace_file(self._file(name), pack(name, snapshot), self._durable)

        # Each file waits milliseconds for the disk, which can serve many such waits at once.
        with ThreadPoolExecutor(_WRITERS) as writers:
            list(writers.map(write_one, snapshots, snapshots.values()))
        if self._durable:
            sync_folder(self.path)

    def take(self, other: "Folder", names: Iterable[str]) -> None:
        """Make these streams as they are in `other`, by renames that start once all is on the disk."""
        moves = {other._file(name): self._file(name) for name in names}
        with ThreadPoolExecutor(_WRITERS) as writers:
            list(writers.map(_sync_file, filter(Path.exists, moves)))
        for source, target in moves.items():
            if source.exists():
                source.replace(target)
            else:
                target.unlink(missing_ok=True)
        sync_folder(self.path)

    def set_aside(self, name: str) -> None:
        if self._file(name).exists():
            self._move_away(self._file(name))

    def _move_away(self, path: Path) -> None:
        self._damaged.mkdir(exist_ok=True)
        path.replace(self._damaged / f"{path.name}.{time.time_ns()}")

    def _file(self, name: str) -> Path:
        return self.path / f"{key(name)}.snapshot"
