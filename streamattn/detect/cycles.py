"""Finds a stream's period, and says what it read at this point of earlier cycles.

The period is the lag at which the stream differs least from itself, relative to all shorter lags (the measure
of de Cheveigné and Kawahara's YIN). No shape is assumed. The history has a slot for each beat of the clock.
"""

import numpy as np

from streamattn.detect.records import Record, middle, part, record
from streamattn.jit import kernel
from streamattn.tpa.layout import ZERO

HISTORY = 4_096
MAX_PERIOD = 2_040  # a week of five-minute readings, and two of those fit the history
MIN_PERIOD = 6  # shorter ones are found as multiples
BATCH = 8  # readings between updates of the differences
SEARCH_EVERY = 64
LOCK, UNLOCK = 0.5, 0.8  # difference at the period, relative to shorter lags

CYCLE = record(
    slots=int,  # written so far
    period=int,  # 0 while there is none
    lags=(int, 3),  # the best near 1, 2 and 3 periods, since a period is seldom a whole number
    difference=(float, MAX_PERIOD + 1),  # [lag]; mean squared
    # Newest first, so that lags run forward. The first HISTORY slots are a ring; the rest repeat its start.
    history=(float, HISTORY + BATCH),
)


@part
def _ago(cycle: Record, lag: int) -> float:
    return float(cycle.history[(lag - cycle.slots) % HISTORY])


@part
def recall(cycle: Record, shift: int) -> float:
    """The median of three earlier cycles, `shift` slots after the coming one. So one fault leaves no echo."""
    lags = cycle.lags
    return middle(
        _ago(cycle, lags[0] - shift - 1), _ago(cycle, lags[1] - shift - 1), _ago(cycle, lags[2] - shift - 1)
    )


@kernel(_nrt=False, error_model="numpy", fastmath=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _compare(
    difference: Record, newest: Record, older: Record, first_lag: int, slots: int, cap: float
) -> None:
    for place in range(len(difference)):
        total = 0.0
        for offset in range(BATCH):
            total += (newest[offset] - older[np.uint64(place + offset)]) ** 2
        lag = first_lag + place
        memory = np.float32(min(slots - lag, max(768, 2 * lag)))
        difference[place] = min(
            cap, difference[place] + (total - BATCH * difference[place]) * (np.float32(1) / memory)
        )


@part
def _update_differences(cycle: Record, span: float) -> None:
    head = -cycle.slots % HISTORY
    lags = min(MAX_PERIOD, cycle.slots - BATCH) + 1
    unwrapped = min(lags, HISTORY - head)
    history, difference, cap = cycle.history, cycle.difference, span * span
    _compare(difference[:unwrapped], history[head:], history[head:], ZERO, cycle.slots, cap)
    _compare(difference[unwrapped:lags], history[head:], history[0:], unwrapped, cycle.slots, cap)


@part
def _search(cycle: Record) -> None:
    difference = cycle.difference
    best, best_cost, best_ratio, present_cost, present_ratio = 0, np.inf, 1.0, np.inf, 1.0
    total = 0.0
    for lag in range(1, min(MAX_PERIOD, cycle.slots // 2)):
        total += difference[lag]
        dip = difference[lag] * lag < LOCK * total and difference[lag] <= difference[lag + 1]
        # Something that wanders comes near its past by chance, but never as near as to its last few readings.
        dip = dip and difference[lag] < 2 * difference[max(1, lag // 16)] + 0.05 * total / lag
        if lag >= MIN_PERIOD and total > 0 and (dip or lag == cycle.period):
            ratio = difference[lag] * lag / total
            # A multiple of the period must be clearly better to be worth its longer wait.
            cost = (ratio + 0.02) * lag**0.1
            if lag == cycle.period:
                present_cost, present_ratio = cost, ratio
            if cost < best_cost:
                best, best_cost, best_ratio = lag, cost, ratio
    if best_ratio < LOCK and (best_cost < 0.8 * present_cost or abs(best - cycle.period) <= 2):
        cycle.period = best
    elif present_ratio > UNLOCK:
        cycle.period = 0

    known = min(MAX_PERIOD, cycle.slots - SEARCH_EVERY)
    for turn in range(3):
        lag = (turn + 1) * cycle.period
        if lag >= min(HISTORY, cycle.slots) - 1:
            lag = cycle.period
        elif turn and 0 < lag < known:
            for near in (lag - 1, lag + 1):
                if difference[near] < 0.8 * difference[lag]:
                    lag = near
        cycle.lags[turn] = lag


@part
def remember(cycle: Record, value: float, span: float, learn: bool) -> None:
    """Fill the next slot. `span` bounds the differences, so that a glitch is not felt for ever."""
    cycle.slots += 1
    head = -cycle.slots % HISTORY
    cycle.history[head] = value
    if head < BATCH:
        cycle.history[head + HISTORY] = value
    if learn and cycle.slots % BATCH == 0:
        _update_differences(cycle, span)
        if cycle.slots % SEARCH_EVERY == 0:
            _search(cycle)


@part
def bridge(cycle: Record, missing: int, span: float, learn: bool) -> None:
    """Fill the slots of lost readings, so that the cycle keeps its phase."""
    if cycle.period:
        for _ in range(missing % cycle.period):
            remember(cycle, recall(cycle, ZERO), span, learn)
    elif missing < BATCH:
        for _ in range(missing):
            remember(cycle, _ago(cycle, ZERO), span, learn)


@part
def is_akin(period: int, other: int) -> bool:
    """Whether both describe one cycle: the longer is about a multiple of the shorter."""
    shorter, longer = min(period, other), max(period, other)
    return shorter > 0 and abs(longer / shorter - round(longer / shorter)) <= 0.02 * longer / shorter


@part
def clear(cycle: Record) -> None:
    cycle.slots = cycle.period = 0
    for lag in range(MAX_PERIOD + 1):
        cycle.difference[lag] = 0.0
