"""The stimuli of the TP+A paper's experiments: sequences that overlap at random on 256 columns.

>>> show = bursts(steps=1_000, seed=0)
>>> len(show.frames), len(show.sequences), len(show.sequences[BURST_TARGET])
(1000, 64, 5)
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product

import numpy as np
from numpy.typing import NDArray

COLUMNS = 256
SIDE = 16  # of the grid that the columns form, row by row
BURST_TARGET = 36  # the burst in the middle of the grid
BACKGROUND, TARGET, NOVEL = 0, 1, 2  # the sequences of `frequent_feature`

Frames = list[list[int]]
Raster = NDArray[np.bool_]  # [step, column]


@dataclass(frozen=True)
class Show:
    frames: Frames  # at each step, the union of the sequences that are running
    sequences: list[Frames]
    plays: list[tuple[int, int]]  # (sequence, its first step), in order; the last may be cut short

    def starts(self, sequence: int) -> list[int]:
        return [start for played, start in self.plays if played == sequence]

    def running(self, sequence: int) -> NDArray[np.bool_]:
        """For each step, whether this sequence is under way."""
        running = np.zeros(len(self.frames), np.bool_)
        for start in self.starts(sequence):
            running[start : start + len(self.sequences[sequence])] = True
        return running

    @cached_property
    def _activations(self) -> NDArray[np.int64]:
        """Rows of steps, columns and sequences. A play's first frame is left out, as it starts at random."""
        cells = [np.argwhere(raster(frames[1:])) for frames in self.sequences]
        counts = [len(cells[sequence]) for sequence, _ in self.plays]
        sequences, starts = np.repeat(self.plays, counts, axis=0).T
        offsets, columns = np.concatenate([cells[sequence] for sequence, _ in self.plays]).T
        rows = np.array([starts + 1 + offsets, columns, sequences])
        rows = rows[:, rows[0] < len(self.frames)]
        return rows[:, raster(self.frames)[rows[0], rows[1]]]

    def sequence_error(
        self, errors: Raster, of: Iterable[int], columns: Iterable[int] = range(COLUMNS)
    ) -> float:
        """The paper's measure: the share of these sequences' activations that were error cells."""
        steps, active, sequences = self._activations
        counted = np.isin(sequences, list(of)) & np.isin(active, list(columns))
        return float(errors[steps[counted], active[counted]].mean()) if counted.any() else float("nan")


def raster(frames: Frames) -> Raster:
    on = np.zeros((len(frames), COLUMNS), np.bool_)
    on[np.repeat(np.arange(len(frames)), list(map(len, frames))), list(chain.from_iterable(frames))] = True
    return on


def _mix(steps: int, sequences: list[Frames], plays: list[tuple[int, int]]) -> Show:
    frames: Frames = [[] for _ in range(steps)]
    for sequence, start in plays:
        for step, frame in zip(range(start, steps), sequences[sequence], strict=False):
            frames[step] = sorted({*frames[step], *frame}) if frames[step] else frame.copy()
    return Show(frames, sequences, sorted(plays, key=lambda play: play[1]))


def burst(row: int, col: int) -> Frames:
    """Five frames: the 8 compass points round a centre, at radius 1 to 5. The grid wraps."""
    compass = [way for way in product((-1, 0, 1), repeat=2) if any(way)]
    return [
        sorted((row + down * radius) % SIDE * SIDE + (col + right * radius) % SIDE for down, right in compass)
        for radius in range(1, 6)
    ]


def bursts(steps: int, seed: int) -> Show:
    """64 bursts. Each idle one starts with probability 0.005 a step, and one does when none is running."""
    rng = np.random.default_rng(seed)
    sequences = [burst(row, col) for row, col in product(range(4, 12), repeat=2)]
    chances = np.cumsum(rng.geometric(0.005, steps + 64)).tolist()  # each is step * 64 + sequence
    fillers = rng.integers(64, size=steps).tolist()
    idle_from, quiet_from, plays, drawn = [0] * 64, 0, [], 0
    for step in range(steps):
        starting = []
        while chances[drawn] // 64 == step:
            starting += [chances[drawn] % 64] * (idle_from[chances[drawn] % 64] <= step)
            drawn += 1
        for sequence in starting or [fillers[step]] * (quiet_from <= step):
            plays.append((sequence, step))
            idle_from[sequence] = quiet_from = step + 5
    return _mix(steps, sequences, plays)


def _flicker(rng: np.random.Generator, chances: Sequence[float]) -> Frames:
    """20 frames over a few columns, each of which is active with its own probability."""
    columns = rng.choice(COLUMNS, len(chances), replace=False)
    return [sorted(columns[on].tolist()) for on in rng.random((20, len(chances))) < chances]


def frequent_feature(steps: int, seed: int, *, take: int = 0, inserts: Collection[int] = (TARGET,)) -> Show:
    """A background loop of 100 frames, over which each of `inserts` starts with probability 0.01 a step.

    `seed` fixes the sequences, and `take` only their timing. `TARGET`, `NOVEL` and any higher number are 20
    frames over 15 columns, some of which are active most of the time.
    """
    rng, timing = np.random.default_rng(seed), np.random.default_rng([seed, take, 1])
    sequences = [[frame for _ in range(5) for frame in _flicker(rng, [0.2] * 30)]]
    chances = [0.2] * 8 + [0.4] * 4 + [0.6] * 2 + [0.8]
    sequences += [_flicker(rng, chances) for _ in range(max([NOVEL, *inserts]))]
    plays = [(BACKGROUND, start) for start in range(0, steps, 100)]
    for sequence in inserts:
        starts = np.cumsum(timing.geometric(0.01, steps // 20 + 1) + 19) - 20
        plays += [(sequence, start) for start in starts[starts < steps].tolist()]
    return _mix(steps, sequences, plays)


def feedback_code(rng: np.random.Generator) -> list[int]:
    """Each of 256 axons is on with probability 0.025. A code of under 3 is drawn again."""
    while len(code := np.flatnonzero(rng.random(256) < 0.025)) < 3:
        pass
    return [int(axon) for axon in code]


def drop_bits(show: Show, share: float, seed: int) -> Show:
    """The same show through a lossy sensor."""
    lost = iter((np.random.default_rng(seed).random(sum(map(len, show.frames))) < share).tolist())
    return Show(
        [[bit for bit in frame if not next(lost)] for frame in show.frames], show.sequences, show.plays
    )
