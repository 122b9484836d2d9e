"""The Detector's contract: settings, attention, saving, and any input at all."""

import math

import numpy as np
import pytest
import sensors
from hypothesis import given, settings
from hypothesis import strategies as st

from streamattn import Detector


def stepped(detector, values):
    return [detector.step(value) for value in values]


def steps_of(verdicts, state="open"):
    return [alert.step for verdict in verdicts for alert in verdict.alerts if alert.state == state]


def spiked(*heights):
    """Noise, with a spike every 200 readings from the 1,000th."""
    values = np.random.default_rng(0).normal(size=1_000 + 200 * len(heights))
    values[1_000::200] = heights
    return values.tolist()


@pytest.mark.parametrize(
    "options, alerts",
    [
        ({}, [1_000, 1_200, 1_400]),
        ({"direction": "up"}, [1_000, 1_400]),
        ({"direction": "down"}, [1_200]),
        ({"min_deviation": 20}, [1_400]),
    ],
)
def test_settings_choose_the_alerts(options, alerts):
    assert steps_of(stepped(Detector(**options), spiked(12, -12, 40))) == alerts


def test_higher_sensitivity_alerts_on_smaller_spikes():
    def smallest(sensitivity):
        return next(h for h in range(3, 30) if 1_000 in steps_of(stepped(Detector(sensitivity), spiked(h))))

    assert smallest("high") < smallest("normal") < smallest("low")


def test_a_setting_applies_to_the_next_reading_and_none_restores_it():
    detector = Detector()
    stepped(detector, spiked())
    detector.configure(min_deviation=100)
    assert detector.step(30.0).alerts == ()
    detector.configure(min_deviation=None)
    assert detector.step(60.0).alerts[0].state == "open"


def test_limits_alert_from_the_first_reading_and_for_as_long_as_they_are_passed():
    verdicts = stepped(Detector(low=0, high=8), [9.0] * 1_000 + [8.0] * 300)
    assert verdicts[0].alerts[0].summary == "9 is above the limit of 8"
    assert [step for step, verdict in enumerate(verdicts) if verdict.alerts] == [
        0,
        pytest.approx(1_100, abs=70),
    ]


def test_a_lesser_incident_gives_way_to_a_limit():
    detector = Detector(high=50)
    stepped(detector, spiked() + [0.1] * 20)
    alerts = detector.step(60.0).alerts
    assert [(alert.state, alert.cause) for alert in alerts] == [("resolved", "stuck"), ("open", "range")]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"sensitivity": "max"}, "one of low, normal, high"),
        ({"sensitivty": "low"}, "Did you mean 'sensitivity'"),
        ({"min_deviation": -1}, "0 or more"),
        ({"high": math.nan}, "finite number"),
        ({"high": "9"}, "finite number"),
        ({"direction": "up", "high": -5}, "must be below high"),
    ],
)
def test_a_bad_setting_is_refused_and_changes_nothing(options, message):
    detector = Detector(low=0)
    before = detector.to_bytes()
    with pytest.raises(ValueError, match=message):
        detector.configure(**options)
    assert detector.to_bytes() == before


@pytest.mark.parametrize(
    "good, bad, ts",
    [
        *((21.0, bad, 1.0) for bad in (math.nan, math.inf, None, "on", 10**400, [1.0])),
        *(("on", bad, 1.0) for bad in (1.0, None, "x" * 65)),
        (21.0, 21.0, math.nan),
        ("on", "off", math.inf),
    ],
)
def test_a_bad_reading_is_refused_and_changes_nothing(good, bad, ts):
    detector = Detector()
    detector.step(good)
    before = detector.to_bytes()
    with pytest.raises(ValueError):
        detector.step(bad, ts)
    with pytest.raises(ValueError):
        detector.run([good] * 20 + [bad], [0.0] * 20 + [ts])
    assert detector.to_bytes() == before


def test_any_kind_of_number_is_taken():
    values = [1, True, np.float32(2.5), np.int64(7)] * 5
    assert Detector().run(values, range(20)) == stepped(Detector(), map(float, values))
    assert Detector().run(np.arange(20.0), np.arange(20)) == stepped(Detector(), range(20))
    assert Detector().run([], []) == []


