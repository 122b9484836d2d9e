"""Generated sensor streams, healthy and faulty. Each draws its own shape, unit, offset, noise and clock."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

LENGTH = 11_000


class Stream(NamedTuple):
    values: list[float] | list[str]
    ts: list[float]
    faults: tuple[tuple[int, int], ...] = ()  # the first and last reading at which an alert is in time


def _clock(rng: Generator, length: int) -> np.ndarray:
    interval = rng.choice([0.01, 1.0, 10.0, 60.0, 300.0, 3600.0])
    jitter = rng.choice([0.0, 0.0, 0.01, 0.1])
    return 1.7e9 + interval * (np.arange(length) + rng.uniform(-jitter, jitter, length))


def _in_units(rng: Generator, signal: np.ndarray) -> list[float]:
    return (10 ** rng.uniform(-3, 5) * (signal + rng.choice([0.0, 3.0, -20.0, 1000.0]))).tolist()


def _sensor(rng: Generator, signal: np.ndarray, faults: tuple[tuple[int, int], ...] = ()) -> Stream:
    return Stream(_in_units(rng, signal), _clock(rng, len(signal)).tolist(), faults)


def lagged(signal: np.ndarray, keep: float) -> np.ndarray:
    """What a sensor with a first-order lag reports."""
    return np.convolve(signal - signal[0], (1 - keep) * keep ** np.arange(200))[: len(signal)] + signal[0]


def _shape(rng: Generator, period: float, kind: str | None = None) -> Callable[[np.ndarray], np.ndarray]:
    """A wave from 0 to 1, as a function of the number of cycles gone by."""
    grid = np.arange(3600) / 3600
    match kind or rng.choice(["sine", "square", "saw", "triangle", "pulse", "steps", "harmonics"]):
        case "sine":
            wave = np.sin(2 * np.pi * grid)
        case "square":
            wave = 1.0 * (grid < rng.uniform(0.25, 0.75))
        case "saw":
            wave = grid
        case "triangle":
            wave = np.abs(grid - 0.5)
        case "pulse":
            wave = 1.0 * (grid < max(1.2 / period, rng.uniform(0.01, 0.15)))
        case "steps":
            count = rng.integers(4, 7)
            wave = rng.permutation(count)[(grid * count).astype(int)]
        case _:
            wave = sum(rng.normal() / k * np.sin(2 * np.pi * (k * grid + rng.random())) for k in range(1, 5))
    wave = (wave - wave.min()) / np.ptp(wave)
    return lambda cycles: wave[np.rint(cycles * 3600).astype(int) % 3600]


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def gaussian(rng: Generator) -> Stream:
    noise = rng.normal(size=LENGTH)
    return _sensor(rng, [noise, noise, np.round(noise * rng.uniform(0.5, 3))][rng.integers(3)])


def correlated(rng: Generator) -> Stream:
    return _sensor(rng, lagged(rng.normal(size=LENGTH + 200), rng.uniform(0.5, 0.95))[200:])


def _heavy_noise(rng: Generator) -> np.ndarray:
    match rng.integers(5):
        case 0:
            return rng.laplace(size=LENGTH)
        case 1:
            return rng.lognormal(0, rng.uniform(0.5, 1), LENGTH)
        case 2:
            return rng.pareto(rng.uniform(2, 4), LENGTH)
        case _:
            return rng.standard_t(rng.uniform(2, 5), LENGTH)


def heavy_tailed(rng: Generator) -> Stream:
    return _sensor(rng, _heavy_noise(rng))


def cycle(rng: Generator) -> Stream:
    period = _log_uniform(rng, 8, 600)
    period = period if rng.random() < 0.3 else round(period)
    wave = _shape(rng, period)(np.arange(LENGTH) / period + rng.integers(period) / period)
    noise = _heavy_noise(rng) / 2 if rng.random() < 0.2 else rng.normal(size=LENGTH)
    if rng.random() < 0.2:
        noise *= 0.3 + wave
    return _sensor(rng, wave + rng.choice([0.0, 0.01, 0.03, 0.05, 0.1, 0.2]) * noise)


def counter(rng: Generator) -> Stream:
    daily = 1.2 + np.sin(2 * np.pi * np.arange(LENGTH) / 288)
    rises = [
        np.ones(LENGTH),
        rng.poisson(_log_uniform(rng, 0.3, 100), LENGTH),
        rng.gamma(rng.uniform(1, 8), size=LENGTH),
        rng.poisson(20 * daily),
    ][rng.integers(4)]
    total = np.cumsum(rises) + rng.choice([0.0, 80_000.0])
    restarts = [[], range(288, LENGTH, 288), np.sort(rng.integers(100, LENGTH, 3))][rng.integers(3)]
    for row in restarts:
        total[row:] -= total[row]
    return Stream((total * rng.choice([1.0, 0.01])).tolist(), _clock(rng, LENGTH).tolist())


def ramp(rng: Generator) -> Stream:
    line = np.arange(LENGTH) * rng.choice([-1, 1]) * _log_uniform(rng, 1e-3, 3)
    signal = line + rng.choice([0.0, 1.0, 1.0]) * rng.normal(size=LENGTH)
    return _sensor(rng, np.round(signal) if rng.random() < 0.2 else signal)


def constant(rng: Generator) -> Stream:
    return _sensor(rng, np.zeros(LENGTH))


def walk(rng: Generator) -> Stream:
    return _sensor(rng, np.cumsum(rng.normal(size=LENGTH)))


def noisy_walk(rng: Generator) -> Stream:
    signal = np.cumsum(rng.normal(size=LENGTH)) + _log_uniform(rng, 0.3, 30) * rng.normal(size=LENGTH)
    return _sensor(rng, signal)


def lossy_cycle(rng: Generator) -> Stream:
    """Single messages are lost, and the sensor is off for long spells."""
    values, ts, _ = cycle(rng)
    kept = rng.random(LENGTH) > rng.choice([0.002, 0.03])
    for start in rng.integers(1500, LENGTH, 3):
        kept[start : start + rng.integers(10, 900)] = False
    return Stream(np.array(values)[kept].tolist(), np.array(ts)[kept].tolist())


def on_change(rng: Generator) -> Stream:
    """A thermometer that reports a daily swing, and weather, only when its rounded value moves."""
    minutes = np.arange(12 * LENGTH)
    weather = lagged(rng.normal(size=len(minutes)), 0.97) * rng.uniform(0.5, 4)
    tenths = np.round(rng.uniform(10, 40) * np.sin(2 * np.pi * minutes / 1440) + 10 * weather)
    sent = np.flatnonzero(np.diff(tenths))[:LENGTH] + 1
    return Stream((21 + tenths[sent] / 10).tolist(), (1.7e9 + 60.0 * sent).tolist())


HEALTHY = (
    *(gaussian, correlated, heavy_tailed, cycle, counter, ramp, constant),
    *(lossy_cycle, on_change, walk, noisy_walk),
)
CYCLE_FAULTS = ("missed pulse", "extra pulse", "phase jump", "changed period", "swapped steps", "stuck")


def faulty_cycle(rng: Generator, fault: str) -> Stream:
    """One fault that stays inside the normal range, after 1,000 readings and 8 cycles or more."""
    period = round(_log_uniform(rng, 12, 300))
    kinds = {"missed pulse": "pulse", "extra pulse": "pulse", "swapped steps": "steps"}
    shape = _shape(rng, period, kinds.get(fault))
    start = period * (max(8, 1000 // period + 1) + int(rng.integers(8)))
    cycles = np.arange(start + 3 * period) / period
    healthy = shape(cycles)
    wave = healthy.copy()
    one_cycle = wave[start : start + period]
    at = start + int(rng.integers(period))
    match fault:
        case "missed pulse":
            one_cycle[:] = 0
        case "extra pulse":
            one_cycle += np.roll(one_cycle, round(period * rng.uniform(0.3, 0.7)))
        case "phase jump":
            wave[at:] = shape(cycles[at:] + rng.uniform(0.15, 0.85))
        case "changed period":
            wave[at:] = shape(cycles[at] + (cycles[at:] - cycles[at]) / rng.choice([0.6, 0.8, 1.25, 1.5]))
        case "swapped steps":
            steps = np.split(one_cycle.copy(), np.flatnonzero(np.diff(one_cycle)) + 1)
            first = rng.integers(len(steps) - 1)
            steps[first : first + 2] = steps[first + 1], steps[first]
            one_cycle[:] = np.concatenate(steps)
    signal = wave + rng.choice([0.0, 0.01, 0.02, 0.035, 0.05]) * rng.normal(size=len(wave))
    if fault == "stuck":
        signal[at:] = wave[at:] = signal[at]
    # Between pulses there is nothing to see, so a fault begins where the signal leaves the healthy one.
    begins = at if fault == "stuck" else int(np.argmax(wave != healthy))
    return _sensor(rng, signal, ((begins, begins + period),))


PROGRAM_FAULTS = ("skipped", "swapped", "borrowed")
MACHINES = ("words", "words on change", "levels", "lagged levels", "levels on change")


def _without_repeats(steps: list[int]) -> list[int]:
    return [step for i, step in enumerate(steps) if i == 0 or step != steps[i - 1]]


def _spoil(rng: Generator, programs: list[list[int]], fault: str) -> list[int]:
    """One of the programs with a wrong step, such that it is none of them."""
    while True:
        chosen, other = rng.choice(len(programs), 2, replace=False)
        steps = list(programs[chosen])
        at = rng.integers(len(steps) - 1)
        if fault == "skipped":
            del steps[at]
        elif fault == "swapped":
            steps[at : at + 2] = steps[at + 1], steps[at]
        else:
            steps[rng.integers(len(steps))] = int(rng.choice(programs[other]))
        if _without_repeats(steps) not in programs:
            return steps


def machine(rng: Generator, kind: str, faulty: bool = False) -> Stream:
    """Programs that share their levels, in random order, with idle time (level 0) between.

    If `faulty`, five runs are spoilt, the first after at least 12 runs for each program.
    """
    levels = int(rng.integers(5, 11))
    programs = [
        _without_repeats(rng.integers(1, levels, 40).tolist())[: rng.integers(4, 9)]
        for _ in range(rng.integers(2, 6))
    ]
    shortest = int(rng.integers(3, 12)) + (6 if kind == "lagged levels" else 0)
    longest = round(shortest * rng.uniform(1.5, 3))
    idle = rng.uniform(5, 60)
    taught = max(len(programs) * int(rng.integers(12, 25)), 52 * ("change" in kind))  # past the warm-up
    spoilt = taught + 12 * np.arange(5) if faulty else []
    held: list[int] = []
    faults = []
    run = 0
    while run < spoilt[-1] + 2 if faulty else len(held) < LENGTH or run < 1500 * ("change" in kind):
        held += [0] * (shortest + int(rng.exponential(idle)))
        began = len(held)
        steps = programs[rng.integers(len(programs))]
        if run in spoilt:
            steps = _spoil(rng, programs, rng.choice(PROGRAM_FAULTS))
        for step in steps:
            held += [step] * int(rng.integers(shortest, longest + 1))
        if run in spoilt:
            faults.append((began, len(held) - 1))
        run += 1

    states, ts = np.array(held), _clock(rng, len(held))
    if "change" in kind:
        sent = np.flatnonzero(np.diff(states, prepend=-1))
        states, ts = states[sent], ts[sent]
        faults = [tuple(np.searchsorted(sent, span, side="right") - 1) for span in faults]
    if "words" in kind:
        return Stream([f"step{state}" for state in states], ts.tolist(), tuple(faults))
    heights = np.cumsum(rng.uniform(1, rng.choice([1.0, 3.0]), levels))
    signal = heights[states] - heights[0]
    if kind == "lagged levels":
        signal = lagged(signal, rng.uniform(0.2, 0.5))
    noise = rng.choice([0.0, 0.02, 0.05, 0.1, 0.15, 0.2]) * rng.normal(size=len(signal))
    if "change" in kind:
        noise /= 4
    elif rng.random() < 0.2:
        noise *= signal / signal.max()
    return Stream(_in_units(rng, signal + noise), ts.tolist(), tuple(faults))


def with_defrosts(rng: Generator) -> Stream:
    """A normal pattern at random times, among other events; `faults` holds its occurrences.

    Each varies in length and height. Half-way, a surge widens the range tenfold.
    """
    length = int(_log_uniform(rng, 10, 120))

    def event(kind: int) -> np.ndarray:
        time = np.linspace(0, 1, round(length * rng.uniform(0.85, 1.15)))
        shapes = [
            np.minimum(time / 0.75, (1 - time) / 0.25),
            np.where(time < 0.5, 1.0, 0.4),
            np.exp(-4 * time),
            -np.sin(np.pi * time),
            np.ones(len(time)),
        ]
        return shapes[kind] * rng.uniform(0.95, 1.05)

    taught, other = rng.choice(5, 2, replace=False)
    parts, spans = [], []
    for number in range(60):
        parts.append(np.zeros(rng.integers(length, 4 * length)))
        if number == 30:
            parts += [np.full(60, 10.0), np.zeros(2 * length)]
        began = sum(map(len, parts))
        parts.append(event(other if number % 3 == 1 else taught))
        if number % 3 != 1:
            spans.append((began, began + len(parts[-1]) - 1))
    signal = np.concatenate([*parts, np.zeros(length)])
    signal += rng.choice([0.0, 0.1]) * np.sin(np.arange(len(signal)) / (2 * length))
    signal += rng.choice([0.0, 0.02, 0.05]) * rng.normal(size=len(signal))
    return _sensor(rng, signal, tuple(spans))
