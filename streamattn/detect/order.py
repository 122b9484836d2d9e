"""Order without a period: a TP+A memory that steps once for each change of level or word.

So a step's length doesn't matter. Each symbol has a column for every depth of context, whose segments listen
to that many of the symbols before it. A change is wrong when its column was not predicted at some depth where
other columns were, by segments with a long record. Shallow contexts are learned first; deep ones tell apart
programs that share their steps.
"""

import math

from streamattn.detect.levels import SYMBOLS
from streamattn.detect.records import Record, part, record
from streamattn.tpa.layout import SLOTS, YES, Memory, new_memory, restart
from streamattn.tpa.prediction import predict, step

DEPTH = 5
COLUMNS = DEPTH * SYMBOLS  # [depth - 1, symbol]; context cells are [changes ago - 1, symbol]
UNLIKELY = 4.1  # minus the logarithm of a probability

ORDER = record(
    known=int,  # symbols of context
    context=(int, DEPTH),
    times=(int, COLUMNS),  # how often each column has followed the present context
    column=(int, 1),
    errors=(int, 1),
    foreseen=float,  # the share of changes that had only one likely outcome, and took it
    broken=float,  # the share of changes that broke a settled order
    since_broken=int,  # changes
    due=int,  # the symbol that should have come instead
)


def new_order_memory(seed: int) -> Memory:
    # A rare branch is still a branch, so false predictions go unpunished.
    return new_memory(
        COLUMNS, seed=seed, cells=1, context=COLUMNS, threshold=SLOTS, decay=0, penalty=0, max_bytes=500_000
    )


@part
def _is_rare(times: int, total: int) -> bool:
    """A fault that has happened once or twice is not yet a habit."""
    return times <= 2 and 20 * times <= total


@part
def _judge(order: Record, symbol: int) -> tuple[float, bool]:
    """How wrong the symbol is, where 1 is enough to alert; and whether it was the only likely one."""
    wrongness, foreseen, share = 0.0, False, 0.0
    for depth in range(order.known):
        times = order.times[depth * SYMBOLS : (depth + 1) * SYMBOLS]
        total = branches = likeliest = 0
        for other in range(SYMBOLS):
            total += times[other]
            if times[other] > times[likeliest]:
                likeliest = other
        for other in range(SYMBOLS):
            branches += not _is_rare(times[other], total)
        if total == 0:
            break
        if _is_rare(times[symbol], total):
            # How unlikely it is that a real branch was not taken more often: one as common as the known
            # ones, or as common as it is after a shallower context.
            chance = min(1 / (branches + 1), share) if share > 0 else 1 / (branches + 1)
            evidence = -total * math.log1p(-chance) / (UNLIKELY + 3 * times[symbol] * (share > 0))
            if evidence > wrongness:
                wrongness, order.due = evidence, likeliest
        else:
            share = times[symbol] / total
            foreseen |= branches == 1 and total >= 4
    return wrongness, foreseen


@part
def change(order: Record, memory: Memory, symbol: int, learn: bool) -> float:
    """Take the next symbol, and return its wrongness. The memory needs room for DEPTH more segments."""
    restart(memory)
    predict(memory, order.context[: order.known], order.times[:])
    for column in range(COLUMNS):
        order.times[column] += 1  # once to grow the segment, and once for each time that it was right
    wrongness, foreseen = _judge(order, symbol)
    orderly = order.foreseen > 0.35 and order.broken < 0.04
    fresh = wrongness >= 1 and order.since_broken >= DEPTH
    order.since_broken = 0 if fresh else order.since_broken + 1
    if learn:
        order.foreseen += (foreseen - order.foreseen) / 32
        order.broken += (fresh - order.broken) / 128
        for depth in range(order.known):
            order.column[0] = depth * SYMBOLS + symbol
            restart(memory)
            step(memory, order.column[:], order.context[: depth + 1], YES, order.errors[:])
    for lag in range(DEPTH - 1, 0, -1):
        order.context[lag] = order.context[lag - 1] + SYMBOLS
    order.context[0] = symbol
    order.known = min(order.known + 1, DEPTH)
    return wrongness if orderly else 0.0
