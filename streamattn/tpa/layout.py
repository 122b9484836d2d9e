"""How a sequence memory lies in one flat array of bytes, which is all that a kernel is handed.

Segments that are grown on the same step listen to the same cells, so they are stored as one *bundle*: the
sources once, and for each segment its own permanences. The index from a cell to its listeners then has one
entry a bundle instead of one a segment, which is where the engine's speed comes from.

Invariants between steps, which `is_sound` checks:
- A live bundle has a source and a segment, and each of its slots is on its source's chain exactly once.
- Every other bundle or segment below the high-water mark is on its free list.
- No bundle is excited and no column is on.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamattn.jit import kernel

Memory = NDArray[np.uint8]
Indices = NDArray[np.int64]
Table = NDArray[Any]

NONE = -1
SLOTS = 20  # synapses on a segment, at most; this makes a segment 32 bytes
SLOT_BITS = 5  # a link on a cell's chain is bundle << SLOT_BITS | slot
SLOT_MASK = (1 << SLOT_BITS) - 1
MAX_COLUMNS = 65_535
MAX_CELLS = 30  # in a column, so that a set of them is a positive int32
MODULUS = 2**31 - 1  # of the Lehmer generator
PROVEN = 2  # hits, after which a bundle is kept through noise
FIRM = 12  # hits in a row, after which a failed prediction is news

# Numba compiles a function afresh for each literal that it is passed, but not for these.
ZERO: Any = np.int64(0)
NO: Any = np.False_
YES: Any = np.True_

# These kernels never allocate, and counting references to their arrays would double their cost.
lean = kernel(_nrt=False, error_model="numpy")
# `inner` ones compile faster, but only kernels may call them: from Python, they crash.
inner = kernel(
    _nrt=False, error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)

HEADER = np.dtype(
    [
        ("confusion", "f8"),  # a moving average of surprise
        ("columns", "i4"),
        ("cells", "i4"),  # in each column
        ("context", "i4"),  # cells that no column owns
        ("synapses", "i4"),
        ("need", "i4", SLOTS + 1),  # [synapses] -> how many of them must be active
        ("fewest", "i4"),  # a segment that is pruned below this many synapses is freed
        ("decay", "i4"),
        ("penalty", "i4"),
        ("random", "i4"),
        ("clock", "i4"),  # steps, wrapping round
        ("previous", "i4"),  # how many columns were active
        ("lead", "i4"),  # the bundle that predicted most of them, or NONE
        ("missing", "i4"),  # how many columns were firmly predicted, and stayed off
        ("proven", "i4"),  # bundles
        ("borrowed", "i4"),  # steps for which predictions still come from another context's cells
        ("hand", "i4"),  # where the search for a bundle to recycle goes on
    ]
)
POOL = np.dtype(
    [
        ("live", "i4"),
        ("used", "i4"),  # the high-water mark
        ("capacity", "i4"),
        ("limit", "i4"),
        ("free", "i4"),
    ]
)
COLUMN = np.dtype(
    [
        ("active", "i4"),  # a bit for each cell
        ("predicted", "i4"),  # likewise
        ("rank", "i4"),  # of the best predicted cell so far
        ("missed_at", "i4"),  # the clock when it was last counted as missing
        ("winner", "i1"),
        ("heir", "i1"),  # the next winner, or NONE while it is open
        ("on", "i1"),
        ("familiar", "i1"),
    ]
)
CELL = np.dtype(
    [
        ("first", "i4"),  # link on its chain of listeners
        ("segments", "i4"),  # how many it owns
        (
            "cursor",
            "i4",
        ),  # scratch, unrelated to this cell: the next link of one chain that is being followed
    ]
)
BUNDLE = np.dtype(
    [
        ("excited", "i4"),  # a bit for each slot whose source is active
        ("first", "i4"),  # segment; or, while free, the next free bundle
        ("hits", "i2"),
        ("size", "i1"),  # slots in use; 0 while free
        ("need", "i1"),  # at most that of any of its segments
        ("streak", "i1"),  # hits since it was last wrong, up to FIRM
        ("depth", "i1"),  # steps since its context parted from a known one
        ("join", "i1"),  # it leads into a sequence that is also reached another way
        ("recent", "i1"),
        ("next", "i4", SLOTS),
        ("source", "i4", SLOTS),
    ]
)
SEGMENT = np.dtype(
    [
        ("next", "i4"),
        ("connected", "i4"),  # a bit for each slot
        ("column", "u2"),
        ("cell", "i1"),
        ("need", "i1"),
        ("permanence", "i1", SLOTS),  # hundredths
    ]
)
_HEADER, _POOL, _COLUMN, _CELL = HEADER.itemsize, POOL.itemsize, COLUMN.itemsize, CELL.itemsize
_BUNDLE, _SEGMENT = BUNDLE.itemsize, SEGMENT.itemsize
_FRONT = _HEADER + 2 * _POOL
_RANGES = {
    "columns": (1, MAX_COLUMNS),
    "cells": (1, MAX_CELLS),
    "context": (0, MAX_COLUMNS),
    "synapses": (1, SLOTS),
    "fewest": (1, SLOTS),
    "decay": (0, 50),
    "penalty": (0, 50),
}


class Parts(NamedTuple):
    """Views of one memory, in the order in which they lie."""

    header: Any
    bundle_pool: Any
    segment_pool: Any
    columns: Table
    previous: Table  # the columns that were active
    cells: Table  # [column * cells + cell], then the context cells
    bundles: Table
    touched: Table  # scratch: the excited bundles, and one to spare
    segments: Table


def parts_of(memory: Memory) -> Parts:
    header = memory[:_HEADER].view(HEADER)[0]
    pools = memory[_HEADER:_FRONT].view(POOL)
    previous = _FRONT + header["columns"] * _COLUMN
    cells = previous + header["columns"] * 4
    bundles = cells + (header["columns"] * header["cells"] + header["context"]) * _CELL
    touched = bundles + pools[0]["capacity"] * _BUNDLE
    segments = touched + (pools[0]["capacity"] + 1) * 4
    return Parts(
        header,
        pools[0],
        pools[1],
        memory[_FRONT:previous].view(COLUMN),
        memory[previous:cells].view(np.int32),
        memory[cells:bundles].view(CELL),
        memory[bundles:touched].view(BUNDLE),
        memory[touched:segments].view(np.int32),
        memory[segments:].view(SEGMENT),
    )


split = kernel(inline="always")(parts_of)  # numba cannot return a tuple that holds records


def _size(columns: int, cells: int, context: int, bundles: int, segments: int) -> int:
    fixed = _FRONT + columns * (_COLUMN + 4) + (columns * cells + context) * _CELL
    return fixed + bundles * (_BUNDLE + 4) + 4 + segments * _SEGMENT


def new_memory(
    columns: int,
    *,
    seed: int = 0,
    cells: int = 8,
    context: int = 0,
    synapses: int = SLOTS,
    threshold: int | None = None,
    fewest: int = 3,
    decay: int = 1,
    penalty: int = 3,
    bundles: int = 4_096,
    max_bytes: int = 64 << 20,
) -> Memory:
    """A blank memory. It grows to `bundles` (or 4 a column) and 128 segments a column, then recycles them.

    Both limits shrink to fit `max_bytes`.

    A new segment listens to at most `synapses` cells. It fires when `threshold` of them are active (or all,
    if it has fewer); by default when half are, and at least 4. `decay` is what a silent synapse loses when
    its segment is right, and `penalty` what an active one loses when it is wrong, in hundredths. A segment
    that is pruned below `fewest` synapses would fire by chance, and is freed.
    """
    settings = {"columns": columns, "cells": cells, "context": context, "synapses": synapses}
    settings |= {"fewest": fewest, "decay": decay, "penalty": penalty}
    for name, value in settings.items():
        low, high = _RANGES[name]
        if not isinstance(value, int | np.integer) or not low <= value <= high:
            raise ValueError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")
    columns = int(columns)
    # The least that works: a few bundles, and the segments of one full frame.
    least = _size(columns, cells, context, 8, columns)
    if max_bytes < least:
        raise ValueError(f"max_bytes must be at least {least:,} for {columns:,} columns, not {max_bytes:,}.")
    bundles, segments = max(bundles, 4 * columns), max(128 * columns, 16_384)
    share = min(1.0, (max_bytes - least) / (_size(columns, cells, context, bundles, segments) - least))

    memory = np.zeros(_size(columns, cells, context, 0, 0), np.uint8)
    header = memory[:_HEADER].view(HEADER)[0]
    for name, value in settings.items():
        header[name] = value
    header["need"] = [min(n, threshold or max(4, math.ceil(n / 2))) for n in range(SLOTS + 1)]
    header["random"] = np.random.SeedSequence(seed).generate_state(1)[0] % (MODULUS - 1) + 1
    header["lead"] = NONE
    parts = parts_of(memory)
    parts.cells["first"] = parts.bundle_pool["free"] = parts.segment_pool["free"] = NONE
    parts.bundle_pool["limit"] = 8 + int(share * (bundles - 8))
    parts.segment_pool["limit"] = columns + int(share * (segments - columns))
    return memory


@inner
def _takes(pool: Any, more: int) -> bool:
    return bool(min(pool["live"] + more, pool["limit"]) <= pool["capacity"])


@inner
def fits(parts: Parts, bundles: int, segments: int) -> bool:
    """Whether this many more can be learned without `grow`. A step of `prediction` takes one bundle."""
    return _takes(parts.bundle_pool, bundles) and _takes(parts.segment_pool, segments)


def grow(memory: Memory, active: int, bundles: int = 1) -> Memory:
    """A copy with room for a frame of this many columns, in this many bundles."""
    old = parts_of(memory)

    def capacity(pool: Any, wanted: int, least: int) -> int:
        wanted += int(pool["live"])
        if wanted <= pool["capacity"]:
            return int(pool["capacity"])
        return min(int(pool["limit"]), max(least, wanted * 3 // 2))

    bundles, segments = capacity(old.bundle_pool, bundles, 16), capacity(old.segment_pool, active, 128)
    more = (bundles - len(old.bundles)) * (_BUNDLE + 4) + (segments - len(old.segments)) * _SEGMENT
    grown = np.zeros(len(memory) + more, np.uint8)
    kept = len(memory) - old.touched.nbytes - old.segments.nbytes
    grown[:kept] = memory[:kept]
    grown[_HEADER:_FRONT].view(POOL)["capacity"] = bundles, segments
    parts_of(grown).segments.view(np.uint8)[: old.segments.nbytes] = old.segments.view(np.uint8)
    return grown


@lean
def restart(memory: Memory) -> None:
    """Forget the previous frame, so that the next is predicted from its context alone."""
    header = memory[:_HEADER].view(HEADER)[0]
    header["previous"] = 0
    header["lead"] = NONE


@lean
def missing(memory: Memory) -> int:
    """How many columns were firmly predicted for the last frame, and stayed off."""
    return int(memory[:_HEADER].view(HEADER)[0]["missing"])


def census(memory: Memory) -> dict[str, int]:
    parts = parts_of(memory)
    return {
        "columns": int(parts.header["columns"]),
        "cells": int(parts.header["cells"]),
        "segments": int(parts.segment_pool["live"]),
    }


@lean
def copy_previous(memory: Memory, active: Indices) -> int:
    """Write the last frame's columns to the front of `active`, and return their number."""
    header = memory[:_HEADER].view(HEADER)[0]
    previous = memory[_FRONT + header["columns"] * _COLUMN :][: 4 * header["previous"]].view(np.int32)
    for place in range(len(previous)):
        active[place] = previous[place]
    return len(previous)


