"""Where a template might be: a scan of the whole image that costs about the same at any template size.

A template is sketched as a grid of some 8 by 8 block means, and the sketch is correlated with the block means
of the image at every position. Unlike in a pyramid, the blocks slide with the position, so fine detail cannot
alias and an exact copy scores 1. Positions are skipped only as far as the template's own sketch tolerates.

Images are scanned as flat arrays, in chunks of a fixed length that the compiler turns into vector code.
Windows that wrap round a row's end are computed like any other and then ignored.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from streamattn.jit import kernel
from streamattn.saim.pixels import Floats, Integers, unit

Pair = tuple[int, int]  # down, across

_BLOCKS = (1, 2, 3, 4, 6, 8, 12, 16)
_STRIDE_FIDELITY = 0.95  # how well a sketch must match itself from between two scanned positions
_CHUNK = 1024
_TAPS = 8  # summed in one pass over a chunk


class Layout(NamedTuple):
    """Templates with equal layouts share one pooled image."""

    grid: Pair  # blocks in the sketch
    block: Pair  # pixels in a block
    stride: Pair  # pixels between scanned positions; divides `block`


class Sketch(NamedTuple):
    layout: Layout
    weights: Floats  # [block]; zero mean and unit length
    contrast: float  # their length before that, in grey levels


class Pooled(NamedTuple):
    means: Floats  # [position]; of the block that starts there
    scale: Floats  # [position]; 1 / the contrast of the grid that starts there
    width: int  # positions in a row
    offsets: Integers  # [block]; from a grid's position to each of its blocks


def sketch(pixels: Floats) -> Sketch:
    """The coarsest sketch that still stands for the template."""
    height, width = pixels.shape
    block = (_block_for(height), _block_for(width))
    # Pooling divides the variance of noise by a block's area. A fine grating would lose more than that.
    while _block_means(pixels, block).var() * block[0] * block[1] < pixels.var() / 2:
        block = (max(1, block[0] // 2), max(1, block[1] // 2))
    means = _block_means(pixels, block)
    weights = unit(means).ravel()

    def fidelity(stride: Pair) -> float:
        down, across = stride[0] // 2, stride[1] // 2
        padded = np.pad(pixels, ((down, down), (across, across)), "edge")
        moved = (padded[r : r + height, c : c + width] for r, c in product((0, 2 * down), (0, 2 * across)))
        return min(float(unit(_block_means(each, block)).ravel() @ weights) for each in moved)

    stride = block
    while fidelity(stride) < _STRIDE_FIDELITY:
        stride = (_largest_divisor(stride[0]), _largest_divisor(stride[1]))
    layout = Layout((means.shape[0], means.shape[1]), block, stride)
    return Sketch(layout, weights, float(means.std()) * means.size**0.5)


def _block_for(side: int) -> int:
    fewest = 5.5 if side < 24 else 8  # Small templates are scanned at every pixel, so each block costs more.
    return max(block for block in _BLOCKS if block * fewest <= side)


def _largest_divisor(number: int) -> int:
    return max((d for d in range(1, number) if number % d == 0), default=1)


def _block_means(pixels: Floats, block: Pair) -> Floats:
    rows, cols = pixels.shape[0] // block[0], pixels.shape[1] // block[1]
    blocks = pixels[: rows * block[0], : cols * block[1]].reshape(rows, block[0], cols, block[1])
    return np.asarray(blocks.mean(axis=(1, 3)))


def pool(image: Floats, layout: Layout) -> Pooled:
    return Pooled(*_pool(image, *layout))


@kernel(nogil=True, fastmath=True)
def _weigh(source: Floats, start: int, offsets: Integers, weights: Floats, out: Floats) -> None:
    """out[x] = the sum of weights * source[start + x + offsets], over one chunk."""
    out[:_CHUNK] = 0
    whole = len(offsets) - len(offsets) % _TAPS
    for k in range(0, whole, _TAPS):
        a, b = source[start + offsets[k] :], source[start + offsets[k + 1] :]
        c, d = source[start + offsets[k + 2] :], source[start + offsets[k + 3] :]
        e, f = source[start + offsets[k + 4] :], source[start + offsets[k + 5] :]
        g, h = source[start + offsets[k + 6] :], source[start + offsets[k + 7] :]
        wa, wb, wc, wd = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        we, wf, wg, wh = weights[k + 4], weights[k + 5], weights[k + 6], weights[k + 7]
        for x in range(_CHUNK):
            out[x] += (wa * a[x] + wb * b[x] + wc * c[x] + wd * d[x]) + (
                we * e[x] + wf * f[x] + wg * g[x] + wh * h[x]
            )
    for k in range(whole, len(offsets)):
        a, wa = source[start + offsets[k] :], weights[k]
        for x in range(_CHUNK):
            out[x] += wa * a[x]


@kernel(nogil=True, fastmath=True)
def _average(values: Floats, length: int, count: int, gap: int) -> None:
    """Replace each of the first `length` values by the mean of `count` values, `gap` apart, from there on."""
    if count == 1:
        return
    offsets, weights = np.arange(count) * gap, np.full(count, 1 / count, np.float32)
    chunk = np.empty(_CHUNK, np.float32)
    for start in range(0, length, _CHUNK):
        _weigh(values, start, offsets, weights, chunk)
        target = values[start:]
        for x in range(_CHUNK):
            target[x] = chunk[x]


@kernel(nogil=True, fastmath=True)
def _shrink(image: Floats, stride: Pair, cells: Floats) -> None:
    """The mean of each stride's cell, less mid-grey so that squares stay precise. The last pixels repeat."""
    height, width = image.shape
    down, across = stride
    line = np.empty(cells.shape[1] * across, np.float32)
    share = np.float32(1 / (down * across))
    for row in range(len(cells)):
        line[:] = -128 * down * share
        for source_row in range(row * down, (row + 1) * down):
            source = image[min(source_row, height - 1)]
            for x in range(width):
                line[x] += share * source[x]
        line[width:] = line[width - 1]
        target = cells[row]
        if across == 1:
            for x in range(width):
                target[x] = line[x]
        else:
            for phase in range(across):
                source = line[phase:]
                for x in range(len(target)):
                    target[x] += source[np.uint64(x * across)]


