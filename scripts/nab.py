"""Reads and scores the Numenta Anomaly Benchmark (Ahmad, Lavin, Purdy and Agha, 2017), standard profile."""

import csv
import json
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

FALSE_ALERT_WEIGHT = 0.11


class File(NamedTuple):
    name: str
    values: list[float]
    ts: list[float]
    windows: list[tuple[int, int]]  # first and last row of each labelled anomaly


def _seconds(text: str) -> float:
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def load(folder: Path) -> list[File]:
    """Every labelled file that is present in a NAB checkout, or in a part of one."""
    labels = json.loads((folder / "labels" / "combined_windows.json").read_text())
    files = []
    for name, spans in sorted(labels.items()):
        path = folder / "data" / name
        if path.exists():
            with path.open(newline="") as lines:
                rows = list(csv.DictReader(lines))
            ts = [_seconds(row["timestamp"]) for row in rows]
            windows = [(bisect_left(ts, _seconds(a)), bisect_right(ts, _seconds(b)) - 1) for a, b in spans]
            files.append(File(name, [float(row["value"]) for row in rows], ts, windows))
    return files


def probation(file: File) -> int:
    """The leading rows, which are not scored."""
    return min(int(0.15 * len(file.values)), 750)


def _sigmoid(position: float) -> float:
    return -1.0 if position > 3 else -math.tanh(2.5 * position)


def points(file: File, alert_rows: Iterable[int]) -> float:
    earned = dict.fromkeys(file.windows, -1.0)
    penalty = 0.0
    for row in alert_rows:
        if row < probation(file):
            continue
        begun = [window for window in file.windows if window[0] <= row]
        if not begun:
            penalty -= FALSE_ALERT_WEIGHT
            continue
        first, last = window = begun[-1]
        if row <= last:
            reward = _sigmoid((row - last - 1) / (last - first + 1)) / math.tanh(2.5)
            earned[window] = max(earned[window], reward)
        else:
            penalty += FALSE_ALERT_WEIGHT * _sigmoid((row - last) / (last - first))
    return sum(earned.values()) + penalty


def score(files: Sequence[File], alert_rows: Sequence[Iterable[int]]) -> float:
    """0 for a detector that never alerts, 100 for a perfect one."""
    total = sum(points(file, rows) for file, rows in zip(files, alert_rows, strict=True))
    windows = sum(len(file.windows) for file in files)
    return 100 * (total + windows) / (2 * windows)
