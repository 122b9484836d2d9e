"""Measures false alerts, caught faults, attention and NAB, beside the same detector without TP+A, and river.

python scripts/bench_detection.py [--nab FOLDER] [--streams 100] [--first-seed 1000]
"""

import argparse
import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, median

import nab
import numpy as np
import sensors
from rich.console import Console
from rich.table import Table
from sensors import Stream

from streamattn import Detector

SETTLING = 1_000  # readings whose alerts are not counted
Alerter = Callable[[Sequence, Sequence[float]], list[int]]  # the rows at which alerts open


def opened(detector: Detector, values: Sequence, ts: Sequence[float]) -> list[int]:
    verdicts = detector.run(values, ts)
    return [alert.step for verdict in verdicts for alert in verdict.alerts if alert.state == "open"]


def ours(values: Sequence, ts: Sequence[float], sensitivity: str = "normal") -> list[int]:
    return opened(Detector(sensitivity), values, ts)


def without_tpa(values: Sequence, ts: Sequence[float]) -> list[int]:
    """TP+A reaches the score only through the order rule, which here is never convinced."""
    detector = Detector()
    detector._state.settings.evidence = math.inf
    return opened(detector, values, ts)


def river_scores(values: Sequence) -> list[float]:
    """HalfSpaceTrees at its defaults. Unlike ours, it is told the stream's range, which it needs."""
    from river.anomaly import HalfSpaceTrees

    if isinstance(values[0], str):
        values = np.unique(values, return_inverse=True)[1].tolist()
    low, width = min(values), max(values) - min(values) or 1.0
    trees, scores = HalfSpaceTrees(seed=0), []
    for value in values:
        features = {"value": (value - low) / width}
        scores.append(trees.score_one(features))
        trees.learn_one(features)
    return scores


def above(scores: Sequence[float], threshold: float) -> list[int]:
    """Incidents as ours are counted: one lasts until 32 readings in a row are quiet."""
    rows = np.flatnonzero(np.array(scores) >= threshold)
    return rows[np.diff(rows, prepend=-math.inf) > 32].tolist()


def best_river(files: list[nab.File]) -> Alerter:
    """River has no threshold of its own, so it gets the one that is best on NAB."""
    scores = [river_scores(file.values) for file in files]
    thresholds = 1 - np.geomspace(1e-4, 0.3, 60)
    best = max(thresholds, key=lambda t: nab.score(files, [above(s, t) for s in scores])) if files else 0.99
    return lambda values, _: above(river_scores(values), best)


def false_alerts(alerter: Alerter, streams: Iterator[Stream]) -> float:
    counts = [
        (sum(row >= SETTLING for row in alerter(values, ts)), len(values) - SETTLING)
        for values, ts, _ in streams
    ]
    alerts, readings = np.sum(counts, axis=0)
    return float(10_000 * alerts / readings)


def caught(alerter: Alerter, streams: Iterator[Stream]) -> float:
    hits = []
    for values, ts, faults in streams:
        rows = alerter(values, ts)
        hits += [any(first <= row <= last for row in rows) for first, last in faults]
    return 100 * fmean(hits)


