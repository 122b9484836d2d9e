"""One stream: what it admits goes to its detector, whose verdicts become outputs."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec

from streamattn.detect import Detector
from streamattn.detect.frames import FrameDetector
from streamattn.detect.verdicts import Finding, Verdict, Watcher
from streamattn.events import (
    ErrorCells,
    Errors,
    Frame,
    Frames,
    Hints,
    Objects,
    Output,
    Reading,
    ReadingErrorCells,
    Readings,
    Sighting,
)
from streamattn.mistakes import duration
from streamattn.settings import Settings
from streamattn.streams import admission, incidents, scenes
from streamattn.streams.admission import Item
from streamattn.streams.record import Kind, Record


class _Model(msgspec.Struct):
    """What a snapshot holds besides the record."""

    watcher: bytes | None
    fingerprints: bytes


class Stream:
    def __init__(self, name: str, record: Record, settings: Settings, model: bytes | None = None) -> None:
        self.name, self.record, self._settings = name, record, settings
        self.watcher: Watcher | None = None
        self.fingerprints = bytearray()
        if model is not None:
            saved = msgspec.msgpack.decode(model, type=_Model)
            self.fingerprints += saved.fingerprints
            if saved.watcher is not None:
                self.watcher = (Detector if record.kind == "readings" else FrameDetector).from_bytes(
                    saved.watcher
                )

    def model_bytes(self) -> bytes:
        watcher = self.watcher.to_bytes() if self.watcher else None
        return msgspec.msgpack.encode(_Model(watcher, bytes(self.fingerprints)))

    @property
    def nbytes(self) -> int:
        return len(self.fingerprints) + (self.watcher.nbytes if self.watcher else 0)

    def catch_up(self, now: float) -> list[Output]:
        """End what has run out by now. Each event begins with this, so none of it depends on ticks."""
        record = self.record
        if record.attending:
            for name in [name for name, until in record.attending.items() if until <= now]:
                self.release(name)
        return [*incidents.announce(record, now)] if record.incidents else []

    def release(self, name: str) -> None:
        if self.record.attending.pop(name, None) is not None and self.watcher and name in self.record.taught:
            self.watcher.release(name)

    def step_readings(self, event: Readings) -> list[Output]:
        record, outputs = self.record, list[Output]()
        if conflict := admission.conflict(self.name, record, "readings", event.source):
            return [conflict]
        if self.watcher is None:
            by_kind = sorted(event.items, key=lambda item: isinstance(item.value, str))
            watcher = self._begin_readings(by_kind[(len(by_kind) - 1) // 2], event.hints)  # the commoner kind
        elif (record.words or record.strays) and admission.changes_kind(record, self.watcher, event):
            for cause in [cause for cause in record.incidents if cause != "silent"]:
                outputs += incidents.resolve(record, cause, "the stream changed its kind", event.received)
            record.lesson, record.earlier_steps = None, record.earlier_steps + record.steps
            watcher = self._begin_readings(event.items[-1], event.hints)
        else:
            watcher = self.watcher
        return self._step(watcher, event, admission.fitting_readings(record, event, outputs), outputs)

    def step_frames(self, event: Frames, kind: Kind = "frames") -> list[Output]:
        outputs: list[Output] = []
        if conflict := admission.conflict(self.name, self.record, kind, event.source):
            return [conflict]
        size = self.watcher.size if self.watcher else None
        size, items = admission.fitting_frames(self.name, size, event.items, outputs)
        if size is None:
            return outputs
        seed, limit = self._settings.seed, self._settings.stream_memory_mb << 20
        watcher = self.watcher or self._begin(kind, FrameDetector(size, seed, limit))
        return self._step(watcher, event, items, outputs)

    def step_sighting(self, event: Sighting) -> list[Output]:
        record = self.record
        frame = Frame(scenes.scene_columns(event.objects), scenes.SIZE, event.received)
        outputs = self.step_frames(
            Frames(self.name, event.received, event.source, False, False, [frame]), "images"
        )
        errors = next((output for output in outputs if isinstance(output, Errors)), None)
        if errors is None:
            return outputs
        # A template needs no teaching: its own columns are what attention lets through.
        sought = [found for found in event.objects if found.name in record.attending]
        cells, columns = errors.records[0], scenes.object_columns(sought)
        cells.active = sorted(columns.union(cells.active))
        cells.attended = sorted(columns.union(cells.attended))
        for name in sorted({found.name for found in sought}.difference(record.objects)):
            notice = Finding(
                "notice", "attention", record.steps - 1, f"the attended template {name!r} is in view"
            )
            outputs += incidents.report(self.name, record, notice, event.received, event.received)
        record.objects, record.attended = [found.name for found in event.objects], len(cells.attended)
        return [Objects(self.name, cells.seq, event.received, event.objects), *outputs]

    def _begin_readings(self, sample: Reading, hints: Hints | None) -> Watcher:
        hints = hints or Hints()
        self.record.words = isinstance(sample.value, str)
        fits = (hints.kind == "state") == self.record.words
        detector = Detector(kind=hints.kind if fits else None, seed=self._settings.seed)
        if "low" not in self.record.settings and "high" not in self.record.settings:
            limits = {"low": hints.low, "high": hints.high}
            self.record.settings |= {key: value for key, value in limits.items() if value is not None}
        return self._begin("readings", detector)

    def _begin(self, kind: Kind, watcher: Watcher) -> Watcher:
        watcher.configure(**self.record.settings)
        watcher.learning = self.record.learning
        self.record.kind, self.watcher = kind, watcher
        return watcher

    def _step(
        self, watcher: Watcher, event: Frames | Readings, items: list[Item], outputs: list[Output]
    ) -> list[Output]:
        record, now, live = self.record, event.received, event.source is not None
        items = admission.new_items(self.name, record, self.fingerprints, items, outputs)
        if not items:
            return outputs
        times = [now if item.ts is None else item.ts for item in items]
        inputs = [item.active if isinstance(item, Frame) else item.value for item in items]
        if live:
            record.source = event.source
            self._hear(now, outputs)
        size, cells = watcher.size, list[ErrorCells]()
        for item, ts, verdict in zip(items, times, self._run(watcher, inputs, times), strict=True):
            if not live:
                now = ts
                if record.rhythm.last is not None and ts - record.rhythm.last >= record.rhythm.patience:
                    outputs += incidents.check_silence(self.name, record, ts, -math.inf)
                self._hear(ts, outputs)
            seq = record.steps if item.seq is None else item.seq
            if isinstance(item, Frame):
                cells.append(ErrorCells(verdict.errors, verdict.attended, verdict.surprise, size, seq, ts))
            else:
                record.value, record.expected = item.value, verdict.expected
                cells.append(
                    ReadingErrorCells(
                        verdict.errors, verdict.attended, verdict.surprise, size, seq, ts,
                        item.value, verdict.expected, verdict.score,
                    )
                )  # fmt: skip
            record.steps += 1
            for finding in verdict.alerts:
                outputs += incidents.report(self.name, record, finding, ts, now)
        record.surprise, record.score = verdict.surprise, verdict.score
        record.attended, record.warmup = len(verdict.attended), watcher.warmup
        return [Errors(self.name, cells, event.listed, event.binary), *outputs]

    def _run(self, watcher: Watcher, inputs: Sequence[Any], times: list[float]) -> list[Verdict]:
        """Step the detector, pausing at the exact step where a lesson ends."""
        lesson = self.record.lesson
        if lesson is None:
            return watcher.run(inputs, times)
        cut = min(lesson.remaining, len(inputs))
        verdicts = watcher.run(inputs[:cut], times[:cut])
        lesson.remaining -= cut
        if not lesson.remaining:
            self.record.lesson = None
            self.teach(watcher, lesson.name, lesson.length, skip=0)
        return verdicts + watcher.run(inputs[cut:], times[cut:]) if cut < len(inputs) else verdicts

    def teach(self, watcher: Watcher, name: str, last: int, skip: int) -> int:
        presentations = self.record.taught[name] = watcher.teach(name, last, skip)
        if name in self.record.attending:
            watcher.attend(name)
        return presentations

    def _hear(self, now: float, outputs: list[Output]) -> None:
        record = self.record
        outage = "silent" in record.incidents
        record.rhythm.hear(now, outage)
        if outage:
            summary = f"messages are back after {duration(max(0, record.rhythm.gap))}"
            outputs += incidents.resolve(record, "silent", summary, now)