@kernel(nogil=True, fastmath=True, error_model="numpy")
def _pool(image: Floats, grid: Pair, block: Pair, stride: Pair) -> tuple[Floats, Floats, int, Integers]:
    height, width = -(-image.shape[0] // stride[0]), -(-image.shape[1] // stride[1])
    down, across = block[0] // stride[0], block[1] // stride[1]
    length = height * width
    planes = np.zeros((3, length + grid[0] * down * width + grid[1] * across + _CHUNK), np.float32)
    means, level, scale = planes[0], planes[1], planes[2]
    _shrink(image, stride, means[:length].reshape(height, width))
    _average(means, length, down, width)
    _average(means, length, across, 1)
    for x in range(length):
        level[x], scale[x] = means[x], means[x] * means[x]
    for plane in (level, scale):
        _average(plane, length, grid[0], down * width)
        _average(plane, length, grid[1], across)
    blocks = np.float32(grid[0] * grid[1])
    for x in range(length):
        scale[x] = np.float32(1) / np.sqrt(max(blocks * (scale[x] - level[x] * level[x]), np.float32(1e-3)))
    offsets = np.arange(grid[0]).reshape(-1, 1) * down * width + np.arange(grid[1]) * across
    return means, scale, width, offsets.ravel()


@kernel(nogil=True, fastmath=True)
def peaks(pooled: Pooled, sketch: Sketch, last: Pair, count: int, least: float, faintest: float) -> Integers:
    """The `count` best separate places, best first, as [place, (row, column)], none beyond `last`.

    A place must correlate by more than `least`. One with under `faintest` of the sketch's contrast is marked
    down.
    """
    (down, across), block = sketch.layout.stride, sketch.layout.block
    last_row, last_col = (last[0] + down // 2) // down, (last[1] + across // 2) // across
    apart = (max(2, block[0]), max(2, block[1]))
    places, scores = np.full((count, 2), -1_000), np.full(count, least, np.float32)
    bar, most = np.float32(least), np.float32(1 / (faintest * sketch.contrast))
    chunk = np.empty(_CHUNK, np.float32)
    for start in range(0, last_row * pooled.width + last_col + 1, _CHUNK):
        _weigh(pooled.means, start, pooled.offsets, sketch.weights, chunk)
        scale, passing = pooled.scale[start:], 0
        for x in range(_CHUNK):
            chunk[x] *= min(scale[x], most)
            passing += chunk[x] > bar
        for x in range(_CHUNK if passing else 0):
            if chunk[x] > bar:
                row, col = divmod(start + x, pooled.width)
                if row <= last_row and col <= last_col:
                    place = (min(row * down, last[0]), min(col * across, last[1]))
                    bar = _offer(places, scores, place, chunk[x], apart)
    return places[scores > np.float32(least)]


@kernel(nogil=True, inline="always")
def _offer(places: Integers, scores: Floats, place: Pair, score: np.float32, apart: Pair) -> np.float32:
    """Rank a place instead of a weaker neighbour, or else of the last. Returns the score to beat."""
    slot = 0
    while slot < len(scores) - 1 and (
        abs(places[slot, 0] - place[0]) > apart[0] or abs(places[slot, 1] - place[1]) > apart[1]
    ):
        slot += 1
    if score > scores[slot]:
        while slot > 0 and scores[slot - 1] < score:
            scores[slot] = scores[slot - 1]
            places[slot, 0], places[slot, 1] = places[slot - 1, 0], places[slot - 1, 1]
            slot -= 1
        scores[slot] = score
        places[slot, 0], places[slot, 1] = place
    return np.float32(scores[-1])


@kernel(nogil=True, fastmath=True)
def correlation(image: Floats, shape: Floats, row: int, col: int) -> float:
    """The normalised correlation of a template, given with zero mean and unit length, with one patch."""
    height, width = shape.shape
    origin = image[row + height // 2, col + width // 2]  # Subtracted to keep single precision enough.
    dot = total = squares = np.float32(0)
    for r in range(height):
        line, weights = image[row + r, col:], shape[r]
        for x in range(width):
            value = line[x] - origin
            dot += value * weights[x]
            total += value
            squares += value * value
    return min(1.0, float(dot) / math.sqrt(max(float(squares - total * total / shape.size), 1e-3)))


@kernel(nogil=True)
def climb(image: Floats, shape: Floats, row: int, col: int) -> tuple[int, int, float]:
    """Walk uphill, at full resolution, to the nearest peak of the correlation."""
    last_row, last_col = image.shape[0] - shape.shape[0], image.shape[1] - shape.shape[1]
    best = correlation(image, shape, row, col)
    before = (-9, -9)
    for _ in range(max(shape.shape) // 4 + 1):
        here = (row, col)
        for r in range(max(0, here[0] - 1), min(last_row, here[0] + 1) + 1):
            for c in range(max(0, here[1] - 1), min(last_col, here[1] + 1) + 1):
                if (r, c) != here and max(abs(r - before[0]), abs(c - before[1])) > 1:
                    score = correlation(image, shape, r, c)
                    if score > best:
                        row, col, best = r, c, score
        if (row, col) == here:
            break
        before = here
    return row, col, best
