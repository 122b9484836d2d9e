"""The main job, through a real broker."""

import json
import signal
import socket
import struct
import subprocess
import time

import msgpack
import numpy as np
import pytest
from harness import Service, Tap, free_port, wait_for

from streamattn import TPA, Client
from streamattn.mistakes import UserError
from streamattn.stimuli import TARGET, frequent_feature, raster

LOOP = [{"active": list(range(start, start + 6))} for start in range(0, 60, 6)]


async def test_a_client_teaches_attends_and_releases(service, mosquitto):
    async with Client(mosquitto.url) as client, client.listen("errors", stream="line/1") as heard:

        async def lap(count=1):
            await client.publish("line/1", LOOP * count)
            return [(await anext(heard)).body for _ in LOOP * count][-10:]

        assert [cells["surprise"] for cells in await lap()] == [1] * 10
        assert not any(cells["active"] for cells in await lap(20))
        assert (await client.command("line/1", "teach", name="end", last=4))["presentations"] == 1
        await client.command("line/1", "attend", name="end")
        assert [cells["active"] for cells in await lap()][7:] == [frame["active"] for frame in LOOP[7:]]
        await client.command("line/1", "release", name="end")
        assert not any(cells["active"] for cells in await lap())
        with pytest.raises(UserError, match="has not been taught"):
            await client.command("line/1", "attend", name="other")


async def test_a_client_sends_any_collection_as_a_frame_and_explains_what_it_cannot(service, mosquitto):
    async with Client(mosquitto.url) as client, client.listen("errors") as heard:
        for number, active in enumerate([(1, 2), {1, 2}, range(1, 3), np.array([1, 2])]):
            await client.publish(f"s{number}", ({"active": active},))
            answer = await anext(heard)
            assert (answer.stream, answer.body["active"]) == (f"s{number}", [1, 2])
        for stream, item in [("", 1), ("a\x1b", 1), ("s", object()), ("s", {"a": "\udcff"})]:
            with pytest.raises(UserError):
                await client.publish(stream, item)
        assert (await client.command("s0", "status"))["steps"] == 1


def test_probes_may_use_head_or_hang_up(service):
    host, port = service.http.split(":")
    with socket.create_connection((host, int(port))) as probe:
        probe.sendall(b"GE")
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with socket.create_connection((host, int(port))) as probe, probe.makefile("rb") as reader:
        probe.sendall(b"HEAD /healthz?a HTTP/1.0\r\n\r\n")
        answer = reader.read()
    assert (answer.split()[1], answer[-4:]) == (b"200", b"\r\n\r\n")
    service.stop()
    assert "Traceback" not in service.log


def test_bad_messages_are_counted_and_harm_nothing(service, tap, need):
    odd = 'a "b"\\ü'
    for payload in [b"\xff\xfe", b'{"active": [1', b"[" * 100_000, b" " * (2 << 20)] + [b"{"] * 2_000:
        tap.send("streamattn/frames/s", payload)
    tap.send("streamattn/frames/s", msgpack.packb({"active": [3, 1, 3], "ts": 5.0, "seq": 7}))
    tap.send("streamattn/frames/s", {"active": [], "seq": 10})
    tap.send("streamattn/control/s", {"op": "staus", "id": 1})
    tap.send(f"streamattn/readings/{odd}", "21.5")

    assert tap.on(f"streamattn/errors/{odd}", 1)[0]["value"] == 21.5
    assert "status" in tap.on("streamattn/replies/s", 1)[0]["error"]
    first, second = (payload for topic, payload in tap.heard if topic == "streamattn/errors/s")
    assert msgpack.unpackb(first) == {
        "active": [1, 3],
        "attended": [],
        "surprise": 1,
        "size": 256,
        "seq": 7,
        "ts": 5,
    }
    assert json.loads(second)["surprise"] == 0
    assert service.metric("messages_rejected_total") == 2_005
    assert (service.metric("frames_total"), service.metric("sequence_gaps_total")) == (3, 2)
    assert service.metric("value", stream=odd) == 21.5
    assert len([json.loads(line) for line in service.log.splitlines()]) < 30
    lint = subprocess.run(
        [need("promtool"), "check", "metrics"], input=service.get("/metrics")[1].encode(), capture_output=True
    )
    assert lint.returncode == 0, lint.stderr
    assert [stream["stream"] for stream in json.loads(service.get("/streams")[1])] == [odd, "s"]
    assert (service.get("/healthz")[0], service.get("/nothing")[0]) == (200, 404)


def test_status_follows_a_stop_and_a_kill(service, tap):
    def statuses():
        return [payload for topic, payload in tap.heard if topic == "streamattn/status"]

    wait_for(statuses)
    assert service.stop() == 0
    service.start()
    wait_for(lambda: len(statuses()) == 3)
    service.kill()
    wait_for(lambda: len(statuses()) == 4)
    assert statuses() == [b"online", b"offline"] * 2


