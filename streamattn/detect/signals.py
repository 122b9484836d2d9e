"""The range and cycle rules: several views of one series, each held against its own envelope."""

import numpy as np

from streamattn.detect import cycles, envelopes
from streamattn.detect.envelopes import BLOCK, DOWN, ENVELOPE, UP
from streamattn.detect.records import Record, clip, part, record
from streamattn.detect.smoothing import FAR, SMOOTHER, smooth, start_at
from streamattn.tpa.layout import ZERO

WARMUP = 8 * BLOCK
EARLIEST = 20  # readings before even a gross spike can alert
GROSS = 8  # widths of the range so far, during warm-up
FEWEST_BLOCKS = 5  # of residuals, before they are judged
SETTLED = 2 * BLOCK  # readings before the range is known well enough to tame the input

# Views of the series, then of its residual: what is left once the cycle is taken away.
READING, BURST, FAST, SLOW, JUMP, RESIDUAL, LOOSE_RESIDUAL, FAST_RESIDUAL, SLOW_RESIDUAL = range(9)
VIEWS = 9
# An edge that slips now and then is a freak record of the residual, which one alert should teach.
# Residuals also grow with each cycle that runs long, so they need a wider margin.
TRAITS = np.array(
    [
        (True, True, 1.0, 0.0),  # READING
        (True, True, 1.0, 0.0),  # BURST
        (False, True, 1.0, 0.0),  # FAST
        (False, True, 0.5, 0.0),  # SLOW
        (True, True, 1.0, 0.0),  # JUMP
        (True, False, 1.0, 0.35),  # RESIDUAL
        (True, False, 1.0, 0.35),  # LOOSE_RESIDUAL
        (False, True, 1.0, 0.35),  # FAST_RESIDUAL
        (False, True, 0.5, 0.35),  # SLOW_RESIDUAL
    ],
    envelopes.TRAITS,
)
# Forecasts.
BY_LAST, BY_FAST, BY_SLOW, BY_STEADY, BY_CYCLE = range(5)

SIGNAL = record(
    age=int,  # readings learned
    low=float,  # the habitual range
    high=float,
    resolution=float,  # the smallest change seen
    measured=float,  # the last value, before any allowance for gaps
    expected=float,
    forecasts=(float, 5),
    errors=(float, 5),  # mean absolute, of each forecast
    level=SMOOTHER,
    residual=SMOOTHER,
    cyclic_for=int,  # readings
    persistence=float,  # how often a residual has the sign of the last one, from -1 to 1
    resuming=int,  # readings for which the averages still span a gap
    unsure=int,  # readings for which the cycle's phase is in doubt
    lost=bool,  # the doubt was justified
    troubled=int,  # readings since the cycle broke
    badly=bool,  # by more than a reading's slip
    strikes=float,  # how often it has broken lately
    calibrated=int,  # the period that the residuals were learned at
    calm=int,  # readings since it was last wrong
    views=(float, VIEWS),
    worst=int,  # the view with the largest excess
    way=int,  # and its side
    envelopes=(ENVELOPE, VIEWS),
    cycle=cycles.CYCLE,
)


@part
def _forget_residuals(signal: Record) -> None:
    signal.cyclic_for = signal.troubled = signal.unsure = 0
    signal.persistence = signal.strikes = 0.0
    start_at(signal.residual, 0.0)
    for view in range(RESIDUAL, VIEWS):
        envelopes.clear(signal.envelopes[view])


@part
def begin(signal: Record) -> None:
    """Forget everything, since the series has changed its meaning."""
    signal.age = signal.calibrated = 0
    signal.resolution = signal.level.scale = 0.0
    cycles.clear(signal.cycle)
    _forget_residuals(signal)
    for view in range(RESIDUAL):
        envelopes.clear(signal.envelopes[view])


@part
def is_cyclic(signal: Record) -> bool:
    """A period is trusted once it forecasts well, or has held for some turns."""
    period, errors = signal.cycle.period, signal.errors
    if period == 0 or signal.cyclic_for == 0:
        return False
    return bool(
        signal.cyclic_for > 4 * period or errors[BY_CYCLE] <= 2 * min(errors[BY_LAST], errors[BY_FAST])
    )


