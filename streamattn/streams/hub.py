"""The Hub holds every stream, and hands each event to its own.

Outputs depend only on the order of events within a lane: a stream, with those that it feeds. So lanes can be
stepped in any order, parked, or spread over machines, and give the same outputs.
"""

import heapq
import math

from streamattn.events import (
    Command,
    Errors,
    Event,
    Frame,
    Frames,
    Output,
    Readings,
    Rejected,
    Reply,
    Sighting,
    Tick,
)
from streamattn.settings import Settings
from streamattn.streams import commands, incidents
from streamattn.streams.record import Record
from streamattn.streams.stream import Stream

_ONE_OFF_STEPS = 3  # A stream with no more than these gives way when there is no room.


class Hub:
    def __init__(self, settings: Settings, records: dict[str, Record] | None = None) -> None:
        """`records` are those of parked streams."""
        self._settings = settings
        self.records = {} if records is None else records
        self.awake: dict[str, Stream] = {}
        self.changed: set[str] = set()  # since their last snapshot
        self.dropped: list[str] = []  # one-offs that gave way, and whose snapshots should go
        self._uppers: dict[str, list[str]] = {}
        for upper, lower in settings.feeds.items():
            self._uppers.setdefault(lower, []).append(upper)
        self._newcomers = dict.fromkeys(name for name, record in self.records.items() if _is_one_off(record))
        # Each stream's alarm is at or before its deadline; older entries in the heap are passed over.
        self._alarms = dict.fromkeys(self.records, -math.inf)
        self._heap = sorted((-math.inf, name) for name in self.records)

    def members(self, lane: str) -> list[str]:
        """A lane's streams, each before the one that feeds it."""
        return [name for upper in self._uppers.get(lane, ()) for name in self.members(upper)] + [lane]

    def handle(self, event: Event, position: int | None = None) -> list[Output]:
        """Advance one stream, which must be awake. An event at a position that it has passed is ignored."""
        name = event.stream
        stream = self.awake.get(name)
        if stream is None and name in self.records:
            raise LookupError(f"{name!r} is parked, and must be woken first.")
        if stream is not None and position is not None and position <= stream.record.position:
            return []
        if isinstance(event, Command) and event.error:
            return [Reply(name, event.id, event.error), Rejected(name, "malformed", event.error)]
        if stream is None:
            refusal = self._refuse_newcomer(event)
            if refusal is not None:
                return refusal
            stream = self.awake[name] = Stream(name, Record(), self._settings)
            self.records[name], self._newcomers[name] = stream.record, None
        self.changed.add(name)
        if position is not None:
            stream.record.position = position

        outputs = stream.catch_up(event.received)
        match event:
            case Readings():
                outputs += stream.step_readings(event)
            case Frames():
                outputs += stream.step_frames(event)
            case Sighting():
                outputs += stream.step_sighting(event)
            case Command():
                outputs += commands.obey(stream, event)
            case Tick():
                outputs += incidents.check_silence(name, stream.record, event.received, event.listening_since)
        self.records[name] = stream.record  # A reset makes a new one.
        self._set_alarm(name, stream.record.deadline(-math.inf))
        if name in self._uppers and isinstance(event, Readings | Frames | Sighting):
            outputs += self._feed(event, outputs, position)
        return outputs

    def due(self, now: float, listening_since: float) -> list[Tick]:
        """Ticks for the streams whose deadlines have passed. Each is given once, so handle it."""
        ticks = []
        while self._heap and self._heap[0][0] <= now:
            alarm, name = heapq.heappop(self._heap)
            if self._alarms.get(name) == alarm:
                del self._alarms[name]
                deadline = self.records[name].deadline(listening_since)
                if deadline <= now:
                    ticks.append(Tick(name, now, listening_since))
                else:
                    self._set_alarm(name, deadline)
        return ticks

    def anything_due(self, now: float, listening_since: float) -> bool:
        ticks = self.due(now, listening_since)
        for tick in ticks:
            self._set_alarm(tick.stream, now)
        return bool(ticks)

    def wake(self, name: str, model: bytes) -> None:
        self.awake[name] = Stream(name, self.records[name], self._settings, model)

    def start_afresh(self, name: str, now: float) -> list[Output]:
        """Replace a stream whose model is lost."""
        stream = self.awake[name] = Stream(name, self.records[name], self._settings)
        outputs = commands.reset(stream, "the stream's model was damaged, and it learns anew", now)
        self.records[name] = stream.record
        self.changed.add(name)
        return outputs

    def _set_alarm(self, name: str, deadline: float) -> None:
        if deadline < self._alarms.get(name, math.inf):
            self._alarms[name] = deadline
            heapq.heappush(self._heap, (deadline, name))

    def _refuse_newcomer(self, event: Event) -> list[Output] | None:
        name = event.stream
        if isinstance(event, Tick):
            return []
        if isinstance(event, Command) and not commands.may_precede_data(event):
            return [Reply(name, event.id, f"There is no stream {name!r}. `streamattn streams` lists them.")]
        if len(self.records) < self._settings.max_streams or self._drop_one_off():
            return None
        detail = f"There are {len(self.records)} streams already. Raise max_streams, or subscribe to less."
        answer = [Reply(name, event.id, detail)] if isinstance(event, Command) else []
        return [*answer, Rejected(name, "too_many_streams", detail)]

    def _drop_one_off(self) -> bool:
        while self._newcomers:
            name = next(iter(self._newcomers))
            del self._newcomers[name]
            if _is_one_off(self.records[name]):
                del self.records[name]
                self.awake.pop(name, None)
                self._alarms.pop(name, None)
                self.changed.discard(name)
                self.dropped.append(name)
                return True
        return False

    def _feed(
        self, event: Readings | Frames | Sighting, outputs: list[Output], position: int | None
    ) -> list[Output]:
        source = event.source and f"the stream {event.stream}"
        return [
            output
            for errors in outputs
            if isinstance(errors, Errors)
            for upper in self._uppers[event.stream]
            for output in self.handle(
                Frames(
                    upper,
                    event.received,
                    source,
                    errors.listed,
                    errors.binary,
                    [Frame(cells.active, cells.size, cells.ts) for cells in errors.records],
                ),
                position,
            )
        ]


def _is_one_off(record: Record) -> bool:
    commanded = record.settings or record.taught or record.lesson or record.attending or record.earlier_steps
    return record.steps <= _ONE_OFF_STEPS and not commanded and record.learning and record.muted_until < 0
