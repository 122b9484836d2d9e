"""The detector of reading streams: checks its input, drives the compiled step, and words the verdicts."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any, Literal, Self

import numpy as np
from msgspec import Struct

from streamattn import limits
from streamattn.detect import encoder, levels, order, shapes, signals, summaries
from streamattn.detect.options import Options, apply, revise
from streamattn.detect.records import Record
from streamattn.detect.stepping import (
    ATTENDED,
    CELLS,
    EXPECTED,
    NEWS,
    OCCURRED,
    OPENED,
    PLACE_SHIFT,
    RESOLVED,
    ROW,
    SCORE,
    STATE,
    TS,
    VALUE,
    advance,
    is_sound,
)
from streamattn.detect.verdicts import Finding, Verdict
from streamattn.events import Cause, ReadingKind
from streamattn.tpa.layout import Memory, grow, load_memory
from streamattn.tpa.snapshot import seal, unseal

_LABEL = b"Detector 1\n"
_KINDS = (None, "number", "counter", "state")
_FEW = 8  # readings; the arrays of a batch cost about as much as this many single steps


class _Cells(dict[float, tuple[tuple[int, ...], tuple[int, ...], float]]):
    """The error cells, attended cells and surprise that each of the kernel's codes stands for."""

    def __missing__(self, code: float) -> tuple[tuple[int, ...], tuple[int, ...], float]:
        bits, place = int(code), int(code) >> PLACE_SHIFT
        frame = tuple(range(place, place + encoder.ACTIVE))
        missed = tuple(column for column in frame if bits >> (column - place) & 1)
        self[code] = (*((frame, frame) if bits & ATTENDED else (missed, ())), len(missed) / len(frame))
        return self[code]


_CELLS = _Cells()


class _Binding(Struct, array_like=True):
    shown: int
    of_rises: bool  # it was taught on a counter
    presentations: list[shapes.Presentation]


class _Notes(Struct, array_like=True):
    """What the kernel has no use for."""

    kind: ReadingKind | None
    options: Options
    words: dict[str, int] = {}  # to symbols; the least recently seen first
    bindings: dict[str, _Binding] = {}
    attended: list[str] = []  # in the order of their shapes
    incident: tuple[Cause, int] = ("pattern", 0)  # the latest


class _Saved(Struct, array_like=True):
    notes: _Notes
    learning: bool
    state: memoryview
    sequences: memoryview
    changes: memoryview
    sought: memoryview


