"""How far a series usually goes, and how far is too far.

An envelope knows the extreme of each recent block of readings, which gives the shape of the tail, and of each
longer epoch, which gives the records. A limit lies beyond the record, and also beyond what that tail would
reach by chance. Only order statistics are used, so no unit, offset or glitch can distort it.
"""

import math

from streamattn.detect.records import Record, part, record

BLOCK = 32  # readings
BLOCKS = 64
EPOCHS = 32
EPOCH_BLOCKS = 8, 2_048  # An epoch grows with the stream's age, so that records span most of its life.
HABIT = 4  # what has been reached in this many epochs is no longer an accident
HELD = 3.5  # spreads from the median block, for a new level
YOUNG = 24  # blocks
UP, DOWN = 0, 1

# The lower side holds the series negated, so both sides are upper tails.
SIDE = record(
    peak=float,  # of the block under way
    highest=float,
    habitual=float,
    usual=float,  # where the score starts from
    limit=float,
    blocks=(float, BLOCKS),  # a ring
    ranked=(float, BLOCKS),  # the same, ascending
    epochs=(float, EPOCHS),  # a ring
)
ENVELOPE = record(filled=int, blocks=int, epochs=int, epoch_left=int, sides=(SIDE, 2))

# How one kind of series is to be judged.
TRAITS = record(
    spiky=bool,  # it has the tail of the noise, which no average has tamed
    wary=bool,  # a freak record doesn't raise its limit
    grain=float,  # how much of a step in the readings shows in it
    margin=float,  # the least beyond a record
)
# Distances beyond the median block, in spreads of the blocks.
CAUTION = record(
    independent=float,  # for independent noise, in which any record is just chance
    connected=float,  # for a stream with episodes
    margin=float,  # beyond a record, as a share of it
    gross=float,  # this many times a record is too far for any tail
)


@part
def clear(envelope: Record) -> None:
    envelope.filled = envelope.blocks = envelope.epochs = envelope.epoch_left = 0


@part
def _quantile(side: Record, blocks: int, share: float) -> float:
    return float(side.ranked[int(share * (min(blocks, BLOCKS) - 1) + 0.25)])


@part
def _block(side: Record, number: int) -> float:
    return float(side.blocks[max(0, number) % BLOCKS])


@part
def _rank(side: Record, blocks: int) -> None:
    """Put the peak among the blocks, in place of the oldest."""
    ranked, count = side.ranked, min(blocks + 1, BLOCKS)
    place = count - 1
    if blocks >= BLOCKS:
        while place > 0 and ranked[place] != side.blocks[blocks % BLOCKS]:
            place -= 1
    while place > 0 and ranked[place - 1] > side.peak:
        ranked[place] = ranked[place - 1]
        place -= 1
    while place < count - 1 and ranked[place + 1] < side.peak:
        ranked[place] = ranked[place + 1]
        place += 1
    ranked[place] = side.blocks[blocks % BLOCKS] = side.peak


@part
def _find_records(side: Record, epochs: int, blocks: int) -> None:
    side.highest = side.habitual = _quantile(side, blocks, 0.9)
    for epoch in range(min(epochs, EPOCHS)):
        peak = side.epochs[epoch]
        side.highest = max(side.highest, peak)
        if peak > side.habitual:
            reached = 0
            for other in range(min(epochs, EPOCHS)):
                reached += side.epochs[other] >= peak
            if reached >= HABIT:
                side.habitual = peak