def attention(stream: Stream) -> tuple[int, int, int]:
    """Teach the first three occurrences. Returns how many follow, how many are noticed, and other notices."""
    values, ts, spans = stream
    detector, done = Detector(), 0
    for first, last in spans[:3]:
        detector.run(values[done : last + 1], ts[done : last + 1])
        detector.teach("defrost", last - first + 1)
        done = last + 1
    detector.attend("defrost")
    verdicts = detector.run(values[done:], ts[done:])
    rows = [alert.step for verdict in verdicts for alert in verdict.alerts if alert.state == "notice"]
    noticed = sum(any(a <= row <= b + (b - a) // 2 for row in rows) for a, b in spans[3:])
    return len(spans) - 3, noticed, len(rows) - noticed


def check_scorer(folder: Path, files: list[nab.File]) -> None:
    """Where the folder has published detectors' alerts and scores, ours must agree with them."""
    path = folder / "published.json"
    for name, published in json.loads(path.read_text()).items() if path.exists() else ():
        score = nab.score(files, [published["alert_rows"][file.name] for file in files])
        if abs(score - published["standard_score"]) > 0.01:
            raise SystemExit(f"Our scorer gives {name} {score:.2f}, not {published['standard_score']}.")
        print(f"The scorer agrees on {name}: {score:.2f}")


def time_steps(file: nab.File) -> None:
    def stepped() -> None:
        detector = Detector()
        for value, ts in zip(file.values, file.ts, strict=True):
            detector.step(value, ts)

    works = {
        "Detector.step": stepped,
        "Detector.run": lambda: Detector().run(file.values, file.ts),
        "HalfSpaceTrees": lambda: river_scores(file.values),
    }
    for name, work in works.items():
        seconds = []
        for _ in range(5):
            began = time.process_time()
            work()
            seconds.append(time.process_time() - began)
        print(f"{name} on {file.name}: {1e6 * median(seconds) / len(file.values):.1f} µs of CPU a reading")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nab", type=Path, help="a NAB checkout, or a part of one")
    parser.add_argument("--streams", type=int, default=100, help="for each row; river gets a twentieth")
    parser.add_argument(
        "--first-seed", type=int, default=1_000, help="the rules were tuned on seeds below 1,000"
    )
    args = parser.parse_args()

    def draw(generate: Callable[..., Stream], count: int) -> Iterator[Stream]:
        return (generate(np.random.default_rng(args.first_seed + index)) for index in range(count))

    files = nab.load(args.nab) if args.nab else []
    if args.nab:
        check_scorer(args.nab, files)
    alerters = {
        "normal": ours,
        "high": partial(ours, sensitivity="high"),
        "low": partial(ours, sensitivity="low"),
        "no TP+A": without_tpa,
        "river": best_river(files),
    }
    table = Table("", *alerters)

    def add_row(label: str, measure: Callable[..., float], generate: Callable[..., Stream]) -> None:
        counts = {name: math.ceil(args.streams / (20 if name == "river" else 1)) for name in alerters}
        figures = (measure(alerters[name], draw(generate, counts[name])) for name in alerters)
        table.add_row(label, *(f"{figure:.{2 if measure is false_alerts else 1}f}" for figure in figures))

    table.add_row("False alerts in 10,000", style="bold")
    for generate in sensors.HEALTHY:
        add_row(generate.__name__.replace("_", " "), false_alerts, generate)
    for kind in sensors.MACHINES:
        add_row(f"machine, {kind}", false_alerts, partial(sensors.machine, kind=kind))
    table.add_row("% caught within a cycle", style="bold")
    for fault in sensors.CYCLE_FAULTS:
        add_row(fault, caught, partial(sensors.faulty_cycle, fault=fault))
    table.add_row("% caught before the program ends", style="bold")
    for kind in sensors.MACHINES:
        add_row(kind, caught, partial(sensors.machine, kind=kind, faulty=True))
    if files:
        scores = [nab.score(files, [alert(f.values, f.ts) for f in files]) for alert in alerters.values()]
        table.add_row(f"NAB, {len(files)} files", *(f"{score:.1f}" for score in scores), style="bold")
    Console().print(table)

    occurred, noticed, other = np.sum(list(map(attention, draw(sensors.with_defrosts, args.streams))), axis=0)
    print(f"Attention: {noticed / occurred:.1%} noticed; {other / (noticed + other):.1%} of notices false")
    for file in files:
        if "nyc_taxi" in file.name:
            surprise = np.array([verdict.surprise for verdict in Detector().run(file.values, file.ts)])
            days = {"day 1": (0, 1), "week 2": (7, 14), "the last 4 weeks": (-28, len(surprise))}
            means = (f"{surprise[48 * a : 48 * b].mean():.2f} in {name}" for name, (a, b) in days.items())
            print(f"Surprise on {file.name}:", ", ".join(means))
            time_steps(file)


if __name__ == "__main__":
    main()