@part
def is_clockwork(signal: Record, noise: float) -> bool:
    """Whether the cycle leaves little unexplained but this much noise."""
    width = signal.high - signal.low
    return is_cyclic(signal) and signal.errors[BY_CYCLE] < 2 * noise + width / 50


@part
def _is_independent(signal: Record) -> bool:
    """Whether the noise has no memory, so that a short average forecasts no better than a long one."""
    if is_cyclic(signal):
        return bool(signal.persistence < 0.3 or signal.errors[BY_CYCLE] < (signal.high - signal.low) / 40)
    return bool(signal.errors[BY_FAST] >= min(signal.errors[BY_SLOW], signal.errors[BY_STEADY]))


@part
def draw(signal: Record, view: int, rises: bool, settings: Record) -> None:
    width = signal.high - signal.low
    grain = signal.resolution / 2
    # Rounding moves a counter's rises by a step, unless its ticks are rare enough to be pulses.
    rounded = rises and cycles.MIN_PERIOD * signal.level.steady > signal.resolution
    if view >= RESIDUAL and not rounded:  # a pulse that is missing may be just one step of the resolution
        grain = min(grain, width / 50) if width > 0 else grain / 25
    grain = max(grain, width / 200)
    # A meter's use comes in bursts, so a record one is no news.
    independent = _is_independent(signal) or view == JUMP or (rises and view < RESIDUAL)
    envelope, residuals = signal.envelopes[view], signal.envelopes[RESIDUAL]
    envelopes.draw(envelope, TRAITS[view], settings.caution, independent, grain, settings.min_deviation)
    if view == READING and is_cyclic(signal) and residuals.blocks >= FEWEST_BLOCKS:
        # A cycle's peaks look like a heavy tail. Its residual knows how far the noise really goes.
        for way in range(2):
            side, beyond = envelope.sides[way], max(residuals.sides[way].limit, width / 4)
            side.limit = min(side.limit, side.highest + max(beyond, settings.min_deviation))
    if view == READING:
        # The blocks of a slow swing are as far apart as those of a walk, but a tank has a brim.
        envelopes.bound(envelope, width / 32, max(width / 4, 6 * grain, settings.min_deviation))
    if view < JUMP and not independent and is_cyclic(signal) and residuals.blocks >= FEWEST_BLOCKS:
        # A cycle that rides on a trend sets a record at every turn.
        trend = envelopes.centre_of(signal.envelopes[SLOW_RESIDUAL])
        envelope.sides[UP if trend > 0 else DOWN].limit += abs(trend)


@part
def forecast(signal: Record, missing: int, broken: bool, words: bool, learn: bool) -> None:
    """Set `expected`, before the reading is seen."""
    cycle, level, forecasts = signal.cycle, signal.level, signal.forecasts
    if missing and signal.age >= SETTLED:
        cycles.bridge(cycle, missing, FAR * (signal.high - signal.low), learn)
    signal.resuming = BLOCK if broken else max(0, signal.resuming - 1)
    if broken:
        signal.unsure, signal.lost = max(signal.unsure, cycle.period), False
    forecasts[BY_LAST], forecasts[BY_FAST] = level.recent[0], level.fast
    forecasts[BY_SLOW], forecasts[BY_STEADY] = level.slow, level.steady
    if cycle.period:
        forecasts[BY_CYCLE] = cycles.recall(cycle, ZERO)
    best = BY_LAST
    for other in range(1, 1 if words else BY_CYCLE):
        if signal.errors[other] < signal.errors[best]:
            best = other
    signal.expected = forecasts[best]
    if is_cyclic(signal) and not (signal.unsure and signal.lost):
        # A cycle that rides on a trend is always off by about the same amount.
        drifting = signal.persistence > 0.3 and not words
        signal.expected = forecasts[BY_CYCLE] + drifting * signal.residual.steady


@part
def refine(signal: Record, measured: float) -> None:
    change, signal.measured = abs(measured - signal.measured), measured
    if change > 0 and signal.age > 1:
        signal.resolution = min(signal.resolution, change) if signal.resolution else change


