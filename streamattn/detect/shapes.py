"""Attention on readings: recognises a taught shape as it unfolds, and lets its columns through.

A binding to columns would be lost whenever the encoder lays its grid anew, so a shape is kept in the stream's
own unit. It is followed by subsequence time warping (Sakurai, Faloutsos and Yamamuro's SPRING), both where it
was taught and riding on whatever level came just before.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamattn.detect.records import Record, part, record
from streamattn.jit import kernel
from streamattn.tpa.layout import ZERO

POINTS = 64  # longer shapes are averaged down to this
IDLE = 0.2  # of a shape's height: nearer than this to the level before it is no part of it
WARP = 0.05  # of an average point's contrast, so that a third more or less time is within the tolerance
BRIEFEST = 0.7  # of the taught duration
PRESENTATIONS = 5  # the newest are kept

SHAPE = record(
    length=int,
    stride=int,  # readings to a point
    words=bool,
    lead=float,  # the level just before it, when taught
    unit=float,  # costs are squares of differences in this unit
    tolerance=float,  # the highest cost of a match
    warp=float,  # the cost of lingering or hurrying
    points=(float, POINTS),
    under_way=(float, POINTS),  # the highest cost at which a match this far is let through
    costs=(float, (2, POINTS)),  # of the best match that ends at each point: in place, and riding
    offsets=(float, (2, POINTS)),
    spent=(int, (2, POINTS)),  # how long each has taken
    before=float,  # the recent level
    gathered=float,
    count=int,
    rest=int,  # points until it can occur again
    matched=bool,
    attended=bool,
)


class Presentation(Struct, array_like=True):
    points: bytes  # float64
    stride: int
    lead: float
    swing: float  # of the stream around it, as a standard deviation


@part
def _mismatch(shape: Record, point: int, value: float) -> float:
    if shape.words:
        return 0.0 if value == shape.points[point] else 1.0
    return float(min(abs(value - shape.points[point]) / shape.unit, 1e6) ** 2)


@part
def _extend(shape: Record, row: int, value: float) -> None:
    """A match stays at its point, moves to the next, or takes two at once."""
    costs, offsets, spent = shape.costs[row], shape.offsets[row], shape.spent[row]
    for point in range(shape.length - 1, 0, -1):
        cost, source = costs[point] + shape.warp, point
        if costs[point - 1] <= cost:
            cost, source = costs[point - 1], point - 1
        if point >= 2 and not shape.words:
            hurried = costs[point - 2] + shape.warp + _mismatch(shape, point - 1, value - offsets[point - 2])
            if hurried < cost:
                cost, source = hurried, point - 2
        offsets[point], spent[point] = offsets[source], spent[source] + 1
        costs[point] = cost + _mismatch(shape, point, value - offsets[point])
    spent[0] = 1
    offsets[0] = row * (shape.before - shape.lead)
    costs[0] = _mismatch(shape, ZERO, value - offsets[0])


@part
def follow(shape: Record, value: float) -> bool:
    """Take a reading. Returns whether it completes an occurrence; `attended` shows one under way."""
    shape.gathered += value
    shape.count += 1
    if shape.count < shape.stride:
        return False
    value, shape.gathered, shape.count = shape.gathered / shape.stride, 0.0, 0
    cost, shape.attended = math.inf, False
    for row in range(1 if shape.words else 2):
        _extend(shape, row, value)
        if shape.spent[row, shape.length - 1] >= BRIEFEST * shape.length:
            cost = min(cost, shape.costs[row, shape.length - 1])
        for point in range(shape.length):
            shape.attended |= shape.costs[row, point] <= shape.under_way[point]
    near = abs(value - shape.before) < 1e3 * shape.unit
    shape.before = shape.before + (value - shape.before) / 3 if near else value

    shape.rest = max(0, shape.rest - 1)
    occurs = cost <= shape.tolerance and not shape.matched and shape.rest == 0
    shape.matched = cost <= shape.tolerance * (1.5 if shape.matched else 1)
    if occurs:
        shape.rest = 2 * shape.length // 3
    return bool(occurs)


@kernel()
def best_cost(shapes: Record, values: NDArray[np.float64]) -> float:
    shape, best = shapes[0], math.inf
    for value in values:
        follow(shape, value)
        best = min(best, shape.costs[0, shape.length - 1], shape.costs[1, shape.length - 1])
    return best


def present(values: NDArray[np.float64], earlier: NDArray[np.float64], words: bool) -> Presentation:
    """A taught stretch, without the idle readings at its ends. `earlier` holds the readings before it."""
    if words:
        return Presentation(values[np.diff(values, prepend=-1) != 0][-POINTS:].tobytes(), 1, 0.0, 0.0)
    context = earlier[-max(3, len(values) // 16) :] if len(earlier) else values[:1]
    lead = float(np.median(context))
    swing = float(np.ptp(np.percentile(np.r_[earlier, lead], [25, 75]))) / 1.35
    distance = np.abs(values - lead)
    busy = np.flatnonzero(distance >= IDLE * distance.max())
    margin = 1 + (busy[-1] - busy[0]) // 6
    values = values[max(0, busy[0] - margin) : busy[-1] + margin + 1]
    stride = math.ceil(len(values) / POINTS)
    points = values[: len(values) // stride * stride].reshape(-1, stride).mean(axis=1)
    return Presentation(points.tobytes(), stride, lead, swing)


def _shape_of(shown: Presentation, words: bool) -> Record:
    shapes = np.zeros(1, SHAPE)
    shape, points = shapes[0], np.frombuffer(shown.points)
    shape.length, shape.stride, shape.words = len(points), shown.stride, words
    shape.points[: len(points)] = points
    shape.lead = shape.before = shown.lead
    shape.unit = max(np.abs(points - shown.lead).max(), 1e-300)
    shape.warp = 0.0 if words else WARP * np.mean(((points - shown.lead) / shape.unit) ** 2)
    shape.costs[:] = math.inf
    return shapes


def _cost_of(taught: Presentation, other: Presentation) -> float:
    """How well the other presentation matches this one."""
    points = np.frombuffer(other.points)
    readings = np.repeat(np.r_[[other.lead] * 8, points, [points[-1]] * 4], other.stride)
    return best_cost(_shape_of(taught, False), readings)


def bind(presentations: Sequence[Presentation], words: bool) -> Record:
    """An array of one shape: the most typical presentation, with room for how the others differ from it."""
    if words:
        shown = [presentation.points for presentation in presentations]
        shapes = _shape_of(presentations[shown.index(max(shown, key=shown.count))], words)
        shapes[0].tolerance = 0.5
        shapes[0].under_way[0] = 0 if shapes[0].length == 1 else -1  # a first word alone says little
        return shapes

    costs = np.array([[_cost_of(taught, other) for other in presentations] for taught in presentations])
    typical = int(np.argmin(np.median(costs, axis=1) + costs.mean(axis=1)))
    shapes = _shape_of(presentations[typical], words)
    shape = shapes[0]
    heights = (shape.points[: shape.length] - shape.lead) / shape.unit
    contrast = np.cumsum(heights**2)  # what a stream that stays idle would cost
    # One presentation shows only its noise.
    noise = len(heights) * np.median(np.diff(heights, 2) ** 2) / 2 if len(heights) > 4 else 0.0
    others = np.delete(costs[typical], typical)
    variation = others.mean() if len(others) else noise
    # Presentations that differ are riding on the stream's own swing, and a few don't show all of that.
    swing = min(presentations[typical].swing, shape.unit) / shape.unit
    riding = min(1.5 * len(heights) * swing**2, 8 * variation)
    # The same shape at half its height costs a quarter of the contrast, and is another event.
    shape.tolerance = min(0.02 * contrast[-1] + 2 * variation + riding, 0.2 * contrast[-1])
    under_way = np.minimum(shape.tolerance, 0.25 * contrast - 0.01 * contrast[-1])
    is_over = np.maximum.accumulate(np.abs(heights[::-1]))[::-1] < IDLE
    shape.under_way[: shape.length] = np.where(is_over, -1, under_way)
    return shapes
