"""Whether a template is really at a place.

No threshold on correlation can say so: a dim, noisy copy of a template correlates less than an unrelated edge
in a clean photograph. So the template is asked to predict the patch,

    patch = offset + gain * (template, moved by a fraction of a pixel) + noise

and the prediction error is examined. Noise is white, so the error's finest detail measures it and says how
much error it explains at coarser scales. What it cannot explain is misfit, the mark of another object.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamattn.jit import kernel
from streamattn.saim.pixels import Floats, Integers, Pair, unit
from streamattn.saim.sketch import Sketch, block_means

MIN_GAIN = 0.25
MIN_SIGNAL = 200.0  # The template's energy over the noise's variance. With less, any patch would pass.

# The misfit allowed, as a share of the template's energy, is the sum of three parts:
_LEAST_TOLERANCE = 0.005
_WOBBLE = 0.01  # what the template would lose if its pixels moved by this share of its side,
_PER_PIXEL = 0.04 / 32  # and more for a large and distinct one, which has fewer look-alikes.
_STROKE = 0.2  # A block that is off by this share of the template's range is a mark added or missing.
_STROKE_DEVIATIONS = 2.5
_QUANTISATION = 2.0  # the variance that even a clean picture is allowed
_CAMERA_NOISE = 120.0  # the variance allowed in any image; more only if the whole image shows it
_NOISE_SAMPLES = 32  # on each axis


class Model(NamedTuple):
    """What one template predicts, and how far a patch may depart from that."""

    basis: Floats  # [(template, slope down, slope across), row, col]; orthonormal, and each of zero mean
    contrast: float  # the length of the template less its mean, in grey levels
    tolerance: float
    stroke_block: int  # pixels on a side
    stroke: float  # grey levels
    # A cheap first test: the sketch's misfit may be `sketch_tolerance` + `sketch_noise` * the patch's.
    sketch_tolerance: float
    sketch_noise: float
    stride: int


def calibrate(pixels: Floats, sketch: Sketch) -> Model:
    slopes = np.gradient(pixels)
    basis: list[Floats] = []
    for direction in map(unit, (pixels, *slopes)):
        rest = direction - sum(np.vdot(direction, earlier) * earlier for earlier in basis)
        # A stripe has no slope along itself, and an oblique one has the same slope twice.
        basis.append(unit(rest) if np.linalg.norm(rest) > 0.01 else np.zeros_like(pixels))
    side = math.sqrt(pixels.size)
    steepness = float((slopes[0].var() + slopes[1].var()) / 2 / pixels.var())
    tolerance = _LEAST_TOLERANCE + (_WOBBLE * side) ** 2 * steepness + _PER_PIXEL * side * sketch.distinctness
    stroke_block = 1 << max(0, int(math.log2(min(pixels.shape) / 8)))
    # Hatching has little range in its block means, but a mark on it still has to stand out from its pixels.
    spread = max(np.ptp(block_means(pixels, (stroke_block, stroke_block))), 2 * pixels.std())
    return Model(
        np.stack(basis),
        contrast=float(pixels.std()) * side,
        tolerance=tolerance,
        stroke_block=stroke_block,
        stroke=_STROKE * float(spread),
        sketch_tolerance=tolerance / sketch.share + 2 * sketch.slip,
        sketch_noise=4 / (math.prod(sketch.layout.block) * sketch.share),
        stride=max(sketch.layout.stride),
    )


def noise_ceiling(image: Floats) -> float:
    """The most variance that may be put down to noise in this image, from its median fine detail."""
    down, across = (side // _NOISE_SAMPLES + 1 for side in image.shape)
    detail = np.abs(image[:-1:down, :-1:across] - image[1::down, 1::across]).ravel()
    median = float(np.partition(detail, len(detail) // 2)[len(detail) // 2])
    variance = (median / 0.6745) ** 2 / 2  # 0.6745 is the median of |N(0, 1)|
    return max(_CAMERA_NOISE, 1.25 * variance)


@kernel(nogil=True)
def confirm(
    image: Floats, ceiling: float, model: Model, places: Integers, hints: Floats
) -> tuple[Integers, NDArray[np.float64]]:
    """The corners and scores of the objects at the scan's places. `hints` are the sketch's correlations."""
    corners, scores = np.empty_like(places), np.empty(len(places))
    found = 0
    for rank in range(len(places)):
        row, col = places[rank, 0], places[rank, 1]
        if row < 0:
            break
        score = correlation(image, model.basis[0], row, col)
        if 1 - hints[rank] ** 2 > model.sketch_tolerance + model.sketch_noise * (1 - score**2):
            continue
        (row, col), _ = climb(image, model.basis[0], (row, col), score, model.stride)
        score = presence(image, ceiling, model, row, col)
        if score > 0:
            corners[found, 0], corners[found, 1], scores[found] = row, col, score
            found += 1
    return corners[:found], scores[:found]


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
def climb(image: Floats, shape: Floats, place: Pair, best: float, stride: int) -> tuple[Pair, float]:
    """Walk uphill to the nearest peak of the correlation, in ever shorter steps."""
    last_row, last_col = image.shape[0] - shape.shape[0], image.shape[1] - shape.shape[1]
    step = max(1, stride // 2)
    for _ in range(8 + stride):
        here = place
        for row in range(here[0] - step, here[0] + step + 1, step):
            for col in range(here[1] - step, here[1] + step + 1, step):
                if (row, col) != here and 0 <= row <= last_row and 0 <= col <= last_col:
                    score = correlation(image, shape, row, col)
                    if score > best:
                        place, best = (row, col), score
        if place == here:
            step //= 2
            if step == 0:
                break
    return place, best


@kernel(nogil=True, fastmath=True)
def presence(image: Floats, ceiling: float, model: Model, row: int, col: int) -> float:
    """0 if the object is absent, or else its correlation with the patch, with the noise discounted."""
    error, signal = _prediction_error(image, model, row, col)
    gain = signal / model.contrast
    if gain < MIN_GAIN:
        return 0.0

    # One level of the Haar transform: each 2 by 2 cell gives three fine coefficients and a coarse one.
    fine = coarse = energy = 0.0
    for r in range(len(error) // 2):
        upper, lower = error[2 * r], error[2 * r + 1]
        for c in range(len(upper) // 2):
            top, top_step = upper[2 * c] + upper[2 * c + 1], upper[2 * c] - upper[2 * c + 1]
            low, low_step = lower[2 * c] + lower[2 * c + 1], lower[2 * c] - lower[2 * c + 1]
            fine += abs(top - low) + abs(top_step + low_step) + abs(top_step - low_step)
            coarse += (top + low) ** 2
            energy += (top**2 + top_step**2 + low**2 + low_step**2) / 2
    cells = model.basis[0].size / 4
    # From the mean absolute coefficient, which a few wrong strokes raise less than they would the variance.
    measured = math.pi / 2 * (fine / 2 / (3 * cells)) ** 2
    # JPEG hides up to half of moderate noise from that measure.
    noise = min(ceiling, max(1.2 * measured, min(2 * measured, _CAMERA_NOISE), _QUANTISATION))
    misfit = coarse / 4 - noise * (cells + 2 * math.sqrt(2 * cells))  # two deviations above its mean
    if signal**2 < MIN_SIGNAL * noise or misfit > model.tolerance * signal**2:
        return 0.0

    block = model.stroke_block
    if _worst_block(error, block) > gain * model.stroke + _STROKE_DEVIATIONS * math.sqrt(noise) / block:
        return 0.0

    # By plain correlation, a bright look-alike beats a dim original. So the fine error is forgiven, with half
    # of the coarse error that goes with it; a little always counts, so that only a perfect copy scores 1.
    forgiven = (1 + 1 / 6) * min(energy - coarse / 4, 3 * cells * ceiling)
    return signal / math.sqrt(signal**2 + max(energy - forgiven, energy / 16))


@kernel(nogil=True, fastmath=True)
def _worst_block(error: Floats, block: int) -> float:
    """The largest mean error in a block. Blocks overlap by half, so that no mark is split among four."""
    height, width = error.shape
    step, worst = max(1, block // 2), 0.0
    columns = np.empty(width, np.float32)
    for top in range(0, height - block + step, step):
        columns[:] = 0
        for line in error[top : top + block]:
            for x in range(width):
                columns[x] += line[x]
        for left in range(0, width - block + step, step):
            worst = max(worst, abs(columns[left : left + block].sum()))
    return worst / block**2


@kernel(nogil=True, fastmath=True)
def _prediction_error(image: Floats, model: Model, row: int, col: int) -> tuple[Floats, float]:
    """The least-squares error, padded with zeros to even sides, and the length of the fitted template."""
    _, height, width = model.basis.shape
    origin = image[row + height // 2, col + width // 2]
    total = signal = down = across = np.float32(0)
    for r in range(height):
        line = image[row + r, col:]
        shape, slope_down, slope_across = model.basis[0, r], model.basis[1, r], model.basis[2, r]
        for x in range(width):
            value = line[x] - origin
            total += value
            signal += value * shape[x]
            down += value * slope_down[x]
            across += value * slope_across[x]
    offset = np.float32(origin + total / (height * width))
    error = np.zeros((height + height % 2, width + width % 2), np.float32)
    for r in range(height):
        line, target = image[row + r, col:], error[r]
        shape, slope_down, slope_across = model.basis[0, r], model.basis[1, r], model.basis[2, r]
        for x in range(width):
            target[x] = line[x] - (
                offset + signal * shape[x] + down * slope_down[x] + across * slope_across[x]
            )
    return error, float(signal)
