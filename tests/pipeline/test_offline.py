import math
import random
import resource
import shutil

import pytest

from streamattn.events import Alert, Command, Errors, Frame, Frames, Reading, Readings
from streamattn.pipeline.offline import Offline
from streamattn.settings import Settings
from streamattn.store.snapshots import key


def traffic(steps, streams=30):
    rng = random.Random(0)
    for step in range(steps):
        for stream in range(streams):
            name, ts = f"s{stream}", 60.0 * step
            if stream % 2:
                yield Readings(
                    name, ts, name, False, False, [Reading(math.sin(step) + rng.gauss(0, 0.05), ts, step)]
                )
            else:
                yield Frames(
                    name, ts, name, False, False, [Frame([step % 7 * 6 + bit for bit in range(6)], 256, ts)]
                )
            if step in (10, 12):
                yield Command(
                    name, ts, "teach" if step == 10 else "attend", name="p", last=4 if step == 10 else None
                )


def run(events, state=None, **settings):
    with Offline(Settings(**settings), state) as core:
        return [output for event in events for output in core.handle(event)]


def test_parking_changes_no_output(tmp_path, monkeypatch):
    monkeypatch.setattr("streamattn.pipeline.offline.UNSAVED_BYTES", 1 << 20)
    events, feeds = list(traffic(20, streams=60)), {"upper": "s0"}
    with Offline(Settings(memory_mb=1, feeds=feeds), tmp_path) as core:
        parked = [output for event in events for output in core.handle(event)]
        assert len(core._pipeline.hub.awake) < 10
        assert len(list(core._draft._scratch.records(pytest.fail))) > 50
    assert parked == run(events, feeds=feeds)


def test_parked_streams_are_saved_only_if_the_run_ends_well(tmp_path, monkeypatch):
    monkeypatch.setattr("streamattn.pipeline.offline.UNSAVED_BYTES", 0)
    events = list(traffic(6))
    run(events[:60], tmp_path, memory_mb=1)
    with pytest.raises(KeyboardInterrupt), Offline(Settings(memory_mb=1), tmp_path) as core:
        for event in events[60:]:
            core.handle(event)
        raise KeyboardInterrupt
    assert run(events[60:], tmp_path, memory_mb=1) == run(events)[60:]


def test_a_disk_that_fills_during_the_save_changes_no_model(tmp_path):
    events = list(traffic(6))
    run(events[:60], tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.glob("streams/*")}
    limits, core = resource.getrlimit(resource.RLIMIT_FSIZE), Offline(Settings(), tmp_path)
    noise = [Frame(sorted(random.Random(ts).sample(range(256), 20)), 256, ts) for ts in range(1_000)]
    for event in [*events[60:], Frames("large", 0, "large", False, False, noise)]:
        core.handle(event)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))  # Only the large model passes this.
    try:
        with pytest.raises(OSError, match="too large"):
            core.__exit__(None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.glob("streams/*")} == before


def test_the_draft_of_a_run_that_was_killed_is_dropped(tmp_path):
    events = list(traffic(6))
    run(events[:60], tmp_path)
    shutil.copytree(tmp_path / "streams", tmp_path / "streams/draft/streams")
    assert run(events[60:], tmp_path) == run(events)[60:]
    assert not (tmp_path / "streams/draft").exists()


def test_saving_and_loading_again_and_again_changes_no_output(tmp_path):
    events = list(traffic(300, streams=2))
    pieces = [events[start : start + 20] for start in range(0, len(events), 20)]
    assert [output for piece in pieces for output in run(piece, tmp_path)] == run(events)


@pytest.mark.parametrize("kept_bytes", [10, -10])
def test_a_damaged_snapshot_is_set_aside_and_costs_no_other(tmp_path, kept_bytes):
    events = list(traffic(60, streams=2))
    run(events[:-2], tmp_path)
    path = tmp_path / "streams" / f"{key('s0')}.snapshot"
    path.write_bytes(damaged := path.read_bytes()[:kept_bytes])
    with pytest.warns(UserWarning, match="damaged"):
        afresh, other = run(events[-2:], tmp_path)
    assert (afresh.records[0].seq, afresh.records[0].surprise) == (0, 1)
    assert other == run(events)[-1]
    assert [file.read_bytes() for file in tmp_path.glob("damaged/*")] == [damaged]


def test_one_offs_that_gave_way_leave_the_disk(tmp_path):
    for start in (0, 10, 20):
        cars = [Readings(f"car{n}", 0, "t", False, False, [Reading(1.0)]) for n in range(start, start + 10)]
        run(cars, tmp_path, max_streams=5)
    assert len(list(tmp_path.glob("streams/*"))) == 5


def test_rows_of_a_file_give_the_same_silences_in_one_event_or_many():
    times = [300.0 * step for step in [*range(50), *range(900, 950)]]
    readings = [Reading(20.0 + step % 3, ts) for step, ts in enumerate(times)]
    together = run([Readings("s", times[-1], None, True, False, readings)])
    with Offline(Settings()) as core:
        apart = [
            output
            for item in readings
            for output in core.advance(item.ts)
            + core.handle(Readings("s", item.ts, "live", False, False, [item]))
        ]
    alerts = [output for output in together if not isinstance(output, Errors)]
    assert alerts == [output for output in apart if isinstance(output, Alert)]
    assert [(alert.state, alert.cause, alert.ts) for alert in alerts] == [
        ("open", "silent", 49 * 300 + 1050),
        ("resolved", "silent", 900 * 300),
    ]


def test_an_incident_that_a_file_leaves_open_is_announced_live(tmp_path):
    rows = [Reading(20.0 + step % 3 + 50 * (step == 29), 60.0 * step) for step in range(30)]
    with Offline(Settings(), tmp_path) as core:
        core.handle(Command("s", 0, "set", settings={"high": 30}))
        outputs = core.handle(Readings("s", rows[-1].ts, None, True, False, rows)) + core.advance(1e6)
    hot, silent = (output for output in outputs if isinstance(output, Alert))
    assert (hot.cause, silent.cause) == ("range", "silent")
    live = run([Readings("s", 2e6, "topic", False, False, [Reading(70.0)])], tmp_path)
    assert [output for output in live if isinstance(output, Alert)] == [hot]
