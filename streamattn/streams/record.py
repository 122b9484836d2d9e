"""The small part of a stream's state, which stays in memory while its model is parked."""

import math
from typing import Any, Literal

from msgspec import Struct, field

from streamattn.events import Alert, Cause
from streamattn.streams.rhythm import Rhythm

Kind = Literal["frames", "readings", "images"]


class Incident(Struct):
    alert: Alert  # as it opened
    published: bool  # False while a mute holds it back


class Lesson(Struct):
    """A `teach` that waits for its steps."""

    name: str
    length: int
    remaining: int


class Record(Struct):
    position: int = 0  # in the journal, of the last event applied
    kind: Kind | None = None  # None until the first data
    words: bool = False  # its readings are state words
    changes: int = 0  # from one word to another
    strays: int = 0  # numbers in a row since a word, until the stream has settled on them
    source: str | None = None
    steps: int = 0
    earlier_steps: int = 0  # before the last reset, so that alert ids never repeat
    seq: int | None = None  # the sender's last
    rhythm: Rhythm = field(default_factory=Rhythm)
    incidents: dict[Cause, Incident] = {}

    # What commands have asked for.
    learning: bool = True
    settings: dict[str, Any] = {}
    muted_until: float = -math.inf
    taught: dict[str, int] = {}  # presentations of each name
    attending: dict[str, float] = {}  # until when
    lesson: Lesson | None = None

    # The latest step, for status and metrics.
    value: float | str | None = None
    expected: float | str | None = None
    surprise: float = 0.0
    score: float = 0.0
    attended: int = 0  # columns
    warmup: float = 0.0
    opened: dict[Cause, float] = {}  # when the latest incident of each cause was published
    objects: list[str] = []

    def silent_at(self, listening_since: float) -> float:
        if self.rhythm.last is None or "silent" in self.incidents:
            return math.inf
        return max(self.rhythm.last, listening_since) + self.rhythm.patience

    def deadline(self, listening_since: float) -> float:
        """When the stream next needs a Tick."""
        silent_at = self.silent_at(listening_since)
        if self.incidents and not all(incident.published for incident in self.incidents.values()):
            return min(silent_at, self.muted_until)
        return silent_at

    def attended_names(self, now: float) -> list[str]:
        return [name for name, until in self.attending.copy().items() if until > now]

    def describe(self, now: float) -> dict[str, Any]:
        """Plain values for a status reply and for /streams, whose thread needs the copies."""
        ready = self.warmup >= 1
        estimable = 0 < self.warmup < 1 and self.steps > 1
        return {
            "kind": self.kind,
            "source": self.source,
            "steps": self.steps,
            "state": "ready" if ready else "warming up",
            "warmup": self.warmup,
            "warmup_seconds_left": (
                self.rhythm.heard_seconds * (1 / self.warmup - 1) if estimable else 0.0 if ready else None
            ),
            "last_seen": self.rhythm.last,
            "silent_after_seconds": _finite(self.rhythm.patience),
            "value": self.value,
            "expected": self.expected,
            "surprise": self.surprise,
            "score": self.score,
            "learning": self.learning,
            "settings": dict(self.settings),
            "muted": self.muted_until > now,
            "muted_until": _finite(self.muted_until) if self.muted_until > now else None,
            "taught": dict(self.taught),
            "teaching": self.lesson.name if self.lesson else None,
            "attending": {
                name: _finite(until) for name, until in self.attending.copy().items() if until > now
            },
            "incidents": [incident.alert for incident in self.incidents.copy().values()],
        }


def _finite(seconds: float) -> float | None:
    return seconds if math.isfinite(seconds) else None
