"""Hears a numeric stream as a series of held levels, which is what a machine's program looks like.

A level is reported once the readings have stopped moving. Each has its own noise, as a motor at full load
shakes more than an idle one. Distances below are in standard deviations of that noise.
"""

import math

from streamattn.detect.envelopes import BLOCK
from streamattn.detect.records import Record, clip, part, record
from streamattn.tpa.layout import ZERO

SYMBOLS = 64
NONE = -1
MOVING = 6.0  # from one reading to the next
APART = 4.0  # from every known level, for a new one
FINEST = 1 / 100  # of the range: the least noise assumed, since a level is never met exactly
SLOPED = 0.1  # of moves
SHARP = 0.65  # of checks; chance gives 0.4
LEAPS = 0.35  # of changes; a smooth wave makes few

NOISE = record(sigma=float, samples=int)
LEVEL = record(height=float, samples=int, held_at=int, noise=NOISE)
LEVELS = record(
    recent=(float, 2),  # newest first
    noise=NOISE,
    still=int,  # readings since the last move
    inertia=float,  # how much of a move's speed is left just after it
    sloped=float,  # the share of moves that went on from the one before
    known=int,
    current=int,
    sharpness=float,  # the share of checks that found it squarely on a level
    checks=int,
    leaps=float,  # the share of changes that went further than the next possible level
    table=(LEVEL, SYMBOLS),
)


@part
def _count(noise: Record, size: float) -> None:
    noise.samples += 1
    if noise.samples > 1 and noise.sigma > 0:
        size = min(size, 5 * noise.sigma)
    noise.sigma += (size - noise.sigma) / min(noise.samples, 256)


@part
def _measure(noise: Record, before: float, after: float) -> None:
    """Noise turns back at once, which steps and slopes don't."""
    if (before > 0 > after) or (before < 0 < after):
        _count(noise, min(abs(before), abs(after)))


@part
def noise_of(levels: Record, span: float) -> float:
    """0 where it seems so large that it can only be steps, one a reading."""
    return float(levels.noise.sigma) if levels.noise.sigma <= span / 12 else 0.0


@part
def _nearest(levels: Record, value: float, apart_from: int) -> int:
    best, distance = NONE, 1e300
    for level in range(levels.known):
        entry = levels.table[level]
        if level != apart_from and entry.samples and abs(value - entry.height) < distance:
            best, distance = level, abs(value - entry.height)
    return best


@part
def _add(levels: Record, value: float) -> int:
    """In a new place, or else in that of the level held longest ago."""
    level = min(levels.known, SYMBOLS - 1)
    if levels.known == SYMBOLS:
        for other in range(SYMBOLS):
            if levels.table[other].held_at < levels.table[level].held_at:
                level = other
    levels.known = min(levels.known + 1, SYMBOLS)
    entry = levels.table[level]
    entry.height, entry.samples, entry.noise.samples, entry.noise.sigma = value, 0, 0, 0.0
    return int(level)


@part
def _hold(levels: Record, level: int, plateau: float, noise: float, step: int) -> None:
    entry = levels.table[level]
    entry.held_at = step
    entry.samples += 1
    entry.height += (plateau - entry.height) / min(entry.samples, 64)
    neighbour = _nearest(levels, entry.height, level) if step % 3 == 0 else NONE
    if neighbour != NONE:
        other = levels.table[neighbour]
        gap = abs(other.height - entry.height)
        # A machine sits on its levels. Noise and slopes are found anywhere between them.
        levels.checks += 1
        squarely = abs(plateau - entry.height) < gap / 5
        levels.sharpness += (squarely - levels.sharpness) / min(levels.checks, 128)
        if gap < 3.5 * noise and other.samples <= entry.samples:  # split while its noise was unknown
            other.samples = other.held_at = 0


@part
def _plateau(levels: Record, value: float, before: float, after: float, noise: float, learn: bool) -> float:
    """The mean of the last two or three readings if they have come to rest, or else NaN."""
    moving = abs(after) > MOVING * noise
    if learn and moving:
        levels.sloped += ((levels.still == 1 and before * after > 0) - levels.sloped) / 32
    elif learn and levels.still == 1 and before != 0:
        levels.inertia += (clip(after / before, -0.85, 0.85) - levels.inertia) / 32
    levels.still = 1 if moving else levels.still + 1
    if levels.still < 2 + int(0.5 + 5 * max(levels.inertia, 0.0) / (1 - levels.inertia)):
        return math.nan  # a sensor that lags is still creeping up on it
    if levels.sloped > SLOPED and (levels.still < 3 or abs(before + after) > APART * noise):
        return math.nan  # it is only passing through
    return value - (2 * after + before) / 3 if levels.still >= 3 else value - after / 2


@part
def _identify(levels: Record, plateau: float, noise: float, sure: bool, may_add: bool) -> int:
    """The level that this is, or NONE if it is too soon to say."""
    level = _nearest(levels, plateau, ZERO + NONE)
    miss = abs(plateau - levels.table[level].height)
    if level == NONE or miss > APART * noise:
        return _add(levels, plateau) if sure and may_add else NONE
    jump = abs(plateau - levels.table[levels.current].height)
    has_left = jump >= 2 * miss and (sure or jump > 2 * APART * noise)
    return level if level == levels.current or has_left else NONE


@part
def settle(levels: Record, value: float, span: float, on_change: bool, step: int, learn: bool) -> int:
    """The level that the stream has just moved to, or NONE."""
    before, after = levels.recent[0] - levels.recent[1], value - levels.recent[0]
    levels.recent[1], levels.recent[0] = levels.recent[0], value
    if learn and step >= 2:
        _measure(levels.noise, before, after)
    stepwise = levels.noise.sigma > noise_of(levels, span)
    if step < BLOCK or (stepwise and not on_change):
        return NONE
    nearest = _nearest(levels, value, ZERO + NONE)
    own = levels.table[nearest].noise.sigma if nearest != NONE else 0.0
    noise = max(FINEST * span, own, noise_of(levels, span))
    plateau = value if stepwise else _plateau(levels, value, before, after, noise, learn)
    if math.isnan(plateau):
        return NONE

    sure = stepwise or levels.still >= 3
    flat = stepwise or levels.sloped <= SLOPED or abs(before + after) <= noise
    level = _identify(levels, plateau, noise, sure, learn and flat)
    if level == NONE:
        return NONE
    previous, levels.current, entry = levels.current, level, levels.table[level]
    if learn:
        if stepwise:
            _count(entry.noise, 1.25 * abs(value - entry.height))
        elif sure and level == previous:
            _measure(entry.noise, before, after)
        _hold(levels, level, plateau, noise, step)
    if level == previous:
        return NONE
    leapt = abs(entry.height - levels.table[previous].height) > 2 * APART * noise
    levels.leaps += (leapt - levels.leaps) / 16
    return level if levels.sharpness > SHARP and levels.leaps > LEAPS else NONE
