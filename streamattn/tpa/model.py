"""`TPA`: the sequence memory and attention behind one checked interface."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamattn.tpa import layout, prediction
from streamattn.tpa.attention import MAX_FRAMES, Attention, SavedPresentations
from streamattn.tpa.frames import Flags, Frames, Tape, is_tidy, pack, tidy
from streamattn.tpa.layout import Indices, Memory, lean
from streamattn.tpa.snapshot import seal, unseal

AXONS = 256
MAX_BYTES = 64 << 20
PAPER_LABEL = b"paper TPA 1\n"
_LABEL = b"TPA 1\n"
_INT64 = np.dtype(np.int64)
_FULL, _UNTIDY = -1, -2

Axons = tuple[int, ...]


class Step(Struct, gc=False):
    """What one frame gave."""

    errors: list[int]  # the error cells: active columns that were unpredicted or attended
    attended: list[int]
    surprise: float  # the unpredicted share of the active columns
    missing: int  # how many columns were firmly predicted, and stayed off


class Run:
    """What many frames gave: the fields of `Step`, each with one item a frame."""

    def __init__(self, frames: Frames, unpredicted: Flags, attended: Flags, missing: Indices):
        self.frames = frames
        self.missing = missing
        sizes = frames.bounds[1:] - frames.bounds[:-1]
        self.surprise: NDArray[np.float64] = frames.counts(unpredicted) / np.maximum(sizes, 1)
        self._unpredicted, self._attended = unpredicted, attended

    @cached_property
    def errors(self) -> list[list[int]]:
        return self.frames.lists(self._unpredicted | self._attended)

    @cached_property
    def attended(self) -> list[list[int]]:
        return self.frames.lists(self._attended)


class _Saved(Struct, array_like=True):
    max_bytes: int
    memory: memoryview
    bindings: list[tuple[Axons, SavedPresentations]]
    lesson: tuple[Axons, tuple[bytes, bytes]] | None


def as_axons(code: Iterable[int]) -> Axons:
    return tuple(tidy(code, AXONS, "axon"))


@lean
def _take_one(memory: Memory, active: Indices, learn: bool, errors: Indices) -> tuple[int, int]:
    if not is_tidy(active, len(errors)):
        return _UNTIDY, 0
    return prediction.step(memory, active, active[:0], learn, errors), layout.missing(memory)


@lean
def _take_many(
    memory: Memory,
    bits: Indices,
    bounds: Indices,
    start: int,
    learn: bool,
    errors: Indices,
    unpredicted: Flags,
    missing: Indices,
) -> int:
    """Returns the frame at which the memory ran out of room, or the number of frames."""
    for frame in range(start, len(missing)):
        place = bounds[frame]
        count = prediction.step(memory, bits[place : bounds[frame + 1]], bits[:0], learn, errors)
        if count == _FULL:
            return frame
        missing[frame] = layout.missing(memory)
        for error in range(count):
            while bits[place] != errors[error]:
                place += 1
            unpredicted[place] = True
    return len(missing)


class TPA:
    """A Temporal Pooler plus Attention: it learns sequences of sparse frames, and outputs what it did not
    predict or was told to attend to.

    Frames should have 3 to 100 active columns: at most 10% of them, or 5% below 256 columns. Memory grows on
    demand up to `max_bytes`.

    >>> tpa = TPA(columns=256, seed=0)
    >>> a, b, c = [1, 2, 3, 4], [11, 12, 13, 14], [21, 22, 23, 24]
    >>> tpa.run([a, b, c] * 2).surprise
    array([1., 1., 1., 1., 0., 0.])
    >>> _ = tpa.run([a, b], feedback=[7, 8], teach=True)
    >>> tpa.run([c, a, b], feedback=[7, 8]).errors
    [[], [], [11, 12, 13, 14]]
    >>> tpa.step([21, 22, 23, 99])
    Step(errors=[99], attended=[], surprise=0.25, missing=0)
    """

    def __init__(self, columns: int = 256, seed: int = 0, *, max_bytes: int = MAX_BYTES) -> None:
        self._adopt(layout.new_memory(columns, seed=seed, max_bytes=max_bytes * 3 // 4), max_bytes)

    def _adopt(self, memory: Memory, max_bytes: int) -> None:
        self.columns = layout.census(memory)["columns"]
        self.max_bytes = int(max_bytes)
        self._memory = memory
        self._scratch = np.empty(self.columns, np.int64)
        self._attention: Attention[Axons] = Attention(self.columns, self.max_bytes // 4)
        self._lesson: tuple[Axons, Tape] | None = None  # the presentation under way

    @staticmethod
    def paper(seed: int = 0, *, columns: int = 256) -> "TPA":
        """The model of Cowley and Thornton, with parameters that reproduce their experiments."""
        from streamattn.tpa.paper import PaperTPA

        return PaperTPA(columns, seed)

    @property
    def nbytes(self) -> int:
        return self._memory.nbytes + self._scratch.nbytes + self._attention.nbytes

    @property
    def previous(self) -> Indices:
        """The active columns of the last frame."""
        return self._scratch[: layout.copy_previous(self._memory, self._scratch)].copy()

    @property
    def segments(self) -> int:
        """How many segments the prediction cells hold."""
        return layout.census(self._memory)["segments"]

    def step(
        self, active: Iterable[int], feedback: Iterable[int] = (), teach: bool = False, learn: bool = True
    ) -> Step:
        """Take one frame: the indices of its active columns.

        `feedback` is the active axons, below 256. A code is on when all of its axons are, so it may be the
        union of several. With `teach`, it is bound to the frames instead: a run of such steps is one
        presentation. `learn` governs sequence learning alone.
        """
        if teach or self._lesson:
            return self._step_as_run(active, feedback, teach, learn)
        if (type(feedback) is not tuple or feedback) and (on := self._codes_on(as_axons(feedback))):
            return self._step_attending(active, on, learn)
        # The kernel checks order and range, as that is cheaper there.
        try:
            frame: Any = np.asarray(active)
        except ValueError:
            frame = np.empty(0)
        if frame.dtype is not _INT64 or frame.ndim != 1 or not frame.flags.carray:
            frame = np.array(tidy(active, self.columns), np.int64)
        while True:
            count, missing = _take_one(self._memory, frame, bool(learn), self._scratch)
            if count > 0:
                return Step(self._scratch[:count].tolist(), [], count / len(frame), missing)
            if count == 0:
                return Step([], [], 0.0, missing)
            if count == _FULL:
                self._memory = layout.grow(self._memory, len(frame))
            else:
                frame = np.array(tidy(frame, self.columns), np.int64)

    def _codes_on(self, axons: Axons) -> tuple[Axons, ...]:
        return tuple(filter(set(axons).issuperset, self._attention.codes))

    def _step_attending(self, active: Iterable[int], on: tuple[Axons, ...], learn: bool) -> Step:
        frame = np.array(tidy(active, self.columns), np.int64)
        attended, _ = self._attention.attend(on, self.previous, Frames(frame, np.array([0, len(frame)])))
        step = self.step(frame, learn=learn)
        step.attended = frame[attended].tolist()
        step.errors = sorted({*step.errors, *step.attended})
        return step

    def _step_as_run(self, active: Iterable[int], feedback: Iterable[int], teach: bool, learn: bool) -> Step:
        run = self.run([tidy(active, self.columns)], feedback, teach, learn)
        return Step(run.errors[0], run.attended[0], float(run.surprise[0]), int(run.missing[0]))

    def run(
        self,
        frames: Iterable[Iterable[int]],
        feedback: Iterable[int] = (),
        teach: bool = False,
        learn: bool = True,
    ) -> Run:
        """`step` through a [steps, active] array or a list of index lists, in one call."""
        packed, axons = pack(frames, self.columns), as_axons(feedback)
        return self._run(packed, axons, bool(teach), bool(learn))

    def _run(self, frames: Frames, axons: Axons, teach: bool, learn: bool) -> Run:
        steps = len(frames.bounds) - 1
        if steps:
            self._follow_lesson(frames, axons if teach else None)
        attended = np.zeros(len(frames.bits), np.bool_)
        if axons and not teach and (on := self._codes_on(axons)):
            attended, _ = self._attention.attend(on, self.previous, frames)

        unpredicted, missing = np.zeros(len(frames.bits), np.bool_), np.empty(steps, np.int64)
        done = 0
        while (
            done := _take_many(self._memory, *frames, done, learn, self._scratch, unpredicted, missing)
        ) < steps:
            self._memory = layout.grow(self._memory, int(frames.bounds[done + 1] - frames.bounds[done]))
        return Run(frames, unpredicted, attended, missing)

    def _follow_lesson(self, frames: Frames, code: Axons | None) -> None:
        if self._lesson and self._lesson[0] != code:
            taught, tape = self._lesson
            self._attention.teach(taught, tape.cut(len(tape)))
            self._lesson = None
        if code:
            self._attention.check_room(code)
            self._lesson = self._lesson or (code, Tape(MAX_FRAMES))
            self._lesson[1].extend(frames)

    def forget(self, code: Iterable[int]) -> None:
        """Drop what is bound to this code."""
        axons = as_axons(code)
        if self._lesson and self._lesson[0] == axons:
            self._lesson = None
        self._attention.forget(axons)

    def to_bytes(self) -> bytes:
        """Everything, so that `from_bytes` continues exactly as this model would."""
        lesson = (self._lesson[0], self._lesson[1].to_bytes()) if self._lesson else None
        return seal(_LABEL, _Saved(self.max_bytes, self._memory.data, self._attention.save(), lesson))

    @staticmethod
    def from_bytes(data: bytes | memoryview) -> "TPA":
        if data[: len(PAPER_LABEL)] == PAPER_LABEL:
            from streamattn.tpa.paper import PaperTPA

            return PaperTPA.restore(data)
        saved = unseal(_LABEL, data, _Saved)
        tpa = TPA.__new__(TPA)
        tpa._adopt(layout.load_memory(saved.memory), saved.max_bytes)
        tpa._attention.load(saved.bindings)
        if saved.lesson:
            tpa._lesson = saved.lesson[0], Tape.from_bytes(saved.lesson[1], MAX_FRAMES, tpa.columns)
        return tpa
