"""Alerts, history and named patterns on frame streams."""

import numpy as np
import pytest

from streamattn import TPA, limits, stimuli
from streamattn.detect.frames import FrameDetector
from tests.tpa.test_kernels import eventful, random_frames


def play(detector, frames):
    return detector.run(frames, range(len(frames)))


def findings(verdicts):
    return [(at, found.state) for at, verdict in enumerate(verdicts) for found in verdict.alerts]


def in_random_order(rng, sequences, plays):
    return [frame for chosen in rng.integers(len(sequences), size=plays) for frame in sequences[chosen]]


def with_moved_bits(rng, frames, share):
    return [
        sorted({int(rng.integers(256)) if rng.random() < share else bit for bit in frame}) for frame in frames
    ]


NORMAL = {
    "loop": lambda rng: random_frames(rng, 20, 256, 6) * 300,
    "jittery loop": lambda rng: with_moved_bits(rng, random_frames(rng, 20, 256, 12) * 300, 0.05),
    "random order": lambda rng: in_random_order(
        rng, [random_frames(rng, 20, 256, 6) for _ in range(10)], 300
    ),
    "bursts": lambda rng: stimuli.bursts(8_000, int(rng.integers(100))).frames,
    "noise": lambda rng: random_frames(rng, 4_000, 256, 6),
}


@pytest.mark.parametrize("kind", NORMAL)
def test_normal_streams_are_quiet_and_a_novel_pattern_is_one_incident(kind):
    rng, detector = np.random.default_rng(11), FrameDetector(256)
    frames = NORMAL[kind](rng)
    verdicts = play(detector, frames[:-200])
    assert findings(verdicts) == []
    assert np.mean([verdict.score for verdict in verdicts]) < 0.02

    verdicts = play(detector, random_frames(rng, 20, 256, 8) + frames[-200:])
    if kind == "noise":
        assert findings(verdicts) == []
    else:
        (opened, _), (resolved, _) = findings(verdicts)
        assert opened < 20 < resolved
        assert verdicts[opened].score >= 0.5
        assert (
            verdicts[resolved].alerts[0].step == verdicts[opened].alerts[0].step == len(frames) - 200 + opened
        )


@pytest.mark.parametrize("fault", [list(range(12)), [*range(12), *range(50, 56)], []])
def test_a_missing_or_misplaced_object_alerts_every_time(fault):
    detector, scene = FrameDetector(256), list(range(18))
    play(detector, [scene] * 100)
    for _ in range(2):
        assert [state for _, state in findings(play(detector, [fault] + [scene] * 150))] == [
            "open",
            "resolved",
        ]


def test_an_earlier_novel_pattern_does_not_hide_later_ones():
    rng, detector = np.random.default_rng(0), FrameDetector(256)
    loop = random_frames(rng, 10, 256, 6)
    play(detector, loop * 200)
    for _ in range(6):
        assert len(findings(play(detector, random_frames(rng, 5, 256, 6) + loop * 20))) == 2


def test_lasting_noise_becomes_normal_unless_learning_is_off():
    rng, detector = np.random.default_rng(0), FrameDetector(256)
    play(detector, random_frames(rng, 10, 256, 6) * 50)
    frozen, noise = FrameDetector.from_bytes(detector.to_bytes()), random_frames(rng, 2_000, 256, 6)
    frozen.learning = False
    assert findings(play(detector, noise)) == [(0, "open"), (255, "resolved")]
    assert findings(play(frozen, noise)) == [(0, "open")]


@pytest.mark.parametrize(
    ("sensitivity", "moved", "alerts"),
    [("high", 2, True), (None, 2, False), (None, 4, True), ("low", 4, False)],
)
def test_sensitivity(sensitivity, moved, alerts):
    detector, scene = FrameDetector(256), list(range(40))
    detector.configure(sensitivity=sensitivity, direction="up", low=3)
    play(detector, [scene] * 200)
    assert bool(findings(play(detector, [scene[moved:] + list(range(100, 100 + moved))]))) == alerts
    with pytest.raises(ValueError, match="low, normal or high"):
        detector.configure(sensitivity="max")


def test_warm_up_is_shown():
    detector = FrameDetector(256)
    play(detector, [[1, 2, 3]] * 32)
    assert detector.warmup == 0.5
    play(detector, [[1, 2, 3]] * 100)
    assert detector.warmup == 1