def test_overlapping_filters_deliver_once_and_our_outputs_make_no_streams(mosquitto, tap, tmp_path):
    with Service(tmp_path, mosquitto.url, "--subscribe", "plant/+") as service:
        service.stop()  # The broker's session now holds filters that the next run must drop.
        service.command += ["--subscribe", "#"]
        service.start()
        for topic in ("plant/oven", "streamattn/readings/own", "plant/last"):
            tap.send(topic, "1")
        tap.on("streamattn/errors/plant/last", 1)
        wait_for(lambda: service.metric("messages_total") >= 6)
        streams = json.loads(service.get("/streams")[1])
        assert {stream["stream"]: stream["steps"] for stream in streams} == {
            "plant/oven": 1,
            "own": 1,
            "plant/last": 1,
        }
        assert service.metric("messages_rejected_total") == 0


def test_series_are_capped_in_favour_of_learned_streams_and_expire(mosquitto, tap, tmp_path):
    with Service(tmp_path, mosquitto.url, metric_streams=1, series_expiry_seconds=4) as service:
        tap.send("streamattn/readings/learned", [{"value": 5}] * 10)
        tap.send("streamattn/readings/passing", "1")
        tap.on("streamattn/errors/#", 2)
        assert (service.metric("value"), service.metric("streams_unexported")) == (5, 1)
        wait_for(lambda: service.metric("value") == 0)
        assert service.metric("streams") == 2
        assert service.log.count("Raise metric_streams") == 1


def test_a_flood_does_not_hold_up_another_stream(mosquitto, tmp_path):
    frames = [
        {"active": [(step * 37 + bit * 101) % 2048 for bit in range(40)], "size": 2048} for step in range(100)
    ]
    with Service(tmp_path, mosquitto.url) as service, Tap(mosquitto.port, "streamattn/errors/#") as tap:
        service.stop()
        for _ in range(300):
            tap.send("streamattn/frames/flood", frames)
        tap.send("streamattn/readings/slow", "1")
        tap.flush()
        service.start()
        wait_for(lambda: len(tap.heard) == 301, 120)
        assert tap.heard[-1][0] == "streamattn/errors/flood"


def test_the_papers_experiment_gives_the_engines_outputs(service, tap):
    show, code = frequent_feature(4_000, seed=3), [4, 17, 99, 140, 200, 255]
    ends = [start + len(show.sequences[TARGET]) for start in show.starts(TARGET) if start > 2_000][:3]
    tpa, expected, begin = TPA(columns=256, seed=0), [], 0
    for count, end in enumerate([*ends, len(show.frames)], 1):
        tap.send("streamattn/frames/s", [{"active": active} for active in show.frames[begin:end]])
        for step in range(begin, end):
            teaching = count <= 3 and step >= end - 20
            out = tpa.step(show.frames[step], feedback=code if teaching or count > 3 else (), teach=teaching)
            expected.append((list(out.errors), list(out.attended), out.surprise))
        commands = [{"op": "teach", "last": 20}] * (count <= 3) + [{"op": "attend"}] * (count == 3)
        for command in commands:  # Mosquitto keeps one client's messages in order.
            tap.send("streamattn/feedback/s", {"code": code, **command})
        begin = end
    got = [cells for message in tap.on("streamattn/errors/s", 4) for cells in message]
    assert [(cells["active"], cells["attended"], cells["surprise"]) for cells in got] == expected
    assert show.sequence_error(raster([cells["attended"] for cells in got]), [TARGET]) > 0.2


SETTABLE_CLOCK = """
import pathlib, sys, time
from streamattn.cli import main
real, offset = time.time, pathlib.Path(sys.argv.pop(1))
time.time = lambda: real() + int(offset.readlink().name)
main()
"""


def test_a_clock_that_is_set_neither_invents_a_silence_nor_hides_one(mosquitto, tap, tmp_path):
    def set_clock(seconds):
        (tmp_path / "next").symlink_to(str(seconds))
        (tmp_path / "next").replace(tmp_path / "offset")

    set_clock(0)
    service = Service(tmp_path, mosquitto.url)
    service.command[1:3] = ["-c", SETTABLE_CLOCK, tmp_path / "offset"]
    with service:
        for step in range(30):
            tap.send("streamattn/readings/s", str(step % 2))
            time.sleep(0.05)
        tap.on("streamattn/errors/s", 30)
        set_clock(3600)
        time.sleep(1)
        set_clock(-3600)
        tap.send("streamattn/readings/s", "0")
        last_heard = tap.on("streamattn/errors/s", 31)[-1]["ts"]
        alert = tap.on("streamattn/alerts/s", 1)[0]
    assert alert["cause"] == "silent"
    assert last_heard + 10 <= alert["ts"] < last_heard + 60


@pytest.mark.parametrize(("verb", "how"), [("serve", signal.SIGINT), ("worker", signal.SIGTERM)])
def test_a_signal_does_not_wait_for_the_kernels_to_compile(mosquitto, tmp_path, verb, how):
    service = Service(tmp_path, mosquitto.url, verb=verb, nats=f"nats://127.0.0.1:{free_port()}")
    service.env["NUMBA_CACHE_DIR"] = str(tmp_path / "kernels")
    try:
        service.start(wait=False)
        wait_for(lambda: "compiling" in service.log, 200)
        assert service.stop(how) == 0
    finally:
        service.kill()
    assert len(list(tmp_path.glob("kernels/**/*.nbi"))) < 3