@part
def _look(signal: Record, value: float, words: bool) -> None:
    level, residual, views, width = signal.level, signal.residual, signal.views, signal.high - signal.low
    if signal.age == 0:
        start_at(level, value)
    views[READING], views[JUMP] = value, value - level.slow
    smooth(level, value, width)
    views[BURST], views[FAST], views[SLOW] = level.burst, level.fast, level.slow
    if signal.cycle.period:
        # A reading early or late is no fault where the period is not a whole number.
        due = signal.forecasts[BY_CYCLE]
        before, after = cycles.recall(signal.cycle, ZERO - 1), cycles.recall(signal.cycle, ZERO + 1)
        if words:
            views[RESIDUAL], views[LOOSE_RESIDUAL] = value != due, value not in (before, due, after)
        else:
            views[RESIDUAL] = value - due
            views[LOOSE_RESIDUAL] = value - clip(value, min(before, due, after), max(before, due, after))
        smooth(residual, views[RESIDUAL], width)
        views[FAST_RESIDUAL], views[SLOW_RESIDUAL] = residual.fast, residual.slow


@part
def _roams(signal: Record) -> bool:
    """Whether the level moves enough for a jump to hide inside the range."""
    jumps = signal.envelopes[JUMP].sides
    return bool(signal.high - signal.low > jumps[UP].habitual + jumps[DOWN].habitual)


@part
def _judge(signal: Record, first: int, last: int, settings: Record, worst: float) -> float:
    for view in range(first, last):
        if (view == BURST and _is_independent(signal)) or (view == JUMP and not _roams(signal)):
            continue
        for way in range(2):
            value = -signal.views[view] if way == DOWN else signal.views[view]
            excess = envelopes.excess(signal.envelopes[view].sides[way], value)
            if excess > worst and not settings.ignored[way]:
                worst, signal.worst, signal.way = excess, view, way
    return worst


@part
def _judge_early(signal: Record, value: float, settings: Record) -> float:
    width = signal.high - signal.low
    signal.worst, signal.way = READING, UP if value > signal.high else DOWN
    if signal.age < EARLIEST or width == 0 or settings.ignored[signal.way]:
        return 0.0
    beyond = max(value - signal.high, signal.low - value, 0.0)
    return float(beyond / max(GROSS * width, settings.min_deviation))


@part
def _follow_trouble(signal: Record, wrong: bool, badly: bool) -> None:
    period = signal.cycle.period
    signal.strikes = signal.strikes * (1 - 0.4 / period) + (wrong and not signal.troubled)
    signal.calm = 0 if wrong else signal.calm + 1
    signal.badly = badly or (signal.badly and signal.troubled > 0)
    # Wrong by one reading, and again a turn later, is the period's fraction catching up.
    slipped = wrong and not signal.badly and signal.troubled >= period - 1
    lingers = signal.troubled > 0 and signal.calm <= 2 * period + cycles.BATCH  # it is still among the lags
    signal.troubled = signal.troubled + 1 if (wrong or lingers) and not slipped else 0


@part
def _judge_cycle(signal: Record, settings: Record, after_gap: bool) -> float:
    period = signal.cycle.period
    loosely = worst = 0.0
    badly = False
    turns = 4 if cycles.wanders(signal.cycle) else 1
    if signal.cyclic_for >= max(min(turns * period, 2_000), period, FEWEST_BLOCKS * BLOCK) and is_cyclic(
        signal
    ):
        loosely = _judge(signal, ZERO + LOOSE_RESIDUAL, ZERO + VIEWS, settings, loosely)
        if loosely >= 1:
            # A sharp peak that slips is sampled at another height, so its neighbour explains only most of it.
            explained = 2 * abs(signal.views[LOOSE_RESIDUAL]) <= abs(signal.views[RESIDUAL])
            badly = signal.worst != LOOSE_RESIDUAL or not explained
        worst = _judge(signal, ZERO + RESIDUAL, ZERO + LOOSE_RESIDUAL, settings, loosely)
    if signal.unsure:
        # It resumed at another phase. That is no fault, and three turns put the history right.
        if worst >= 1 and not signal.lost:
            signal.unsure, signal.lost = 3 * period + 2 * BLOCK, True
        signal.unsure -= 1
        return 0.0
    _follow_trouble(signal, worst >= 1, badly)
    return 0.0 if after_gap else worst


@part
def judge(signal: Record, value: float, after_gap: bool, words: bool, settings: Record) -> float:
    """Take a reading, and return its largest excess."""
    _look(signal, value, words)
    worst = _judge_cycle(signal, settings, after_gap) if signal.cycle.period else 0.0
    if words:
        return worst
    if signal.age < WARMUP:
        return _judge_early(signal, value, settings)
    last = JUMP if is_cyclic(signal) or after_gap else RESIDUAL
    return _judge(signal, ZERO + READING, BURST if signal.resuming else last, settings, worst)