def load_memory(data: bytes | memoryview) -> Memory:
    """The memory whose `tobytes()` this is. Anything that a kernel could not safely run on is refused."""
    memory = np.frombuffer(data, np.uint8).copy()
    if not (len(memory) >= _FRONT and _has_sound_shape(memory) and is_sound(memory)):
        raise ValueError("The saved sequence memory is damaged. Restore another copy, or start afresh.")
    return memory


def _has_sound_shape(memory: Memory) -> bool:
    header: dict[str, Any] = dict(zip(HEADER.names or (), memory[:_HEADER].view(HEADER).item(), strict=True))
    pools = memory[_HEADER:_FRONT].view(POOL).tolist()
    (_, used, bundles, bundle_limit, _), (_, _, segments, segment_limit, _) = pools
    return bool(
        all(low <= header[name] <= high for name, (low, high) in _RANGES.items())
        and all(0 <= count <= SLOTS for count in header["need"].tolist())
        and 0 <= header["confusion"] <= 1
        and 0 < header["random"] < MODULUS
        and 0 <= header["previous"] <= header["columns"] <= segment_limit
        and all(0 <= live <= used <= capacity <= limit < 1 << 24 for live, used, capacity, limit, _ in pools)
        and NONE <= header["lead"] < used
        and 0 <= header["hand"] <= used
        and bundle_limit > 0
        and len(memory) == _size(header["columns"], header["cells"], header["context"], bundles, segments)
    )


