"""Three frame workloads for benchmarks: arrays of [steps, active] column indices, played without resets."""

import numpy as np


def _frames(rng: np.random.Generator, count: int, columns: int, bits: int) -> np.ndarray:
    """Rows of distinct columns, in random order."""
    frames = np.empty((count, bits), np.int64)
    for frame in frames:
        frame[:] = rng.choice(columns, bits, replace=False)
    return frames


def loop(seed: int, laps: int = 500) -> np.ndarray:
    """A cycle of 100 frames, each 6 of 256 columns. Nothing in it is surprising after the first lap."""
    cycle = _frames(np.random.default_rng(seed), 100, 256, 6)
    return np.sort(cycle)[np.arange(100 * laps) % 100]


def sequences(seed: int, plays: int = 400) -> np.ndarray:
    """20 sequences of 50 frames, each 40 of 2,048 columns, in random order, with 4 bits a frame moved.

    The moved bits and the first frame of each play can't be predicted: the least surprise is about 0.12.
    """
    rng = np.random.default_rng(seed)
    library = _frames(rng, 20 * 50, 2048, 40)
    rows = 50 * rng.integers(20, size=(plays, 1)) + np.arange(50)
    frames = rng.permuted(library[rows.ravel()], axis=1)
    for frame, elsewhere in zip(frames, _frames(rng, len(frames), 2048, 44), strict=True):
        taken = set(frame.tolist())
        frame[:4] = [column for column in elsewhere.tolist() if column not in taken][:4]
    return np.sort(frames)


def noise(seed: int, steps: int = 10_000) -> np.ndarray:
    """Independent frames, each 40 of 2,048 columns. All of it should stay surprising."""
    return np.sort(_frames(np.random.default_rng(seed), steps, 2048, 40))
