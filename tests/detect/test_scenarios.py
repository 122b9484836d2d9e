"""What users of anomaly detectors complain of, each with the behaviour that they expect."""

import math

import numpy as np
import pytest

from streamattn import Detector


def run(values, ts=None, detector=None):
    values = values.tolist() if isinstance(values, np.ndarray) else values
    ts = 300.0 * np.arange(len(values)) if ts is None else np.asarray(ts, float)
    return (detector or Detector()).run(values, ts.tolist())


def events(verdicts):
    return [
        (step, alert.state, alert.cause) for step, verdict in enumerate(verdicts) for alert in verdict.alerts
    ]


def openings(verdicts):
    return [step for step, state, _ in events(verdicts) if state == "open"]


def noise(length, seed=0, size=1.0):
    return size * np.random.default_rng(seed).normal(size=length)


def sine(length, period=48, seed=0, size=0.01):
    return np.sin(2 * np.pi * np.arange(length) / period) + noise(length, seed, size)


@pytest.mark.parametrize("size", [0.0, 0.01])
def test_a_flatline_alerts_once_and_stays_open(size):
    [(step, state, _)] = events(run(np.r_[sine(30 * 48, size=size), np.full(200, 0.2)]))
    assert state == "open" and 30 * 48 <= step < 31 * 48


def test_a_stuck_sensor_resolves_when_it_moves_again():
    values = np.r_[20 + noise(1_000), np.full(300, 20.1), 20 + noise(100, seed=1)]
    verdicts = run(values)
    assert events(verdicts) == [(1_006, "open", "stuck"), (1_331, "resolved", "stuck")]
    assert "20.1 7 times in a row" in verdicts[1_006].alerts[0].summary


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size", [0.0, 0.3])
def test_a_new_level_alerts_once_and_is_accepted(size, seed):
    verdicts = run(np.r_[20 + noise(2_000, seed, 0.3), 35 + noise(5_000, seed + 9, size)])
    opened, resolved = events(verdicts)
    assert (
        opened == (2_000, "open", "range") and resolved[1:] == ("resolved", "range") and resolved[0] < 2_300
    )
    assert verdicts[resolved[0]].alerts[0].step == 2_000
    assert np.mean([verdict.score for verdict in verdicts[2_300:]]) < 0.02
    assert verdicts[-1].expected == pytest.approx(35, abs=0.3)


@pytest.mark.parametrize("size", [0.0, 0.01])
@pytest.mark.parametrize("period", [20 * math.pi, 48, 600])
def test_a_clean_sine_never_alerts_and_scores_near_zero(period, size):
    verdicts = run(sine(20_000, period, size=size))
    assert events(verdicts) == []
    assert np.mean([verdict.score for verdict in verdicts]) < 0.01


@pytest.mark.parametrize(
    "change", [lambda x: x * 0.001, lambda x: x * 1e6, lambda x: x + 101_325, lambda x: x * 1e-100]
)
def test_unit_and_offset_change_nothing(change):
    values = 5 + sine(4_000, size=0.03)
    values[1_500] += 4
    values[2_500:2_530] = values[2_524:2_554]
    plain, changed = run(values), run(change(values))
    assert openings(plain) == [1_500, pytest.approx(2_502, abs=2)]
    assert events(changed) == events(plain)
    assert [verdict.errors for verdict in changed] == [verdict.errors for verdict in plain]


@pytest.mark.parametrize("interval", [0.01, 3_600, 0, -1])
def test_the_rate_of_readings_changes_nothing(interval):
    values = sine(3_000)
    values[2_000:2_020] = values[2_024:2_044]
    assert events(run(values, 1.7e9 + interval * np.arange(3_000))) == events(run(values)) != []


@pytest.mark.parametrize("resumes_at", [0, 7, 24, 33])
def test_resuming_at_another_phase_is_no_fault_and_later_faults_are_seen(resumes_at):
    values = np.r_[sine(2_000), sine(1_000 + resumes_at, seed=1)[resumes_at:]]
    values[2_600:2_630] *= -1
    ts = 300.0 * np.arange(3_000) + 3 * 86_400 * (np.arange(3_000) >= 2_000)
    assert openings(run(values, ts)) == [pytest.approx(2_603, abs=3)]


