"""Telling a redelivery from a new message, with no help from the sender.

A crash between commit and acknowledgement makes the broker deliver journalled messages again: first, in
order, with DUP set and the same packet ids. So each QoS 1 delivery leaves a mark, committed with its events,
and after every connect we skip messages for as long as they match one.
"""

import zlib
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

KEPT = 16_384  # More than any broker has in flight, and fewer than it takes for packet ids to wrap.


class Marks(NamedTuple):
    """A change to the stored marks."""

    added: list[int]
    replace: bool = False

    def apply(self, marks: deque[int]) -> None:
        if self.replace:
            marks.clear()
        marks.extend(self.added)


def mark_of(packet_id: int, topic: bytes, payload: bytes) -> int:
    return packet_id << 32 | zlib.crc32(payload, zlib.crc32(topic))


class Deliveries:
    def __init__(self, stored: Iterable[int]) -> None:
        self._marks = deque(stored, KEPT)
        self._unstored = 0
        self._replace = False
        self._candidates: dict[int, int] | None = None  # each mark's latest index, while skipping
        self._oldest_repeat = 0

    def connected(self, session_present: bool) -> None:
        if not session_present:
            self._keep_from(len(self._marks))
        self._candidates = {mark: index for index, mark in enumerate(self._marks)}
        self._oldest_repeat = len(self._marks)

    def is_repeat(self, mark: int, dup: bool) -> bool:
        if self._candidates is not None:
            if dup and mark in self._candidates:
                self._oldest_repeat = min(self._oldest_repeat, self._candidates[mark])
                return True
            # The broker has the acknowledgements of all older ones, and may use their ids again.
            self._keep_from(self._oldest_repeat)
            self._candidates = None
        self._marks.append(mark)
        self._unstored += 1
        return False

    def take_change(self) -> Marks:
        """What the next commit must store."""
        count = len(self._marks) if self._replace else min(self._unstored, KEPT)
        change = Marks([self._marks[index] for index in range(-count, 0)], self._replace)
        self._unstored, self._replace = 0, False
        return change

    def _keep_from(self, index: int) -> None:
        self._marks = deque(list(self._marks)[index:], KEPT)
        self._replace = True
