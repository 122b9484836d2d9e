"""How unusual a frame stream's surprise is, judged against that stream's own past.

Some streams are often surprising, whenever a sequence starts or all the time. So surprise is seen at three
time scales, and each has a *ceiling*: the most that it reached in the later half of the stream's life. The
score measures how far a view has risen above its ceiling. It is 0 below it, and 0.5 opens an incident.
"""

from typing import Literal

from msgspec import Struct, field

WARMUP = 64  # steps
HORIZON = 4_096  # steps for which a peak counts, at most
YOUNG = 512  # steps at which the slopes are doubled, as a short past has not shown its extremes
QUIET = 16  # steps under the threshold that end an incident
LONGEST = 256  # steps after which an incident is the new normal
MARGINS = (0.15, 0.12, 0.08)  # the least rise that alerts: of one frame, about 4 frames and about 16
SLOPES = (1.5, 0.5, 0.25)  # and more for each unit of ceiling, as a restless stream has longer tails
RECURRENCES = (3, 8, 8)  # incidents within the horizon that make such a peak normal
HEADROOM = {"low": 2.0, "normal": 1.0, "high": 0.5}

Sensitivity = Literal["low", "normal", "high"]
Peaks = tuple[int, float, float, float]  # the age at which a stretch ended, and each view's peak in it


class Gauge(Struct, array_like=True):
    sensitivity: Sensitivity = "normal"
    age: int = 0  # steps learned from
    short: float = 0.0
    long: float = 0.0
    peaks: list[float] = field(default_factory=lambda: [0.0] * 3)  # of the stretch under way
    ends: int = 8  # the age at which that stretch ends
    calm: list[Peaks] = []
    incidents: list[Peaks] = []
    ceilings: tuple[float, float, float] = (1.0, 1.0, 1.0)
    open_for: int = 0  # steps; 0 while there is no incident
    quiet_for: int = 0

    def read(self, surprise: float, glitch: bool, learn: bool) -> float:
        """Take one step's surprise, and return its score. `open_for` then tells if an incident is open.

        A `glitch` counts only by adding up with others.
        """
        self.short = short = self.short + (surprise - self.short) / 4
        self.long = long = self.long + (surprise - self.long) / 16
        ceilings, score = self.ceilings, 0.0
        if surprise > ceilings[0] or short > ceilings[1] or long > ceilings[2]:
            views = zip((0.0 if glitch else surprise, short, long), ceilings, MARGINS, SLOPES, strict=True)
            doubt = 1 + YOUNG / max(WARMUP, self.age)
            rise = max((view - top) / (margin + slope * doubt * top) for view, top, margin, slope in views)
            score = min(1.0, max(0.0, rise) / HEADROOM[self.sensitivity] / 2)
        if learn:
            self.age += 1
            peaks = self.peaks
            if surprise > peaks[0]:
                peaks[0] = surprise
            if short > peaks[1]:
                peaks[1] = short
            if long > peaks[2]:
                peaks[2] = long
        if self.open_for or score >= 0.5:
            self._follow_incident(score, learn)
        elif self.age >= self.ends:
            self._end_stretch(self.calm)
        return score

    def _follow_incident(self, score: float, learn: bool) -> None:
        self.open_for += 1
        self.quiet_for = 0 if score >= 0.5 else self.quiet_for + 1
        if self.quiet_for >= QUIET:
            self.open_for = 0
            self._end_stretch(self.incidents if learn else [])
        elif learn and self.open_for >= LONGEST:
            # The stream has changed for good, so its past says nothing about what is normal now.
            self.open_for = self.age = 0
            self.calm, self.incidents = [], []
            self._end_stretch([])

    def _end_stretch(self, record: list[Peaks]) -> None:
        if any(self.peaks):
            record.append((self.age, self.peaks[0], self.peaks[1], self.peaks[2]))
        self.peaks = [0.0] * 3
        horizon = min(HORIZON, self.age // 2)
        self.ends = self.age + max(8, horizon // 8)
        self.calm = [peaks for peaks in self.calm if peaks[0] > self.age - horizon]
        self.incidents = [peaks for peaks in self.incidents if peaks[0] > self.age - HORIZON]
        # What one normal frame does to the slower views is normal too.
        frame = self._ceiling(0)
        self.ceilings = frame, max(frame / 4, self._ceiling(1)), max(frame / 16, self._ceiling(2))

    def _ceiling(self, view: int) -> float:
        if self.age < WARMUP:
            return 1.0
        # One incident must not hide the next, so they count only once they keep coming.
        recurring = sorted((peaks[1 + view] for peaks in self.incidents), reverse=True)[
            RECURRENCES[view] - 1 :
        ]
        return max([0.0, *recurring, *(peaks[1 + view] for peaks in self.calm)])
