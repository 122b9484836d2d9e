"""Each kernel against a plain reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from streamattn.saim import Template
from streamattn.saim.competition import settle
from streamattn.saim.presence import (
    _prediction_error,
    _worst_block,
    climb,
    correlation,
    noise_ceiling,
    presence,
)
from streamattn.saim.search import Wanted, scan
from streamattn.saim.sketch import Layout


def noise(shape, seed=0):
    return np.random.default_rng(seed).uniform(0, 255, shape).astype(np.float32)


def pearson(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]


def standardised(rows):
    centred = rows - rows.mean(axis=-1, keepdims=True)
    return (centred / np.linalg.norm(centred, axis=-1, keepdims=True)).astype(np.float32)


axis = st.tuples(st.integers(3, 9), st.sampled_from([(1, 1), (2, 1), (3, 3), (4, 2), (6, 3), (12, 1)]))


@settings(max_examples=40)
@given(axis, axis, st.tuples(st.integers(0, 45), st.integers(0, 45)), st.integers(1, 3))
def test_scan_gives_the_correlations_of_block_means_and_finds_the_best(down, across, room, sketches):
    grid, (block, stride) = (down[0], across[0]), zip(down[1], across[1], strict=True)
    last = np.array(room) // stride * stride
    image = noise(np.multiply(grid, block) + last)
    weights = standardised(noise((sketches, grid[0] * grid[1]), seed=1))
    floors = np.full(sketches, -1, np.float32), np.full(sketches, 1e-3, np.float32)
    places, scores = scan(
        image, Layout(grid, block, stride), Wanted(weights, np.tile(last, (sketches, 1)), *floors), 4
    )

    windows = sliding_window_view(image, np.multiply(grid, block))[:: stride[0], :: stride[1]]
    means = windows.reshape(*windows.shape[:2], grid[0], block[0], grid[1], block[1]).mean(axis=(3, 5))
    plain = standardised(means.reshape(*windows.shape[:2], -1)) @ weights.T
    for one in range(sketches):
        assert scores[one, 0] == pytest.approx(plain[..., one].max(), abs=1e-3)
        assert (np.diff(scores[one]) <= 0).all()
        for (row, col), score in zip(places[one], scores[one], strict=True):
            if row >= 0:
                assert score == pytest.approx(plain[row // stride[0], col // stride[1], one], abs=1e-3)


@pytest.mark.parametrize("shape", [(7, 7), (9, 70), (128, 128)])
def test_correlation_is_pearsons(shape):
    image, template = noise((140, 140)), noise(shape, seed=1)
    template += image[5:, 11:][: shape[0], : shape[1]]
    expected = pearson(template, image[5:, 11:][: shape[0], : shape[1]])
    assert correlation(image, Template(template / 2).model.basis[0], 5, 11) == pytest.approx(
        expected, abs=1e-4
    )


def test_climb_reaches_the_peak_of_a_smooth_hill():
    rows, cols = np.mgrid[:80, :80]
    image = (255 * np.exp(-((rows - 40) ** 2 + (cols - 35) ** 2) / 200)).astype(np.float32)
    shape = Template(image[20:60, 15:55]).model.basis[0]
    place, score = climb(image, shape, (26, 8), correlation(image, shape, 26, 8), 8)
    assert (place, score) == ((20, 15), pytest.approx(1, abs=1e-4))


def test_prediction_error_is_the_least_squares_residual():
    image, template = noise((30, 30)), noise((9, 12), seed=1)
    predictors = np.array([np.ones_like(template), template, *np.gradient(template)], float).reshape(4, -1).T
    patch = image[3:12, 4:16].ravel()
    residual = patch - predictors @ np.linalg.lstsq(predictors, patch)[0]
    error, _ = _prediction_error(image, Template(template).model, 3, 4)
    assert error == pytest.approx(np.pad(residual.reshape(9, 12), ((0, 1), (0, 0))), abs=1e-2)


@pytest.mark.parametrize(("block", "step"), [(1, 1), (2, 1), (8, 4)])
def test_worst_block_is_the_largest_mean_of_half_overlapping_blocks(block, step):
    error = noise((24, 32)) - 140
    means = sliding_window_view(error, (block, block))[::step, ::step].mean(axis=(2, 3))
    assert _worst_block(error, block) == pytest.approx(np.abs(means).max(), rel=1e-4)


@pytest.mark.parametrize("deviation", [0, 3, 10])
def test_presence_is_the_correlation_with_noise_discounted(deviation):
    rng, template = np.random.default_rng(0), np.kron(noise((4, 4)), np.ones((8, 8)))
    image = (template + rng.normal(0, deviation, template.shape)).astype(np.float32)
    model = Template(template).model
    error, signal = _prediction_error(image, model, 0, 0)
    coarse = 4 * (error.reshape(16, 2, 16, 2).mean(axis=(1, 3)) ** 2).sum()
    misfit = coarse - ((error**2).sum() - coarse) / 6
    assert presence(image, 120.0, model, 0, 0) == pytest.approx(signal / np.sqrt(signal**2 + misfit))


def test_noise_ceiling_follows_heavy_noise():
    image = np.random.default_rng(0).normal(128, 30, (200, 200)).astype(np.float32)
    assert 30**2 < noise_ceiling(image) < 40**2


def test_settle_follows_the_networks_equations():
    patches, templates = standardised(noise((2, 5, 256)))
    drive = np.array([0.99, 0.985, 0.98, 0.99, 0.9])
    selection, knowledge, content = settle(patches, templates, drive)

    where = what = 100 * drive - 0.001 * np.arange(5)
    focus = templates.mean(axis=0)
    for step in range(len(selection)):
        y, z = (np.exp(potential) / np.exp(potential).sum() for potential in (where, what))
        assert np.concatenate([selection[step], knowledge[step], content[step]]) == pytest.approx(
            np.concatenate([y, z, focus]), abs=1e-3
        )
        focus = focus + 0.5 * (0.2 * y @ patches + 0.8 * z @ templates - focus)
        where, what = where + 2 * patches @ focus, what + 2 * templates @ focus
    assert len(selection) > 1
