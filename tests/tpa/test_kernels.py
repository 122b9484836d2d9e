"""Each kernel against its plain twin in reference.py."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamattn import TPA
from streamattn.tpa import layout, paper, prediction
from tests.tpa import reference


def random_frames(rng, count, columns=64, bits=5):
    return [sorted(rng.choice(columns, bits, replace=False).tolist()) for _ in range(count)]


def eventful(seed, steps, columns=64, bits=5):
    """Sequences that share a stretch, in changing order, with glitches, gaps and a spell of noise."""
    rng = np.random.default_rng(seed)
    shared = random_frames(rng, 2, columns, bits)
    library = [
        random_frames(rng, 2, columns, bits) + shared + random_frames(rng, 1, columns, bits) for _ in range(3)
    ]
    frames = library[0] * 16
    while len(frames) < steps:
        frames += library[rng.integers(3)]
    frames[steps // 2 : steps // 2 + 40] = random_frames(rng, 40, columns, bits)
    for at in rng.integers(steps, size=steps // 12):
        frames[at] = sorted({*frames[at][1:], int(rng.integers(columns))}) if at % 5 else []
    return frames[:steps]


def store_like(memory):
    parts = layout.parts_of(memory)
    return reference.Store(int(parts.bundle_pool["limit"]), int(parts.segment_pool["limit"]))


@pytest.mark.parametrize(
    ("seed", "columns", "bits", "max_bytes", "recycles"),
    [
        (0, 64, 5, 1 << 20, False),
        (1, 64, 3, 20_000, True),
        (2, 64, 6, 12_000, True),
        (3, 256, 24, 60_000, True),
    ],
)
def test_prediction_agrees_with_the_reference(seed, columns, bits, max_bytes, recycles):
    memory = layout.new_memory(columns, seed=seed, context=4, max_bytes=max_bytes)
    twin = reference.Memory(seed, store_like(memory))
    errors, hits = np.empty((2, columns), np.int64)
    for at, frame in enumerate(eventful(seed, 500 if bits < 20 else 200, columns, bits)):
        context, learn = [at % 4] * (at % 200 > 160), at % 50 < 45
        prediction.predict(memory, np.array(context, np.int64), hits)
        assert {column: hits[column] for column in np.flatnonzero(hits >= 0)} == twin.predict(context)

        memory = layout.grow(memory, len(frame))
        count = prediction.step(memory, np.array(frame, np.int64), np.array(context, np.int64), learn, errors)
        assert (errors[:count].tolist(), layout.missing(memory)) == twin.step(frame, context, learn), at
        assert layout.census(memory)["segments"] == len(twin.store.segments)
        assert layout.is_sound(memory)
    assert memory.nbytes <= max_bytes
    assert bool(twin.store.recycled) == recycles
    assert recycles or twin.merges


def test_step_does_nothing_without_room():
    memory = layout.new_memory(16)
    before, active = memory.copy(), np.array([1, 2, 3])
    assert prediction.step(memory, active, active[:0], True, np.empty(16, np.int64)) == -1
    assert np.array_equal(memory, before)


def test_after_a_restart_only_the_context_predicts():
    memory = layout.grow(layout.new_memory(16, cells=1, context=8, threshold=20), 16)
    hits = np.empty(16, np.int64)
    for active, context in ([1], [0, 1]), ([2], [0, 2]), ([2], [0, 2]):
        layout.restart(memory)
        prediction.step(memory, np.array(active), np.array(context), True, hits)
    layout.restart(memory)
    prediction.predict(memory, np.array([0, 2]), hits)
    assert hits.tolist() == [-1, -1, 1] + [-1] * 13


small_frames = st.lists(
    st.lists(st.integers(0, 11), max_size=7, unique=True).map(sorted), min_size=1, max_size=5
)


@given(st.lists(small_frames, min_size=1, max_size=8), small_frames)
@settings(max_examples=150)
def test_motifs_agree_with_the_reference(presentations, others):
    tpa = TPA(columns=12)
    for frames in presentations:
        tpa.run(frames, feedback=[1], teach=True)
        tpa.step([])
    frames, found = others + presentations[0] + presentations[-1], reference.motifs(presentations)
    expected = [reference.attended(found, *pair) for pair in zip([[], *frames], frames, strict=False)]
    assert tpa.run(frames, feedback=[1]).attended == expected


@pytest.mark.parametrize(
    ("prediction_changes", "attention_changes"),
    [({}, {}), ({"activation": 3, "match": 1, "most_synapses": 6}, {"new_synapses": 2, "decrement": 40})],
)
def test_the_papers_model_agrees_with_the_reference(monkeypatch, prediction_changes, attention_changes):
    rules = paper.PREDICTION._replace(**prediction_changes), paper.ATTENTION._replace(**attention_changes)
    monkeypatch.setattr(paper, "PREDICTION", rules[0])
    monkeypatch.setattr(paper, "ATTENTION", rules[1])
    tpa, twin = TPA.paper(seed=5, columns=64), reference.Paper(5, reference.Store(10**6, 10**6), 64, *rules)
    passed = 0
    for at, frame in enumerate(eventful(5, 400)):
        axons = [[3, 9, 27, 81], [], [9, 10, 11]][at // 5 % 3]
        teach, learn = 50 < at < 300 and at % 20 < 15, at % 50 < 45
        errors, attended, unpredicted = twin.step(frame, axons, teach, learn)
        step = tpa.step(frame, axons, teach, learn)
        assert (step.errors, step.attended) == (errors, attended), at
        assert step.surprise == len(unpredicted) / max(1, len(frame))
        passed += len(attended)
    assert tpa.segments == len(twin.store.segments)
    assert passed > 50