def test_a_spike_alerts_even_while_the_phase_is_in_doubt():
    values = np.r_[5 + 9 * (np.arange(3_000) % 288 < 30) + noise(3_000, size=0.4), 25]
    assert openings(run(values, np.r_[300.0 * np.arange(3_000), 1e7]))[-1:] == [3_000]


def test_lost_readings_keep_the_phase():
    values, kept = sine(4_000), np.random.default_rng(0).random(4_000) > 0.05
    values[3_000:3_030] *= -1
    [step] = openings(run(values[kept], 60.0 * np.flatnonzero(kept)))
    assert 3_000 <= np.flatnonzero(kept)[step] < 3_010


@pytest.mark.parametrize("rest, pulse", [(2.0, 8.0), ("cooling", "defrost")])
def test_pulses_that_stop_alert_once_at_the_first_one_missed(rest, pulse):
    verdicts = run([pulse, *[rest] * 19] * 200 + [rest] * 500)
    assert openings(verdicts) == [4_000]
    assert verdicts[4_000].expected == pulse


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("every", [200, 400])
def test_a_fault_that_recurs_is_caught_each_time(width, every):
    values = (np.arange(9_000) % 40 < width) + noise(9_000, size=0.03)
    faults = range(2_000, 9_000, every)
    for start in faults:
        values[start : start + width] -= 1
    assert openings(run(values)) == pytest.approx(faults, abs=1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("period", [30, 72])
def test_a_lasting_change_of_period_is_one_incident_and_is_then_learned(period, seed):
    detector = Detector()
    verdicts = run(np.r_[sine(48 * 40, seed=seed), sine(6_000, period, seed + 9)], detector=detector)
    assert [state for _, state, _ in events(verdicts)] == ["open", "resolved"]
    assert detector.status()["period"] % period == 0


@pytest.mark.parametrize("before, early", [(600, False), (25, True), (100, True)])
def test_a_gross_spike_alerts_at_once_even_in_warm_up(before, early):
    detector = Detector()
    verdict = run(np.r_[20 + noise(before), 200], detector=detector)[-1]
    [alert] = verdict.alerts
    assert (alert.state, alert.cause) == ("open", "range") and verdict.score >= 0.5
    assert alert.summary.startswith("200 is above the usual range of 1")
    assert ("warming up" in alert.summary) == early == (detector.warmup < 1)


def test_warm_up_counts_readings():
    detector = Detector()
    assert detector.warmup == 0
    run(noise(64), 3_000.0 * np.arange(64), detector)
    assert detector.warmup == 0.25


def test_a_huge_spike_does_not_hide_a_smaller_one():
    values = noise(3_000)
    values[[1_000, 1_200, 2_000]] = 1e6, 15, -15
    assert openings(run(values)) == [1_000, 1_200, 2_000]


@pytest.mark.parametrize("glitch", [1e308, -1e308, 65_535])
@pytest.mark.parametrize(
    "rows", [[0], [0, 1, 2], [40], [70, 71], [300], [500, 900, 1_300], list(range(700, 740))]
)
def test_no_glitch_blinds_it(rows, glitch):
    values = sine(4_000)
    values[rows] = glitch
    values[3_000:3_030] *= -1
    values[3_500] = 9
    verdicts = run(values)
    assert [step for step in openings(verdicts) if step > 2_000] == [pytest.approx(3_002, abs=2), 3_500]


@pytest.mark.parametrize("stamp", [0.0, 4.07e9, -1e308, 1e308])
def test_one_bad_time_blocks_nothing(stamp):
    values, ts = sine(3_000), 1.7e9 + 300.0 * np.arange(3_000)
    ts[[1, 1_500]] = stamp
    values[2_000:2_030] *= -1
    assert openings(run(values, ts)) == [pytest.approx(2_002, abs=2)]


def meter(length, seed=0):
    return np.round(812.4 + np.cumsum(np.random.default_rng(seed).uniform(0.03, 0.07, length)), 3)


@pytest.mark.parametrize("at", [2, 1_500])
def test_a_counter_is_learned_as_a_rate_through_reboots_wobbles_and_resets(at):
    values, detector = meter(4_000), Detector()
    values[at], values[at + 2] = 0, values[at + 1] - 0.001
    values[1_800:1_803] = 0
    for midnight in range(2_016, 4_000, 288):
        values[midnight:] -= values[midnight]
    values[3_500:] += 1  # twenty readings' worth at once
    values[3_744:] -= 1
    verdicts = run(values, detector=detector)
    assert detector.status()["kind"] == "counter"
    assert events(verdicts) == [(3_500, "open", "range"), (3_532, "resolved", "range")]
    assert verdicts[3_500].alerts[0].summary.startswith("a rise of 1.0")
    assert verdicts[3_000].expected == pytest.approx(values[3_000], abs=0.03)


def test_a_counter_that_went_on_through_a_gap_has_not_spiked():
    kept = np.r_[0:1_500, 2_400:3_000]
    assert events(run(meter(3_000)[kept], 300.0 * kept)) == []


def test_a_counter_that_stops_alerts():
    values = meter(1_500)
    values[1_400:] = values[1_400]
    assert openings(run(values)) == [pytest.approx(1_404, abs=3)]


@pytest.mark.parametrize(
    "values",
    [
        sine(2_000, 600, size=0),
        np.arange(2_000) % 100,
        20 + np.arange(2_000) % 100,
        5.0 * (noise(2_000) > 1.5),
    ],
    ids=["slow sine", "sawtooth", "raised sawtooth", "spikes"],
)
def test_what_only_rises_for_a_while_is_no_counter(values):
    detector = Detector()
    run(values, detector=detector)
    assert detector.status()["kind"] == "number"


PROGRAMS = [["fill", "heat", "wash", "drain", "spin"], ["fill", "rinse", "wash", "drain", "dry"]]
HEIGHTS = {"idle": 0, "fill": 3, "heat": 9, "rinse": 5, "wash": 7, "drain": 2, "spin": 12, "dry": 10}


@pytest.mark.parametrize("as_levels", [False, True])
@pytest.mark.parametrize(
    "wrong, due",
    [
        (["fill", "wash", "drain", "spin"], None),
        (["fill", "heat", "drain", "wash", "spin"], "wash"),
        (["fill", "heat", "wash", "drain", "dry"], "spin"),  # each pair of steps is normal
    ],
    ids=["skipped", "swapped", "borrowed"],
)
def test_a_wrong_step_is_one_incident_before_the_program_ends(wrong, due, as_levels):
    rng = np.random.default_rng(0)

    def perform(program):
        return ["idle"] * rng.integers(5, 60) + [step for step in program for _ in range(rng.integers(4, 40))]

    def work(runs):
        return [step for _ in range(runs) for step in perform(PROGRAMS[rng.integers(2)])]

    before, faulty = work(40), perform(wrong)
    values = before + faulty + work(10)
    if as_levels:
        values, due = (
            np.array([HEIGHTS[step] for step in values]) + noise(len(values), size=0.1),
            HEIGHTS.get(due),
        )
    verdicts = run(values)
    [step] = [step for step in openings(verdicts) if step > 256]  # the first program is a spike to idle
    assert len(before) <= step < len(before + faulty)
    assert "out of order" in verdicts[step].alerts[0].summary
    assert due is None or verdicts[step].expected == pytest.approx(due, abs=0.1)


@pytest.mark.parametrize("words", [2, 3, 5, 12])
def test_words_in_no_order_are_quiet(words):
    rng = np.random.default_rng(words)
    values = np.repeat(rng.integers(words, size=3_000), rng.integers(1, 6, 3_000))
    assert openings(run([f"state {value}" for value in values])) == []


def test_a_word_never_seen_alerts():
    verdicts = run(["ok"] * 500 + ["overheated"])
    assert verdicts[-1].alerts[0].summary == "the state 'overheated' has never been seen before"


def test_surprise_falls_as_a_cycle_repeats_and_returns_when_it_breaks():
    values = sine(3_000, size=0.03)
    values[2_990:] *= -1
    surprise = np.array([verdict.surprise for verdict in run(values)])
    assert surprise[:48].mean() > 0.3 and surprise[2_000:2_990].mean() < 0.05 and surprise[2_990] > 0.5


def solar(days, day=1_440):
    sun = np.sin(2 * np.pi * np.arange(days * day) / day)
    return np.round(np.maximum(0, 4_000 * sun * (1 + noise(days * day, size=0.02))))


@pytest.mark.parametrize("as_total", [False, True])
def test_only_the_first_night_looks_stuck(as_total):
    values = np.cumsum(solar(6)) if as_total else solar(6)
    assert [step // 1_440 for step, *alert in events(run(values)) if alert == ["open", "stuck"]] == [0]


@pytest.mark.parametrize(("value", "length"), [(20.1, 1_000), (0.0, 200)])
def test_one_outage_does_not_excuse_the_next(value, length):
    healthy, outage = np.clip(20 + noise(2_000, size=10), 0, None), np.full(length, value)
    found = events(run(np.r_[healthy, outage, healthy[::-1], outage]))
    assert len([step for step, state, _ in found if state == "open" and step >= 4_000 + length]) == 1


@pytest.mark.parametrize("slope", [1e-4, -1e-4, 3e-4])
def test_a_cycle_on_a_gentle_trend_is_quiet(slope):
    steps = np.arange(12_000)
    values = steps % 180 / 180 + slope * steps + noise(12_000, size=0.02)
    assert [step for step in openings(run(values)) if step >= 2_000] == []


@pytest.mark.parametrize("seed", range(3))
def test_a_tank_that_passes_its_usual_brim_alerts(seed):
    chance = np.random.default_rng(seed)
    turns = [
        np.r_[np.linspace(90, 20, chance.integers(200, 400)), np.linspace(20, 90, 20)] for _ in range(20)
    ]
    values = np.concatenate([*turns, np.linspace(90, 125, 10)])
    verdicts = run(values + noise(len(values), seed, 0.2))
    assert [alert.cause for verdict in verdicts[-10:] for alert in verdict.alerts] == ["range"]


@pytest.mark.parametrize("period", [46.44, 85.3, 111.58])
def test_a_period_with_a_fraction_stays_watched_as_its_multiples_take_over(period):
    steps = np.arange(5_000)
    values, turn = steps / period % 1 + noise(5_000, size=0.01), round(period)
    for start in range(2_500, 4_800, 300):
        halved = np.r_[values[:start], values[start : start + turn] / 2]
        assert max(verdict.score for verdict in run(halved)[start:]) >= 0.5, start


@pytest.mark.parametrize("rate", [1.65511, 0.70313, 0.032871])
def test_the_rounding_of_a_steady_counter_is_no_fault(rate):
    assert openings(run(np.round(5_000 + rate * np.arange(12_000), 2))) == []


def test_a_counter_that_misses_its_regular_tick_alerts():
    assert openings(run(np.minimum(np.arange(3_000) // 20, 139).astype(float)))[0] in (2_800, 2_801)


def test_a_meter_used_in_bursts_is_quiet_until_it_leaks():
    false_alerts = 0
    for seed in range(5):
        in_use = np.convolve(noise(11_100, seed), np.ones(15), "same") > 4
        rises = in_use * np.random.default_rng(seed).gamma(3, size=11_100)
        rises[11_000:] += 15
        steps = openings(run(np.cumsum(rises)))
        false_alerts += sum(1_000 <= step < 11_000 for step in steps)
        assert 11_000 <= steps[-1] < 11_050
    assert false_alerts <= 5


def test_a_counter_that_wraps_too_seldom_for_a_cycle_stays_a_counter():
    detector = Detector()
    assert openings(run(np.arange(5 * 4_096 + 10.0) % 4_096, detector=detector)) == []
    assert detector.status()["kind"] == "counter"


@pytest.mark.parametrize(
    ("options", "values", "summary"),
    [
        ({"high": 8}, [2.0, 5.0, 8.00001], "8.00001 is above the limit of 8"),
        ({"low": 1.23456}, [2.0, 5.0, 1.0], "1 is below the limit of 1.23456"),
        ({}, [100.0, 4_000.0] * 200 + [54_321.987], "54,322 is above the usual range of 100 to 4,000"),
        ({}, [5.0] * 400 + [6.0], "6 is above the usual 5"),
    ],
)
def test_a_summary_has_the_digits_that_matter(options, values, summary):
    assert run(values, detector=Detector(**options))[-1].alerts[0].summary == summary


@pytest.mark.parametrize("period", [16.97, 23.96, 93.93])
def test_a_sharp_peak_that_slips_by_a_reading_is_learned(period):
    values = np.exp(-(np.arange(12_000) % period) / 3) + noise(12_000, size=0.02)
    assert len(openings(run(values))) <= 1
