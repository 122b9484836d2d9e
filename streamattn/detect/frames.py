"""The detector of frame and image streams: the default TPA, with alerts, history and named patterns."""

from array import array
from collections.abc import Sequence
from typing import Any, Self

from msgspec import Struct

from streamattn import limits
from streamattn.detect.frame_gauge import HEADROOM, WARMUP, Gauge
from streamattn.detect.verdicts import Finding, Verdict
from streamattn.tpa import TPA
from streamattn.tpa.attention import Attention, SavedPresentations
from streamattn.tpa.frames import Frames, Tape, pack
from streamattn.tpa.layout import Indices
from streamattn.tpa.model import MAX_BYTES
from streamattn.tpa.snapshot import seal, unseal

_LABEL = b"FrameDetector 1\n"


class _Occurrence(Struct, array_like=True):
    """The evidence that an attended pattern is under way."""

    beats: list[int] = []  # the recent steps on which one of its motifs was seen
    rests_until: int = 0  # the step at which the last one that was reported is over


class _Progress(Struct, array_like=True):
    steps: int
    learning: bool
    gauge: Gauge
    opened: int | None  # the step at which the open incident began
    attended: dict[str, _Occurrence]


class _Saved(Struct, array_like=True):
    tpa: memoryview
    history: tuple[bytes, bytes]
    times: bytes
    bindings: list[tuple[str, SavedPresentations]]
    progress: _Progress


