"""Hears a numeric stream as a series of held levels, which is what a machine's program looks like.

A level is reported once the readings have stopped moving. Each has its own noise, as a motor at full load
shakes more than an idle one. Distances below are in standard deviations of that noise.
"""

from streamattn.detect.records import Record, clip, part, record
from streamattn.tpa.layout import ZERO

SYMBOLS = 64
NONE = -1
MOVING = 6.0  # from one reading to the next
APART = 4.0  # from every known level, for a new one
FINEST = 1 / 160  # of the range: the least noise assumed, since a level is never met exactly

NOISE = record(sigma=float, samples=int)
LEVEL = record(height=float, samples=int, held_at=int, noise=NOISE)
LEVELS = record(
    recent=(float, 2),  # newest first
    noise=NOISE,
    still=int,  # readings since the last move
    began=bool,  # the last reading was the first of a move
    inertia=float,  # the size of a move's second reading, relative to its first
    known=int,
    current=int,
    sharpness=float,  # the share of checks that found it squarely on a level
    checks=int,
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
def _nearest(levels: Record, value: float, apart_from: int) -> int:
    best, distance = NONE, 1e300
    for level in range(levels.known):
        if (
            level != apart_from
            and levels.table[level].samples
            and abs(value - levels.table[level].height) < distance
        ):
            best, distance = level, abs(value - levels.table[level].height)
    return best


@part
def _noise_at(levels: Record, level: int, floor: float) -> float:
    return float(max(floor, levels.table[level].noise.sigma) if level != NONE else floor)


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
        levels.sharpness += ((abs(plateau - entry.height) < gap / 5) - levels.sharpness) / min(levels.checks, 128)
        if gap < 3.5 * noise and other.samples <= entry.samples:  # split while its noise was unknown
            other.samples = other.held_at = 0


@part
def _is_still(levels: Record, before: float, after: float, noise: float, learn: bool) -> bool:
    if learn and levels.began and abs(before) > 2 * MOVING * noise:
        levels.inertia += (clip(after / before, 0.0, 0.85) - levels.inertia) / 8
    moving = abs(after) > MOVING * noise
    levels.began = moving and levels.still > 1
    levels.still = 1 if moving else levels.still + 1
    return bool(levels.still >= 2 + int(0.6 + 4 * levels.inertia / (1 - levels.inertia)))


@part
def settle(levels: Record, value: float, span: float, on_change: bool, step: int, learn: bool) -> int:
    """The level that the stream has just moved to, or NONE."""
    before, after = levels.recent[0] - levels.recent[1], value - levels.recent[0]
    levels.recent[1], levels.recent[0] = levels.recent[0], value
    if learn and step >= 2:
        _measure(levels.noise, before, after)
    stepwise = levels.noise.sigma > span / 12  # what looks like noise can only be steps, one a reading
    if step < 32 or (stepwise and not on_change):
        return NONE
    previous, plateau, sure = levels.current, value, True
    level = _nearest(levels, value, ZERO + NONE)
    floor = FINEST * span if stepwise else max(levels.noise.sigma, FINEST * span)
    if stepwise:
        noise = _noise_at(levels, level, 1.5 * floor)
        if learn and level != NONE and abs(value - levels.table[level].height) < APART * noise:
            _count(levels.table[level].noise, 1.25 * abs(value - levels.table[level].height))
    else:
        noise = _noise_at(levels, level, floor)
        if not _is_still(levels, before, after, noise, learn):
            return NONE
        sure = levels.still >= 3
        plateau = value - (2 * after + before) / 3 if sure else value - after / 2
        level = _nearest(levels, plateau, ZERO + NONE)
        if learn and sure and level == previous:
            _measure(levels.table[level].noise, before, after)

    jump = abs(plateau - levels.table[previous].height)
    if level == NONE or abs(plateau - levels.table[level].height) > APART * noise:
        if not (learn and sure) or (levels.inertia > 0.1 and not stepwise and abs(before + after) > noise):
            return NONE
        level = _add(levels, plateau)
    elif level != previous and (
        jump < 2 * abs(plateau - levels.table[level].height) or not (sure or jump > 8 * noise)
    ):
        return NONE
    if learn:
        _hold(levels, level, plateau, noise, step)
    if level == previous:
        return NONE
    levels.current = level
    return level if levels.sharpness > 0.65 else NONE
