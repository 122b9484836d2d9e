"""Where templates might be: a scan of the whole image that costs about the same at any template size.

Each sketch is correlated with the block means of the image. Unlike in a pyramid, the blocks slide with the
position, so fine detail cannot alias and an exact copy scores 1.

Images are scanned as flat arrays, in chunks that stay in the cache. Windows that wrap round a row's end are
computed like any other and then ignored. Sketches go through in pairs, which share each load from memory.
"""

from typing import NamedTuple

import numpy as np

from streamattn.jit import kernel
from streamattn.saim.pixels import Floats, Integers, Pair
from streamattn.saim.sketch import Layout
from streamattn.saim.tiles import TILE, weigher

_CHUNK = 20 * TILE
_weigh_one, _weigh_pair = weigher(1), weigher(2)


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
    offsets = (rows + np.arange(grid[1]) * (block[1] // across)).ravel()
    sketches, blocks = wanted.weights.shape
    weights = np.zeros((sketches + 1, len(offsets)), np.float32)
    places, scores = np.full((sketches, count, 2), -1), np.empty((sketches, count), np.float32)
    for one in range(sketches):
        scores[one] = wanted.least[one]
        for k in range(blocks):
            weights[one, k] = wanted.weights[one, k]
    apart = (max(2, block[0]), max(2, block[1]))
    sums = np.empty((2, _CHUNK), np.float32)
    for start in range(0, len(scale) - (grid[0] * block[0] // down - 1) * width, _CHUNK):
        for one in range(sketches):
            if one % 2 == 0:
                source, pair = means[start:], weights[one : one + 2]
                for x in range(0, _CHUNK, TILE):
                    _weigh_pair(source, offsets, pair, sums, x)
            chunk, bar = sums[one % 2], scores[one, -1]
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


@kernel(nogil=True, fastmath=True)
def _average(values: Floats, length: int, count: int, gap: int) -> None:
    """Replace each of the first `length` values by the mean of `count` values, `gap` apart, from there on."""
    if count > 1:
        offsets, weights = np.arange(count) * gap, np.full((1, count), 1 / count, np.float32)
        sums = values.reshape(1, -1)
        for start in range(0, length, TILE):
            _weigh_one(values, offsets, weights, sums, start)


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