def test_kind_overrides_the_guess():
    as_number, as_counter = Detector(kind="number"), Detector(kind="counter")
    stepped(as_number, range(100))
    stepped(as_counter, [5.0, 3.0] * 50)
    assert (as_number.status()["kind"], as_counter.status()["kind"]) == ("number", "counter")
    with pytest.raises(ValueError, match="holds numbers"):
        Detector(kind="counter").step("on")


def test_a_frozen_detector_accepts_no_new_level():
    detector = Detector()
    stepped(detector, spiked())
    detector.learning = False
    verdicts = stepped(detector, [30 + value for value in spiked()])
    assert min(verdict.score for verdict in verdicts) >= 0.5
    assert min(verdict.surprise for verdict in verdicts) == 1


def test_a_frozen_detector_keeps_expecting_its_pulses():
    detector = Detector()
    stepped(detector, [5.0, *[0.0] * 19] * 60)
    detector.learning = False
    assert [verdict.expected for verdict in stepped(detector, [0.0] * 400)[::20]] == [5.0] * 20


def test_endless_words_take_bounded_memory_and_then_order_is_learned():
    detector = Detector()
    stepped(detector, (f"id {number * 7_919 % 1_009}" for number in range(10_000)))
    assert "64 or more different words" in detector.status()["warning"]
    assert detector.nbytes < 500_000
    verdicts = stepped(detector, [*"abcdefg" * 400, *"abd"])
    assert verdicts[-1].alerts[0].state == "open" and verdicts[-1].expected == "c"


def test_the_worst_stream_stays_under_a_megabyte():
    rng, detector = np.random.default_rng(0), Detector()
    detector.run(
        (rng.integers(12, size=20_000) * 1.0).tolist(), np.cumsum(rng.exponential(size=20_000)).tolist()
    )
    for name in map(str, range(64)):
        for _ in range(6):
            detector.teach(name, 1_000)
        detector.attend(name)
    detector.step(1.0)
    assert len(detector.to_bytes()) == pytest.approx(detector.nbytes, rel=0.05)
    assert detector.nbytes < 1_000_000
    with pytest.raises(ValueError, match="at most 64 patterns"):
        detector.teach("one more", 10)


@pytest.mark.parametrize(
    "generate",
    [
        sensors.lossy_cycle,
        sensors.counter,
        sensors.with_defrosts,
        lambda rng: sensors.machine(rng, "words", True),
    ],
)
def test_calls_and_saves_never_change_a_verdict(generate):
    values, ts, _ = generate(np.random.default_rng(1))
    whole, broken, rng = Detector(), Detector(), np.random.default_rng(0)
    for detector in (whole, broken):
        detector.run(values[:500], ts[:500])
        detector.teach("pattern", 30)
        detector.attend("pattern")
    verdicts, done = [], 500
    while done < 4_000:
        end = min(4_000, done + rng.integers(1, 30))
        verdicts += broken.run(values[done:end], ts[done:end])
        broken, done = Detector.from_bytes(broken.to_bytes()), end
    assert verdicts == whole.run(values[500:4_000], ts[500:4_000])
    assert broken.to_bytes() == whole.to_bytes()


def test_damaged_bytes_are_refused():
    detector = Detector()
    stepped(detector, spiked())
    data = detector.to_bytes()
    for damaged in (
        b"",
        data[:-1],
        data[:5_000] + bytes([data[5_000] ^ 1]) + data[5_001:],
        b"Detector 2" + data[10:],
    ):
        with pytest.raises(ValueError):
            Detector.from_bytes(damaged)
    detector._state.levels.known = 65
    with pytest.raises(ValueError, match="damaged"):
        Detector.from_bytes(detector.to_bytes())


