"""Prediction cells and error cells: the sequence memory under every stream, of frames or of readings.

After Cowley and Thornton, "Feedback Modulated Attention Within a Predictive Framework", section 3.
docs/algorithm.md gives the rules in words, and where they depart from the paper's.

A memory is one flat array (see `layout`), and `step` and `predict` may be called from other
kernels. They check nothing: `active` is sorted, unique and below `columns`, `context` is unique and below the
memory's `context`, and both are contiguous int64 arrays. Only Python can enlarge a memory, so a kernel whose
memory is full returns to its caller for `grow`; `fits` tells in advance.

>>> import numpy as np
>>> from streamattn.tpa.layout import grow, new_memory
>>> memory = new_memory(16, cells=1, context=8)
>>> active, context, errors = np.array([3, 4]), np.array([0, 1, 2, 3]), np.empty(16, np.int64)
>>> while (count := step(memory, active, context, True, errors)) < 0:
...     memory = grow(memory, len(active))
>>> errors[:count]
array([3, 4])
>>> hits = np.empty(16, np.int64)
>>> predict(memory, context, hits)
>>> np.flatnonzero(hits >= 0)
array([3, 4])
"""

from typing import Any

from streamattn.tpa.layout import (
    FIRM,
    MODULUS,
    NO,
    NONE,
    PROVEN,
    YES,
    ZERO,
    Indices,
    Memory,
    Parts,
    fits,
    inner,
    lean,
    split,
)
from streamattn.tpa.storage import (
    add_segment,
    count_bits,
    credit,
    excite_all,
    free_bundle,
    free_segment,
    link,
    new_bundle,
    random_below,
)

# Permanences, in hundredths.
CONNECTED, INITIAL, GAIN, FULL = 50, 55, 10, 100
BORROWED = 2  # steps after a parting that run on the old context's cells, where being right earns nothing
MERGE_DEPTH = 4  # steps for which a context is always kept apart


@inner
def open_frame(parts: Parts, active: Indices) -> None:
    for index in active:
        column = parts.columns[index]
        column["on"] = True
        column["predicted"] = column["familiar"] = 0
        column["rank"] = column["heir"] = NONE


@inner
def close_frame(parts: Parts, active: Indices) -> None:
    """Make it the previous frame. A column's predicted cells are active; if it had none, it bursts."""
    for place in range(len(active)):
        column = parts.columns[active[place]]
        column["on"] = False
        column["active"] = column["predicted"] or (1 << int(parts.header["cells"])) - 1
        column["winner"] = column["heir"]
        parts.previous[place] = active[place]
    parts.header["previous"] = len(active)


@inner
def adapt(header: Any, bundle: Any, segment: Any, excited: int, if_active: int, if_silent: int) -> bool:
    """Change a segment's permanences, and prune it. Returns whether it survives."""
    weak = 0
    for slot in range(bundle["size"]):
        change = if_active if excited >> slot & 1 else if_silent
        permanence = max(0, min(FULL, int(segment["permanence"][slot]) + change))
        segment["permanence"][slot] = permanence
        weak |= (permanence < CONNECTED) << slot
    if not weak & segment["connected"]:
        return True
    segment["connected"] &= ~weak
    left = count_bits(segment["connected"])
    if left < header["fewest"]:
        return False
    segment["need"] = header["need"][left]
    bundle["need"] = min(bundle["need"], segment["need"])
    return True


@inner
def _fire(parts: Parts, index: int, excited: int, learn: bool) -> tuple[int, int]:
    """Let a bundle's segments predict, and learn from the outcome. Returns how many fired, and were right."""
    header, bundle = parts.header, parts.bundles[index]
    # Noise fires good segments by chance, and would wear them all away.
    penalty = 0 if header["confusion"] > 0.5 and bundle["hits"] >= PROVEN else header["penalty"]
    fired = right = 0
    kept, at = NONE, bundle["first"]
    while at != NONE:
        segment = parts.segments[at]
        following, survives = segment["next"], True
        if count_bits(excited & segment["connected"]) >= segment["need"]:
            fired += 1
            column = parts.columns[segment["column"]]
            if column["on"]:
                right += 1
                column["predicted"] |= 1 << int(segment["cell"])
                if bundle["hits"] > column["rank"]:
                    column["rank"] = bundle["hits"]
                    column["heir"] = segment["cell"]
            elif bundle["streak"] == FIRM and column["missed_at"] != header["clock"]:
                column["missed_at"] = header["clock"]
                header["missing"] += 1
            if learn and not (column["on"] and header["borrowed"]):
                if_active, if_silent = (GAIN, -int(header["decay"])) if column["on"] else (-int(penalty), 0)
                survives = adapt(header, bundle, segment, excited, if_active, if_silent)
        if survives:
            kept = at
        else:
            if kept == NONE:
                bundle["first"] = following
            else:
                parts.segments[kept]["next"] = following
            free_segment(parts, at)
        at = following
    if learn and fired:
        bundle["streak"] = min(FIRM, bundle["streak"] + 1) if 2 * right > fired else 0
    if bundle["first"] == NONE:
        free_bundle(parts, index)
    elif learn and not header["borrowed"] and right and 2 * right >= fired:
        credit(header, bundle)
    return fired, right


@inner
def _fire_all(parts: Parts, context: Indices, learn: bool) -> bool:
    """Predict the open frame, and set `lead` and `missing`. Returns whether a proven bundle fired."""
    header = parts.header
    header["missing"] = 0
    header["clock"] = header["clock"] % MODULUS + 1
    lead, most_right, confident = NONE, 0, False
    for place in range(excite_all(parts, context, NO)):
        index = ZERO + parts.touched[place]
        bundle = parts.bundles[index]
        excited = bundle["excited"]
        bundle["excited"] = 0
        if count_bits(excited) >= bundle["need"]:
            proven = bundle["hits"] >= PROVEN
            fired, right = _fire(parts, index, excited, learn)
            confident |= proven and fired > 0
            if right > most_right:
                lead, most_right = index, right
    header["lead"] = lead if lead != NONE and parts.bundles[lead]["size"] else NONE
    return confident


