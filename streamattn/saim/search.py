"""Where templates might be: a scan of the whole image that costs about the same at any template size.

Each sketch is correlated with the block means of the image. Unlike in a pyramid, the blocks slide with the
position, so fine detail cannot alias and an exact copy scores 1.

Images are scanned as flat arrays, in chunks of a fixed length that the compiler turns into vector code.
Windows that wrap round a row's end are computed like any other and then ignored. The scan is bound by loads
from memory, so sketches go through it in pairs.
"""

from typing import NamedTuple

import numpy as np

from streamattn.jit import kernel
from streamattn.saim.pixels import Floats, Integers, Pair
from streamattn.saim.sketch import Layout

_CHUNK = 1024
_TAPS = 8  # summed in one pass over a chunk


class Wanted(NamedTuple):
    """Sketches of one layout, and what a place needs to be worth a closer look."""

    weights: Floats  # [sketch, block]
    last: Integers  # [sketch, (row, col)]; the last corner at which the template fits in the image
    least: Floats  # [sketch]; correlation
    faintest: Floats  # [sketch]; a place with less contrast than this is marked down


@kernel(nogil=True, fastmath=True)
def scan(image: Floats, layout: Layout, wanted: Wanted, count: int) -> tuple[Integers, Floats]:
    """Each sketch's `count` best separate places, best first.

    Returns corners as [sketch, rank, (row, col)], -1 where there are fewer, and their correlations.
    """
    grid, block, (down, across) = layout
    means, scale, width = _pool(image, layout)
    rows = np.arange(grid[0]).reshape(-1, 1) * (block[0] // down) * width
    offsets = _whole_passes((rows + np.arange(grid[1]) * (block[1] // across)).ravel())
    sketches, blocks = wanted.weights.shape
    weights = np.zeros((sketches + 1, len(offsets)), np.float32)
    places, scores = np.full((sketches, count, 2), -1), np.empty((sketches, count), np.float32)
    for one in range(sketches):
        scores[one] = wanted.least[one]
        for k in range(blocks):
            weights[one, k] = wanted.weights[one, k]
    apart = (max(2, block[0]), max(2, block[1]))
    sums = np.empty(2 * _CHUNK, np.float32)
    for start in range(0, len(scale) - (grid[0] * block[0] // down - 1) * width, _CHUNK):
        for one in range(sketches):
            if one % 2 == 0:
                _weigh(means[start:], offsets, weights[one : one + 2], sums)
            chunk, bar = sums[one % 2 * _CHUNK :], scores[one, -1]
            if not _normalise(chunk, scale[start : start + _CHUNK], 1 / wanted.faintest[one], bar):
                continue
            last_row, last_col = wanted.last[one, 0], wanted.last[one, 1]
            for x in range(min(_CHUNK, len(scale) - start)):
                if chunk[x] > bar:
                    row, col = (start + x) // width * down, (start + x) % width * across
                    if row <= last_row + down // 2 and col <= last_col + across // 2:
                        place = (min(row, last_row), min(col, last_col))
                        _offer(places[one], scores[one], place, chunk[x], apart)
                        bar = scores[one, -1]
    return places, scores


@kernel(nogil=True, fastmath=True)
def _normalise(sums: Floats, scale: Floats, most: float, bar: np.float32) -> int:
    """Turn sums into correlations, and count those over the bar."""
    passing, cap = 0, np.float32(most)
    for x in range(len(scale)):
        sums[x] *= min(scale[x], cap)
        passing += sums[x] > bar
    return passing


@kernel(nogil=True, inline="always")
def _offer(places: Integers, scores: Floats, place: Pair, score: np.float32, apart: Pair) -> None:
    """Rank a place instead of a weaker neighbour, or else of the last."""
    slot = 0
    while (
        slot < len(scores) - 1
        and places[slot, 0] >= 0
        and (abs(places[slot, 0] - place[0]) > apart[0] or abs(places[slot, 1] - place[1]) > apart[1])
    ):
        slot += 1
    if score > scores[slot]:
        while slot > 0 and scores[slot - 1] < score:
            scores[slot] = scores[slot - 1]
            places[slot, 0], places[slot, 1] = places[slot - 1, 0], places[slot - 1, 1]
            slot -= 1
        scores[slot] = score
        places[slot, 0], places[slot, 1] = place


@kernel(nogil=True)
def _whole_passes(offsets: Integers) -> Integers:
    return np.concatenate((offsets, np.zeros(-len(offsets) % _TAPS, np.int64)))


@kernel(nogil=True, fastmath=True)
def _weigh(source: Floats, offsets: Integers, weights: Floats, sums: Floats) -> None:
    """For each of two rows of weights, a chunk of sums: sum(weights * source[x + offsets])."""
    for x in range(2 * _CHUNK):
        sums[x] = 0
    for k in range(0, len(offsets), _TAPS):
        at, u, v = offsets[k:], weights[0, k:], weights[1, k:]
        a, b, c, d = source[at[0] :], source[at[1] :], source[at[2] :], source[at[3] :]
        e, f, g, h = source[at[4] :], source[at[5] :], source[at[6] :], source[at[7] :]
        u0, u1, u2, u3, u4, u5, u6, u7 = u[0], u[1], u[2], u[3], u[4], u[5], u[6], u[7]
        v0, v1, v2, v3, v4, v5, v6, v7 = v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]
        for x in range(_CHUNK):
            p0, p1, p2, p3, p4, p5, p6, p7 = a[x], b[x], c[x], d[x], e[x], f[x], g[x], h[x]
            sums[x] += u0 * p0 + u1 * p1 + u2 * p2 + u3 * p3 + u4 * p4 + u5 * p5 + u6 * p6 + u7 * p7
            sums[x + _CHUNK] += v0 * p0 + v1 * p1 + v2 * p2 + v3 * p3 + v4 * p4 + v5 * p5 + v6 * p6 + v7 * p7


@kernel(nogil=True, fastmath=True)
def _average(values: Floats, length: int, count: int, gap: int) -> None:
    """Replace each of the first `length` values by the mean of `count` values, `gap` apart, from there on."""
    if count == 1:
        return
    offsets = _whole_passes(np.arange(count) * gap)
    weights = np.zeros((2, len(offsets)), np.float32)
    weights[0, :count] = 1 / count
    sums = np.empty(2 * _CHUNK, np.float32)
    for start in range(0, length, _CHUNK):
        chunk = values[start:]
        _weigh(chunk, offsets, weights, sums)
        for x in range(_CHUNK):
            chunk[x] = sums[x]


@kernel(nogil=True, fastmath=True)
def _shrink(image: Floats, stride: Pair, cells: Floats) -> None:
    """Add to each cell the mean of its pixels, less mid-grey so that squares stay precise."""
    height, width = image.shape
    down, across = stride
    line = np.empty(cells.shape[1] * across, np.float32)
    share = np.float32(1 / (down * across))
    for row in range(len(cells)):
        target = cells[row] if across == 1 else line
        target[:] = -128 * down * share
        for source_row in range(row * down, (row + 1) * down):
            source = image[min(source_row, height - 1)]  # The last pixels repeat to fill their cell.
            for x in range(width):
                target[x] += share * source[x]
        if across > 1:
            line[width:] = line[width - 1]
            for phase in range(across):
                source, target = line[phase:], cells[row]
                for x in range(len(target)):
                    target[x] += source[np.uint64(x * across)]


@kernel(nogil=True, fastmath=True, error_model="numpy")
def _pool(image: Floats, layout: Layout) -> tuple[Floats, Floats, int]:
    """At each scanned position, the mean of the block and 1 / the contrast of the grid that start there.

    Also gives the number of positions in a row.
    """
    grid, block, stride = layout
    height, width = -(-image.shape[0] // stride[0]), -(-image.shape[1] // stride[1])
    down, across = block[0] // stride[0], block[1] // stride[1]
    length = height * width
    planes = np.zeros((3, length + grid[0] * down * width + grid[1] * across + _CHUNK), np.float32)
    means, level, scale = planes[0], planes[1], planes[2]
    _shrink(image, stride, means[:length].reshape(height, width))
    for count, gap in ((down, width), (across, 1)):
        _average(means, length, count, gap)
    for x in range(length):
        level[x], scale[x] = means[x], means[x] * means[x]
    for plane in (level, scale):
        _average(plane, length, grid[0], down * width)
        _average(plane, length, grid[1], across)
    blocks = np.float32(grid[0] * grid[1])
    for x in range(length):
        scale[x] = np.float32(1) / np.sqrt(max(blocks * (scale[x] - level[x] * level[x]), np.float32(1e-3)))
    return means, scale[:length], width
