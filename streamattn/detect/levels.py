"""Hears a numeric stream as a series of held levels, which is what a machine's program looks like."""

from streamattn.detect.records import Record, middle, part, record

SYMBOLS = 64
NONE = -1
TOLERANCE = 3.0  # noise deviations between a level and a plateau that is the same level

LEVELS = record(
    recent=(float, 3),  # newest first
    noise=float,  # about one standard deviation
    reversals=int,
    known=int,
    current=int,
    height=(float, SYMBOLS),
    samples=(int, SYMBOLS),
    used=(int, SYMBOLS),  # the step at which each was last held
    sharpness=float,  # the share of changes that were clear jumps
)


@part
def _measure_noise(levels: Record, value: float) -> None:
    """Noise turns back at once, which steps and slopes don't."""
    before, after = levels.recent[0] - levels.recent[1], value - levels.recent[0]
    if (before > 0 and after < 0) or (before < 0 and after > 0):
        size = min(abs(before), abs(after))
        levels.reversals += 1
        if levels.reversals <= 4:
            levels.noise = size if levels.reversals == 1 else min(size, levels.noise)
        else:
            levels.noise += (min(size, 4 * levels.noise) - levels.noise) / min(levels.reversals - 3, 256)


@part
def _nearest(levels: Record, value: float) -> int:
    best = 0
    for level in range(1, levels.known):
        if abs(value - levels.height[level]) < abs(value - levels.height[best]):
            best = level
    return best


@part
def _add(levels: Record, value: float) -> int:
    level = levels.known
    if level < SYMBOLS:
        levels.known += 1
    else:
        level = 0
        for other in range(SYMBOLS):
            if levels.used[other] < levels.used[level]:
                level = other
    levels.height[level], levels.samples[level] = value, 0
    return int(level)


@part
def settle(levels: Record, value: float, span: float, on_change: bool, step: int, learn: bool) -> int:
    """The level that the stream has just moved to, or NONE."""
    if step >= 2:
        _measure_noise(levels, value)
    a, b, c = value, levels.recent[0], levels.recent[1]
    levels.recent[1], levels.recent[0] = b, a
    noise = levels.noise
    if on_change and noise > span / 16:
        b = c = a  # every reading is a step, and there is no noise to measure
        noise = span / 100
    elif a == b and levels.reversals == 0:
        c = a
    noise = max(noise, span / 1000)
    if step < 32 or max(a, b, c) - min(a, b, c) > 4 * noise or abs(a - c) > 2.5 * noise:
        return NONE

    plateau, previous = (a + b + c) / 3, levels.current
    level = previous
    if abs(plateau - levels.height[level]) > 1.5 * noise or levels.known == 0:
        level = _nearest(levels, plateau)
        if abs(plateau - levels.height[level]) > TOLERANCE * noise or levels.known == 0:
            if not learn:
                return NONE
            level = _add(levels, plateau)
        elif _nearest(levels, a) != level or _nearest(levels, b) != level or _nearest(levels, c) != level:
            return NONE
    if learn:
        levels.used[level] = step
        levels.samples[level] += 1
        levels.height[level] += (middle(a, b, c) - levels.height[level]) / min(levels.samples[level], 64)
    if level == previous:
        return NONE
    levels.current = level
    clear = abs(levels.height[level] - levels.height[previous]) > 8 * noise
    levels.sharpness += (clear - levels.sharpness) / 16
    return level if levels.sharpness > 0.25 else NONE
