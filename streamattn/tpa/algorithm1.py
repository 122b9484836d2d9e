"""The paper's section 3 as it is written: Algorithm 1 for prediction cells and for attention cells.

Its segments grow one by one, so each is a bundle of its own. docs/algorithm.md lists the readings that we
chose where the paper is silent. Thresholds are "at least", and permanences are in hundredths.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamattn.tpa.frames import Flags
from streamattn.tpa.layout import NO, NONE, ZERO, Indices, Memory, Parts, fits, inner, lean, split
from streamattn.tpa.prediction import CONNECTED, FULL, adapt, close_frame, open_frame
from streamattn.tpa.storage import (
    add_segment,
    count_bits,
    credit,
    excite_all,
    free_bundle,
    link,
    new_bundle,
    random_below,
    unlink,
)


class Rule(NamedTuple):
    """Algorithm 1's parameters for one kind of cell."""

    activation: int  # actiThreshold
    match: int  # minThreshold
    new_synapses: int  # newSyns
    most_synapses: int
    initial: int
    increment: int  # permInc
    decrement: int  # permDec


class AttentionCells(NamedTuple):
    permanence: NDArray[np.int8]  # [column, segment, axon]; 0 is no synapse
    segments: NDArray[np.int8]  # [column] -> how many are in use
    firing: Flags  # [column], scratch


@inner
def _heard(permanence: NDArray[np.int8], axons: Indices, least: int) -> int:
    count = 0
    for axon in axons:
        count += permanence[axon] >= least
    return count


@inner
def _bind(parts: Parts, cells: AttentionCells, rule: Rule, column: int, axons: Indices) -> None:
    """Lines 1 to 8, for an attention cell that was silent while its column was active."""
    best, overlap = NONE, rule.match - 1
    for segment in range(cells.segments[column]):
        heard = _heard(cells.permanence[column, segment], axons, ZERO + 1)
        if heard > overlap:
            best, overlap = segment, heard
    if best == NONE:
        best = cells.segments[column]
        if best < cells.permanence.shape[1]:
            cells.segments[column] += 1
        else:
            best = random_below(parts.header, cells.permanence.shape[1])
        for axon in range(cells.permanence.shape[2]):
            cells.permanence[column, best, axon] = 0
    permanence, held = cells.permanence[column, best], 0
    for synapse in permanence:
        held += synapse > 0
    wanted = min(rule.new_synapses, rule.most_synapses - held)
    left = len(axons) - _heard(permanence, axons, ZERO + 1)
    for axon in axons:
        if permanence[axon] == 0:
            if wanted >= left or random_below(parts.header, left) < wanted:
                permanence[axon] = rule.initial
                wanted -= 1
            left -= 1


@inner
def _attend(parts: Parts, cells: AttentionCells, rule: Rule, axons: Indices, teach: bool) -> None:
    """Set `cells.firing` from the last step's feedback, and learn from it if it was taught."""
    for column in range(len(cells.firing)):
        on, firing = parts.columns[column]["on"], False
        for segment in range(cells.segments[column] if len(axons) else 0):
            permanence = cells.permanence[column, segment]
            if _heard(permanence, axons, ZERO + CONNECTED) >= rule.activation:
                firing = True
                for axon in axons:
                    if teach and permanence[axon]:  # lines 9 to 18
                        change = rule.increment if on else -rule.decrement
                        permanence[axon] = max(0, min(FULL, int(permanence[axon]) + change))
        cells.firing[column] = firing
        if teach and on and not firing and len(axons):
            _bind(parts, cells, rule, column, axons)


