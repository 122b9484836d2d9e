"""Tells a running total from a measurement, and turns it into its rise per reading.

A total may restart from zero, dip for a few readings while its device boots, or wobble in its last digit.
None of these is a rise or a fault. Other falls show that it was a measurement after all.
"""

import math

from streamattn.detect.clock import is_regular
from streamattn.detect.records import Record, clip, part, record

FIRST_PROOF = 12  # rises that make a new stream a counter
LATER_PROOF = 2_040  # the same once it has fallen: no cycle that can be learned has a longer upswing
DOUBT_LIMIT = 3.5  # falls, each fading over about 20 rises

COUNTER = record(
    counting=bool,
    fixed=bool,  # the user said which it is
    refuted=bool,
    previous=float,
    total=float,  # what the next rise is measured from
    earlier=float,  # the total before the last rise
    peak=float,  # the total before the last restart
    rise=float,
    rises=int,
    steady=int,  # equal rises in a row
    same_peaks=int,
    doubt=float,
    last_rise=float,
    last_timed=float,  # the same, scaled to the average interval
    gain=float,  # how much steadier the scaled rises are
)


@part
def _refute(counter: Record) -> None:
    if not counter.fixed:
        counter.counting, counter.refuted, counter.rises = False, True, 0


@part
def _fall(counter: Record, value: float) -> None:
    total = counter.total
    counter.doubt += 1
    if counter.counting and value >= counter.earlier:
        counter.total = value  # the last rise was a glitch
    elif 0 <= value < total / 2:
        slack = 1.5 * counter.rise if counter.steady >= 3 else 1e-9 * total
        too_long = total > LATER_PROOF * (total - counter.earlier) > 0 and counter.rises > LATER_PROOF
        is_same = abs(total - counter.peak) <= slack and not too_long  # to be learned as a cycle
        counter.same_peaks = counter.same_peaks + 1 if is_same else 0
        counter.peak, counter.total, counter.earlier = total, value, value
        counter.rises *= counter.counting
    elif not counter.counting and total - value > 0.1 * (total - counter.earlier):
        _refute(counter)
    # What restarts from the same height time after time is a sawtooth.
    if counter.doubt > DOUBT_LIMIT or counter.same_peaks >= 2:
        _refute(counter)


@part
def _rise(counter: Record, value: float) -> float:
    previous, total = counter.previous, counter.total
    counter.total = value
    if previous < total:
        if value < counter.earlier:  # it fell part of the way, and goes on from there
            if counter.rises < LATER_PROOF:
                _refute(counter)
            counter.rises, counter.earlier = 0, value
        return math.nan
    if total == counter.earlier and total < counter.peak / 2:  # it has not risen since it seemed to restart
        if counter.peak <= value < 1.5 * counter.peak:  # it had not: it is back where it was
            counter.earlier, counter.peak = counter.peak, 0.0
            return math.nan
        if value == total:
            return math.nan
    rise = value - total
    if rise > 0:
        counter.earlier = total
        counter.doubt *= 0.95
        counter.rises += 1
    # A difference of two large numbers carries their rounding errors.
    if abs(rise - counter.rise) <= 1e-14 * abs(value) + 1e-9 * rise:
        counter.steady += 1
    else:
        counter.steady, counter.rise = 0, rise
    return float(counter.rise)


@part
def count(counter: Record, value: float, first: bool) -> float:
    """Follow the stream, and decide whether it is `counting`. Returns the rise, or NaN if none shows."""
    rise = math.nan
    if first:
        counter.total = counter.earlier = value
    elif value < counter.previous:
        _fall(counter, value)
    else:
        rise = _rise(counter, value)
    counter.previous = value
    if not counter.fixed and counter.rises >= (LATER_PROOF if counter.refuted else FIRST_PROOF):
        counter.counting = True
    return rise


@part
def _contrast(a: float, b: float) -> float:
    return abs(a - b) / (a + b) if a + b > 0 else 0.0


@part
def per_beat(counter: Record, rise: float, clock: Record, usual: float) -> float:
    """The rise over one interval. Timestamps are believed only where they make it steadier."""
    if not is_regular(clock) and clock.elapsed > 0 and clock.average > 0:
        timed = rise * clip(clock.average / clock.elapsed, 1e-6, 1e6)
        gain = _contrast(rise, counter.last_rise) - _contrast(timed, counter.last_timed)
        counter.gain += (gain - counter.gain) / 256
        counter.last_rise, counter.last_timed = rise, timed
        if counter.gain > 0:
            return timed
    if clock.missing or clock.broken:  # the gap may be real or not: take the likelier share
        return clip(usual, rise / max(clock.beats, 1.0), rise)
    return rise
