"""One reading's way through a detector: the rules judge it, an incident may follow, and it is learned."""

import math

import numpy as np
from numpy.typing import NDArray

from streamattn import limits
from streamattn.detect import counters, encoder, flatline, levels, order, shapes, signals
from streamattn.detect.clock import CLOCK, tick
from streamattn.detect.cycles import MAX_PERIOD
from streamattn.detect.envelopes import BLOCK, CAUTION, DOWN, UP
from streamattn.detect.records import Record, clip, once, part, record
from streamattn.tpa.layout import NO, YES, ZERO, Memory, census, fits, lean, split

LARGEST = 1e140  # so that sums of squares stay finite
QUIET = BLOCK  # readings that end an incident: by then a lasting change is part of the envelopes
LONGEST_PROGRAM = 300  # readings for which a wrong step's incident waits for the order to resume
WORDS_SETTLE = 200  # readings with no new word, after which one is news
ON_CHANGE = 0.05  # of intervals off the beat, for a sensor that may send only when it changes

# A row of the table that `advance` fills: it reads the first two, and writes the rest.
VALUE, TS, CELLS, SCORE, EXPECTED, NEWS = range(6)
ROW = 6
# Rules, after the views of `signals`.
STUCK, ORDER, NEW_WORD, LIMIT = range(signals.VIEWS, signals.VIEWS + 4)
# Bits of news.
RESOLVED, OPENED, OCCURRED = 1, 2, 4
# CELLS holds a bit for each unpredicted column, then this one, then the frame's first column.
ATTENDED = 1 << encoder.ACTIVE
PLACE_SHIFT = encoder.ACTIVE + 1

SETTINGS = record(
    caution=CAUTION,
    patience=float,  # times the longest run of one value
    evidence=float,  # against a change of step
    ignored=(int, 2),  # [UP, DOWN]
    min_deviation=float,
    low=float,
    high=float,
    stale=bool,  # the limits have yet to follow these
)
INCIDENT = record(
    is_open=bool,
    rule=int,  # that opened it
    hold=int,  # quiet readings until it resolves
    low=float,  # the habitual range when it opened
    high=float,
)
STATE = record(
    steps=int,
    words=bool,
    vocabulary=int,
    last_new_word=int,
    occurred=int,  # a bit for each shape that the last reading completed
    settings=SETTINGS,
    incident=INCIDENT,
    clock=CLOCK,
    counter=counters.COUNTER,
    flatline=flatline.FLATLINE,
    encoder=encoder.ENCODER,
    levels=levels.LEVELS,
    order=order.ORDER,
    signal=signals.SIGNAL,
    values=(float, limits.HISTORY),  # rings, for teaching
    times=(float, limits.HISTORY),
)


@once
def _begin_again(state: Record) -> None:
    """The series has changed its meaning. If it was no counter after all, learn the recent values afresh."""
    model = state.signal
    signals.begin(model)
    state.levels.known = state.levels.noise.samples = state.order.known = 0
    recent = 0 if state.counter.counting else min(state.steps, limits.HISTORY)
    for step in range(state.steps - recent, state.steps):
        value = state.values[step % limits.HISTORY]
        signals.forecast(model, ZERO, NO, NO, YES)
        signals.refine(model, value)
        signals.judge(model, value, NO, NO, state.settings)
        signals.absorb(model, value, NO, YES, NO, state.settings)


@once
def _series(state: Record, value: float, learn: bool) -> tuple[float, float]:
    """What the models see of this value, and what they expected of it in its own terms."""
    counter, clock, model = state.counter, state.clock, state.signal
    was_counting, total = counter.counting, counter.total
    rise = math.nan if state.words else counters.count(counter, value, state.steps == 0)
    if not learn:
        counter.counting = was_counting
    if counter.counting != was_counting:
        _begin_again(state)
    signals.forecast(model, clock.missing, clock.broken, state.words, learn)
    if counter.counting and math.isnan(rise):
        return (model.expected if model.age else 0.0), value

    measured = rise if counter.counting else value
    if model.age == 0:
        model.expected = measured
    if learn:
        signals.refine(model, measured)
    if counter.counting:
        expected = total + model.expected * (1 + clock.missing)
        return counters.per_beat(counter, rise, clock, model.expected), expected
    return value, model.expected