@inner
def _is_inhibited(parts: Parts, bundle: Any, heard: int, firing: Flags) -> bool:
    for slot in range(bundle["size"]):
        if heard >> slot & 1 and not firing[bundle["source"][slot] // parts.header["cells"]]:
            return False
    return True


@inner
def _predict(parts: Parts, rule: Rule, firing: Flags, learn: bool, closest: Indices, none: Indices) -> None:
    """Fire the segments, and apply lines 9 to 18.

    An active column's `familiar` is set if a segment predicted it uninhibited. Its `rank` is the overlap of
    its best segment, and `closest` is that segment's bundle.
    """
    for place in range(excite_all(parts, none, NO)):
        index = ZERO + parts.touched[place]
        bundle = parts.bundles[index]
        excited = ZERO + bundle["excited"]
        bundle["excited"] = 0
        if count_bits(excited) < min(rule.match, bundle["need"]):
            continue
        segment = parts.segments[bundle["first"]]
        column = parts.columns[segment["column"]]
        heard = excited & segment["connected"]
        overlap = count_bits(heard)
        if column["on"] and overlap >= min(rule.match, segment["need"]) and overlap > column["rank"]:
            column["rank"], column["heir"] = overlap, segment["cell"]
            closest[segment["column"]] = index
        if overlap < segment["need"]:
            continue
        if column["on"]:
            column["predicted"] |= 1 << int(segment["cell"])
            column["familiar"] = column["familiar"] or not _is_inhibited(parts, bundle, heard, firing)
            if learn:
                credit(parts.header, bundle)
        change = rule.increment if column["on"] else -rule.decrement
        if learn and not adapt(parts.header, bundle, segment, heard, change, ZERO):
            free_bundle(parts, index)


@inner
def _candidates(parts: Parts, column: int, index: int, found: Indices) -> int:
    """List and count the previous winners that bundle `index` (or a new one) on `column` may grow to."""
    count = 0
    for place in range(parts.header["previous"]):
        source = parts.previous[place]
        cell, allowed = source * parts.header["cells"] + parts.columns[source]["winner"], source != column
        if index != NONE:
            bundle = parts.bundles[index]
            for slot in range(bundle["size"]):
                if (
                    bundle["source"][slot] == cell
                    and parts.segments[bundle["first"]]["connected"] >> slot & 1
                ):
                    allowed = False
        found[count] = cell
        count += allowed
    return count


@inner
def _add_synapses(parts: Parts, rule: Rule, index: int, found: Indices, count: int, wanted: int) -> None:
    bundle = parts.bundles[index]
    segment = parts.segments[bundle["first"]]
    wanted = min(wanted, rule.most_synapses - count_bits(ZERO + segment["connected"]))
    for place in range(count):
        if wanted >= count - place or random_below(parts.header, count - place) < wanted:
            slot = ZERO
            while segment["connected"] >> slot & 1:
                slot += 1
            if slot < bundle["size"]:
                unlink(parts, index, slot)
            link(parts, index, slot, found[place])
            segment["connected"] |= 1 << int(slot)
            segment["permanence"][slot] = rule.initial
            wanted -= 1
    segment["need"] = bundle["need"] = parts.header["need"][count_bits(ZERO + segment["connected"])]


@inner
def _grow(parts: Parts, rule: Rule, active: Indices, closest: Indices, found: Indices) -> None:
    """Lines 1 to 8. Matching segments grow first, as making a new one may recycle them."""
    for column in active:
        state = parts.columns[column]
        if not state["predicted"] and state["rank"] != NONE:
            count = _candidates(parts, column, closest[column], found)
            _add_synapses(parts, rule, closest[column], found, count, rule.new_synapses - state["rank"])
    for column in active:
        state = parts.columns[column]
        count = _candidates(parts, column, ZERO + NONE, found) if state["rank"] == NONE else 0
        if count:
            index = new_bundle(parts, ZERO + 1)
            add_segment(parts, parts.bundles[index], column, state["heir"], rule.initial)
            _add_synapses(parts, rule, index, found, count, rule.new_synapses)


class Call(NamedTuple):
    """What stays the same through one call."""

    prediction: Rule
    attention: Rule
    axons: Indices
    teach: bool
    learn: bool


@lean
def take(
    memory: Memory,
    cells: AttentionCells,
    call: Call,
    bits: Indices,
    bounds: Indices,
    scratch: Indices,
    unpredicted: Flags,
    attended: Flags,
) -> int:
    """Step through frames until the memory is out of room. Returns how many were taken.

    `scratch` has two items for each column.
    """
    parts = split(memory)
    closest, found = scratch[: len(parts.columns)], scratch[len(parts.columns) :]
    for frame in range(len(bounds) - 1):
        active = bits[bounds[frame] : bounds[frame + 1]]
        if call.learn and not fits(parts, len(active), len(active)):
            return frame
        open_frame(parts, active)
        _attend(parts, cells, call.attention, call.axons, call.teach)
        _predict(parts, call.prediction, cells.firing, call.learn, closest, bits[:0])
        for place in range(bounds[frame], bounds[frame + 1]):
            column = parts.columns[bits[place]]
            unpredicted[place] = not column["predicted"]
            attended[place] = cells.firing[bits[place]] or (column["predicted"] and not column["familiar"])
            if column["heir"] == NONE:
                column["heir"] = random_below(parts.header, ZERO + parts.header["cells"])
        if call.learn:
            _grow(parts, call.prediction, active, closest, found)
        close_frame(parts, active)
    return len(bounds) - 1
