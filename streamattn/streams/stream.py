"""One stream: the checks that need memory, then its detector, then its outputs."""

import math
import zlib
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from streamattn.detect import Detector
from streamattn.detect.frames import FrameDetector
from streamattn.detect.verdicts import Finding, Verdict, Watcher
from streamattn.events import (
    ErrorCells,
    Errors,
    Frame,
    Frames,
    Gap,
    Hints,
    Objects,
    Output,
    Reading,
    ReadingErrorCells,
    Readings,
    Rejected,
    Sighting,
)
from streamattn.mistakes import duration
from streamattn.settings import Settings
from streamattn.streams import incidents, scenes
from streamattn.streams.record import Kind, Record

DEFAULT_SIZE = 256
_STRAYS = 3
_RESEND_WINDOW_BYTES = 8 * 512  # fingerprints of the latest items

Item = TypeVar("Item", Frame, Reading)
_pack = msgspec.msgpack.Encoder().encode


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
        return _pack(_Model(self.watcher.to_bytes() if self.watcher else None, bytes(self.fingerprints)))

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
        if conflict := self._conflict("readings", event.source):
            return [conflict]
        record, outputs = self.record, list[Output]()
        if record.words and not record.varied:
            self._doubt_words(event)
        watcher = self.watcher or self._begin_readings(event.items[0], event.hints or Hints())
        items = []
        for item in event.items:
            if isinstance(item.value, str) is not record.words:
                holds = "state words" if record.words else "numbers"
                outputs.append(
                    Rejected(self.name, "conflict", f"this stream holds {holds}, not {item.value!r}")
                )
            elif (
                item.value == record.value
                and item.ts is None
                and item.seq is None
                and not event.listed
                and record.rhythm.is_echo(event.received)
            ):
                outputs.append(
                    Rejected(self.name, "repeat", "a slow device sent the same value again at once")
                )
            else:
                items.append(item)
        if record.words and not record.varied:
            record.varied = len({record.value, *(item.value for item in items)} - {None}) > 1
        return self._step(watcher, event, items, outputs)

    def step_frames(self, event: Frames, kind: Kind = "frames") -> list[Output]:
        if conflict := self._conflict(kind, event.source):
            return [conflict]
        outputs: list[Output] = []
        items = []
        size = self.watcher.size if self.watcher else None
        for item in event.items:
            fixed = size or item.size or DEFAULT_SIZE
            if item.size is not None and item.size != fixed:
                outputs.append(
                    Rejected(self.name, "conflict", f"this stream's size is {fixed}, not {item.size}")
                )
            elif item.active and item.active[-1] >= fixed:
                detail = f"column {item.active[-1]} is outside this stream's size, {fixed}"
                outputs.append(Rejected(self.name, "conflict", detail))
            else:
                size = fixed
                items.append(item)
        if size is None:
            return outputs
        limit = self._settings.stream_memory_mb << 20
        watcher = self.watcher or self._begin(
            kind, FrameDetector(size, seed=self._settings.seed, max_bytes=limit)
        )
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
        cells.active, cells.attended = (
            sorted(columns.union(cells.active)),
            sorted(columns.union(cells.attended)),
        )
        for name in sorted({found.name for found in sought}.difference(record.objects)):
            notice = Finding(
                "notice", "attention", record.steps - 1, f"the attended template {name!r} is in view"
            )
            outputs += incidents.report(self.name, record, notice, event.received, event.received)
        record.objects, record.attended = [found.name for found in event.objects], len(cells.attended)
        return [Objects(self.name, cells.seq, event.received, event.objects), *outputs]

    def _conflict(self, kind: Kind, source: str | None) -> Rejected | None:
        record = self.record
        if record.kind is not None and record.kind != kind:
            return Rejected(self.name, "conflict", f"this stream holds {record.kind}, not {kind}")
        if source != record.source and source is not None and record.source is not None:
            return Rejected(self.name, "conflict", f"this stream comes from {record.source}, not {source}")
        return None

    def _doubt_words(self, event: Readings) -> None:
        """One word such as "booting", and then only numbers, is a numeric sensor. Nothing learned is lost."""
        record = self.record
        numbers = not any(isinstance(item.value, str) for item in event.items)
        record.strays = record.strays + len(event.items) if numbers else 0
        if record.strays >= _STRAYS and not record.taught and set(record.incidents) <= {"silent"}:
            self.watcher, record.lesson, record.earlier_steps = (
                None,
                None,
                record.earlier_steps + record.steps,
            )

    def _begin_readings(self, first: Reading, hints: Hints) -> Watcher:
        self.record.words = isinstance(first.value, str)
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
        items = [item for item in items if item.seq is None or self._is_new(item, item.seq, outputs)]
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
        record.ts, record.surprise, record.score = ts, verdict.surprise, verdict.score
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

    def _is_new(self, item: Item, seq: int, outputs: list[Output]) -> bool:
        """Only equal `seq`, `ts` and content make a resend; a sender that counts from 0 again is believed."""
        last = self.record.seq
        if item.ts is not None:
            fingerprint = (zlib.crc32(_pack(item)) << 32 | seq & 0xFFFFFFFF).to_bytes(8)
            if last is not None and seq != last + 1 and fingerprint in self.fingerprints:
                outputs.append(
                    Rejected(self.name, "repeat", f"seq {seq} came again with the same ts and content")
                )
                return False
            self.fingerprints += fingerprint
            if len(self.fingerprints) > 2 * _RESEND_WINDOW_BYTES:
                del self.fingerprints[:-_RESEND_WINDOW_BYTES]
        if last is not None and seq > last + 1:
            outputs.append(Gap(self.name, seq - last - 1))
        self.record.seq = seq
        return True