@inner
def _recall(parts: Parts, context: Indices, may_merge: bool, learn: bool) -> tuple[int, bool]:
    """Mark the unpredicted columns that have followed the previous frame in some other context.

    Returns their number, and whether they were sent to the cells that they already have after a join.
    """
    familiar, merged = 0, False
    for place in range(excite_all(parts, context, YES)):
        bundle = parts.bundles[parts.touched[place]]
        excited, found = bundle["excited"], False
        bundle["excited"] = 0
        at = bundle["first"] if count_bits(excited) >= bundle["need"] else NONE
        while at != NONE:
            segment = parts.segments[at]
            column = parts.columns[segment["column"]]
            fires = count_bits(excited & segment["connected"]) >= segment["need"]
            if fires and column["on"] and not column["predicted"]:
                familiar += not column["familiar"]
                column["familiar"] = found = True
                if may_merge and bundle["join"] and bundle["hits"] > column["rank"]:
                    column["rank"] = bundle["hits"]
                    column["heir"] = segment["cell"]
                    merged = True
            at = segment["next"]
        # Never confirmed where it grew, it belongs to this context: it was learned on borrowed cells.
        if learn and found and bundle["hits"] == 0 and bundle["depth"] == 0:
            free_bundle(parts, ZERO + parts.touched[place])
    return familiar, merged


@inner
def _least_used_cell(parts: Parts, column: int) -> int:
    cells = parts.header["cells"]
    best = cell = random_below(parts.header, cells)
    for _ in range(cells - 1):
        cell = cell + 1 if cell + 1 < cells else 0
        if parts.cells[column * cells + cell]["segments"] < parts.cells[column * cells + best]["segments"]:
            best = cell
    return best


@inner
def _grow_bundle(parts: Parts, active: Indices, context: Indices, missed: int, depth: int) -> None:
    """Give each unpredicted column a segment on one sample of the previous winners and the context."""
    header = parts.header
    index = new_bundle(parts, missed)
    bundle = parts.bundles[index]
    candidates = header["previous"] + len(context)
    for place in range(candidates):
        wanted, left = header["synapses"] - bundle["size"], candidates - place
        if wanted >= left or random_below(header, left) < wanted:
            if place < header["previous"]:
                column = parts.previous[place]
                cell = column * header["cells"] + parts.columns[column]["winner"]
            else:
                cell = len(parts.columns) * header["cells"] + context[place - header["previous"]]
            link(parts, index, int(ZERO + bundle["size"]), cell)
    bundle["need"] = header["need"][bundle["size"]]
    bundle["depth"] = depth
    for column in active:
        if not parts.columns[column]["predicted"]:
            add_segment(parts, bundle, column, parts.columns[column]["heir"], INITIAL)


@lean
def step(memory: Memory, active: Indices, context: Indices, learn: bool, errors: Indices) -> int:
    """Take one frame, predicted from the last one and `context`.

    Writes its unpredicted columns to the front of `errors`, and returns their number. If it is to learn and
    the memory needs to `grow`, it does nothing and returns -1.
    """
    parts = split(memory)
    header, columns = parts.header, parts.columns
    if learn and not fits(parts, ZERO + 1, len(active)):
        return NONE
    open_frame(parts, active)
    parent = header["lead"]
    depth = parts.bundles[parent]["depth"] if parent != NONE else 0
    confident = _fire_all(parts, context, learn)
    missed = ZERO
    for index in active:
        missed += not columns[index]["predicted"]

    # Parting: each repeat of a new context gives one more frame of a known sequence cells of its own. That
    # is no surprise, unless something else was expected. It ends at a join, lest it circle a loop for ever.
    familiar, merged = 0, False
    if missed and 2 * missed >= len(active) and parent != NONE and header["cells"] > 1:
        familiar, merged = _recall(parts, context, depth >= MERGE_DEPTH, learn)
    parting = familiar > 0 and 2 * familiar >= missed and not merged
    if learn and parting and depth == 0:
        parts.bundles[parent]["join"] = True

    header["borrowed"] = BORROWED if parting else max(0, header["borrowed"] - 1)
    count = 0
    for index in active:
        column = columns[index]
        if column["heir"] == NONE:
            column["heir"] = _least_used_cell(parts, index)
        if not column["predicted"] and (confident or not column["familiar"]):
            errors[count] = index
            count += 1
    if learn and missed and header["previous"] + len(context):
        _grow_bundle(parts, active, context, missed, min(depth + 1, MERGE_DEPTH) if parting else 0)

    close_frame(parts, active)
    if len(active):
        header["confusion"] += (count / len(active) - header["confusion"]) / 16
    return count


@lean
def predict(memory: Memory, context: Indices, hits: Indices) -> None:
    """Fill `hits`, for each column, with how often its prediction for the next frame has been right before.

    A column that is not predicted gets -1. Nothing is learned.
    """
    parts = split(memory)
    for column in range(len(parts.columns)):
        hits[column] = NONE
    for place in range(excite_all(parts, context, NO)):
        bundle = parts.bundles[parts.touched[place]]
        excited = bundle["excited"]
        bundle["excited"] = 0
        at = bundle["first"] if count_bits(excited) >= bundle["need"] else NONE
        while at != NONE:
            segment = parts.segments[at]
            if count_bits(excited & segment["connected"]) >= segment["need"]:
                hits[segment["column"]] = max(hits[segment["column"]], bundle["hits"])
            at = segment["next"]
