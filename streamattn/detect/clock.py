"""The rhythm of a stream's timestamps.

Models count readings, not seconds, so they work alike at any rate. Time only says how many readings are
missing, and only once it has proved regular: `ts` may be no more than the moment that a message arrived.
"""

from streamattn.detect.records import Record, clip, middle, part, record

SLACK = 0.25  # of an interval
SHORT_GAP = 4  # missing readings; after more, the process may have stopped too

CLOCK = record(
    last=float,
    recent=(float, 2),  # intervals
    interval=float,  # the typical one
    average=float,  # of about a thousand intervals
    counted=int,
    elapsed=float,  # the last one
    longest=float,  # fading
    irregularity=float,  # the share of intervals that were off the beat
    beats=float,  # the last interval, in typical ones
    missing=int,  # readings just before this one
    broken=bool,  # what came before this reading may say nothing about it
)


@part
def is_regular(clock: Record) -> bool:
    return bool(clock.irregularity < 0.2)


@part
def tick(clock: Record, ts: float, first: bool) -> None:
    elapsed = 0.0 if first else ts - clock.last
    clock.last, clock.elapsed = ts, elapsed
    timed = elapsed > 0 and clock.interval > 0
    caught_up = clock.missing > 0
    clock.beats = clip(elapsed / clock.interval, 1e-9, 1e9) if timed else 1.0
    clock.missing = 0
    if is_regular(clock):
        whole = round(clock.beats)
        if clock.beats > 2 - SLACK:
            clock.missing = whole - 1
        odd_gap = clock.missing > SHORT_GAP or (clock.missing > 0 and abs(clock.beats - whole) > SLACK)
        # A long interval and then a short one was a late reading, not a lost one.
        clock.broken = odd_gap or (caught_up and clock.beats < 0.5)
    else:
        clock.broken = elapsed > max(3 * clock.longest, 5.0)

    off_beat = not timed or abs(clock.beats - 1) > SLACK
    clock.irregularity += (off_beat - clock.irregularity) / 64
    if elapsed > 0:
        typical = middle(elapsed, clock.recent[0], clock.recent[1])
        clock.recent[1], clock.recent[0] = clock.recent[0], elapsed
        if 0.5 * clock.interval < typical < 1.5 * clock.interval:
            clock.interval += (typical - clock.interval) / 32
        elif clock.interval == 0 or not is_regular(clock):
            clock.interval = typical
        clock.counted += 1
        clock.average += (typical - clock.average) / min(clock.counted, 1024)
        clock.longest = max(0.998 * clock.longest, min(elapsed, 4 * max(clock.longest, typical)))
