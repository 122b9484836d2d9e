"""Journalled events wait here by lane, and lanes take turns, so that a flood delays only itself."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from streamattn.events import Gap, Output, Rejected
from streamattn.pipeline.core import UNSAVED_BYTES, Pipeline
from streamattn.service.monitor import Monitor
from streamattn.service.outbox import Outbox
from streamattn.settings import Settings
from streamattn.store.journal import Entry, decode_event
from streamattn.wire.encode import encode

_BACKLOG_EVENTS = 200_000
_BACKLOG_BYTES = 64 << 20
_SLICE_SECONDS = 0.002  # of stepping between turns of the loop
# A lane is snapshotted once this much was journalled since its oldest unsaved event.
_TAIL_BYTES = 8 << 20
_TAIL_BYTES_A_STREAM = 4 << 10


class Stepper:
    def __init__(self, settings: Settings, pipeline: Pipeline, outbox: Outbox, monitor: Monitor) -> None:
        self._settings, self._pipeline, self._outbox, self._monitor = settings, pipeline, outbox, monitor
        self.confirmed = 0  # the broker has the outputs of every event up to this serial number
        self.backlog = 0
        self._backlog_bytes = self._journalled_bytes = self._trimmed_at = self._head = 0
        self._queues: dict[str, deque[tuple[int, int, bytes, bool]]] = {}
        self._turns: deque[str] = deque()
        self._tails: dict[
            str, tuple[int, int]
        ] = {}  # each lane's oldest unsaved serial, and the bytes before it
        self._work, self._stepped, self._save_now, self._saved = (asyncio.Event() for _ in range(4))

    @property
    def fullness(self) -> float:
        return max(self.backlog / _BACKLOG_EVENTS, self._backlog_bytes / _BACKLOG_BYTES)

    @property
    def full(self) -> bool:
        return self.fullness >= 1

    def add(self, entries: list[Entry], serial: int, position: int, published: int) -> None:
        """Queue one commit's entries, whose serial numbers and positions count up from those given.

        Serial numbers rise across all calls, and mark our progress. Positions need only rise within a lane.
        The outputs of events up to position `published` went out in an earlier run.
        """
        records, lane_of = self._pipeline.hub.records, self._settings.lane
        for offset, (stream, event) in enumerate(entries):
            self._head = serial + offset
            self._journalled_bytes += len(event)
            if stream in records and position + offset <= records[stream].position:
                continue
            lane = lane_of(stream)
            if lane not in self._queues:
                self._queues[lane] = deque()
                self._turns.append(lane)
                self._work.set()
            self._queues[lane].append((self._head, position + offset, event, position + offset > published))
            self.backlog += 1
            self._backlog_bytes += len(event)
            if lane not in self._tails:
                self._tails[lane] = (self._head, self._journalled_bytes - len(event))

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._stepped.clear()
            await self._stepped.wait()

    async def run(self) -> None:
        pipeline = self._pipeline
        while True:
            await self._work.wait()
            await self._outbox.room()
            while pipeline.unsaved_bytes > UNSAVED_BYTES:
                self._saved.clear()
                self._save_now.set()
                await self._saved.wait()
            for name in pipeline.parked(self._turns[0]):
                self._emit(pipeline.wake(name, await asyncio.to_thread(pipeline.fetch, name), time.time()))
            self._step_slice()
            self._stepped.set()
            if pipeline.unsaved_bytes > UNSAVED_BYTES / 2:  # early, so that stepping seldom has to wait
                self._save_now.set()
            await asyncio.sleep(0)

    async def keep_saving(self, trim: Callable[[int], Awaitable[None]]) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._save_now.wait()
            self._save_now.clear()
            allowed = _TAIL_BYTES + _TAIL_BYTES_A_STREAM * len(self._pipeline.hub.records)
            if await self.save(trim, self._journalled_bytes - allowed):
                self._save_now.set()

    async def save(self, trim: Callable[[int], Awaitable[None]], before_bytes: float) -> bool:
        """Snapshot the lanes whose tails start too far back, and trim. Returns whether some had to wait."""
        pipeline, more = self._pipeline, False
        overdue = [lane for lane, (_, start) in self._tails.items() if start < before_bytes]
        for lane in overdue:
            if more := pipeline.unsaved_bytes > UNSAVED_BYTES:
                break
            pipeline.snapshot(lane)
            del self._tails[lane]
            if lane in self._queues:
                self._tails[lane] = (self._queues[lane][0][0], self._journalled_bytes)
            await asyncio.sleep(0)
        snapshots = dict(pipeline.unsaved)
        stepped = min((queue[0][0] - 1 for queue in self._queues.values()), default=self._head)
        saved = min((serial - 1 for serial, _ in self._tails.values()), default=self._head)
        # Each trim writes all the marks again, so wait until it is worth that.
        trimming = overdue and (
            not self._tails or self._journalled_bytes - self._trimmed_at > _TAIL_BYTES / 4
        )
        # A snapshot ends the replay of its events, so their outputs must be safe first.
        await self._outbox.flushed()
        self.confirmed = max(self.confirmed, stepped)
        if snapshots:
            await self._monitor.persist(lambda: asyncio.to_thread(pipeline.write, snapshots))
            pipeline.saved(snapshots)
        self._saved.set()
        if trimming:
            self._trimmed_at = self._journalled_bytes
            await trim(saved)
        return more

    def _step_slice(self) -> None:
        pipeline, turns, clock = self._pipeline, self._turns, time.perf_counter
        now = clock()
        deadline = now + _SLICE_SECONDS
        while turns and now < deadline and not pipeline.parked(turns[0]):
            lane = turns.popleft()
            queue = self._queues[lane]
            while queue and now < deadline:
                _, position, event, publish = queue.popleft()
                self.backlog -= 1
                self._backlog_bytes -= len(event)
                outputs = pipeline.handle(decode_event(event), position)
                if publish:
                    self._emit(outputs)
                now, began = clock(), now
                self._monitor.step_seconds.observe(now - began)
            if queue:
                turns.append(lane)
            else:
                del self._queues[lane]
            pipeline.weigh(lane)
        if not turns:
            self._work.clear()

    def _emit(self, outputs: list[Output]) -> None:
        for output in outputs:
            self._monitor.observe(output)
            if not isinstance(output, Rejected | Gap):
                self._outbox.put(*encode(output, self._settings.prefix))
