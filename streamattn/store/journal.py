"""The journal: events in the order that they were accepted, each at a position from 1 up.

A commit is one row and one statement. That keeps writes sequential, and lets the calling thread take Python's
lock back only once or twice.
"""

import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from streamattn.events import Event
from streamattn.mistakes import UserError
from streamattn.store.deliveries import KEPT, Marks

_SETUP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA journal_size_limit = 8388608;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS commits (
    id INTEGER PRIMARY KEY,
    head INTEGER NOT NULL,       -- the position of the last event so far
    confirmed INTEGER NOT NULL,  -- the broker has the outputs of every event up to here
    marks BLOB NOT NULL,
    events BLOB NOT NULL
);
COMMIT;
"""

Entry = tuple[str, bytes]  # a stream's name and its encoded event

_pack = msgspec.msgpack.Encoder().encode
decode_event: Callable[[bytes], Event] = msgspec.msgpack.Decoder(Event).decode


def entry_of(event: Event) -> Entry:
    return event.stream, _pack(event)


class Journal:
    """Holds an exclusive lock while open. Use it from one thread at a time. A failed write raises OSError."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.marks: deque[int] = deque(maxlen=KEPT)
        self.head = self.confirmed = self._id = 0
        try:
            self._db = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
            self._db.executescript(_SETUP)
            for row in self._db.execute("SELECT id, head, confirmed, marks FROM commits ORDER BY id"):
                self._id, self.head, self.confirmed, marks = row
                msgspec.msgpack.decode(marks, type=Marks).apply(self.marks)
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise self._explain(error) from None

    def tail(self) -> Iterator[tuple[int, list[Entry]]]:
        """Each commit's first position and entries, as they are now. They are unpacked one at a time."""
        try:
            return self._unpack(
                self._db.execute("SELECT head, events FROM commits ORDER BY id DESC").fetchall()
            )
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def append(self, entries: list[Entry], marks: Marks, confirmed: int) -> int:
        """Returns the position of the first entry, once all are on disk."""
        first, head = self.head + 1, self.head + len(entries)
        # A commit that reported failure may still have reached the disk, so its retry replaces it.
        row = (self._id + 1, head, confirmed, _pack(marks), _pack(entries))
        self._write("INSERT OR REPLACE INTO commits VALUES (?, ?, ?, ?, ?)", row)
        self._id, self.head, self.confirmed = self._id + 1, head, confirmed
        marks.apply(self.marks)
        return first

    def trim(self, saved: int, confirmed: int) -> None:
        """Drop the commits whose events, up to position `saved`, are all in snapshots."""
        self.append([], Marks(list(self.marks), replace=True), confirmed)
        self._write("DELETE FROM commits WHERE id < ? AND head <= ?", (self._id, saved))

    def close(self) -> None:
        self._db.close()

    def _unpack(self, newest_first: list[tuple[int, bytes]]) -> Iterator[tuple[int, list[Entry]]]:
        while newest_first:
            head, events = newest_first.pop()
            try:
                entries = msgspec.msgpack.decode(events, type=list[Entry])
                for _, event in entries:  # SQLite has no checksums, so damage shows only here.
                    decode_event(event)
            except msgspec.DecodeError as error:
                raise self._explain(error) from None
            yield head - len(entries) + 1, entries

    def _write(self, statement: str, values: tuple[object, ...]) -> None:
        try:
            self._db.execute(statement, values)
        except sqlite3.OperationalError as error:
            raise OSError(f"{self._path}: {error}") from None

    def _explain(self, error: Exception) -> UserError:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            return UserError(
                f"Another streamattn process uses {self._path.parent}. Stop it, or give another --state."
            )
        if isinstance(error, sqlite3.OperationalError):
            return UserError(
                f"Can't open {self._path} ({error}). Check the folder's permissions and free space."
            )
        return UserError(
            f"{self._path} is damaged ({error}). "
            "Restore a backup, or move that file away to go on from the snapshots."
        )
