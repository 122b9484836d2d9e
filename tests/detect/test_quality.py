"""A small sample of scripts/bench_detection.py, held to the targets in docs/alerts.md."""

import bench_detection as bench
import numpy as np
import pytest
import sensors


def streams(generate, count, **options):
    return (generate(np.random.default_rng(500 + seed), **options) for seed in range(count))


@pytest.mark.parametrize("generate", sensors.HEALTHY)
def test_healthy_streams_are_quiet(generate):
    allowed = 3 if "walk" in generate.__name__ else 1
    assert bench.false_alerts(bench.ours, streams(generate, 8)) <= allowed


@pytest.mark.parametrize("fault", sensors.CYCLE_FAULTS)
def test_faults_inside_the_range_are_caught_within_a_cycle(fault):
    assert bench.caught(bench.ours, streams(sensors.faulty_cycle, 20, fault=fault)) >= 95


@pytest.mark.parametrize("kind", sensors.MACHINES)
def test_wrong_steps_are_caught_and_right_ones_are_quiet(kind):
    assert bench.caught(bench.ours, streams(sensors.machine, 20, kind=kind, faulty=True)) >= 85
    assert bench.false_alerts(bench.ours, streams(sensors.machine, 3, kind=kind)) <= 3


def test_it_is_tpa_that_catches_wrong_steps():
    assert bench.caught(bench.without_tpa, streams(sensors.machine, 8, kind="levels", faulty=True)) < 20


def test_attention_notices_what_was_taught():
    occurred, noticed, other = np.sum(list(map(bench.attention, streams(sensors.with_defrosts, 20))), axis=0)
    assert noticed >= 0.95 * occurred and other < 0.05 * noticed
