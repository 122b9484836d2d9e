"""Motifs: what several presentations of a pattern have in common, and finding it again.

A motif is the bits that a pair of consecutive frames shares with its counterparts in most presentations.
Whatever else was going on differs between them, and drops out. Its *members* number a column of the earlier
frame as itself, and one of the later frame as `columns + column`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamattn.tpa.frames import Flags, Frames
from streamattn.tpa.layout import NONE, ZERO, Indices, Table, inner, lean

FEWEST_MEMBERS = 4  # fewer turn up by chance, unless they are all there was
SEARCH_BUDGET = 40_000_000  # bits compared while aligning one code's presentations
DRIFT = 4  # frames of misalignment that halve a counterpart's claim

MOTIF = np.dtype([("need", "i4"), ("seen", "i4"), ("code", "i4")])


class Motifs(NamedTuple):
    members: list[bytes]  # of each motif, as int32
    beats: int  # steps of one occurrence on which a motif is due
    length: int  # frames in one occurrence


@inner
def _shared(bits: Indices, start: int, end: int, marks: Table, offset: int) -> int:
    count = 0
    for place in range(start, end):
        count += marks[offset + bits[place]]
    return count


@inner
def _tally(bits: Indices, bounds: Indices, later: int, tally: Table, change: int) -> None:
    """Add `change` for each member of the pair that ends with frame `later`."""
    for place in range(bounds[later - 1], bounds[later + 1]):
        tally[bits[place] + (len(tally) // 2 if place >= bounds[later] else 0)] += change


@lean
def _distil(
    bits: Indices,
    bounds: Indices,
    firsts: Indices,
    shown: int,
    step: int,
    reach: int,
    scratch: Table,
    counterparts: Indices,
) -> int:
    """Write the motif of one step of one presentation to `scratch[0]`, and return its size."""
    members, marks, votes = scratch[0], scratch[1], scratch[2]
    presentations, columns, anchor = len(firsts) - 1, len(marks) // 2, firsts[shown] + step

    _tally(bits, bounds, anchor, marks, ZERO + 1)
    for other in range(presentations):
        counterpart, best = NONE, 0.0
        for at in range(max(1, step - reach), min(firsts[other + 1] - firsts[other], step + reach + 1)):
            later = firsts[other] + at
            before = _shared(bits, bounds[later - 1], bounds[later], marks, ZERO)
            after = _shared(bits, bounds[later], bounds[later + 1], marks, columns)
            # Shared transitions between columns. A background that recurs at another time counts for less.
            claim = (before + 0.25) * after / (DRIFT + abs(at - step))
            if claim > best:
                counterpart, best = later, claim
        counterparts[other] = counterpart
        if counterpart != NONE:
            _tally(bits, bounds, counterpart, votes, ZERO + 1)
    _tally(bits, bounds, anchor, marks, ZERO - 1)

    quorum, size = min(presentations, max(3, (presentations + 1) // 2)), 0
    for other in range(presentations):
        later = counterparts[other]
        if later != NONE:
            for place in range(bounds[later - 1], bounds[later + 1]):
                member = bits[place] + (columns if place >= bounds[later] else 0)
                if votes[member] >= quorum:
                    members[size] = member
                    size += 1
                votes[member] = 0
    return size if size >= min(FEWEST_MEMBERS, bounds[anchor + 1] - bounds[anchor - 1]) else 0


def find_motifs(presentations: Sequence[Frames], columns: int) -> Motifs:
    # A lone frame has no transition, so it is paired with an empty one.
    sizes = [
        np.diff(bounds, prepend=[0] * (len(bounds) == 2)).astype(np.int64) for _, bounds in presentations
    ]
    bits = np.concatenate([shown.bits for shown in presentations])
    bounds = np.cumsum(np.concatenate([[0], *sizes]))
    firsts = np.cumsum([0, *map(len, sizes)])
    reach = max(2, SEARCH_BUDGET // (4 * (len(bits) + len(bounds)) * len(presentations)))
    scratch, counterparts = np.zeros((3, 2 * columns), np.int32), np.empty(len(presentations), np.int64)
    found: dict[bytes, None] = {}
    beats = [0] * len(presentations)
    for shown, frames in enumerate(sizes):
        for step in range(1, len(frames)):
            size = _distil(bits, bounds, firsts, shown, step, reach, scratch, counterparts)
            members = np.sort(scratch[0, :size])
            if size and members[-1] >= columns:
                found[members.tobytes()] = None
                beats[shown] += 1
    return Motifs(list(found), sorted(beats)[len(beats) // 2], max(map(len, sizes)))


class Index(NamedTuple):
    """From each member to the motifs that hold it."""

    starts: Table  # member m is held by holders[starts[m] : starts[m + 1]]
    holders: Table
    motifs: Table


def build_index(codes: Sequence[Motifs], columns: int) -> Index:
    every = [members for code in codes for members in code.members]
    members = np.frombuffer(b"".join(every), np.int32)
    sizes = np.array([len(members) // 4 for members in every], np.int64)
    motifs = np.zeros(len(every), MOTIF)
    # Over half, so that neither frame of an even pair will do alone.
    motifs["need"] = np.minimum(sizes, np.maximum(FEWEST_MEMBERS, sizes // 2 + 1))
    motifs["code"] = np.repeat(np.arange(len(codes)), [len(code.members) for code in codes])
    holders = np.repeat(np.arange(len(every), dtype=np.int32), sizes)[np.argsort(members)]
    starts = np.cumsum(np.bincount(members + 1, minlength=2 * columns + 1), dtype=np.int32)
    return Index(starts, holders, motifs)


@inner
def _count(starts: Table, holders: Table, motifs: Table, active: Indices, offset: int, change: int) -> int:
    """Add `change` to the motifs that hold these. Returns a bit for the code of each complete one."""
    codes = 0
    for column in active:
        for place in range(starts[offset + column], starts[offset + column + 1]):
            motif = motifs[holders[place]]
            motif["seen"] += change
            codes |= (motif["seen"] >= motif["need"]) << int(motif["code"])
    return codes


@lean
def match(
    starts: Table,
    holders: Table,
    motifs: Table,
    previous: Indices,
    bits: Indices,
    bounds: Indices,
    attended: Flags,
    heard: Indices,
) -> None:
    """Flag the bits that complete a motif, and set in `heard`, for each frame, a bit for each such code."""
    columns = len(starts) // 2
    for frame in range(len(bounds) - 1):
        active = bits[bounds[frame] : bounds[frame + 1]]
        _count(starts, holders, motifs, previous, ZERO, ZERO + 1)
        codes = _count(starts, holders, motifs, active, columns, ZERO + 1)
        for at in range(bounds[frame], bounds[frame + 1] if codes else 0):
            for place in range(starts[columns + bits[at]], starts[columns + bits[at] + 1]):
                if motifs[holders[place]]["seen"] >= motifs[holders[place]]["need"]:
                    attended[at] = True
                    break
        heard[frame] = codes
        _count(starts, holders, motifs, previous, ZERO, ZERO - 1)
        _count(starts, holders, motifs, active, columns, ZERO - 1)
        previous = active
