"""The FR-SAIM competition among the places where a template fits.

The selection network y weighs places, the knowledge network z weighs templates, and the content network c,
the focus of attention, settles between what is seen and what is known. Together they descend the free energy

    F = SEEN / 2 * sum(y_p |c - patch_p|^2) + (1 - SEEN) / 2 * sum(z_l |c - template_l|^2)

This departs from the thesis (see published.py) in three ways. Softmax replaces the penalty on summed
activity, which needs retuning for each number of units. Patches and templates are normalised and resampled to
one size of focus, so brightness and size don't matter. And the networks start from the evidence, not from
rest.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamattn.jit import kernel
from streamattn.saim.pixels import Floats, Integers

FOCUS = 16  # units on a side of the content network

_SEEN = 0.2
_EVIDENCE_GAIN = 100.0
_NUDGE = 0.001  # An exact tie would balance for ever.
_RATE = 2.0
_CONTENT_RATE = 0.5
_DECIDED = 0.9
_MAX_STEPS = 100
_SAME_PLACE = 0.25  # the share of the larger box that two boxes have in common
_CLOSE = 0.03  # in score: the widest gap that attention overturns at one place
_ATTENTION = 1.0  # more than any difference in score


class Candidates(NamedTuple):
    template: Integers  # [candidate]
    boxes: Integers  # [candidate, (row, col, height, width)]
    scores: NDArray[np.float64]  # [candidate]


class Contest(NamedTuple):
    """One fixation. Each template enters with its best place that is not inhibited."""

    winner: int  # a candidate
    entrants: Integers  # [entrant]; candidates
    selection: Floats  # [step, entrant]
    knowledge: Floats  # [step, entrant]
    content: Floats  # [step, FOCUS * FOCUS]


def compete(
    image: Floats, candidates: Candidates, known: Floats, attended: NDArray[np.bool_], limit: int
) -> list[Contest]:
    """Fixate, inhibit the winner's place and repeat. Gives the `limit` strongest winners, strongest first."""
    drive = _drive(candidates, attended)
    contests: list[Contest] = []
    strength: dict[int, float] = {}
    # The networks may settle a near tie either way, so go on until nothing stronger than a winner is left.
    while (best := drive.max()) > 0 and sum(won >= best for won in strength.values()) < limit:
        contest = Contest(*_fixate(image, candidates, known, drive))
        contests.append(contest)
        strength[contest.winner] = drive[contest.winner]
        _inhibit(candidates.boxes, contest.winner, drive)
    return sorted(contests, key=lambda contest: -strength[contest.winner])[:limit]


@kernel(nogil=True, inline="always")
def _area(boxes: Integers, index: int) -> int:
    return int(boxes[index, 2] * boxes[index, 3])


@kernel(nogil=True, inline="always")
def _contested(boxes: Integers, a: int, b: int) -> int:
    """The pixels that two boxes share, or 0 if those are too few to make them one place."""
    rows = min(boxes[a, 0] + boxes[a, 2], boxes[b, 0] + boxes[b, 2]) - max(boxes[a, 0], boxes[b, 0])
    cols = min(boxes[a, 1] + boxes[a, 3], boxes[b, 1] + boxes[b, 3]) - max(boxes[a, 1], boxes[b, 1])
    shared = int(max(0, rows) * max(0, cols))
    return shared if shared > _SAME_PLACE * max(_area(boxes, a), _area(boxes, b)) else 0