def is_sound(memory: Memory) -> bool:
    """Whether the invariants hold, given a header that fits the array."""
    return _is_sound(memory, np.zeros(memory[_HEADER:_FRONT].view(POOL)["used"][1], np.uint8))


@lean
def _is_sound(memory: Memory, seen: Memory) -> bool:
    header, bundle_pool, segment_pool, columns, previous, cells, bundles, _, segments = split(memory)
    for column in columns:
        if column["on"] or not 0 <= column["winner"] < header["cells"]:
            return False
    for place in range(header["previous"]):
        if not (previous[place - 1] if place else NONE) < previous[place] < len(columns):
            return False

    # Chains can't share a link, as each link names its source; so a count is enough to catch a cycle.
    slots = live = proven = owned = 0
    for index in range(len(bundles)):
        bundle = bundles[index]
        if bundle["excited"] or not 0 <= bundle["size"] <= (SLOTS if index < bundle_pool["used"] else 0):
            return False
        if bundle["size"]:
            slots += int(bundle["size"])
            live += 1
            proven += bundle["hits"] >= PROVEN
            at = bundle["first"]
            if at == NONE or bundle["hits"] < 0:
                return False
            while at != NONE:
                if not 0 <= at < len(seen) or seen[at]:
                    return False
                segment = segments[at]
                if segment["column"] >= len(columns) or not 0 <= segment["cell"] < header["cells"]:
                    return False
                if segment["connected"] >> bundle["size"]:
                    return False
                seen[at] = 1
                owned += 1
                at = segment["next"]
    for source in range(len(cells)):
        link = cells[source]["first"]
        while link != NONE:
            index, slot = link >> SLOT_BITS, link & SLOT_MASK
            if slots == 0 or not 0 <= index < len(bundles) or slot >= bundles[index]["size"]:
                return False
            if bundles[index]["source"][slot] != source:
                return False
            slots -= 1
            link = bundles[index]["next"][slot]
    if slots or live != bundle_pool["live"] or proven != header["proven"] or owned != segment_pool["live"]:
        return False

    at = bundle_pool["free"]
    for _bundle in range(bundle_pool["used"] - live):
        if not 0 <= at < bundle_pool["used"] or bundles[at]["size"]:
            return False
        at = bundles[at]["first"]
    if at != NONE:
        return False
    at = segment_pool["free"]
    for _segment in range(len(seen) - owned):
        if not 0 <= at < len(seen) or seen[at]:
            return False
        at = segments[at]["next"]
    return bool(at == NONE)
