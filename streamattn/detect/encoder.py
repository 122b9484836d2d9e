"""Turns a reading into a sparse frame, with no range given in advance.

A number lights ACTIVE neighbouring columns, so near values overlap. The grid wraps round the columns, so it
never has to move when a stream drifts: only when the range has grown or shrunk severalfold is it laid anew.
"""

import math

from streamattn.detect.records import Record, clip, part, record
from streamattn.tpa.layout import Memory, new_memory
from streamattn.tpa.prediction import step

SIZE = 256
ACTIVE = 4
PLACES = SIZE - ACTIVE + 1  # for a frame's first column
BUCKETS = 16  # across the habitual range, when the grid is laid

ENCODER = record(
    origin=float,
    width=float,  # of a bucket
    active=(int, ACTIVE),
    context=(int, ACTIVE),  # the cells of the forecast
    errors=(int, ACTIVE),
)


def new_sequence_memory(seed: int) -> Memory:
    # Real readings scatter, so a prediction may fail several times before it is dropped.
    return new_memory(
        SIZE, seed=seed, cells=1, context=SIZE, threshold=6, decay=0, penalty=1, max_bytes=160_000
    )


@part
def calibrate(encoder: Record, value: float, low: float, high: float) -> None:
    span = high - low if high > low else abs(value - low)
    if span > 0 and not BUCKETS / 3 * encoder.width <= span <= 2 * BUCKETS * encoder.width:
        encoder.origin, encoder.width = low, span / BUCKETS


@part
def place_of(encoder: Record, value: float, low: float) -> int:
    if encoder.width == 0:
        return SIZE // 2
    # An outlier stops short of coming round to ordinary values.
    reach = PLACES // 2 * encoder.width
    buckets = (
        clip(value, low - reach + BUCKETS * encoder.width, low + reach) - encoder.origin
    ) / encoder.width
    # The odd fraction keeps round values off the edges of buckets, where rounding would decide.
    return (math.floor(clip(buckets, -1e15, 1e15) + 0.4871) + SIZE // 2) % PLACES


@part
def perceive(encoder: Record, memory: Memory, place: int, expected_place: int, learn: bool) -> int:
    """Step the memory. Returns a bit for each of the frame's columns that it had not predicted."""
    for offset in range(ACTIVE):
        encoder.active[offset], encoder.context[offset] = place + offset, expected_place + offset
    unpredicted = 0
    for error in range(step(memory, encoder.active[:], encoder.context[:], learn, encoder.errors[:])):
        unpredicted |= 1 << (encoder.errors[error] - place)
    return unpredicted