finite = st.floats(allow_nan=False, allow_infinity=False)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(st.lists(finite, min_size=1, max_size=7), st.integers(1, 120)), min_size=1, max_size=5
    ),
    st.lists(finite, min_size=1, max_size=3),
    st.sampled_from([None, "counter"]),
)
def test_any_finite_input_gives_sound_verdicts(stretches, times, kind):
    values = [value for stretch, repeats in stretches for value in stretch * repeats]
    detector = Detector(kind=kind)
    detector.run(values, np.resize(times, len(values)).tolist())
    detector.teach("pattern", min(len(values), 100))
    detector.teach("pattern", 1)
    detector.attend("pattern")
    for verdict in detector.run(values, np.resize(times, len(values)).tolist()):
        assert 0 <= verdict.score <= 1 and math.isfinite(verdict.expected)
        assert verdict.errors == sorted(set(verdict.errors) & set(range(detector.size)))
    assert Detector.from_bytes(detector.to_bytes()).to_bytes() == detector.to_bytes()


DEFROST = [*np.linspace(0, 6, 12), 3.0, 1.0]
DOOR = [4.0, 2.0, 1.0, 0.5]


def fridge(seed, level=2.0):
    """Ten defrosts, which end at readings 49, 149 and so on, with a door opened after each."""
    values = np.tile([0.0] * 36 + DEFROST + [0.0] * 30 + DOOR + [0.0] * 16, 10)
    return (level + values + 0.1 * np.random.default_rng(seed).normal(size=1_000)).tolist()


def taught():
    detector = Detector()
    stepped(detector, fridge(0) + fridge(1))
    assert [detector.teach("defrost", 24, skip) for skip in (45, 147, 243)] == [1, 2, 3]
    return detector


@pytest.mark.parametrize("upset, level", [([], 2.0), ([500.0, -300.0] * 500, 2.0), ([], -18.0)])
def test_an_attended_pattern_gives_one_notice_each_time_whatever_the_range_has_done(upset, level):
    detector = taught()
    detector.attend("defrost")
    stepped(detector, upset)
    notices = steps_of(stepped(detector, fridge(2, level)), "notice")
    assert notices == [pytest.approx(2_049 + len(upset) + 100 * turn, abs=3) for turn in range(10)]


def test_attention_lets_a_pattern_through_until_released_and_changes_nothing_else():
    attentive, plain = taught(), taught()
    attentive.attend("defrost")
    verdicts, usual = stepped(attentive, fridge(2)), stepped(plain, fridge(2))
    assert [(v.surprise, v.score) for v in verdicts] == [(v.surprise, v.score) for v in usual]
    through = np.array([len(verdict.attended) == 4 for verdict in verdicts]).reshape(10, 100)
    assert through[:, 41:48].all() and through[:, 55:].mean() < 0.05 and not through[:, :36].any()
    assert all(set(verdict.attended) <= set(verdict.errors) for verdict in verdicts)
    attentive.release("defrost")
    assert stepped(attentive, fridge(3)) == stepped(plain, fridge(3))
    attentive.forget("defrost")
    with pytest.raises(ValueError, match="Teach it first"):
        attentive.attend("defrost")


def test_what_was_taught_while_it_looked_like_a_counter_is_set_aside():
    detector, swell = Detector(), np.linspace(0, 0.1, 40).tolist()
    stepped(detector, swell + [1.0] * 16)
    assert detector.status()["kind"] == "counter"
    for _ in range(3):
        detector.teach("pulse", 16)
        stepped(detector, swell[::-1] + [1.0] * 16)
    detector.attend("pulse")
    assert len(steps_of(stepped(detector, (swell[::-1] + [1.0] * 16) * 5), "notice")) == 5


def test_attention_on_words_ignores_how_long_each_lasts():
    detector = Detector()
    stepped(detector, "iiaabbbcciii")
    detector.teach("wash", 7, skip=3)
    detector.attend("wash")
    assert steps_of(stepped(detector, "aaaaaabciiaacciibbcciabccccii"), "notice") == [19, 35]


def test_teach_reaches_back_a_thousand_readings():
    detector = Detector()
    stepped(detector, spiked(0))
    assert detector.recent_times() == list(range(200, 1_200))
    assert detector.teach("all", 1_000) == 1
    with pytest.raises(ValueError, match="last 1,000 readings"):
        detector.teach("more", 1_000, skip=1)
