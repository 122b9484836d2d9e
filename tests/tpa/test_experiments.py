"""The paper's experiments at a small size, on one seed. scripts/reproduce_tpa.py runs them in full."""

import numpy as np
import pytest
import tpa_experiments as experiments
from tpa_experiments import Size
from tpa_figures import draw_activity, draw_bursts

from streamattn import stimuli

SEED = 50


@pytest.fixture(scope="module")
def burst():
    return experiments.burst(SEED, Size(24_000, 1_500))


@pytest.fixture(scope="module")
def feature():
    return experiments.frequent_feature(SEED, Size(60_000, 3_000))


def test_the_papers_burst_experiment(burst, tmp_path):
    tpa, code = experiments.train_paper(burst, SEED)
    errors = experiments.attention_errors(tpa, code, burst)
    assert errors["others, off"] < errors["others, gated"] < 0.06
    assert errors["target, off"] < 0.1
    assert errors["target, gated"] == errors["target, constant"] == 1
    draw_bursts(tpa, code, burst, tmp_path / "bursts.png")
    assert (tmp_path / "bursts.png").read_bytes().startswith(b"\x89PNG")


def test_the_papers_frequent_feature_and_surprise_experiments(feature, tmp_path):
    tpa, code = experiments.train_paper(feature, SEED)
    errors, novel = (
        experiments.attention_errors(tpa, code, feature),
        experiments.novel_show(SEED, experiments.QUICK),
    )
    assert max(errors["others, off"], errors["others, gated"], errors["target, off"]) < 0.03
    assert errors["target, gated"] > 0.95
    errors = experiments.surprise_errors(tpa, novel)
    assert errors["background"] < 0.01
    assert errors["novel"] > 0.9
    assert errors["novel, own columns"] > 0.97
    draw_activity(tpa, code, feature.test, novel, tmp_path / "activity.png")
    assert (tmp_path / "activity.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["burst", "feature"])
def test_the_default_model_needs_few_presentations(name, request):
    stimulus = request.getfixturevalue(name)
    clean = experiments.few_presentations(stimulus, SEED, 3)
    assert clean["attended"] > 0.99
    assert clean["leak"] < 0.03
    assert experiments.few_presentations(stimulus, SEED, 5, dropped=0.1)["attended"] > 0.95


def test_the_default_model_keeps_32_codes_apart():
    figures = experiments.many_codes(experiments.burst(SEED, Size(30_000, 1_000)), SEED)
    assert min(figures["worst attended"], figures["8 attended"]) > 0.99
    assert figures["worst leak"] < 0.03
    assert figures["8 leak"] < 0.06


def test_noise_does_not_slow_relearning():
    before, after = experiments.relearning(SEED, 0), experiments.relearning(SEED, 30_000)
    assert after == before
    assert (before["kept"], before["to learn"]) == (0, 2)
    assert before["to forget"] < 20


def test_bursts_never_pause_and_never_overlap_themselves(burst):
    assert all(burst.test.frames)
    assert all(np.diff(burst.train.starts(sequence)).min() >= 5 for sequence in range(64))
    assert stimuli.burst(0, 0)[0] == [1, 15, 16, 17, 31, 240, 241, 255]


def test_sequence_error_skips_first_frames_and_counts_shared_columns_for_each():
    show = stimuli.Show([[1], [2, 3], [3, 4]], [[[1], [2, 3], [4]], [[3], [3, 4]]], [(0, 0), (1, 1)])
    errors = stimuli.raster([[1], [3], [4]])
    assert show.sequence_error(errors, [0]) == pytest.approx(2 / 3)
    assert show.sequence_error(errors, [1]) == 1 / 2
    assert show.sequence_error(errors, [0, 1], columns=[3]) == 1 / 2
