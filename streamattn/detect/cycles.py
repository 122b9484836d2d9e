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
CLOSE, LOCK, UNLOCK = 0.1, 0.5, 0.8  # difference at the period, relative to shorter lags

CYCLE = record(
    slots=int,  # written so far
    period=int,  # 0 while there is none
    rival=int,  # a multiple of it that looks better
    rival_since=int,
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
def is_akin(period: int, other: int) -> bool:
    """Whether both describe one cycle: the longer is about a multiple of the shorter."""
    shorter, longer = min(period, other), max(period, other)
    return shorter > 0 and abs(longer / shorter - round(longer / shorter)) <= 0.02 * longer / shorter


@part
def repeats_after(cycle: Record, lag: int) -> bool:
    """Whether the stream comes back closely at this lag, be it the period or not."""
    total = 0.0
    for shorter in range(1, lag + 1):
        total += cycle.difference[shorter]
    return bool(cycle.difference[lag] * lag < CLOSE * total)


@part
def _cost(ratio: float, lag: int) -> float:
    """A multiple of the period must be clearly better to be worth its longer wait."""
    return float((ratio + 0.02) * lag**0.1)


@part
def _place_lags(cycle: Record) -> None:
    difference = cycle.difference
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
def _search(cycle: Record) -> None:
    difference, period = cycle.difference, cycle.period
    best, best_cost, present_ratio, rival_cost, total = 0, np.inf, 1.0, np.inf, 0.0
    for lag in range(1, min(MAX_PERIOD, cycle.slots // 2)):
        total += difference[lag]
        if total > 0 and lag == period:
            present_ratio = difference[lag] * lag / total
        if total > 0 and lag == cycle.rival:
            rival_cost = _cost(difference[lag] * lag / total, lag)
        if (
            difference[lag] * lag < LOCK * total
            and lag >= MIN_PERIOD
            and difference[lag] <= difference[lag + 1]
        ):
            # What wanders comes near its past by chance, but never as near as to its last few readings.
            returns = difference[lag] < 2 * difference[max(1, lag // 16)] + 0.05 * total / lag
            cost = _cost(difference[lag] * lag / total, lag)
            if returns and cost < best_cost:
                best, best_cost = lag, cost

    to_beat = (0.95 if best < period else 0.8) * _cost(present_ratio, period) if period else np.inf
    if rival_cost >= to_beat:
        cycle.rival = 0
    if best and abs(best - period) <= 2:
        cycle.period = best
    elif cycle.rival and cycle.slots > cycle.rival_since + cycle.rival:
        cycle.period, cycle.rival = cycle.rival, 0
    elif best_cost < to_beat and (best < period or present_ratio > LOCK or not is_akin(best, period)):
        cycle.period, cycle.rival = best, 0
    elif best_cost < to_beat and not cycle.rival:
        # After a fault, a multiple looks better only until the fault has reached that lag too.
        cycle.rival, cycle.rival_since = best, cycle.slots
    elif present_ratio > UNLOCK:
        cycle.period = 0
    _place_lags(cycle)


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
def wanders(cycle: Record) -> bool:
    """Whether the phase drifts, as a thermostat's does: two turns ago is then further off than one."""
    once, twice = cycle.lags[0], cycle.lags[1]
    return bool(
        twice <= MAX_PERIOD
        and cycle.difference[twice] > 1.3 * cycle.difference[once] + cycle.difference[once // 2] / 100
    )


@part
def clear(cycle: Record) -> None:
    cycle.slots = cycle.period = cycle.rival = 0
    for lag in range(MAX_PERIOD + 1):
        cycle.difference[lag] = 0.0
