"""How often a stream speaks, and so when its silence means something.

The rhythm is the longest recent gap, trusted once the stream has been heard for many times that long. So a
steady sensor has one after ten messages, and a door that is quiet each night has one only after ten nights.
"""

import math

from msgspec import Struct

_PATIENCE_GAPS = 3.5
_MIN_PATIENCE_SECONDS = 10.0
_EVIDENCE_GAPS = 10
_STEADY_GAPS = 30
_MEMORY_GAPS = 50
_HABIT_OUTAGES = 3
_ECHO_SECONDS = 2.0


class Rhythm(Struct):
    last: float | None = None  # when the stream was last heard
    gap: float = 0.0  # the gap that ended then
    beats: tuple[float, float] = (0.0, 0.0)  # the last two gaps that were longer than an echo's
    heard_seconds: float = 0.0
    longest: float = 0.0  # in this block of time and the one before
    block_longest: float = 0.0
    block_seconds: float = 0.0
    patience: float = math.inf  # the seconds of silence that raise an alert
    outages: list[tuple[float, float]] = []  # the end and length of the latest few

    def hear(self, now: float, outage: bool = False) -> None:
        """`outage` says that this message ends a silence that was reported."""
        gap = 0.0 if self.last is None else now - self.last
        previous_end, self.last, self.gap = self.last, now, gap
        if gap > _ECHO_SECONDS:
            self.beats = (self.beats[1], gap)
        if outage:
            gap = self._habitual(previous_end, now, gap)
            self.heard_seconds += _EVIDENCE_GAPS * gap  # A habit is its own evidence.
        elif gap > self.patience:
            return  # Nobody was listening, so this says nothing of the sensor.
        if gap <= 0:
            return
        self.heard_seconds += gap
        self.block_seconds += gap
        if gap > self.block_longest:
            self.block_longest = gap
        if gap > self.longest:
            self.longest, self.block_longest, self.block_seconds = gap, 0.0, 0.0
        elif self.patience == math.inf and self.block_seconds > _STEADY_GAPS * self.block_longest > 0:
            # It has been steady since one long wait at its start, such as that after a trial message.
            self.longest, self.heard_seconds = self.block_longest, self.block_seconds
        elif self.block_seconds > _MEMORY_GAPS * self.longest:
            self.longest, self.block_longest, self.block_seconds = self.block_longest, 0.0, 0.0
        patience = _PATIENCE_GAPS * self.longest
        if self.heard_seconds < _EVIDENCE_GAPS * self.longest or self.heard_seconds < 1:
            self.patience = math.inf
        else:
            self.patience = patience if patience > _MIN_PATIENCE_SECONDS else _MIN_PATIENCE_SECONDS

    def is_echo(self, now: float) -> bool:
        """Whether a message comes so soon after a timely one that a slow device is repeating itself.

        After an untimely one, a burst is the broker's queue emptying, and each message counts.
        """
        earlier, latest = self.beats
        timely = self.gap == latest and 5 * _ECHO_SECONDS < latest < 1.5 * earlier
        return timely and self.last is not None and now - self.last < min(_ECHO_SECONDS, latest / 20)

    def _habitual(self, start: float | None, end: float, length: float) -> float:
        """The gap to learn from an outage: none, unless outages are this stream's way, as at night."""
        self.outages = [*self.outages[1 - _HABIT_OUTAGES :], (end, length)]
        if len(self.outages) > 1 and self.outages[-2][0] == start:  # One message between two: it slowed down.
            return min(length, self.outages[-2][1])
        shortest, *_, longest = sorted([length, *(seconds for _, seconds in self.outages)])
        alike = len(self.outages) == _HABIT_OUTAGES and longest < 1.5 * shortest
        frequent = end - self.outages[0][0] < _MEMORY_GAPS * shortest
        return shortest if alike and frequent else 0.0