class FrameDetector:
    """A `Watcher` of frames, each a sorted list of unique columns.

    >>> detector = FrameDetector(size=256)
    >>> cycle = [[1, 2, 3, 4], [11, 12, 13, 14], [21, 22, 23, 24]]
    >>> _ = detector.run(cycle * 50, ts=range(150))
    >>> [verdict] = detector.run([[70, 80, 90, 100]], ts=[150])
    >>> verdict.score, verdict.alerts[0].summary
    (1.0, '4 of 4 active columns were not predicted, and 4 expected columns are missing')
    """

    def __init__(self, size: int, seed: int = 0, max_bytes: int = MAX_BYTES) -> None:
        self._adopt(TPA(size, seed, max_bytes=max_bytes), _Progress(0, True, Gauge(), None, {}))

    def _adopt(self, tpa: TPA, progress: _Progress) -> None:
        self._tpa, self._progress = tpa, progress
        self._history = Tape(limits.HISTORY)
        self._times = array("d")
        # Names are bound here, not as the TPA's axon codes, so that no two can ever overlap.
        self._attention: Attention[str] = Attention(tpa.columns, tpa.max_bytes // 4)

    @property
    def learning(self) -> bool:
        return self._progress.learning

    @learning.setter
    def learning(self, learning: bool) -> None:
        self._progress.learning = learning

    @property
    def size(self) -> int:
        return self._tpa.columns

    @property
    def warmup(self) -> float:
        return min(1.0, self._progress.gauge.age / WARMUP)

    @property
    def nbytes(self) -> int:
        return self._tpa.nbytes + self._attention.nbytes + self._history.nbytes + 8 * len(self._times)

    def run(self, inputs: Sequence[list[int]], ts: Sequence[float]) -> list[Verdict]:
        if len(inputs) != len(ts):
            raise ValueError(f"Give one time for each frame: there are {len(ts)} for {len(inputs)}.")
        progress = self._progress
        first = progress.steps
        previous = self._tpa.previous if progress.attended else None
        if len(inputs) < 16:  # The arrays of a batch cost about as much as this many calls.
            verdicts = []
            for frame in inputs:
                step = self._tpa.step(frame, (), False, progress.learning)
                self._history.append(frame)
                verdicts.append(self._judge(step.errors, step.surprise, step.missing, len(frame)))
            frames = None
        else:
            run = self._tpa.run(inputs, learn=progress.learning)
            frames = run.frames
            self._history.extend(frames)
            outputs = run.errors, run.surprise.tolist(), run.missing.tolist(), map(len, inputs)
            verdicts = list(map(self._judge, *outputs))
        self._times.extend(ts)
        if len(self._times) > limits.HISTORY + 64:
            del self._times[: -limits.HISTORY]
        if previous is not None:
            self._let_through(previous, frames or pack(inputs, self.size), verdicts, first)
        return verdicts

    def _judge(self, errors: list[int], surprise: float, missing: int, active: int) -> Verdict:
        progress = self._progress
        # An object that vanishes turns nothing on, so what is missing counts as much as what is unpredicted.
        wrong = (len(errors) + missing) / (active + missing) if missing else surprise
        glitch = missing <= 1 and len(errors) <= 1 and active > 4  # one bit strayed, dropped out or moved
        score = progress.gauge.read(wrong, glitch, progress.learning)
        alerts: tuple[Finding, ...] = ()
        if progress.opened is None:
            if progress.gauge.open_for:
                progress.opened = progress.steps
                alerts = (
                    Finding("open", "pattern", progress.steps, _describe(len(errors), active, missing)),
                )
        elif not progress.gauge.open_for:
            summary = (
                "back to normal" if progress.gauge.age else "the change has lasted, and is the new normal"
            )
            alerts = (Finding("resolved", "pattern", progress.opened, summary),)
            progress.opened = None
        progress.steps += 1
        return Verdict(errors, [], surprise, score, None, alerts)

    def _let_through(self, previous: Indices, frames: Frames, verdicts: list[Verdict], first: int) -> None:
        names = tuple(self._progress.attended)
        flags, heard = self._attention.attend(names, previous, frames)
        if not heard.any():
            return
        for step, (verdict, attended, codes) in enumerate(
            zip(verdicts, frames.lists(flags), heard.tolist(), strict=True), first
        ):
            if not codes:
                continue
            verdict.attended, verdict.errors = attended, sorted({*verdict.errors, *attended})
            occurring = [name for i, name in enumerate(names) if codes >> i & 1 and self._occurs(name, step)]
            if occurring:  # One notice, as its id derives from the step.
                summary = f"the attended pattern {' and '.join(map(repr, occurring))} is occurring"
                verdict.alerts += (Finding("notice", "attention", step, summary),)

    def _occurs(self, name: str, step: int) -> bool:
        """Count one sighting of a motif. True once an occurrence, when over half of it has passed."""
        occurrence, (_, beats, length) = self._progress.attended[name], self._attention.motifs(name)
        if step < occurrence.rests_until:
            return False
        seen = occurrence.beats
        seen.append(step)
        while seen[0] <= step - length:
            del seen[0]
        if 2 * len(seen) <= beats:
            return False
        occurrence.rests_until, occurrence.beats = step + 1 + beats - len(seen), []
        return True

    def configure(self, **settings: Any) -> None:
        """Only `sensitivity` means anything for frames."""
        if "sensitivity" in settings:
            sensitivity: Any = "normal" if settings["sensitivity"] is None else settings["sensitivity"]
            if sensitivity not in list(HEADROOM):
                raise ValueError(f"sensitivity must be low, normal or high, not {sensitivity!r}.")
            self._progress.gauge.sensitivity = sensitivity

    def recent_times(self) -> list[float]:
        return self._times[-limits.HISTORY :].tolist()

    def teach(self, name: str, last: int, skip: int = 0) -> int:
        if last < 1 or skip < 0 or last + skip > len(self._history):
            raise ValueError(
                f"Only the last {len(self._history):,} frames are remembered. Teach a stretch within them."
            )
        return self._attention.teach(name, self._history.cut(last, skip))

    def attend(self, name: str) -> None:
        if name not in self._attention.codes:
            raise ValueError(f"{name!r} has not been taught on this stream. Teach it first.")
        self._progress.attended.setdefault(name, _Occurrence())

    def release(self, name: str) -> None:
        self._progress.attended.pop(name, None)

    def forget(self, name: str) -> None:
        self.release(name)
        self._attention.forget(name)

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = {"kind": "frames", "segments": self._tpa.segments}
        recent = min(100, len(self._history))
        density, limit = (
            self._history.bits_in(recent) / max(1, recent) / self.size,
            0.1 if self.size >= 256 else 0.05,
        )
        if density > limit:
            status["warning"] = (
                f"{density:.0%} of the columns are active, which is too dense to learn well: noise will look "
                f"predicted. Keep it to {limit:.0%}, with fewer active bits or a larger size."
            )
        return status

    def to_bytes(self) -> bytes:
        tpa, times = memoryview(self._tpa.to_bytes()), self._times[-limits.HISTORY :].tobytes()
        return seal(
            _LABEL, _Saved(tpa, self._history.to_bytes(), times, self._attention.save(), self._progress)
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        saved = unseal(_LABEL, data, _Saved)
        detector = cls.__new__(cls)
        detector._adopt(TPA.from_bytes(saved.tpa), saved.progress)
        detector._history = Tape.from_bytes(saved.history, limits.HISTORY, detector.size)
        detector._times.frombytes(saved.times)
        detector._attention.load(saved.bindings)
        return detector


def _describe(unpredicted: int, active: int, missing: int) -> str:
    parts = [f"{unpredicted} of {active} active columns were not predicted"] * bool(unpredicted)
    parts += [f"{missing} expected columns are missing"] * bool(missing)
    return ", and ".join(parts) or "the frames are harder to predict than usual"
