import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from harness import Relay, Service, wait_for

ROOT = Path(__file__).parents[2]
LOOP = [{"active": list(range(start, start + 6))} for start in range(0, 60, 6)]


def ask(tap, topic, **command):
    count = len(tap.on("streamattn/replies/#"))
    tap.send(f"streamattn/{topic}", command)
    return tap.on("streamattn/replies/#", count + 1)[-1]


def chaos(*arguments):
    command = [sys.executable, ROOT / "scripts/chaos.py", "--quick", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "final states" in result.stdout, result.stderr
    return result


def test_chaos_finds_no_difference(need):
    need("mosquitto")
    result = chaos()
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("safeguard", ["repeat-check", "delayed-ack"])
def test_chaos_fails_without_a_safeguard(need, safeguard):
    need("mosquitto")
    # Six kills can all miss the moment that matters.
    assert any(chaos("--without", safeguard, "--seed", seed).returncode for seed in "1234")


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_commands_outlast_a_restart(service, tap, ending):
    tap.send("streamattn/frames/s", LOOP * 20)
    ask(tap, "feedback/s", op="teach", name="end", last=4)
    ask(tap, "feedback/s", op="attend", name="end", seconds=3600)
    ask(tap, "control/s", op="mute", seconds=7200)
    ask(tap, "control/s", op="set", sensitivity="high")
    ask(tap, "control/s", op="freeze")
    before = json.loads(service.get("/streams")[1])
    getattr(service, ending)()
    service.start()
    tap.send("streamattn/frames/s", LOOP)
    lap = wait_for(lambda: [cells for cells in tap.on("streamattn/errors/s") if len(cells) == 10])[0]
    assert (lap[-1]["seq"], lap[-1]["surprise"], lap[-1]["attended"]) == (209, 0, LOOP[-1]["active"])
    after = json.loads(service.get("/streams")[1])
    for key in ("attending", "muted_until", "settings", "learning", "taught"):
        assert after[0][key] == before[0][key]


def test_an_alert_held_up_on_its_way_out_survives_a_kill(mosquitto, tap, tmp_path):
    with Relay(mosquitto.port) as relay, Service(tmp_path, relay.url) as service:
        ask(tap, "control/s", op="set", high=10)
        relay.dropping = {Relay.PUBLISH}
        tap.send("streamattn/readings/s", {"value": 11, "ts": 1234})
        wait_for(lambda: service.metric("outbox_messages") == 2)
        service.kill()
        relay.dropping = set()
        service.start()
        assert [(alert["cause"], alert["ts"]) for alert in tap.on("streamattn/alerts/s", 1)] == [
            ("range", 1234)
        ]


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's files")
def test_a_full_disk_stops_acknowledgements_until_there_is_room(service, tap):
    process = psutil.Process(service.child.pid)
    process.rlimit(resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    for value in range(3_000):
        tap.send("streamattn/readings/s", str(value))
    wait_for(lambda: "state can't be written" in service.get("/readyz")[1])
    assert service.metric("state_writable") == 0
    assert service.metric("frames_total") < 3_000
    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert [cells["value"] for cells in tap.on("streamattn/errors/s", 3_000)] == list(range(3_000))
    assert service.ready()


def test_a_second_process_on_the_same_state_is_refused(service, mosquitto, tmp_path):
    with pytest.raises(RuntimeError, match="Another streamattn process uses"):
        Service(tmp_path / "second", mosquitto.url, state=service.state).start()


def test_snapshots_alone_restore_the_models(service, tap, mosquitto, tmp_path):
    tap.send("streamattn/frames/s", LOOP * 20)
    tap.on("streamattn/errors/s", 1)
    service.stop()
    shutil.copytree(service.state / "streams", tmp_path / "new/state/streams")
    with Service(tmp_path / "new", mosquitto.url):
        tap.send("streamattn/frames/s", LOOP[0])
        cells = tap.on("streamattn/errors/s", 2)[1]
    assert (cells["seq"], cells["surprise"]) == (200, 0)


def test_state_of_format_1_opens_whole(mosquitto, tap, tmp_path):
    """A killed service left this folder: three snapshots, and a later event for each in the journal."""
    shutil.copytree(ROOT / "tests/store/format-1", tmp_path / "state")
    with Service(tmp_path, mosquitto.url) as service:
        wait_for(lambda: service.metric("backlog_events") == 0)
        line, fridge, door = (ask(tap, f"control/{name}", op="status") for name in ("line", "fridge", "door"))
        assert (line["steps"], line["taught"], line["muted"]) == (210, {"end": 1}, True)
        assert (fridge["settings"], fridge["state"], door["steps"]) == ({"high": 30}, "ready", 41)
        tap.send("streamattn/frames/line", LOOP)
        tap.send("streamattn/readings/fridge", {"value": 20, "ts": 60_000, "seq": 1_000})
        assert tap.on("streamattn/alerts/fridge", 1)[0]["expected"] == 25
        cells = tap.on("streamattn/errors/line", 2)[-1][-1]
        assert (cells["seq"], cells["surprise"], cells["attended"]) == (219, 0, LOOP[-1]["active"])
        assert service.metric("snapshots_damaged_total") == 0
