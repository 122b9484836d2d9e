"""A template's sketch: a grid of some 8 by 8 block means, which stands for it in the scan of an image."""

from itertools import product
from typing import NamedTuple

import numpy as np

from streamattn.saim.pixels import Floats, Pair, unit

_BLOCKS = (1, 2, 3, 4, 6, 8, 12, 16)
# Between two scanned positions a sketch matches less well. It may lose this much of its correlation,
_STRIDE_LOSS = 0.05
_STRIDE_SHARE = 0.1  # and this share of its distinctness, or its surroundings would outscore it.


class Layout(NamedTuple):
    """Sketches with equal layouts share one pooled image."""

    grid: Pair  # blocks in the sketch
    block: Pair  # pixels in a block
    stride: Pair  # pixels between scanned positions; divides `block`


class Sketch(NamedTuple):
    layout: Layout
    weights: Floats  # [block]; zero mean and unit length
    contrast: float  # their length before that, in grey levels
    share: float  # of the template's variance
    distinctness: float  # 1 - its best correlation with itself, moved: near 0 for an edge or a ramp
    slip: float  # the most correlation that it loses for lying between scanned positions, or between pixels


def sketch(pixels: Floats) -> Sketch:
    height, width = pixels.shape
    block = (_block_for(height), _block_for(width))
    # Pooling divides the variance of noise by a block's area. A fine grating would lose more than that.
    while (means := block_means(pixels, block)).var() * block[0] * block[1] < pixels.var() / 2:
        block = (max(1, block[0] // 2), max(1, block[1] // 2))
    weights, distinctness = unit(means).ravel(), _distinctness(means)

    def loss(down: int, across: int) -> float:
        padded = np.pad(pixels, ((down, down), (across, across)), "edge")
        moved = (padded[r : r + height, c : c + width] for r, c in product((0, 2 * down), (0, 2 * across)))
        return 1 - min(float(unit(block_means(each, block)).ravel() @ weights) for each in moved)

    stride, affordable = block, min(_STRIDE_LOSS, _STRIDE_SHARE * distinctness)
    while stride != (1, 1) and loss(stride[0] // 2, stride[1] // 2) > affordable:
        stride = (_largest_divisor(stride[0]), _largest_divisor(stride[1]))
    return Sketch(
        Layout((means.shape[0], means.shape[1]), block, stride),
        weights,
        contrast=float(means.std() * means.size**0.5),
        share=min(1.0, float(means.var() / pixels.var())),
        distinctness=distinctness,
        slip=loss(stride[0] // 2 + 1, stride[1] // 2 + 1),
    )


def block_means(pixels: Floats, block: Pair) -> Floats:
    rows, cols = pixels.shape[0] // block[0], pixels.shape[1] // block[1]
    blocks = pixels[: rows * block[0], : cols * block[1]].reshape(rows, block[0], cols, block[1])
    return np.asarray(blocks.mean(axis=(1, 3)))


def _block_for(side: int) -> int:
    fewest = 5 if side < 24 else 8  # Small templates are scanned at every pixel, so each block costs more.
    return max(block for block in _BLOCKS if block * fewest <= side)


def _largest_divisor(number: int) -> int:
    return max((d for d in range(1, number) if number % d == 0), default=1)


def _distinctness(means: Floats) -> float:
    rows, cols = means.shape
    likeness = max(
        float(np.vdot(unit(view[down:, across:]), unit(view[: rows - down, : cols - across])))
        for view in (means, means[::-1])
        for down, across in [(0, 2), (1, 2), (2, 2), (2, 1), (2, 0)]
    )
    return min(1.0, max(0.0, 1 - likeness))
