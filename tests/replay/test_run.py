import csv
import json
import random
import signal
from datetime import UTC

import numpy as np
import pytest
from PIL import Image

from streamattn import Detector
from streamattn.mistakes import UserError
from streamattn.replay.options import Options
from streamattn.replay.plot import _Buckets
from streamattn.replay.recording import recorded_line
from streamattn.replay.run import replay
from streamattn.replay.sources import read_sources
from streamattn.replay.targets import Targets
from streamattn.settings import Settings
from streamattn.store.draft import Draft

T0 = 1773480000.0  # 2026-03-14 09:20 UTC


def test_records_are_the_detectors_verdicts(replayed, fridge):
    records, detector = replayed(fridge), Detector()
    verdicts = [detector.step(record["value"], ts=record["ts"]) for record in records]
    assert [(r["stream"], r["seq"], r["ts"]) for r in records] == [
        ("fridge", n, T0 + 60 * n) for n in range(700)
    ]
    assert [(r["active"], r["score"]) for r in records] == [(v.errors, v.score) for v in verdicts]


def test_it_ends_with_the_incidents(cli, fridge, tmp_path):
    result = cli("replay", fridge, "--alerts", tmp_path / "alerts.jsonl")
    opened, resolved = map(json.loads, (tmp_path / "alerts.jsonl").read_text().splitlines())
    assert (opened["ts"], opened["value"], resolved["id"]) == (T0 + 36_000, 40, opened["id"])
    last_line = result.stdout.splitlines()[-1]
    assert last_line.startswith("2026-03-14 19:20:00")
    assert last_line.endswith(opened["summary"])


def test_a_short_file_says_that_its_model_is_warming_up(cli, tmp_path):
    (tmp_path / "short.csv").write_text(f"time,value\n{T0},1\n{T0 + 1},2\n")
    assert "warming up" in cli("replay", tmp_path / "short.csv").stdout


def test_the_end_of_one_file_is_not_silence_in_another(cli, fridge, tmp_path):
    (tmp_path / "later.csv").write_text(f"time,value\n{T0 + 1e7},1\n")
    assert "silent" not in cli("replay", fridge, tmp_path / "later.csv").stdout


def test_files_that_take_a_stream_back_in_time_say_so(cli, fridge, tmp_path):
    (tmp_path / "later.csv").write_text(f"time,value\n{T0 + 1e7},1\n")
    files = [fridge, tmp_path / "later.csv"]
    assert "back in time" not in cli("replay", *files, "--stream", "x").stderr
    assert "x starts before its end in" in cli("replay", *files[::-1], "--stream", "x").stderr


def test_pre_training_goes_on_as_one_run(replayed, fridge, tmp_path):
    header, *rows = fridge.read_text().splitlines(keepends=True)
    halves = []
    for name, part in (("a.csv", rows[:400]), ("b.csv", rows[400:])):
        (tmp_path / name).write_text(header + "".join(part))
        halves += replayed(tmp_path / name, "--column", "value=fridge", "--state", tmp_path / "state")
    assert halves == replayed(fridge)


def test_names_stay_text_in_a_spreadsheet(cli, tmp_path):
    (tmp_path / "in.csv").write_text(f"time,sensor,value\n{T0},=SUM(A1),-1.5\n")
    cli("replay", tmp_path / "in.csv", "--out", tmp_path / "out.csv", "--timezone", "Europe/Berlin")
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["stream"], row["value"], row["time"]) == ("'=SUM(A1)", "-1.5", "2026-03-14T10:20:00+01:00")


def test_an_input_is_never_overwritten(cli, fridge):
    before = fridge.read_text()
    with pytest.raises(UserError, match="would be overwritten"):
        cli("replay", fridge, "--out", fridge)
    assert fridge.read_text() == before


@pytest.mark.parametrize("failure", [KeyboardInterrupt, UserError])
def test_a_run_that_ends_early_changes_no_file(cli, fridge, tmp_path, failure):
    targets = Targets(*(tmp_path / name for name in ("out.csv", "alerts.jsonl", "plot.svg", "state")))
    cli("replay", fridge, "--out", targets.out, "--plot", targets.plot, "--state", targets.state)

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def failing(batches):
        yield from batches
        raise failure

    before = files()
    (source,) = read_sources([fridge], Options(stream="other"), Settings())
    source.batches = failing(source.batches)
    with pytest.raises(failure):
        replay([source], Settings(), targets, UTC)
    assert files() == before


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_changes_no_file_until_saving_begins_and_then_waits(fridge, tmp_path, monkeypatch, how):
    targets = Targets(tmp_path / "out.csv", None, None, tmp_path / "state")

    def signalling(batches):
        yield from batches
        signal.raise_signal(how)

    (source,) = read_sources([fridge], Options(), Settings())
    source.batches = signalling(source.batches)
    with pytest.raises(SystemExit, match=str(128 + how)):
        replay([source], Settings(), targets, UTC)
    assert {*tmp_path.iterdir(), *targets.state.glob("streams/*")} == {fridge, targets.state}

    commit, handler = Draft.commit, signal.getsignal(how)
    monkeypatch.setattr(Draft, "commit", lambda draft: (signal.raise_signal(how), commit(draft)))
    replay(read_sources([fridge], Options(), Settings()), Settings(), targets, UTC)
    assert [path.suffix for path in targets.state.glob("streams/*")] == [".snapshot"]
    assert (len(targets.out.read_text().splitlines()), signal.getsignal(how)) == (701, handler)