@once
def _judge_order(state: Record, memory: Memory, value: float, learn: bool) -> float:
    model, symbol = state.signal, levels.NONE
    span = model.high - model.low
    # The cycle rule sees all that this one would, and can't mistake one level for another.
    redundant = not state.words and signals.is_clockwork(model, levels.noise_of(state.levels, span))
    if state.clock.broken or redundant:
        state.order.known = 0
    if not state.words:
        on_change = state.clock.irregularity > ON_CHANGE
        symbol = levels.settle(state.levels, value, span, on_change, model.age, learn)
    elif state.flatline.run == 1:
        symbol = int(value)
    if symbol == levels.NONE or redundant:
        return 0.0
    wrongness = order.change(state.order, memory, symbol, learn) / state.settings.evidence
    if not state.words:
        surplus = value - state.levels.table[state.order.due].height
        if state.settings.ignored[UP if surplus > 0 else DOWN] or abs(surplus) < state.settings.min_deviation:
            return 0.0
    # A rare branch is no cause for a raised score.
    return float(wrongness if wrongness >= 1 else wrongness / 2)


@part
def _is_new_word(state: Record, word: float, learn: bool) -> bool:
    if word < state.vocabulary:
        return False
    settled = state.steps - state.last_new_word >= WORDS_SETTLE
    if learn:
        state.vocabulary, state.last_new_word = int(word) + 1, state.steps
    return bool(settled)


@part
def _is_resting(state: Record) -> bool:
    """Whether a run is at an end of the range for much of the stream's life, like a solar panel's night."""
    model, last = state.signal, state.signal.level.recent[1]
    return bool(4 * state.flatline.run >= state.steps and (state.words or not model.low < last < model.high))


@once
def _judge(state: Record, memory: Memory, value: float, series: float, learn: bool) -> tuple[float, int]:
    """The largest excess, and the rule that found it."""
    model, settings = state.signal, state.settings
    worst = signals.judge(model, series, state.clock.missing > 0, state.words, settings)
    rule = model.worst
    new_level = worst >= 1 and not state.words and not model.low <= series <= model.high
    stuck = flatline.stuckness(state.flatline, value, new_level, _is_resting(state), settings.patience, learn)
    wrong = _judge_order(state, memory, series, learn)
    if model.age >= signals.WARMUP:
        if wrong > worst and not new_level:
            worst, rule = wrong, ORDER
        if stuck > min(worst, 1.0):
            worst, rule = max(stuck, worst), STUCK
    if state.words:
        if _is_new_word(state, value, learn):
            worst, rule = max(worst, 2.0), NEW_WORD
    elif not settings.low <= value <= settings.high:
        worst, rule = max(worst, 2.0), LIMIT
    return worst, rule


@part
def _track(state: Record, worst: float, rule: int) -> int:
    """Open, prolong or resolve the incident, and return the news."""
    incident, news = state.incident, 0
    if worst >= 1:
        # A limit that the user set is never hidden by a lesser incident.
        is_lesser = incident.rule > signals.SLOW and incident.rule != LIMIT
        if not incident.is_open or (rule == LIMIT and is_lesser):
            news = OPENED | RESOLVED * incident.is_open
            incident.is_open, incident.rule = True, rule
            incident.low, incident.high = state.signal.low, state.signal.high
        incident.hold = max(incident.hold, QUIET)
        if state.signal.calm == 0 and signals.is_disturbed(state.signal):  # it may come round again
            incident.hold = max(incident.hold, state.signal.cycle.period + 2)
    elif incident.is_open:
        incident.hold -= 1
        # One wrong step leaves the next few out of context too, however long they take to come.
        unsettled = incident.rule == ORDER and state.order.since_broken < 3
        if incident.hold <= (-LONGEST_PROGRAM if unsettled else 0):
            incident.is_open, news = False, RESOLVED
    return news