class Detector:
    """Learns one sensor's readings, be they numbers, a rising counter or state words, and reports incidents.

    The keywords are the keys of `set`, which docs/alerts.md explains. `kind` overrides the guess.

    >>> detector = Detector()
    >>> verdicts = [detector.step(20.0 + 5 * (step % 20 == 0)) for step in range(1_000)]
    >>> missed_pulse = detector.step(20.0)
    >>> missed_pulse.expected, missed_pulse.alerts[0].summary
    (25.0, '20 breaks its cycle of 20 readings: 25 was expected at this point')
    """

    size = encoder.SIZE

    def __init__(
        self,
        sensitivity: Literal["low", "normal", "high"] | None = None,
        direction: Literal["both", "up", "down"] | None = None,
        min_deviation: float | None = None,
        low: float | None = None,
        high: float | None = None,
        kind: ReadingKind | None = None,
        seed: int = 0,
    ) -> None:
        if kind not in _KINDS:
            raise ValueError(f"kind must be number, counter, state or None, not {kind!r}.")
        memories = encoder.new_sequence_memory(seed), order.new_order_memory(seed)
        self._adopt(_Notes(kind, Options()), True, np.zeros(1, STATE), *memories, np.zeros(0, shapes.SHAPE))
        self._state.counter.fixed, self._state.counter.counting = kind is not None, kind == "counter"
        self._state.words = kind == "state"
        self.configure(
            sensitivity=sensitivity, direction=direction, min_deviation=min_deviation, low=low, high=high
        )

    def _adopt(
        self,
        notes: _Notes,
        learning: bool,
        states: Record,
        sequences: Memory,
        changes: Memory,
        sought: Record,
    ) -> None:
        self.learning = learning
        self._notes, self._states, self._state = notes, states, states[0]
        self._sequences, self._changes, self._sought = sequences, changes, sought
        self._age = states["signal"]["age"]
        self._table = np.zeros((1, ROW))
        self._row: Any = self._table[0].data
        self._vocabulary = sorted(notes.words, key=notes.words.__getitem__)

    @property
    def warmup(self) -> float:
        return min(1.0, int(self._age.item()) / signals.WARMUP)

    @property
    def nbytes(self) -> int:
        taught = len(self._notes.bindings) * shapes.PRESENTATIONS * shapes.POINTS * 8
        return STATE.itemsize + self._sequences.size + self._changes.size + int(self._sought.nbytes) + taught

    def step(self, value: float | str, ts: float | None = None) -> Verdict:
        """Judge one reading, and learn it. Without `ts`, readings are taken to be evenly spaced."""
        row, notes = self._row, self._notes
        if type(value) is not float or not math.isfinite(value) or notes.kind != "number":
            value = self._checked(value, notes.kind)
        row[TS] = float(self._state.steps) if ts is None else _finite("ts", ts)
        if isinstance(value, str):
            row[VALUE] = self._symbol(value)
        else:
            row[VALUE], notes.kind = value, notes.kind or "number"
        while not advance(
            self._states, self._sequences, self._changes, self._sought, self._table, self.learning
        ):
            self._grow()
        errors, attended, surprise = _CELLS[row[CELLS]]
        expected = (
            self._vocabulary[min(int(row[EXPECTED]), len(notes.words) - 1)] if notes.words else row[EXPECTED]
        )
        alerts = self._findings(int(row[NEWS]), value, expected) if row[NEWS] else ()
        return Verdict([*errors], [*attended], surprise, row[SCORE], expected, alerts)

    def run(self, inputs: Sequence[float | str], ts: Sequence[float]) -> list[Verdict]:
        """The same as a `step` for each, but faster."""
        if len(inputs) != len(ts):
            raise ValueError(f"Give one time for each reading: there are {len(ts)} for {len(inputs)}.")
        if len(inputs) == 1:
            return [self.step(inputs[0], ts[0])]
        if (
            len(inputs) >= _FEW
            and self._notes.kind != "state"
            and {*map(type, inputs), *map(type, ts)} == {float}
        ):
            table = np.empty((len(inputs), ROW))
            table[:, VALUE], table[:, TS] = inputs, ts
            if np.isfinite(table[:, : TS + 1]).all():
                return self._run_table(table)
        kind = self._notes.kind or ("state" if len(inputs) and isinstance(inputs[0], str) else "number")
        values = [self._checked(value, kind) for value in inputs]
        times = [_finite("ts", time) for time in ts]
        if kind == "state" or len(values) < _FEW:
            return list(map(self.step, values, times))
        return self.run(values, times)

    def _run_table(self, table: Any) -> list[Verdict]:
        self._notes.kind = self._notes.kind or "number"
        alerts, done = {}, 0
        while done < len(table):
            taken = advance(
                self._states, self._sequences, self._changes, self._sought, table[done:], self.learning
            )
            done += taken
            if not taken:
                self._grow()
            elif table[done - 1, NEWS]:
                row = table[done - 1].tolist()
                alerts[done - 1] = self._findings(int(row[NEWS]), row[VALUE], row[EXPECTED])
        codes, scores, forecasts = table[:, CELLS:NEWS].T.tolist()
        errors, attended, surprises = zip(*map(_CELLS.__getitem__, codes), strict=True)
        verdicts = list(
            map(Verdict, map(list, errors), map(list, attended), surprises, scores, forecasts, repeat(()))
        )
        for index, findings in alerts.items():
            verdicts[index].alerts = findings
        return verdicts

    @staticmethod
    def _checked(value: Any, kind: ReadingKind | None) -> float | str:
        if not isinstance(value, str):
            if kind == "state":
                raise ValueError(
                    f"This stream holds state words, not {value!r}. Give numbers their own Detector."
                )
            return _finite("A reading", value)
        if kind not in (None, "state"):
            raise ValueError(f"This stream holds numbers, not {value[:40]!r}. Give words their own Detector.")
        if len(value) > limits.WORD_LENGTH:
            raise ValueError(f"A state word has at most {limits.WORD_LENGTH} characters, not {len(value):,}.")
        return str(value)

    def _symbol(self, word: str) -> int:
        """Past the limit, a new word takes over the symbol of the one unseen for longest."""
        words = self._notes.words
        symbol = words.pop(word, None)
        if symbol is None:
            self._notes.kind, self._state.words = "state", True
            symbol = len(words) if len(words) < levels.SYMBOLS else words.pop(next(iter(words)))
            self._vocabulary[symbol : symbol + 1] = [word]
        words[word] = symbol
        return symbol

    def _grow(self) -> None:
        self._sequences = grow(self._sequences, encoder.ACTIVE)
        self._changes = grow(self._changes, order.DEPTH, order.DEPTH)

    def _findings(self, news: int, value: float | str, expected: float | str) -> tuple[Finding, ...]:
        notes, step, findings = self._notes, int(self._state.steps) - 1, []
        if news & RESOLVED:
            findings.append(Finding("resolved", *notes.incident, summaries.RESOLVED))
        if news & OPENED:
            cause, summary = summaries.explain(self._state, value, expected)
            notes.incident = cause, step
            findings.append(Finding("open", cause, step, summary))
        if news & OCCURRED:
            occurred = int(self._state.occurred)
            names = " and ".join(repr(name) for bit, name in enumerate(notes.attended) if occurred >> bit & 1)
            findings.append(
                Finding("notice", "attention", step, f"the attended pattern {names} has occurred")
            )
        return tuple(findings)

    def configure(self, **settings: Any) -> None:
        """Change some of the keys of `set`; None restores a key's default."""
        self._notes.options = revise(self._notes.options, settings)
        apply(self._notes.options, self._state.settings)

    def _recent(self, ring: Any) -> Any:
        steps = self._state.steps
        return np.roll(ring, -steps)[limits.HISTORY - min(steps, limits.HISTORY) :]

    def recent_times(self) -> list[float]:
        """The `ts` of the readings that `teach` can reach, oldest first."""
        return list(self._recent(self._state.times).tolist())

    def teach(self, name: str, last: int, skip: int = 0) -> int:
        """Bind `last` readings, ending `skip` ago, as one presentation. Returns how many `name` has had."""
        series, bindings = self._recent(self._state.values), self._notes.bindings
        start = len(series) - skip - last
        if last < 1 or skip < 0 or start < 0:
            raise ValueError(
                f"Only the last {len(series):,} readings are remembered. Teach a stretch within them."
            )
        if name not in bindings and len(bindings) >= limits.CODES:
            raise ValueError(f"A stream holds at most {limits.CODES} patterns. Forget one first.")
        counting = bool(self._state.counter.counting)
        if counting:
            series = np.maximum(np.diff(series, prepend=series[0]), 0)
        shown = shapes.present(series[start : start + last], series[:start], bool(self._state.words))
        binding = bindings.setdefault(name, _Binding(0, counting, []))
        if binding.of_rises != counting:  # the guess has changed, and rises can't be compared with values
            binding.of_rises, binding.presentations = counting, []
        binding.shown += 1
        binding.presentations = [*binding.presentations, shown][-shapes.PRESENTATIONS :]
        if name in self._notes.attended:
            self.release(name)
            self.attend(name)
        return binding.shown

    def attend(self, name: str) -> None:
        """Let this pattern through, with a notice for each occurrence, until it is released."""
        notes = self._notes
        if name not in notes.bindings:
            raise ValueError(f"{name!r} has not been taught on this stream. Teach it first.")
        if name not in notes.attended:
            shape = shapes.bind(notes.bindings[name].presentations, bool(self._state.words))
            self._sought = np.frombuffer(bytearray(self._sought.tobytes() + shape.tobytes()), shapes.SHAPE)
            notes.attended.append(name)

    def release(self, name: str) -> None:
        if name in self._notes.attended:
            self._sought = np.delete(self._sought, self._notes.attended.index(name))
            self._notes.attended.remove(name)

    def forget(self, name: str) -> None:
        self.release(name)
        self._notes.bindings.pop(name, None)

    def status(self) -> dict[str, Any]:
        """The `kind`, the `period` in readings once found, and a `warning` if the input doesn't suit."""
        state = self._state
        status: dict[str, Any] = {
            "kind": "counter" if state.counter.counting else self._notes.kind or "number"
        }
        if state.signal.cycle.period:
            status["period"] = int(state.signal.cycle.period)
        if len(self._notes.words) >= levels.SYMBOLS:
            status["warning"] = (
                f"This stream has {levels.SYMBOLS} or more different words, so the rarest are forgotten. "
                "If it holds free text or identifiers, leave it out."
            )
        return status

    def to_bytes(self) -> bytes:
        arrays = self._states, self._sequences, self._changes, self._sought
        return seal(
            _LABEL, _Saved(self._notes, self.learning, *(array.view(np.uint8).data for array in arrays))
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        saved = unseal(_LABEL, data, _Saved)
        states = np.frombuffer(bytearray(saved.state), STATE)
        sought = np.frombuffer(bytearray(saved.sought), shapes.SHAPE)
        sequences, changes = load_memory(saved.sequences), load_memory(saved.changes)
        if len(sought) != len(saved.notes.attended) or not is_sound(states, sequences, changes, sought):
            raise ValueError("The saved detector is damaged. Restore another copy, or start afresh.")
        detector = cls.__new__(cls)
        detector._adopt(saved.notes, saved.learning, states, sequences, changes, sought)
        return detector


def _finite(name: str, number: Any) -> float:
    try:
        if math.isfinite(number):
            return float(number)
    except (TypeError, OverflowError):
        pass
    raise ValueError(
        f"{name} must be a finite number, not {number!r:.40}. Leave out readings that are missing."
    )
