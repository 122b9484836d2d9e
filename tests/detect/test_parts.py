"""Each kernel against a plain reference."""

import json
from collections import Counter

import nab
import numpy as np
import pytest
import sensors

from streamattn import Detector
from streamattn.detect import cycles, envelopes, levels, order, shapes, signals


def state_after(values, **options):
    detector = Detector(**options)
    detector.run(list(values), np.arange(len(values), dtype=float).tolist())
    return detector._state


def test_an_envelope_holds_the_order_statistics_of_its_blocks():
    values = np.round(np.random.default_rng(0).standard_t(3, 200 * envelopes.BLOCK), 1)  # with ties
    sides = state_after(values.tolist()).signal.envelopes[signals.READING].sides
    for side, series in zip(sides, (values, -values), strict=True):
        blocks = series.reshape(-1, envelopes.BLOCK).max(axis=1)
        epochs = np.sort(blocks.reshape(-1, 8).max(axis=1))
        assert side.ranked.tolist() == sorted(blocks[-envelopes.BLOCKS :])
        assert side.highest == series.max()
        assert side.habitual == max(epochs[-envelopes.HABIT], side.ranked[56])


def test_differences_are_the_running_mean_square_at_each_lag():
    values = np.random.default_rng(0).uniform(size=signals.SETTLED + 5_000)  # the history wraps
    difference = state_after(values.tolist()).signal.cycle.difference
    history = values[signals.SETTLED :]
    for lag in (1, 7, 8, 100, 1_001, cycles.MAX_PERIOD):
        mean = 0.0
        for end in range(cycles.BATCH, len(history) + 1, cycles.BATCH):
            if end - cycles.BATCH >= lag:
                newest = np.arange(end - cycles.BATCH, end)
                batch = np.mean((history[newest] - history[newest - lag]) ** 2)
                mean += (batch - mean) * cycles.BATCH / min(end - lag, max(768, 2 * lag))
        assert difference[lag] == pytest.approx(mean, rel=1e-4)


@pytest.mark.parametrize("period", [7, 48, 288, 1_440, 2_016])
def test_the_period_of_any_shape_is_found(period):
    rng = np.random.default_rng(period)
    values = np.resize(rng.normal(size=period), 6_000) + rng.normal(size=6_000) / 10
    assert state_after(values.tolist()).signal.cycle.period in (period, 2 * period)


def test_the_order_memory_counts_what_followed_each_context():
    symbols = np.cumsum(np.random.default_rng(0).integers(1, 3, 600)) % 3
    symbols = [0, 1, 2, *symbols.tolist()[1:]] if symbols[1] != 2 else [0, 1, 2, *symbols.tolist()[2:]]
    times = state_after(list(map(str, symbols))).order.times.reshape(order.DEPTH, levels.SYMBOLS)
    for depth in range(1, order.DEPTH + 1):
        context = symbols[-1 - depth : -1]
        followed = Counter(
            symbols[at] for at in range(depth, len(symbols) - 1) if symbols[at - depth : at] == context
        )
        assert Counter(dict(enumerate(times[depth - 1].tolist()))) == followed


@pytest.mark.parametrize("lag", [0.0, 0.4])
def test_levels_are_the_heights_that_were_held(lag):
    rng, heights = np.random.default_rng(0), np.array([0.0, 1, 2, 5, 9])
    held = np.repeat(rng.choice(heights, 300), rng.integers(12, 30, 300))
    found = state_after((sensors.lagged(held, lag) + rng.normal(size=len(held)) / 10).tolist()).levels.table
    assert sorted(found["height"][found["samples"] > 20]) == pytest.approx(heights, abs=0.1)


def test_a_shape_costs_the_best_of_all_warpings():
    rng = np.random.default_rng(0)
    points, values = rng.normal(size=5), rng.normal(size=9)
    sought = shapes.bind([shapes.Presentation(points.tobytes(), 1, 0.0, 0.0)], words=False)
    shape = sought[0]

    def costs(at, point, offset):
        """Of every way on from here to the last point."""
        mismatch = ((values[at] - offset - points) / shape.unit) ** 2
        if point == len(points) - 1:
            yield mismatch[point]
        for move in range(min(3, len(points) - point) if at + 1 < len(values) else 0):
            passed = ((values[at + 1] - offset - points[point + 1]) / shape.unit) ** 2 if move == 2 else 0
            extra = passed + shape.warp * (move != 1)
            yield from (mismatch[point] + extra + rest for rest in costs(at + 1, point + move, offset))

    def best(start, offset):
        return min(costs(start, 0, offset), default=np.inf)

    before, expected = 0.0, np.inf
    for start, value in enumerate(values):
        expected = min(expected, best(start, 0.0), best(start, before))
        before += (value - before) / 3
    assert shapes.best_cost(sought, values) == pytest.approx(expected)


def test_the_nab_scorer_rewards_early_alerts_and_charges_for_false_ones(tmp_path):
    stamps = [f"2020-01-01 {row // 60:02}:{row % 60:02}:00" for row in range(1_000)]
    (tmp_path / "data").mkdir()
    (tmp_path / "labels").mkdir()
    (tmp_path / "data" / "a.csv").write_text(
        "timestamp,value\n" + "".join(f"{stamp},1\n" for stamp in stamps)
    )
    labels = {"a.csv": [[stamps[400], stamps[499]]], "absent.csv": []}
    (tmp_path / "labels" / "combined_windows.json").write_text(json.dumps(labels))
    files = nab.load(tmp_path)
    scores = [nab.score(files, [rows]) for rows in ([], [149], [400, 450], [450], [150, 400], [400, 999])]
    assert scores == pytest.approx([0, 0, 100, 92.99, 94.5, 94.5], abs=0.01)
