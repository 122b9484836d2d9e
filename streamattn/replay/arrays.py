"""NumPy's .npy files: a row for each step, one second apart."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamattn import limits
from streamattn.events import Frame, Frames, Reading, Readings
from streamattn.mistakes import UserError
from streamattn.replay.notes import Notes
from streamattn.replay.spool import Samples, Spool

_CHUNK_CELLS = 1 << 20
_DEFAULT_SIZE = 256


def read_array(path: Path, spool: Spool, notes: Notes) -> None:
    """A table of 0 and 1 is bits, one of other integers is active indices, and anything else is readings."""
    array = _open(path)
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        raise UserError(
            f"it holds {array.dtype} in the shape {array.shape}. Save numbers, a row for each step."
        )
    width = array[0].size
    is_bits = width > 1 and all(((part == 0) | (part == 1)).all() for _, part in _parts(path))
    if is_bits:
        size = width
    elif array.ndim == 2 and width > 1 and array.dtype.kind != "f":
        highest = max(int(part.max()) for _, part in _parts(path))
        size = max(_DEFAULT_SIZE, 1 << highest.bit_length())
        notes.say("Its integers were read as active indices. If they are readings, save them as floats.")
    elif width <= limits.FIELDS:
        for start, part in _parts(path):
            spool.add([event for event in _readings(start, part) if event.items])
        return
    else:
        raise UserError(f"it has {width:,} columns of readings; the limit is {limits.FIELDS}. Split it.")
    if size > limits.FRAME_SIZE:
        raise UserError(
            f"its frames have {size:,} columns; the limit is {limits.FRAME_SIZE:,}. "
            "If it holds readings, save them as floats."
        )
    for start, part in _parts(path):
        rows = [np.flatnonzero(row).tolist() for row in part] if is_bits else _indices(part)
        if (most := max(map(len, rows))) > limits.ACTIVE_BITS:
            raise UserError(f"a frame has {most:,} active bits; the limit is {limits.ACTIVE_BITS:,}.")
        frames = [Frame(active, size, float(step)) for step, active in enumerate(rows, start)]
        spool.add([Frames("", 0, None, True, False, frames)])


def _open(path: Path) -> NDArray[Any]:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise UserError(f"it isn't an array of numbers from numpy.save: {str(error).rstrip('.')}.") from None


def _parts(path: Path) -> Iterator[tuple[int, NDArray[Any]]]:
    steps, width = len(_open(path)), _open(path)[0].size
    rows = min(limits.LIST_LENGTH, _CHUNK_CELLS // width + 1)
    for start in range(0, steps, rows):
        # Mapping the file afresh lets go of the pages already read.
        yield start, np.array(_open(path)[start : start + rows]).reshape(-1, width)


def _indices(part: NDArray[Any]) -> list[list[int]]:
    """Negative numbers pad the frames that are shorter."""
    if part.min() < 0:
        return [sorted({index for index in row if index >= 0}) for row in part.tolist()]
    return [sorted(set(row)) for row in part.tolist()]


def _readings(start: int, part: NDArray[Any]) -> Iterator[Samples]:
    for place, column in enumerate(part.T.astype(float)):
        steps = np.flatnonzero(np.isfinite(column))
        items = list(map(Reading, column[steps].tolist(), (steps + float(start)).tolist()))
        yield Readings(str(place), 0, None, True, False, items)
