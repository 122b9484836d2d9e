"""`TPA.paper()`: the published model, for reproducing its experiments. Its kernels are in `algorithm1`."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from streamattn.tpa import layout
from streamattn.tpa.algorithm1 import AttentionCells, Call, Rule, take
from streamattn.tpa.frames import Frames
from streamattn.tpa.model import AXONS, MAX_BYTES, PAPER_LABEL, TPA, Axons, Run, Step, as_axons
from streamattn.tpa.snapshot import seal, unseal

CELLS = 15
ATTENTION_SEGMENTS = 8  # on each attention cell; a new one then replaces one at random

# The paper gives no values. These were tuned on its experiments, as its own were.
PREDICTION = Rule(
    activation=2, match=2, new_synapses=5, most_synapses=16, initial=60, increment=10, decrement=3
)
ATTENTION = Rule(
    activation=2, match=2, new_synapses=16, most_synapses=32, initial=80, increment=7, decrement=1
)


class _Saved(Struct, array_like=True):
    memory: memoryview
    permanence: bytes
    segments: bytes
    axons: Axons
    taught: bool


class PaperTPA(TPA):
    """Attention cells bind columns, not motifs, and feedback acts on the step after it is given.

    A code needs only 2 of its axons to be on. `missing` is always 0.
    """

    def __init__(self, columns: int, seed: int) -> None:
        least = PREDICTION.activation
        self._adopt(
            layout.new_memory(
                columns, seed=seed, cells=CELLS, threshold=least, fewest=least, bundles=1 << 15
            ),
            MAX_BYTES,
        )
        permanence = np.zeros((columns, ATTENTION_SEGMENTS, AXONS), np.int8)
        self._cells = AttentionCells(permanence, np.zeros(columns, np.int8), np.zeros(columns, np.bool_))
        self._scratch = np.empty(2 * columns, np.int64)
        self._feedback: tuple[Axons, bool] = (), False  # of the last step, and whether it was taught

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._cells.permanence.nbytes

    def step(
        self, active: Iterable[int], feedback: Iterable[int] = (), teach: bool = False, learn: bool = True
    ) -> Step:
        return self._step_as_run(active, feedback, teach, learn)

    def _run(self, frames: Frames, axons: Axons, teach: bool, learn: bool) -> Run:
        bits, bounds = frames
        unpredicted, attended = np.zeros((2, len(bits)), np.bool_)
        done, steps = 0, len(bounds) - 1
        while done < steps:
            lagging, taught = self._feedback
            end = steps if self._feedback == (axons, teach) else done + 1
            call = Call(PREDICTION, ATTENTION, np.array(lagging, np.int64), taught, learn)
            part = bounds[done : end + 1]
            taken = take(self._memory, self._cells, call, bits, part, self._scratch, unpredicted, attended)
            done += taken
            if taken:
                self._feedback = axons, teach
            if done < end:
                size = int(bounds[done + 1] - bounds[done])
                self._memory = layout.grow(self._memory, size, size)
        return Run(frames, unpredicted, attended, np.zeros(steps, np.int64))

    def forget(self, code: Iterable[int]) -> None:
        self._cells.permanence[:, :, list(as_axons(code))] = 0

    def to_bytes(self) -> bytes:
        permanence, segments, _ = self._cells
        saved = _Saved(self._memory.data, permanence.tobytes(), segments.tobytes(), *self._feedback)
        return seal(PAPER_LABEL, saved)

    @classmethod
    def restore(cls, data: bytes | memoryview) -> "PaperTPA":
        saved = unseal(PAPER_LABEL, data, _Saved)
        memory = layout.load_memory(saved.memory)
        tpa = cls(layout.census(memory)["columns"], 0)
        if layout.census(memory)["cells"] != CELLS:
            raise ValueError("The saved model is not the paper's. Restore another copy, or start afresh.")
        tpa._memory = memory
        permanence, segments, _ = tpa._cells
        permanence[:] = np.frombuffer(saved.permanence, np.int8).reshape(permanence.shape)
        segments[:] = np.frombuffer(saved.segments, np.int8).clip(0, ATTENTION_SEGMENTS)
        tpa._feedback = as_axons(saved.axons), saved.taught
        return tpa