def test_a_replaced_file_keeps_its_links_and_its_permissions(cli, fridge, tmp_path):
    real, link = tmp_path / "real.jsonl", tmp_path / "latest.jsonl"
    real.touch(0o600)
    link.symlink_to(real)
    cli("replay", fridge, "--out", link)
    assert (len(real.read_text().splitlines()), real.stat().st_mode & 0o777) == (700, 0o600)


def test_a_folder_is_not_taken_for_the_file_to_write(cli, fridge, tmp_path):
    (tmp_path / "out.csv").mkdir()
    with pytest.raises(UserError, match="isn't a file"):
        cli("replay", fridge, "--out", tmp_path / "out.csv")


def test_a_recording_obeys_its_commands_and_notices_silence(cli, replayed, tmp_path):
    rng = random.Random(0)
    loop = [sorted(rng.sample(range(256), 8)) for _ in range(6)]
    messages = []
    for step in range(180):
        messages.append(("streamattn/frames/press", {"active": loop[step % 6]}))
        if step < 60:
            messages.append(("plant/oven", {"temp": 180 + step % 3}))
        if step in (101, 107, 113):
            messages.append(("streamattn/feedback/press", {"op": "teach", "name": "jam", "last": 3}))
        if step == 149:
            messages.append(("streamattn/feedback/press", {"name": "jam"}))
    lines = [
        recorded_line(T0 + n, topic, json.dumps(body).encode(), False)
        for n, (topic, body) in enumerate(messages)
    ]
    path = tmp_path / "today.jsonl"
    path.write_bytes(b"".join([recorded_line(T0, "plant/stale", b"55", True), *lines]))

    records = replayed(path)
    attended = [record["seq"] for record in records if record["attended"]]
    assert {record["stream"] for record in records} == {"press", "plant/oven/temp"}
    assert min(attended) >= 150
    assert any(
        "plant/oven/temp" in line and "silent" in line for line in cli("replay", path).stdout.splitlines()
    )


def test_a_folder_of_images_is_played_in_the_order_of_its_numbers(cli, replayed, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "door").mkdir()
    plus = np.zeros((15, 15), np.uint8)
    plus[6:9, 1:-1] = plus[1:-1, 6:9] = 255
    Image.fromarray(plus).save(tmp_path / "templates/plus.png")
    for number in (10, 9):
        scene = np.zeros((48, 48), np.uint8)
        scene[number : number + 15, 20:35] = plus
        Image.fromarray(scene).save(tmp_path / f"door/shot{number}.png")
    records = replayed(tmp_path / "door", "--templates", tmp_path / "templates")
    assert [(r["stream"], r["objects"][0]["row"]) for r in records] == [("door", 9), ("door", 10)]
    with pytest.raises(UserError, match="--templates"):
        cli("replay", tmp_path / "door")


def test_the_plot_marks_an_alert_where_it_happened(cli, fridge, tmp_path):
    cli("replay", fridge, "--stream", r"$\odd{", "--plot", tmp_path / "plot.png")
    red, green, blue = np.asarray(Image.open(tmp_path / "plot.png").convert("RGB"), int).transpose(2, 0, 1)
    shaded = np.flatnonzero(((red > green + 30) & (abs(green - blue) < 9)).mean(axis=0) > 0.3) / red.shape[1]
    assert 0.83 < shaded.min() <= shaded.max() < 0.95


def test_frames_and_states_are_plotted(cli, tmp_path):
    np.save(tmp_path / "press.npy", np.resize(np.arange(48), (100, 8)))
    (tmp_path / "door.csv").write_text(f"time,state\n{T0},open\n{T0 + 1},shut\n")
    cli("replay", tmp_path / "press.npy", tmp_path / "door.csv", "--plot", tmp_path / "plot.svg")
    drawing = (tmp_path / "plot.svg").read_text()
    assert all(f"<!-- {label} -->" in drawing for label in ("input", "error cells", "press", "door", "shut"))


@pytest.mark.parametrize("piece", [1, 777, 10_000])
def test_buckets_keep_every_extreme_however_rows_arrive(piece):
    rows = np.random.default_rng(0).normal(size=(5_000, 1))
    buckets = _Buckets(np.fmax, np.nan, 1)
    for start in range(0, len(rows), piece):
        buckets.add(rows[start : start + piece])
    assert buckets.filled[:, 0].tolist() == rows.reshape(-1, 4).max(axis=1).tolist()
