"""The service's core with no broker and no clock, for replay and pre-training."""

import math
import warnings
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from streamattn.events import Command, Event, Image, Output, Rejected
from streamattn.mistakes import UserError
from streamattn.pipeline.core import UNSAVED_BYTES, Pipeline
from streamattn.pipeline.sight import NO_TEMPLATES, open_camera, sought
from streamattn.settings import Settings
from streamattn.store.draft import Draft
from streamattn.store.journal import decode_event
from streamattn.store.snapshots import Folder
from streamattn.store.state import State


class Offline:
    """With a state folder it goes on from what is there, and saves on leaving the block without an error."""

    def __init__(self, settings: Settings, state: Path | None = None) -> None:
        self._settings = settings
        self._camera = open_camera(settings)
        self._handled: set[str] = set()
        with ExitStack() as stack:
            self._state = stack.enter_context(State(state)) if state else None
            shelf = (
                self._state.shelf if self._state else Folder(Path(stack.enter_context(TemporaryDirectory())))
            )
            self._draft = stack.enter_context(Draft(shelf))
            self._pipeline = Pipeline(settings, self._draft, _warn)
            if self._state:
                self._recover(self._state)
            self._handled.clear()
            records = self._pipeline.hub.records.values()
            self._heard = {incident.alert.id for record in records for incident in record.incidents.values()}
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._resources:
            if self._state and not failure:
                self._withhold_incidents()
                for name in list(self._pipeline.hub.changed):
                    self._pipeline.snapshot(self._settings.lane(name))
                    self._save(beyond_bytes=UNSAVED_BYTES)
                self._save(beyond_bytes=-1)
                self._draft.commit()
                journal = self._state.journal
                journal.trim(journal.head, journal.head)

    def handle(self, event: Event | Image, position: int | None = None) -> list[Output]:
        pipeline = self._pipeline
        if isinstance(event, Image):
            if self._camera is None:
                return [Rejected(event.stream, "no_templates", NO_TEMPLATES)]
            seen = self._camera.identify(event, sought(self._camera, pipeline.hub, event))
            return [seen] if isinstance(seen, Rejected) else self.handle(seen)
        if isinstance(event, Command) and self._camera:
            event.template = event.name in self._camera.names
        lane = self._settings.lane(event.stream)
        outputs = self._wake(lane, event.received) + pipeline.handle(event, position)
        pipeline.weigh(lane)
        self._handled.update(pipeline.hub.members(lane))
        self._save(beyond_bytes=UNSAVED_BYTES)
        return outputs

    def advance(self, now: float) -> list[Output]:
        """Let time pass, for the streams that were handled here."""
        ticks = [tick for tick in self._pipeline.hub.due(now, -math.inf) if tick.stream in self._handled]
        return [output for tick in ticks for output in self.handle(tick)]

    def _recover(self, state: State) -> None:
        tail = [entry for first, entries in state.journal.tail() for entry in enumerate(entries, first)]
        if tail and tail[-1][0] > state.journal.confirmed:
            raise UserError(
                "The service did not stop cleanly, and may have outputs left to publish. "
                "Start `streamattn serve` on that state, and stop it again."
            )
        for position, (_, event) in tail:
            self.handle(decode_event(event), position)

    def _wake(self, lane: str, now: float) -> list[Output]:
        pipeline = self._pipeline
        return [
            out for name in pipeline.parked(lane) for out in pipeline.wake(name, pipeline.fetch(name), now)
        ]

    def _withhold_incidents(self) -> None:
        """Nobody on the broker heard of those that a file left open, so the service must announce them."""
        hub = self._pipeline.hub
        for name, record in hub.records.items():
            for cause, incident in list(record.incidents.items()):
                if incident.alert.id not in self._heard:
                    self._wake(self._settings.lane(name), incident.alert.ts)
                    hub.changed.add(name)
                    incident.published = False
                    if cause == "silent":  # That was only the end of the file.
                        del record.incidents[cause]

    def _save(self, beyond_bytes: int) -> None:
        if self._pipeline.unsaved_bytes > beyond_bytes:
            written = dict(self._pipeline.unsaved)
            self._pipeline.write(written)
            self._pipeline.saved(written)


def _warn(subject: str, cause: str) -> None:
    warnings.warn(f"The snapshot of {subject!r} is damaged ({cause}), and was set aside.", stacklevel=1)
