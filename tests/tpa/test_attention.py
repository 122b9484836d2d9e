"""What attention promises in the default model."""

import numpy as np
import pytest

from streamattn import TPA
from tests.tpa.test_kernels import random_frames

CODE, OTHER = [4, 8, 15, 16], [4, 8, 15, 42]


@pytest.fixture
def patterns():
    return np.sort(np.random.default_rng(0).permutation(256)[:120].reshape(4, 5, 6)).tolist()


@pytest.fixture
def tpa(patterns):
    tpa = TPA()
    for _ in range(10):
        tpa.run(patterns[0], CODE, teach=True)
        tpa.run(patterns[1], OTHER, teach=True)
        tpa.run(patterns[2])
    return tpa


def test_only_the_attended_pattern_comes_through(tpa, patterns):
    run = tpa.run(patterns[0] + patterns[1] + patterns[2], CODE)
    assert run.errors == run.attended == [[], *patterns[0][1:]] + [[]] * 10
    assert run.surprise.max() == 0


def test_a_union_of_codes_turns_both_on(tpa, patterns):
    run = tpa.run(patterns[0] + patterns[1], CODE + OTHER)
    assert run.attended == [[], *patterns[0][1:], [], *patterns[1][1:]]


def test_the_same_frames_in_another_order_are_not_the_pattern(tpa, patterns):
    assert not any(tpa.run(patterns[0][::-1], CODE).attended)


def test_forget_drops_one_binding(tpa, patterns):
    tpa.forget(CODE)
    assert tpa.run(patterns[0] + patterns[1], CODE + OTHER).attended == [[]] * 6 + patterns[1][1:]


def test_teaching_without_feedback_binds_nothing(patterns):
    tpa = TPA()
    tpa.run(patterns[0], teach=True)
    assert not any(tpa.run(patterns[0], range(256)).attended)


def test_a_single_frame_can_be_taught(patterns):
    tpa = TPA()
    tpa.step(patterns[0][0], CODE, teach=True)
    assert tpa.run(patterns[0][::-1], CODE).attended == [[]] * 4 + [patterns[0][0]]


def test_presentations_may_start_late_or_run_slow(patterns):
    rng, tpa, pattern = np.random.default_rng(1), TPA(), patterns[0]
    for early, held in (0, 1), (7, 1), (3, 2):
        tpa.run(
            random_frames(rng, early, 256, 6) + [frame for frame in pattern for _ in range(held)],
            CODE,
            teach=True,
        )
        tpa.step([])
    assert tpa.run(pattern, CODE).attended[1:] == pattern[1:]


def test_holding_attention_on_changes_neither_model_nor_binding_nor_surprise(tpa, patterns):
    plain = TPA.from_bytes(tpa.to_bytes())
    frames = np.array(patterns)[np.random.default_rng(2).integers(4, size=20_000)].reshape(-1, 6)
    held = tpa.run(frames, CODE)
    assert np.array_equal(held.surprise, plain.run(frames).surprise)
    assert any(held.attended[-100:])
    assert tpa.to_bytes() == plain.to_bytes()


def test_the_number_of_codes_is_limited(patterns):
    tpa = TPA()
    for axon in range(64):
        tpa.run(patterns[0], [axon], teach=True)
    with pytest.raises(ValueError, match="Forget one"):
        tpa.run(patterns[0], [64], teach=True)
    assert tpa.run(patterns[0], [63]).attended[1:] == patterns[0][1:]