@pytest.mark.parametrize(("bits", "warns"), [(0, False), (4, False), (7, True), (128, True)])
def test_dense_frames_are_reported(bits, warns):
    detector = FrameDetector(128)
    play(detector, [list(range(bits))] * 5)
    assert ("warning" in detector.status()) == warns


def test_each_occurrence_of_an_attended_pattern_is_one_notice():
    rng, detector = np.random.default_rng(0), FrameDetector(256)
    wanted, other = random_frames(rng, 8, 256, 6), random_frames(rng, 8, 256, 6)
    play(detector, wanted + other)
    assert detector.teach("wanted", last=8, skip=8) == 1
    detector.teach("other", last=8)
    assert not any(verdict.attended for verdict in play(detector, wanted))

    detector.attend("wanted")
    verdicts = play(detector, wanted * 3 + other + wanted[:3] + other + wanted)
    assert findings(verdicts) == [(4, "notice"), (12, "notice"), (20, "notice"), (47, "notice")]
    assert not any(verdict.attended for verdict in verdicts[24:32])
    detector.release("wanted")
    assert not any(verdict.attended for verdict in play(detector, wanted))
    detector.forget("wanted")
    with pytest.raises(ValueError, match="Teach it first"):
        detector.attend("wanted")


def test_every_name_has_a_code_of_its_own():
    rng, detector = np.random.default_rng(0), FrameDetector(2048)
    patterns = [random_frames(rng, 3, 2048, 10) for _ in range(limits.CODES)]
    for name, pattern in enumerate(patterns):
        play(detector, pattern)
        detector.teach(str(name), 3)
        detector.attend(str(name))
    assert play(detector, patterns[-1])[-1].alerts[-1].summary == "the attended pattern '63' is occurring"
    detector.release("5")
    assert [name for name, pattern in enumerate(patterns) if not play(detector, pattern)[-1].attended] == [5]


def test_teach_reaches_back_a_limited_way():
    detector = FrameDetector(256)
    detector.run([[1, 2, 3]] * 1_030, range(1_030))
    assert detector.recent_times() == list(range(30, 1_030))
    assert detector.teach("all", limits.HISTORY) == 1
    for last, skip in (1_001, 0), (1, 1_000), (0, 0):
        with pytest.raises(ValueError, match="1,000 frames"):
            detector.teach("more", last, skip)


def test_outputs_equal_the_engines_and_splits_and_reloads_change_nothing():
    frames, tpa = eventful(0, 1_500, 256), TPA(256, seed=7)
    whole, pieces = FrameDetector(256, seed=7), FrameDetector(256, seed=7)
    expected, verdicts = whole.run(frames[:60], range(60)), pieces.run(frames[:60], range(60))
    for detector in whole, pieces:
        detector.teach("first", 5)
        detector.attend("first")
    expected += whole.run(frames[60:], range(60, 1_500))
    for start in range(60, 1_500, 20):
        pieces = FrameDetector.from_bytes(pieces.to_bytes())
        for span in range(start, start + 1), range(start + 1, start + 3), range(start + 3, start + 20):
            verdicts += pieces.run([frames[at] for at in span], span)
    assert verdicts == expected
    assert pieces.to_bytes() == whole.to_bytes()

    runs = [tpa.run(frames[:55]), tpa.run(frames[55:60], [0], teach=True), tpa.run(frames[60:], [0])]
    steps = [step for run in runs for step in zip(run.errors, run.attended, run.surprise, strict=True)]
    assert [(verdict.errors, verdict.attended, verdict.surprise) for verdict in verdicts] == steps
    with pytest.raises(ValueError, match="cut short"):
        FrameDetector.from_bytes(whole.to_bytes()[:-1])


def test_memory_stays_under_its_cap_through_noise_and_teaching():
    rng, detector = np.random.default_rng(0), FrameDetector(2048, max_bytes=2_000_000)
    assert FrameDetector(256).nbytes < 100_000
    play(detector, random_frames(rng, 2_000, 2048, 40))
    for name in range(30):
        detector.teach(str(name % 10), 1_000)
        detector.attend(str(name % 10))
    play(detector, random_frames(rng, 10, 2048, 40))
    assert detector.nbytes < 2_000_000
