"""`publish` and `record`, over Mosquitto."""

import asyncio
import json
import sys
import time

import pytest
from harness import Mosquitto, Process, Service, wait_for

from streamattn.client import Client
from streamattn.mistakes import UserError
from streamattn.replay import publish
from streamattn.replay.recording import recorded_line

T0 = 1773480000.0


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(publish, "_QUIET_SECONDS", 0.4)


@pytest.fixture(scope="module")
def served(need, tmp_path_factory):
    """The address of a broker with a service. Each test keeps to streams of its own."""
    need("mosquitto")
    folder = tmp_path_factory.mktemp("served")
    with Mosquitto(folder) as broker, Service(folder, broker.url):
        yield broker.url


async def overhear(url, topic_filter, action):
    """What the action returned or raised, and the messages that the broker carried meanwhile."""
    async with Client(url) as client, client.subscription(topic_filter, "end") as messages:
        (result,) = await asyncio.gather(asyncio.to_thread(action), return_exceptions=True)
        await client.send("end", b"")
        heard = []
        async for message in messages:
            if message.topic.value == "end":
                break
            if not message.retain:
                heard.append((message.topic.value, json.loads(message.payload)))
    return result, heard


async def test_live_errors_equal_replayed_ones(cli, replayed, fridge, served):
    result, heard = await overhear(
        served, "streamattn/errors/#", lambda: cli("publish", fridge, "--broker", served)
    )
    assert "Published 700 messages to fridge" in result.stdout
    assert [{"stream": topic.split("/")[-1], **body} for topic, body in heard] == replayed(fridge)


async def test_without_a_service_it_stops_at_its_window(cli, fridge, mosquitto, monkeypatch):
    monkeypatch.setattr(publish, "_ABSENT_SECONDS", 1.0)
    error, heard = await overhear(
        mosquitto.url, "streamattn/readings/#", lambda: cli("publish", fridge, "--broker", mosquitto.url)
    )
    assert "Check that `streamattn serve` runs" in str(error)
    assert [body["ts"] for _, body in heard] == [T0 + 60 * step for step in range(500)]


def test_rejected_rows_are_counted(cli, fridge, served, tmp_path):
    sizes = [64, 128, 64, 128]
    frames = tmp_path / "taken.jsonl"
    frames.write_text("".join(json.dumps({"active": [1], "size": size}) + "\n" for size in sizes))
    with pytest.raises(UserError, match="rejected 2 of 4 messages"):
        cli("publish", frames, "--broker", served)
    with pytest.raises(UserError, match=r"Stopped\. The service rejected 500 of 500"):
        cli("publish", fridge, "--stream", "taken", "--broker", served)


async def test_a_recording_is_paced_and_never_sent_to_devices(cli, served, tmp_path):
    messages = [("plant/oven", b"180"), ("streamattn/control/plant/oven", b'{"op": "set", "high": 200}')] * 3
    path = tmp_path / "today.jsonl"
    path.write_bytes(b"".join(recorded_line(T0 + n, *message, False) for n, message in enumerate(messages)))
    began = time.monotonic()
    _, heard = await overhear(served, "#", lambda: cli("publish", path, "--broker", served, "--rate", 10))
    assert time.monotonic() - began >= 0.5
    inputs = [
        (topic, body) for topic, body in heard if topic.split("/")[1] in ("readings", "control", "oven")
    ]
    assert [topic for topic, body in inputs if body.get("op") != "status"] == [
        "streamattn/readings/plant/oven",
        "streamattn/control/plant/oven",
    ] * 3


class Recording(Process):
    def ready(self):
        return "Recording to" in self.log


async def test_a_recording_replays_as_it_was_served(replayed, served, tmp_path):
    out = tmp_path / "today.jsonl"
    command = [sys.executable, "-m", "streamattn", "record", "streamattn/frames/#", "+/frames/press"]
    with Recording([*command, "--out", str(out), "--broker", served], tmp_path / "record.log"):
        async with Client(served) as client, client.listen("errors") as errors:
            live = []
            for step in range(30):
                if step == 10:
                    await client.command("press", "reset")
                await client.publish("press", {"active": list(range(step % 3, 24, 3)), "ts": T0 + step})
                live.append({"stream": "press", **(await anext(errors)).body})
        wait_for(lambda: out.read_bytes().count(b"\n") == 31)
    assert replayed(out) == live


def test_record_keeps_an_earlier_recording(cli, fridge, mosquitto):
    with pytest.raises(UserError, match="exists"):
        cli("record", "#", "--out", fridge, "--broker", mosquitto.url)


async def test_a_pre_trained_service_alerts_on_its_first_reading(cli, fridge, mosquitto, tmp_path):
    cli("replay", fridge, "--column", "value=cellar/fridge/temp", "--state", tmp_path / "state")
    with Service(tmp_path, mosquitto.url, "--subscribe", "cellar/#"):
        async with Client(mosquitto.url) as client, client.listen("alerts") as alerts:
            await client.send("cellar/fridge", b'{"temp": -60}')
            alert = (await asyncio.wait_for(anext(alerts), 20)).body
    assert (alert["stream"], alert["state"], alert["value"]) == ("cellar/fridge/temp", "open", -60)