@once
def _perceive(state: Record, memory: Memory, series: float, learn: bool) -> int:
    model, grid = state.signal, state.encoder
    if state.words:
        place, expected = encoder.ACTIVE * int(series), encoder.ACTIVE * int(model.expected)
    else:
        if learn and model.age:
            encoder.calibrate(grid, series, model.low, model.high)
        place = encoder.place_of(grid, series, model.low)
        expected = encoder.place_of(grid, model.expected, model.low)
    # A forecast may be off the grid, and the engine checks no bounds.
    place, expected = min(max(place, 0), encoder.PLACES - 1), min(max(expected, 0), encoder.PLACES - 1)
    return place << PLACE_SHIFT | encoder.perceive(grid, memory, place, expected, learn)


@once
def _take(
    state: Record, sequences: Memory, changes: Memory, sought: Record, row: Record, learn: bool
) -> None:
    model, value = state.signal, clip(row[VALUE], -LARGEST, LARGEST)
    tick(state.clock, clip(row[TS], -LARGEST, LARGEST), state.steps == 0)
    series, expected = _series(state, value, learn)
    cells = _perceive(state, sequences, series, learn)
    worst, rule = _judge(state, changes, value, series, learn)
    news = _track(state, worst, rule)
    if rule == ORDER and worst >= 1 and not state.counter.counting:
        expected = state.order.due if state.words else state.levels.table[state.order.due].height
    # A stuck sensor says nothing about the process.
    is_stuck = rule == STUCK and worst >= 1
    signals.absorb(model, series, worst >= 1, learn and not is_stuck, state.counter.counting, state.settings)

    state.occurred = 0
    for index in range(len(sought)):
        state.occurred |= shapes.follow(sought[index], series) << index
        cells |= ATTENDED * sought[index].attended
    state.values[state.steps % limits.HISTORY], state.times[state.steps % limits.HISTORY] = value, row[TS]
    state.steps += 1
    row[CELLS], row[EXPECTED], row[NEWS] = cells, expected, news | OCCURRED * (state.occurred != 0)
    row[SCORE] = 0.5 * worst**3 if worst < 1 else 1 - 0.5 / worst


@lean
def advance(
    states: Record,
    sequences: Memory,
    changes: Memory,
    sought: Record,
    table: NDArray[np.float64],
    learn: bool,
) -> int:
    """Take rows, and return how many. It stops after one with news, or before one that needs more memory."""
    state = states[0]
    if state.settings.stale:
        state.settings.stale = False
        for view in range(signals.VIEWS):
            signals.draw(state.signal, view, state.counter.counting, state.settings)
    for done in range(len(table)):
        room = fits(split(sequences), ZERO + 1, ZERO + encoder.ACTIVE)
        if learn and not (room and fits(split(changes), ZERO + order.DEPTH, ZERO + order.DEPTH)):
            return done
        _take(state, sequences, changes, sought, table[done], learn)
        if table[done, NEWS]:
            return done + 1
    return len(table)


def is_sound(states: Record, sequences: Memory, changes: Memory, sought: Record) -> bool:
    """Whether all that the kernels use as an index or a divisor is in range."""
    if len(states) != 1:
        return False
    state = states[0]
    model, known = state.signal, state.order.known
    counts = state.steps, model.age, model.cycle.slots, model.cyclic_for, *model.envelopes["blocks"].tolist()
    return bool(
        (census(sequences)["columns"], census(changes)["columns"]) == (encoder.SIZE, order.COLUMNS)
        and min(counts) >= 0
        and 0 <= model.cycle.period <= MAX_PERIOD
        and 0 <= model.cycle.rival <= MAX_PERIOD
        and 0 <= model.calibrated <= MAX_PERIOD
        and 0 <= state.levels.current < levels.SYMBOLS
        and 0 <= state.levels.known <= levels.SYMBOLS
        and 0 <= state.order.due < levels.SYMBOLS
        and 0 <= known <= order.DEPTH
        and all(
            cell // levels.SYMBOLS == lag for lag, cell in enumerate(state.order.context[:known].tolist())
        )
        and all(0 < shape.length <= shapes.POINTS and shape.stride > 0 for shape in sought)
    )
