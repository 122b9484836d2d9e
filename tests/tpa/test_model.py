"""What `TPA` promises its users."""

import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamattn import TPA
from streamattn.tpa import layout, prediction
from tests.tpa.test_kernels import eventful, random_frames

both_models = pytest.mark.parametrize("make", [TPA, TPA.paper])


def noise(rng, steps, columns, bits):
    return rng.integers(columns // bits, size=(steps, bits)) + columns // bits * np.arange(bits)


@pytest.mark.parametrize(
    ("columns", "bits"), [(64, 3), (128, 4), (256, 6), (256, 25), (1024, 100), (4096, 3), (4096, 100)]
)
def test_learns_a_loop_and_stays_surprised_by_noise(columns, bits):
    rng, tpa = np.random.default_rng(columns + bits), TPA(columns)
    loop = random_frames(rng, 20, columns, bits)
    tpa.run(loop * 3)
    assert tpa.run(loop * 20).surprise.max() == 0
    assert tpa.run(random_frames(rng, 3_000, columns, bits)).surprise[-1_000:].mean() > 0.97


@pytest.mark.parametrize("length", [1, 2, 3, 7, 40])
@pytest.mark.parametrize("seed", range(3))
def test_a_loop_is_never_surprising_again_and_stops_growing(length, seed):
    rng, tpa = np.random.default_rng(seed), TPA(seed=seed)
    lead_in, loop = random_frames(rng, 5, 256, 6), random_frames(rng, length, 256, 6)
    tpa.run(lead_in + loop * 3)
    assert tpa.run(loop * 100).surprise.max() == 0
    segments = tpa.segments
    assert tpa.run(loop * 200).surprise.max() == 0
    assert tpa.segments == segments


@pytest.mark.parametrize("between", ["nothing", "a gap", "noise"])
@pytest.mark.parametrize("order", ["in turn", "in blocks", "random"])
@pytest.mark.parametrize(("columns", "bits"), [(64, 3), (256, 6), (2048, 40)])
def test_tells_abcy_from_abcd_and_xbcy(between, order, columns, bits):
    caught = 0
    for seed in range(5):
        rng, tpa = np.random.default_rng(seed), TPA(columns, seed)
        a, b, c, d, x, y = np.sort(rng.permutation(columns)[: 6 * bits].reshape(6, bits)).tolist()

        def separator(rng=rng):
            return {"nothing": [], "a gap": [[]], "noise": random_frames(rng, 1, columns, bits)}[between]

        for turn in range(400 if order == "random" else 20):
            first = {"in turn": turn % 2 == 0, "in blocks": turn < 10, "random": rng.random() < 0.5}[order]
            tpa.run(separator() + ([a, b, c, d] if first else [x, b, c, y]))
        tpa.run([*separator(), x, b, c, y, *separator(), a, b, c])
        assert TPA.from_bytes(tpa.to_bytes()).step(d).surprise == 0, seed
        caught += tpa.step(y).surprise == 1
    # Back to back and in random order, a rare context now and then is still being told apart.
    assert caught >= (4 if (order, between) == ("random", "nothing") else 5)


def test_a_one_off_is_forgotten_so_that_it_surprises_again():
    rng, tpa = np.random.default_rng(0), TPA()
    *loop, glitch = random_frames(rng, 5, 256, 6)
    for _ in range(3):
        tpa.run(loop * 30)
        assert tpa.step(glitch).surprise == 1


def test_missing_counts_firm_predictions_that_stay_off():
    tpa, scene = TPA(), list(range(12))
    tpa.run([scene] * 200)
    step = tpa.step(scene[:8])
    assert (step.surprise, step.missing) == (0, 4)


@pytest.mark.parametrize(
    ("columns", "bits", "steps"), [(64, 3, 100_000), (256, 6, 100_000), (256, 24, 20_000)]
)
def test_noise_neither_erases_nor_outgrows_the_cap(columns, bits, steps):
    rng, tpa = np.random.default_rng(1), TPA(columns)
    loop = random_frames(rng, 10, columns, bits)
    tpa.run(loop * 10)
    tpa.run(noise(rng, steps // 2, columns, bits))
    halfway = tpa.nbytes
    tpa.run(noise(rng, steps // 2, columns, bits))
    assert tpa.nbytes == halfway < 2_000_000
    assert tpa.run(loop).surprise[1:].max() == 0


def test_a_full_memory_still_learns():
    rng, tpa = np.random.default_rng(2), TPA(max_bytes=100_000)
    for _ in range(30):
        loop = random_frames(rng, 20, 256, 6)
        assert tpa.run(loop * 8).surprise[-20:].max() == 0
    assert tpa.nbytes <= 100_000


def test_a_new_model_is_small():
    tpa = TPA()
    tpa.run(random_frames(np.random.default_rng(0), 10, 256, 6))
    assert tpa.nbytes < 50_000


@both_models
def test_learning_off_grows_nothing(make):
    tpa, frames = make(), random_frames(np.random.default_rng(0), 5, 256, 6)
    assert tpa.run(frames * 5, learn=False).surprise.min() == 1
    assert tpa.segments == 0


@both_models
def test_steps_batches_and_reloads_give_the_same_outputs_and_bytes(make):
    frames, whole, pieces = eventful(0, 400, 256), make(seed=3), make(seed=3)
    for start, feedback, teach in (
        (0, (), False),
        (100, [1, 2, 3], True),
        (200, (), False),
        (300, [1, 2, 3], False),
    ):
        run = whole.run(frames[start : start + 100], feedback, teach)
        for at in range(100):
            if at % 10 == 5:
                pieces = TPA.from_bytes(pieces.to_bytes())
            step = pieces.step(frames[start + at], feedback, teach)
            assert (step.errors, step.attended) == (run.errors[at], run.attended[at])
            assert (step.surprise, step.missing) == (run.surprise[at], run.missing[at])
    assert any(run.attended)
    assert pieces.to_bytes() == whole.to_bytes()


@both_models
def test_damaged_bytes_are_refused(make):
    tpa = make()
    tpa.run(eventful(0, 200))
    data = tpa.to_bytes()
    for bad in b"", data[:-1], data[:20], b"x" + data[1:], data[:999] + bytes([data[999] ^ 1]) + data[1000:]:
        with pytest.raises(ValueError, match="saved"):
            TPA.from_bytes(bad)


def test_a_checksum_does_not_excuse_a_wrong_shape():
    with pytest.raises(ValueError, match="damaged"):
        TPA.from_bytes(b"TPA 1\n" + zlib.crc32(b"\x90").to_bytes(4) + b"\x90")


def test_a_memory_that_loads_is_safe_to_run():
    memory, errors = (
        layout.grow(layout.new_memory(16, cells=2, max_bytes=5_000), 10**6, 10**6),
        np.empty(16, np.int64),
    )
    rng, frames = np.random.default_rng(0), [np.array(frame, np.int64) for frame in eventful(0, 100, 16, 4)]
    for frame in frames:
        prediction.step(memory, frame, frame[:0], True, errors)
    refused = 0
    for _ in range(2_000):
        damaged = memory.copy()
        damaged[rng.integers(len(memory))] = rng.integers(256)
        try:
            loaded = layout.load_memory(damaged.tobytes())
        except ValueError:
            refused += 1
            continue
        for frame in frames[-20:]:
            prediction.step(loaded, frame, frame[:0], True, errors)
        assert layout.is_sound(loaded)
    assert refused > 200


@given(st.lists(st.lists(st.integers(0, 15), max_size=20), max_size=30))
@settings(max_examples=40)
def test_order_repeats_and_containers_do_not_matter(frames):
    expected = TPA(16).run([sorted(set(frame)) for frame in frames]).errors
    assert TPA(16).run(frames).errors == expected
    assert TPA(16).run(map(iter, frames)).errors == expected
    for container in list, tuple, set, iter, lambda frame: np.array(frame, np.uint8):
        tpa = TPA(16)
        assert [tpa.step(container(frame)).errors for frame in frames] == expected


@both_models
@pytest.mark.parametrize(
    "frame",
    [
        [256],
        [-1],
        [3, 1.5],
        ["3"],
        [[1, 2]],
        [1, [2]],
        7,
        None,
        [2**70],
        np.ones(256, bool),
        [False, True, False],
    ],
)
def test_a_bad_frame_is_refused_and_changes_nothing(make, frame):
    tpa = make()
    before = tpa.to_bytes()
    with pytest.raises(ValueError, match="whole numbers from 0 to 255"):
        tpa.step(frame)
    with pytest.raises(ValueError, match="whole numbers from 0 to 255"):
        tpa.run([[1, 2], frame])
    with pytest.raises(ValueError, match="axons"):
        tpa.step([1], feedback=frame)
    assert tpa.to_bytes() == before


@pytest.mark.parametrize(
    "settings", [{"columns": 0}, {"columns": 10**6}, {"columns": 2.5}, {"max_bytes": 1_000}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        TPA(**settings)