@kernel(nogil=True)
def _drive(candidates: Candidates, attended: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Each candidate's input: its score, with the top-down bias. Zero takes it out of the competition."""
    template, boxes, scores = candidates
    drive = scores.copy()
    for one in range(len(scores)):
        outscored = part = False
        top, bottom = boxes[one, 0], boxes[one, 0] + boxes[one, 2]
        for other in range(len(scores)):
            if top - boxes[other, 2] < boxes[other, 0] < bottom:  # Few share a row, and this test is cheap.
                shared = _contested(boxes, one, other)
                outscored |= shared > 0 and scores[other] > scores[one] + _CLOSE
                part |= shared == _area(boxes, one) < _area(boxes, other)
        if attended[template[one]] and not outscored:
            drive[one] += _ATTENTION
        elif part:  # The whole explains it, and more.
            drive[one] = 0
    return drive


@kernel(nogil=True)
def _inhibit(boxes: Integers, winner: int, drive: NDArray[np.float64]) -> None:
    for other in range(len(drive)):
        if _contested(boxes, winner, other):
            drive[other] = 0


@kernel(nogil=True, fastmath=True)
def look(image: Floats, box: Integers, view: Floats) -> None:
    """Fill `view` with a box as the content network sees it: resampled, with zero mean and unit length."""
    row, col, height, width = box
    for r in range(FOCUS):
        for c in range(FOCUS):
            view[r * FOCUS + c] = image[
                row + (2 * r + 1) * height // (2 * FOCUS), col + (2 * c + 1) * width // (2 * FOCUS)
            ]
    view -= view.mean()
    view /= max(np.sqrt((view * view).sum()), 1e-6)


@kernel(nogil=True)
def _softmax(potential: NDArray[np.float64], activity: Floats) -> None:
    total, top = 0.0, potential.max()
    for unit in range(len(potential)):
        activity[unit] = np.exp(max(potential[unit] - top, -30.0))
        total += activity[unit]
    for unit in range(len(potential)):
        activity[unit] /= total


@kernel(nogil=True, fastmath=True)
def settle(patches: Floats, templates: Floats, drive: NDArray[np.float64]) -> tuple[Floats, Floats, Floats]:
    """Descend the free energy until selection and knowledge agree. Returns each network's course."""
    count, units = patches.shape
    selection = np.empty((_MAX_STEPS + 1, count), np.float32)
    knowledge = np.empty((_MAX_STEPS + 1, count), np.float32)
    content = np.empty((_MAX_STEPS + 1, units), np.float32)
    where, what = np.empty(count), np.empty(count)
    content[0] = 0
    for unit in range(count):
        where[unit] = what[unit] = _EVIDENCE_GAIN * drive[unit] - _NUDGE * unit
        for x in range(units):
            content[0, x] += templates[unit, x] / count
    for step in range(_MAX_STEPS + 1):
        y, z = selection[step], knowledge[step]
        _softmax(where, y)
        _softmax(what, z)
        if step == _MAX_STEPS or min(y.max(), z[y.argmax()]) > _DECIDED:
            break
        c = content[step + 1]
        for x in range(units):
            c[x] = np.float32(1 - _CONTENT_RATE) * content[step, x]
        for unit in range(count):
            seen = np.float32(_CONTENT_RATE * _SEEN * y[unit])
            known = np.float32(_CONTENT_RATE * (1 - _SEEN) * z[unit])
            for x in range(units):
                c[x] += seen * patches[unit, x] + known * templates[unit, x]
        for unit in range(count):
            place_fit = template_fit = np.float32(0)
            for x in range(units):
                place_fit += c[x] * patches[unit, x]
                template_fit += c[x] * templates[unit, x]
            where[unit] += _RATE * place_fit
            what[unit] += _RATE * template_fit
    return selection[: step + 1], knowledge[: step + 1], content[: step + 1]


@kernel(nogil=True)
def _fixate(
    image: Floats, candidates: Candidates, known: Floats, drive: NDArray[np.float64]
) -> tuple[int, Integers, Floats, Floats, Floats]:
    template, boxes, _ = candidates
    best = np.full(len(known), -1)
    for one in range(len(drive)):
        if drive[one] > 0 and (best[template[one]] < 0 or drive[one] > drive[best[template[one]]]):
            best[template[one]] = one
    entrants = best[best >= 0]
    patches = np.empty((len(entrants), FOCUS * FOCUS), np.float32)
    for unit, one in enumerate(entrants):
        look(image, boxes[one], patches[unit])
    selection, knowledge, content = settle(patches, known[template[entrants]], drive[entrants])
    # The focus is too coarse to tell near twins apart, so at the selected place the evidence decides.
    place = winner = entrants[selection[-1].argmax()]
    for other in range(len(drive)):
        if drive[other] > drive[winner] and _contested(boxes, place, other):
            winner = other
    return winner, entrants, selection, knowledge, content
