"""Times the whole `streamattn replay` command: beside a csv loop over river, in each format, and at length.

    python scripts/bench_replay.py [race] [formats] [memory] [--rows N] [--repeats N] [--seed N]

Times are CPU seconds of the child process, start-up included, after one run that fills the kernel cache.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

START = datetime(2026, 1, 1)
START_SECONDS = 1_767_225_600
STEP_SECONDS = 300
REPLAY = [sys.executable, "-m", "streamattn", "replay"]

# The peer is told the signal's range, which spares it a scaler, and keeps only its highest score.
RIVER_LOOP = """
import csv, sys
from river.anomaly import HalfSpaceTrees

model, highest = HalfSpaceTrees(limits={"value": (0, 40)}, seed=0), 0
with open(sys.argv[1], newline="") as file:
    for row in csv.DictReader(file):
        features = {"value": float(row["value"])}
        highest = max(highest, model.score_one(features))
        model.learn_one(features)
print(highest)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run(command: list[str | Path], repeats: int = 1) -> Cost:
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile() as log:
            child = subprocess.Popen(command, stdout=log, stderr=log)
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
            if child.returncode:
                log.seek(0)
                raise RuntimeError(log.read().decode())
        peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        costs.append(Cost(usage.ru_utime + usage.ru_stime, peak))
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def signal(rows: int, seed: int, backwards: bool = False) -> Iterator[tuple[int, float]]:
    """A daily cycle with noise, as steps and values."""
    noise = np.random.default_rng(seed)
    for start in range(0, rows, 10_000):
        steps = np.arange(start, min(rows, start + 10_000))
        steps = rows - 1 - steps if backwards else steps
        values = 20 + 5 * np.sin(steps * (2 * np.pi / 288)) + noise.normal(0, 0.3, len(steps))
        yield from zip(steps.tolist(), values.round(2).tolist(), strict=True)


def moment(step: int) -> datetime:
    return START + timedelta(seconds=STEP_SECONDS * step)


def seconds(step: int) -> int:
    return START_SECONDS + STEP_SECONDS * step


def frame(step: int) -> list[int]:
    return [(step % 20 * 12 + bit) for bit in range(8)]


# A file's name, its header, and the line for a step and a value.
FORMATS: dict[str, tuple[str, Callable[[int, float], str]]] = {
    "iso.csv": ("timestamp,value\n", lambda step, value: f"{moment(step)},{value}"),
    "newest_first.csv": ("timestamp,value\n", lambda step, value: f"{moment(step)},{value}"),
    "epoch_ms.csv": ("Time,value\n", lambda step, value: f"{seconds(step)}000,{value}"),
    "german.csv": (
        "Zeit;Wert\n",
        lambda step, value: f"{moment(step):%d.%m.%Y %H:%M};{str(value).replace('.', ',')}",
    ),
    "units.csv": ("Time,power\n", lambda step, value: f"{moment(step)},{value} kW"),
    "long_10_streams.csv": (
        "entity_id,state,last_changed\n",
        lambda step, value: f"sensor.s{step % 10},{value},{moment(step).isoformat()}Z",
    ),
    "readings.jsonl": ("", lambda step, value: json.dumps({"value": value, "ts": seconds(step)})),
    "objects.jsonl": ("", lambda step, value: json.dumps({"time": str(moment(step)), "temp": value})),
    "frames.jsonl": ("", lambda step, _: json.dumps({"active": frame(step), "ts": seconds(step)})),
    "recording.jsonl": (
        "",
        lambda step, value: json.dumps({"ts": seconds(step), "topic": "plant/temp", "payload": str(value)}),
    ),
}


def write(folder: Path, name: str, rows: int, seed: int) -> Path:
    path = folder / name
    if name == "frames.npy":
        np.save(path, np.resize([frame(step) for step in range(20)], (rows, 8)))
        return path
    header, line = FORMATS[name]
    with path.open("w") as file:
        file.write(header)
        file.writelines(f"{line(*row)}\n" for row in signal(rows, seed, name.startswith("newest")))
    return path


def warm_up(folder: Path) -> None:
    run([*REPLAY, write(folder, "iso.csv", 3_000, 0), write(folder, "frames.npy", 100, 0)])


def race(rows: int = 1_000_000, seed: int = 7, repeats: int = 3) -> dict[str, Cost]:
    """Costs on one CSV file, under the keys `replay`, `replay --out` and `river`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        warm_up(folder)
        path = write(folder, "iso.csv", rows, seed)
        return {
            "replay": run([*REPLAY, path], repeats),
            "replay --out": run([*REPLAY, path, "--out", folder / "out.jsonl"], repeats),
            "river": run([sys.executable, "-c", RIVER_LOOP, path], repeats),
        }


def formats(rows: int = 200_000, seed: int = 7, repeats: int = 3) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        warm_up(folder)
        return {
            kind: run([*REPLAY, write(folder, kind, rows, seed)], repeats)
            for kind in [*FORMATS, "frames.npy"]
        }


def memory(rows: int = 10_000_000, seed: int = 7, repeats: int = 1) -> dict[str, Cost]:
    """The hardest case for memory, newest first and plotted, at a tenth of the length and in full."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        warm_up(folder)
        return {
            f"{length:,} rows": run(
                [*REPLAY, write(folder, "newest_first.csv", length, seed), "--plot", folder / "plot.png"],
                repeats,
            )
            for length in (rows // 10, rows)
        }


def main() -> None:
    parts = {"race": race, "formats": formats, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    for flag in ("--rows", "--repeats", "--seed"):
        parser.add_argument(flag, type=int, default=argparse.SUPPRESS)
    given = vars(parser.parse_args())
    chosen = given.pop("parts") or list(parts)
    if not set(chosen) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    for part in chosen:
        costs = parts[part](**given)
        print(f"\n| {part} | CPU seconds | Peak MB |\n|---|---|---|")
        for name, cost in costs.items():
            print(f"| {name} | {cost.seconds:.2f} | {cost.megabytes:.0f} |", flush=True)
        if part == "race":
            print(
                f"\nreplay is {costs['river'].seconds / costs['replay'].seconds:.1f} times as fast as river."
            )


if __name__ == "__main__":
    main()
