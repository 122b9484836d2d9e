"""Making, finding and recycling bundles and segments. The rules of learning are in `prediction`."""

from typing import Any

from streamattn.tpa.layout import MODULUS, NONE, PROVEN, SLOT_BITS, SLOT_MASK, Indices, Parts, inner

MOST_HITS = 1_000


@inner
def count_bits(bits: int) -> int:
    bits -= (bits >> 1) & 0x55555555
    bits = (bits & 0x33333333) + ((bits >> 2) & 0x33333333)
    bits = (bits + (bits >> 4)) & 0x0F0F0F0F
    return (bits + (bits >> 8) + (bits >> 16) + (bits >> 24)) & 0x3F


@inner
def random_below(header: Any, bound: int) -> int:
    state = int(header["random"]) * 48_271 % MODULUS
    header["random"] = state
    return state * int(bound) >> 31


@inner
def excite_all(parts: Parts, context: Indices, as_if_bursting: bool) -> int:
    """Tell the bundles that listen to the previous frame's active cells, or to the context.

    Returns how many are listed in `parts.touched`. The caller clears their `excited`.
    """
    cells, per_column, chains, touched = parts.cells, parts.header["cells"], 0, 0
    for place in range(parts.header["previous"]):
        column = parts.previous[place]
        active = -1 if as_if_bursting else parts.columns[column]["active"]
        for cell in range(per_column):
            first = cells[column * per_column + cell]["first"]
            cells[chains]["cursor"] = first
            chains += (active >> cell & 1) & (first != NONE)
    for extra in context:
        first = cells[len(parts.columns) * per_column + extra]["first"]
        cells[chains]["cursor"] = first
        chains += first != NONE

    # One link of each chain in turn, so that their cache misses overlap.
    while chains:
        unfinished = 0
        for chain in range(chains):
            at = cells[chain]["cursor"]
            bundle, slot = parts.bundles[at >> SLOT_BITS], at & SLOT_MASK
            parts.touched[touched] = at >> SLOT_BITS  # Kept only if new; a branch would mispredict.
            touched += bundle["excited"] == 0
            bundle["excited"] |= 1 << slot
            cells[unfinished]["cursor"] = bundle["next"][slot]
            unfinished += bundle["next"][slot] != NONE
        chains = unfinished
    return touched


@inner
def link(parts: Parts, index: int, slot: int, cell: int) -> None:
    """Make a slot listen to a cell. It must be the bundle's next slot, or have been unlinked."""
    bundle = parts.bundles[index]
    bundle["size"] = max(bundle["size"], slot + 1)
    bundle["source"][slot] = cell
    bundle["next"][slot] = parts.cells[cell]["first"]
    parts.cells[cell]["first"] = index << SLOT_BITS | slot


@inner
def unlink(parts: Parts, index: int, slot: int) -> None:
    bundles = parts.bundles
    cell, own = parts.cells[bundles[index]["source"][slot]], index << SLOT_BITS | slot
    at = cell["first"]
    if at == own:
        cell["first"] = bundles[index]["next"][slot]
        return
    while bundles[at >> SLOT_BITS]["next"][at & SLOT_MASK] != own:
        at = bundles[at >> SLOT_BITS]["next"][at & SLOT_MASK]
    bundles[at >> SLOT_BITS]["next"][at & SLOT_MASK] = bundles[index]["next"][slot]


@inner
def _claim(pool: Any) -> int:
    """A vacant place. If it is the head of the free list, the caller moves that on."""
    pool["live"] += 1
    pool["used"] = max(pool["used"], pool["live"])
    return int(pool["used"] - 1 if pool["free"] == NONE else pool["free"])


@inner
def add_segment(parts: Parts, bundle: Any, column: int, cell: int, permanence: int) -> None:
    index = _claim(parts.segment_pool)
    segment = parts.segments[index]
    if parts.segment_pool["free"] == index:
        parts.segment_pool["free"] = segment["next"]
    segment["next"] = bundle["first"]
    bundle["first"] = index
    segment["column"] = column
    segment["cell"] = cell
    segment["need"] = bundle["need"]
    segment["connected"] = (1 << int(bundle["size"])) - 1
    for slot in range(bundle["size"]):
        segment["permanence"][slot] = permanence
    parts.cells[column * parts.header["cells"] + cell]["segments"] += 1


@inner
def free_segment(parts: Parts, index: int) -> None:
    """The caller takes it off its bundle's list."""
    segment, pool = parts.segments[index], parts.segment_pool
    parts.cells[segment["column"] * parts.header["cells"] + segment["cell"]]["segments"] -= 1
    segment["next"] = pool["free"]
    pool["free"] = index
    pool["live"] -= 1


@inner
def free_bundle(parts: Parts, index: int) -> None:
    bundle, pool = parts.bundles[index], parts.bundle_pool
    while bundle["first"] != NONE:
        segment = bundle["first"]
        bundle["first"] = parts.segments[segment]["next"]
        free_segment(parts, segment)
    for slot in range(bundle["size"]):
        unlink(parts, index, slot)
    parts.header["proven"] -= bundle["hits"] >= PROVEN
    if parts.header["lead"] == index:
        parts.header["lead"] = NONE
    bundle["size"] = 0
    bundle["first"] = pool["free"]
    pool["free"] = index
    pool["live"] -= 1


@inner
def credit(header: Any, bundle: Any) -> None:
    """Count a hit, which shields the bundle from recycling."""
    bundle["hits"] = min(MOST_HITS, bundle["hits"] + 1)
    bundle["recent"] = True
    header["proven"] += bundle["hits"] == PROVEN


@inner
def new_bundle(parts: Parts, segments: int) -> int:
    """An empty bundle, with room made for this many segments.

    A hand goes round the bundles. While over a quarter are unproven it takes only those, so that noise
    recycles noise; otherwise it takes one that has not been right since the hand last passed.
    """
    header, pool = parts.header, parts.bundle_pool
    while (
        pool["live"] >= pool["limit"] or parts.segment_pool["live"] + segments > parts.segment_pool["limit"]
    ):
        index = header["hand"] % pool["used"]
        header["hand"] = index + 1
        bundle = parts.bundles[index]
        if bundle["size"] == 0:
            continue
        if 4 * header["proven"] < 3 * pool["live"]:
            spare = bundle["hits"] < PROVEN
        else:
            spare = not bundle["recent"]
            bundle["recent"] = False
        if spare:
            free_bundle(parts, index)

    index = _claim(pool)
    bundle = parts.bundles[index]
    if pool["free"] == index:
        pool["free"] = bundle["first"]
    bundle["first"] = NONE
    bundle["hits"] = bundle["streak"] = bundle["join"] = 0
    bundle["recent"] = True
    return int(index)
