"""Time the default TPA beside BrainBlocks on the three frame workloads, with learning on.

    python scripts/bench_engine.py [--seed 101] [--repeats 3] [--no-peer]

Speeds are medians of CPU time, each from a blank model. Surprise is the mean over the last tenth.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import workloads
from rich.console import Console
from rich.table import Table

from streamattn import TPA


class Timing(NamedTuple):
    rate: float  # steps a second
    surprise: float
    megabytes: float | None


class Row(NamedTuple):
    work: str
    ours: Timing
    peer: Timing | None
    target: float | None  # times the peer's speed


Trial = Callable[[np.ndarray, int], Timing]


def _timing(started: float, surprise, nbytes: int | None = None) -> Timing:
    seconds = time.process_time() - started
    settled = float(np.mean(surprise[-len(surprise) // 10 :]))
    return Timing(len(surprise) / seconds, settled, nbytes and nbytes / 1e6)


def _run(frames: np.ndarray, columns: int) -> Timing:
    tpa = TPA(columns)
    started = time.process_time()
    return _timing(started, tpa.run(frames).surprise, tpa.nbytes)


def _step(frames: np.ndarray, columns: int) -> Timing:
    tpa, lists = TPA(columns), frames.tolist()
    started = time.process_time()
    return _timing(started, [tpa.step(frame).surprise for frame in lists], tpa.nbytes)


def _brainblocks(frames: np.ndarray, columns: int) -> Timing:
    from brainblocks.blocks import BlankBlock, SequenceLearner

    cells, receptors, threshold = (15, 8, 3) if columns == 256 else (32, 20, 13)
    source = BlankBlock(num_s=columns)
    learner = SequenceLearner(
        num_c=columns, num_spc=cells, num_dps=10, num_rpd=receptors, d_thresh=threshold, always_update=True
    )
    learner.input.add_child(source.output, 0)
    learner.init()
    lists, surprise = frames.tolist(), []
    started = time.process_time()
    for frame in lists:
        source.output.acts = frame
        source.feedforward()
        learner.feedforward(learn=True)
        surprise.append(learner.get_anomaly_score())
    return _timing(started, surprise)


def measure(seed: int = 101, repeats: int = 3, peer: bool = True) -> list[Row]:
    def median(trial: Trial, frames: np.ndarray, columns: int) -> Timing:
        trial(frames[:50], columns)  # compiles
        timings = [trial(frames, columns) for _ in range(repeats)]
        return timings[0]._replace(rate=statistics.median(timing.rate for timing in timings))

    rows = []
    for name, frames, columns, run_target, step_target in (
        ("loop", workloads.loop(seed), 256, 7, 1.5),
        ("sequences", workloads.sequences(seed), 2048, 25, 25),
        ("noise", workloads.noise(seed), 2048, 6, 6),
    ):
        theirs = median(_brainblocks, frames, columns) if peer else None
        rows.append(Row(f"TPA.run, {name}", median(_run, frames, columns), theirs, run_target))
        rows.append(Row(f"TPA.step, {name}", median(_step, frames, columns), theirs, step_target))
    for times in (10, 100):
        longer = median(_run, workloads.noise(seed, 10_000 * times), 2048)
        rows.append(Row(f"TPA.run, noise, {times} times as long", longer, None, None))
    return rows


def report(seed: int = 101, repeats: int = 3, peer: bool = True) -> list[Row]:
    """Measure, and print the table."""
    rows = measure(seed, repeats, peer)
    table = Table("Work", "Steps/s", "Surprise", "MB", "BrainBlocks", "Its surprise", "Times", "Target")
    for work, ours, theirs, target in rows:
        cells = [work, f"{ours.rate:,.0f}", f"{ours.surprise:.3f}", f"{ours.megabytes:.2f}"]
        if theirs:
            cells += [
                f"{theirs.rate:,.0f}",
                f"{theirs.surprise:.3f}",
                f"{ours.rate / theirs.rate:.1f}",
                f"{target}",
            ]
        table.add_row(*cells)
    Console(width=120).print(table)
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-peer", dest="peer", action="store_false", help="leave BrainBlocks out")
    report(**vars(parser.parse_args()))
