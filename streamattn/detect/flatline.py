"""The stuck rule: a value that repeats for far longer than it ever has."""

from streamattn.detect.records import Record, part, record

FEWEST_CHANGES = 20  # before which a stream may simply be constant
SHORTEST = 7  # readings
ACCEPTED_AFTER = 2_000  # readings past the limit

FLATLINE = record(
    value=float,
    run=int,  # readings with this value
    longest=int,
    changes=int,
    excused=bool,  # the run began as a new level, which had its own alert
)


@part
def _limit(flatline: Record, patience: float) -> float:
    return max(SHORTEST, flatline.longest * patience * (1 + FEWEST_CHANGES / max(flatline.changes, 1)))


@part
def stuckness(
    flatline: Record, value: float, out_of_range: bool, resting: bool, patience: float, learn: bool
) -> float:
    """0 to 1 as the run grows too long, and above 1 from then on. A `resting` run is no outage."""
    if value != flatline.value:
        if learn:
            # One outage must not make the next look normal, but a habit is soon learned.
            armed = flatline.changes >= FEWEST_CHANGES and not resting
            run = min(flatline.run, int(_limit(flatline, patience))) if armed else flatline.run
            flatline.longest = max(flatline.longest, run)
            flatline.changes += 1
        flatline.value, flatline.run, flatline.excused = value, 0, out_of_range
    flatline.run += 1
    limit = _limit(flatline, patience)
    if flatline.excused or flatline.changes < FEWEST_CHANGES or flatline.run > limit + ACCEPTED_AFTER:
        return 0.0
    return float(max(0, flatline.run - flatline.longest) / (limit - flatline.longest))
