"""Many frames in two flat arrays, which is how they reach a kernel and a snapshot."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, pairwise
from operator import index
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamattn.tpa.layout import Indices, inner, lean

Flags = NDArray[np.bool_]


class Frames(NamedTuple):
    bits: Indices  # each frame's columns in turn, sorted and unique
    bounds: Indices  # frame i is bits[bounds[i] : bounds[i + 1]]

    def counts(self, chosen: Flags) -> Indices:
        """How many bits of each frame are chosen."""
        before = chosen.nonzero()[0].searchsorted(self.bounds)
        return before[1:] - before[:-1]

    def lists(self, chosen: Flags) -> list[list[int]]:
        """The chosen bits of each frame."""
        [places] = chosen.nonzero()
        bits = self.bits[places].tolist()
        return [bits[start:end] for start, end in pairwise(places.searchsorted(self.bounds).tolist())]


@inner
def is_tidy(active: Indices, size: int) -> bool:
    last = -1
    for column in active:
        if column <= last:
            return False
        last = column
    return last < size


@lean
def _are_tidy(bits: Indices, bounds: Indices, size: int) -> bool:
    for frame in range(len(bounds) - 1):  # noqa: SIM110 (numba has no generator expressions)
        if not is_tidy(bits[bounds[frame] : bounds[frame + 1]], size):
            return False
    return True


def _refusal(noun: str, size: int, found: str) -> ValueError:
    return ValueError(f"Give the active {noun}s as whole numbers from 0 to {size - 1:,}; found {found}.")


def tidy(active: Iterable[int], size: int, noun: str = "column") -> list[int]:
    """One frame or code as sorted, unique indices."""
    try:
        items = active.tolist() if isinstance(active, np.ndarray) else list(active)
        indices = sorted(set(map(index, items)))
    except TypeError:
        raise _refusal(noun, size, f"{active!r:.60}") from None
    if indices and isinstance(items[0], bool):
        raise _refusal(noun, size, "a mask, which numpy.flatnonzero turns into indices")
    if indices and not 0 <= indices[0] <= indices[-1] < size:
        raise _refusal(noun, size, str(indices[0] if indices[0] < 0 else indices[-1]))
    return indices


def _flatten(frames: Sequence[Any]) -> Frames:
    if isinstance(frames, np.ndarray) and frames.ndim == 2 and frames.dtype.kind in "iu":
        return Frames(frames.astype(np.int64).ravel(), np.arange(len(frames) + 1) * frames.shape[1])
    bounds = np.array([0, *accumulate(map(len, frames))])
    return Frames(np.frombuffer(array("q", list(chain.from_iterable(frames))), np.int64), bounds)


def pack(frames: Iterable[Iterable[int]], columns: int) -> Frames:
    """Check a [steps, active] array or a list of index lists. Order and repeats in a frame don't matter."""
    rows: Any = frames if isinstance(frames, list | np.ndarray) else list(frames)
    if (
        isinstance(rows, np.ndarray)
        and rows.shape[1:] == (columns,)
        and columns > 2
        and np.isin(rows, (0, 1)).all()
    ):
        raise _refusal("column", columns, "a mask, which numpy.flatnonzero turns into indices")
    try:
        packed = _flatten(rows)
        if _are_tidy(*packed, columns):
            return packed
    except (TypeError, OverflowError):
        pass  # `tidy` names what is wrong
    return _flatten([tidy(frame, columns) for frame in rows])


class Tape:
    """The latest frames, at two bytes a bit."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._bits = array("H")
        self._sizes = array("H")

    def __len__(self) -> int:
        return min(self._length, len(self._sizes))

    @property
    def nbytes(self) -> int:
        return 2 * (len(self._bits) + len(self._sizes))

    def append(self, active: list[int]) -> None:
        self._bits.fromlist(active)
        self._sizes.append(len(active))
        if len(self._sizes) > self._length + 64:  # Trimming moves the rest, so it is done in batches.
            self._trim()

    def extend(self, frames: Frames) -> None:
        self._bits.frombytes(frames.bits.astype(np.uint16).tobytes())
        self._sizes.frombytes((frames.bounds[1:] - frames.bounds[:-1]).astype(np.uint16).tobytes())
        self._trim()

    def _trim(self) -> None:
        del self._bits[: sum(self._sizes[: -self._length])]
        del self._sizes[: -self._length]

    def bits_in(self, last: int) -> int:
        return sum(self._sizes[-last:])

    def cut(self, last: int, skip: int = 0) -> Frames:
        """`last` frames, ending `skip` frames ago."""
        bounds = np.array([0, *accumulate(self._sizes)])[len(self._sizes) - skip - last :][: last + 1]
        return Frames(np.array(self._bits[bounds[0] : bounds[-1]], np.int64), bounds - bounds[0])

    def to_bytes(self) -> tuple[bytes, bytes]:
        self._trim()
        return self._bits.tobytes(), self._sizes.tobytes()

    @classmethod
    def from_bytes(cls, saved: tuple[bytes, bytes], length: int, columns: int) -> Self:
        tape = cls(length)
        tape._bits.frombytes(saved[0])
        tape._sizes.frombytes(saved[1])
        bounds = np.cumsum(np.frombuffer(bytes(2) + saved[1], np.uint16), dtype=np.int64)
        if bounds[-1] != len(tape._bits) or not _are_tidy(np.array(tape._bits, np.int64), bounds, columns):
            raise ValueError("The saved frames are damaged. Restore another copy, or start afresh.")
        return tape