@part
def observe(envelope: Record, value: float) -> bool:
    """Returns whether this ended a block, after which the limits are due to be drawn."""
    up, down = envelope.sides[UP], envelope.sides[DOWN]
    up.peak = max(up.peak, value) if envelope.filled else value
    down.peak = max(down.peak, -value) if envelope.filled else -value
    envelope.filled += 1
    if envelope.filled < BLOCK:
        return False
    fresh = envelope.epoch_left <= 0
    if fresh:
        envelope.epochs += 1
        envelope.epoch_left = min(max(envelope.blocks // EPOCHS, EPOCH_BLOCKS[0]), EPOCH_BLOCKS[1])
    epoch = (envelope.epochs - 1) % EPOCHS
    for way in range(2):
        side = envelope.sides[way]
        _rank(side, envelope.blocks)
        side.epochs[epoch] = side.peak if fresh else max(side.epochs[epoch], side.peak)
        _find_records(side, envelope.epochs, envelope.blocks + 1)
    envelope.filled = 0
    envelope.blocks += 1
    envelope.epoch_left -= 1
    return True


@part
def _usual(side: Record, blocks: int, leap: float, step: float) -> float:
    """The median block, unless the level has just left it by a `leap`, or by a `step` that has held."""
    median, last = _quantile(side, blocks, 0.5), _block(side, blocks - 1)
    held = min(last, _block(side, blocks - 2), _block(side, blocks - 3))
    return last if last > median + leap else held if held > median + step else median


@part
def draw(
    envelope: Record, traits: Record, caution: Record, independent: bool, grain: float, least: float
) -> None:
    """Set the limits. `grain` is the smallest spread to believe in, and `least` deviation to alert on."""
    blocks = envelope.blocks
    if blocks == 0:
        return
    spreads = caution.independent * (1 + 8 / min(blocks, BLOCKS))  # few blocks, poor estimates
    up, down = envelope.sides[UP], envelope.sides[DOWN]
    medians = _quantile(up, blocks, 0.5) + _quantile(down, blocks, 0.5)
    upper = (_quantile(up, blocks, 0.9) + _quantile(down, blocks, 0.9) - medians) / 2
    # Episodes stretch the upper blocks, and are what we look for. The lower ones show the noise beneath.
    lower = (medians - _quantile(up, blocks, 0.1) - _quantile(down, blocks, 0.1)) / 2
    for way in range(2):
        side = envelope.sides[way]
        median = _quantile(side, blocks, 0.5)
        centre = median - medians / 2
        floor = max(traits.grain * grain, 1e-12 * abs(median), 1e-300)
        spread = max(_quantile(side, blocks, 0.9) - median, upper, floor)
        room = spreads * spread if independent else caution.connected * max(lower, floor)
        usual = _usual(side, blocks, spreads * spread, HELD * max(lower, floor))
        # One more step of the resolution is no news, nor is a young stream's first climb going on.
        last, before = _block(side, blocks - 1), _block(side, blocks - 2)
        climb = 2 * min(last - before, before - _block(side, blocks - 3)) if blocks < YOUNG else 0.0
        chance = max(usual + room, last + max(climb, 2.2 * floor))

        record_height = side.highest - centre
        limit = max(chance, side.highest + max(caution.margin, traits.margin) * record_height)
        if independent:
            # A power-law tail is a straight line on a logarithmic scale, and this bounds every lighter one.
            height = max(median - centre, floor)
            chance = max(chance, centre + height * math.exp(min(spreads * math.log1p(spread / height), 50.0)))
            if traits.spiky:
                # Noise with rare outliers has a tail that its blocks don't show, but its habits do.
                chance = max(chance, centre + 0.6 * caution.gross * (side.habitual - centre))
                limit = max(limit, min(chance, centre + caution.gross * record_height))
        if traits.wary:  # one freak record must not hide what is far beyond every habit
            limit = min(limit, max(chance, centre + caution.gross * (side.habitual - centre)))
        side.limit = max(limit, centre + least)
        side.usual = max(usual, _quantile(side, blocks, 0.9))


@part
def bound(envelope: Record, near: float, room: float) -> None:
    """Leave only `room` beyond the earlier epochs' record, if it has often turned back `near` that."""
    epochs, present = min(envelope.epochs, EPOCHS), (envelope.epochs - 1) % EPOCHS
    for way in range(2):
        side, brim, reached = envelope.sides[way], -math.inf, 0
        if side.limit <= side.habitual + room:
            continue
        for epoch in range(epochs):
            if epoch != present:
                brim = max(brim, side.epochs[epoch])
        for epoch in range(epochs):
            reached += epoch != present and side.epochs[epoch] >= brim - near
        if reached >= 2 * HABIT and side.highest < brim + room:
            side.limit = min(side.limit, brim + room)


@part
def centre_of(envelope: Record) -> float:
    up, down = envelope.sides[UP], envelope.sides[DOWN]
    return (_quantile(up, envelope.blocks, 0.5) - _quantile(down, envelope.blocks, 0.5)) / 2


@part
def excess(side: Record, value: float) -> float:
    """0 at the usual extreme, 1 at the limit."""
    return (value - side.usual) / (side.limit - side.usual) if value > side.usual else 0.0
