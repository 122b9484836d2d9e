import math
import random

import pytest

from streamattn.streams.rhythm import Rhythm


def outages(times):
    """The gaps that would be reported."""
    rhythm, reported = Rhythm(), []
    for now in times:
        late = rhythm.last is not None and now - rhythm.last >= rhythm.patience
        if late:
            reported.append(now - rhythm.last)
        rhythm.hear(now, late)
    return reported


def after(gaps):
    times = [0.0]
    for gap in gaps:
        times.append(times[-1] + gap)
    return times


@pytest.mark.parametrize("period", [0.01, 1, 300, 3600])
def test_a_steady_sensor_has_a_rhythm_at_any_rate(period):
    silence = max(4 * period, 11)
    assert outages(after([period] * 200 + [silence])) == [pytest.approx(silence)]


def test_two_lost_messages_are_no_silence():
    assert outages(after([60] * 50 + [180] + [60] * 50)) == []


def test_one_outage_does_not_hide_the_next():
    assert outages(after([300] * 50 + [259_200] + [300] * 50 + [3600])) == [259_200, 3600]


def test_outages_of_different_lengths_are_no_habit():
    lengths = [hours * 3600 for hours in (25, 44, 156, 96, 72)]
    assert outages(after(gap for length in lengths for gap in [*[3600] * 100, length])) == lengths


def test_a_trial_message_long_before_the_rest_is_forgotten():
    assert outages(after([86_400] + [60] * 40 + [600])) == [600]


def test_a_backlog_after_a_short_stop_is_no_echo():
    rhythm = Rhythm()
    for now in after([5] * 20 + [15] + [5] * 20 + [20]):
        rhythm.hear(now)
    assert not rhythm.is_echo(now + 0.001)


def test_a_nightly_pause_is_learned():
    assert len(outages(after(([60] * 720 + [43_200]) * 30))) == 3


def test_a_sensor_that_slows_down_is_learned():
    assert len(outages(after([1] * 100 + [600] * 100))) == 2


def test_a_sensor_that_speeds_up_is_learned():
    assert outages(after([600] * 20 + [10] * 7_000 + [100])) == [100]


@pytest.mark.parametrize("seed", range(5))
def test_random_arrivals_are_quiet(seed):
    rng = random.Random(seed)
    assert len(outages(after(rng.expovariate(1 / 60) for _ in range(10_000)))) <= 1


def test_a_door_may_stay_shut_for_hours():
    rng = random.Random(0)
    gaps = [
        gap for _ in range(1_000) for gap in (rng.uniform(3, 30), rng.lognormvariate(math.log(3600), 1.2))
    ]
    assert len(outages(after(gaps))) <= 2


def test_a_gap_that_nobody_listened_to_teaches_nothing():
    rhythm = Rhythm()
    for now in after([60] * 20 + [86_400]):
        rhythm.hear(now)
    assert rhythm.patience == 210