@part
def _tamed(signal: Record, value: float) -> float:
    """The value as the cycle's history gets it: a glitch would swamp the differences between lags."""
    low, high, sides = signal.low, signal.high, signal.envelopes[READING].sides
    width = high - low
    if signal.cycle.period:
        low, high = min(low, signal.forecasts[BY_CYCLE]), max(high, signal.forecasts[BY_CYCLE])
    if not is_cyclic(signal) and (width == 0 or low - FAR * width < value < high + FAR * width):
        low, high = -sides[DOWN].highest, sides[UP].highest  # a rare pulse is no habit yet
        low, high = min(low, signal.level.recent[1]), max(high, signal.level.recent[1])
    return clip(value, 2 * low - high, 2 * high - low)


@part
def _learn_range(signal: Record, value: float, rises: bool, settings: Record) -> None:
    envelope = signal.envelopes[READING]
    if envelope.blocks == 0:
        signal.low = min(signal.low, value) if signal.age else value
        signal.high = max(signal.high, value) if signal.age else value
    if envelopes.observe(envelope, value):
        signal.low, signal.high = -envelope.sides[DOWN].habitual, envelope.sides[UP].habitual
        draw(signal, ZERO + READING, rises, settings)


@part
def is_disturbed(signal: Record) -> bool:
    """Whether a clean cycle has lately broken. It is not learned from, or one fault would hide the next."""
    if signal.unsure and signal.lost:
        return True
    # A cycle that keeps breaking, like a thermostat's, is just not very regular.
    is_clean = signal.strikes < 1.5 and _is_independent(signal) and not cycles.wanders(signal.cycle)
    return is_clean and 0 < signal.troubled <= 5 * signal.cycle.period + 2 * BLOCK


@part
def _learn_residual(signal: Record, value: float) -> None:
    signal.cyclic_for += 1
    error = min(abs(value - signal.forecasts[BY_CYCLE]), 2 * (signal.high - signal.low))
    signal.errors[BY_CYCLE] += (error - signal.errors[BY_CYCLE]) / min(signal.cyclic_for, 1024)
    agreement = np.sign(signal.views[RESIDUAL]) * np.sign(signal.residual.recent[1])
    signal.persistence += (agreement - signal.persistence) / 512


@part
def _adopt_period(signal: Record) -> None:
    period, before = signal.cycle.period, signal.calibrated
    # A multiple changes little where only noise was left. Elsewhere it explains more, as a week does.
    # So does another multiple of a period that is not a whole number, and the old one then still fits.
    same = cycles.is_akin(period, before) or (period > 0 and cycles.repeats_after(signal.cycle, before))
    if abs(period - before) > 1 + before / 8 and not (same and _is_independent(signal)):
        _forget_residuals(signal)
    signal.calibrated = period


@part
def absorb(signal: Record, value: float, faulty: bool, learn: bool, rises: bool, settings: Record) -> None:
    """Learn the reading that was just judged. Without `learn`, only the cycle's phase moves on."""
    cycle, width = signal.cycle, signal.high - signal.low
    disturbed = is_disturbed(signal)
    if learn and signal.age >= SETTLED:
        for by in range(BY_CYCLE):
            error = min(abs(value - signal.forecasts[by]), 2 * width)
            signal.errors[by] += (error - signal.errors[by]) / min(signal.age - SETTLED + 1, 1024)
        fit = cycle.period > 0 and not disturbed and signal.low - width <= value <= signal.high + width
        if fit:
            _learn_residual(signal, value)
        for view in range(READING + 1, VIEWS if fit else RESIDUAL):
            if envelopes.observe(signal.envelopes[view], signal.views[view]):
                draw(signal, view, rises, settings)
    if signal.age >= SETTLED:
        period = cycle.period
        kept = signal.forecasts[BY_CYCLE] if period and faulty and not learn else _tamed(signal, value)
        span = FAR * (width if width > 0 else signal.resolution)
        cycles.remember(cycle, kept, span, learn and not disturbed)
        if cycle.period != period:
            _adopt_period(signal)
    if learn:
        _learn_range(signal, value, rises, settings)
        signal.age += 1
