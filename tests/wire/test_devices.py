import json
from base64 import b64decode
from pathlib import Path

import pytest

from streamattn.events import Image, Readings, Rejected, Skipped
from streamattn.wire import Decoder

NOW = 1773480000.0
HERE = Path(__file__).parent
DECODER = Decoder()


def lines(name):
    return [json.loads(line) for line in (HERE / name).read_text("utf-8").splitlines()]


def decode(line):
    payload = b64decode(line["payload"]) if "encoding" in line else line["payload"].encode()
    return DECODER.decode(line["topic"], payload, NOW)


def stream_of(line, field):
    if field == "value":
        return line["topic"]
    if "," in field:  # A Telegraf batch, written as "name,tag=value.field".
        name, _, rest = field.partition(",sensor=")
        return f"{line['topic']}/{name}/{rest.replace('.', '/fields.')}"
    keys = []
    for key in line.get("key", []):
        value = json.loads(line["payload"])
        for name in key.split("."):
            value = value[name]
        keys.append(str(value))
    return "/".join([line["topic"], *keys, field])


@pytest.mark.parametrize("line", lines("payloads.jsonl"), ids=lambda line: line["topic"])
def test_field_samples_give_their_readings_and_nothing_else(line):
    results = decode(line)
    streams = {each.stream: each for each in results if isinstance(each, Readings)}
    wanted = {stream_of(line, field): [value] for field, value in (line["numbers"] | line["states"]).items()}
    assert {stream: [item.value for item in each.items] for stream, each in streams.items()} == wanted
    assert all(item.ts is None for each in streams.values() for item in each.items)

    # No name says that strokes only rise: that is for the detector to find.
    counters = {stream_of(line, field) for field in line.get("counters", []) if field != "fields.strokes"}
    assert {
        stream for stream, each in streams.items() if each.hints and each.hints.kind == "counter"
    } == counters

    assert any(isinstance(each, Image) for each in results) == ("image" in line)
    cut_short = "encoding" in line and "image" not in line
    assert [each.reason for each in results if isinstance(each, Rejected)] == ["bad_image"] * cut_short
    assert results, "what is left out is always explained"


@pytest.mark.parametrize("line", lines("more_payloads.jsonl"), ids=lambda line: line["topic"])
def test_other_shapes_that_devices_send(line):
    results = decode(line)
    read = {
        each.stream.removeprefix(line["topic"]): [item.value for item in each.items]
        for each in results
        if isinstance(each, Readings)
    }
    assert read == line["read"]
    assert [each.reason for each in results if isinstance(each, Rejected)] == line.get("rejected", [])


def test_an_uplink_without_a_decoder_says_so():
    results = DECODER.decode("v3/a@ttn/devices/d/up", b'{"uplink_message": {"f_port": 2}}', NOW)
    assert "field uplink_message.decoded_payload not found" in results[0].detail


def test_failed_reads_are_counted_gaps():
    results = [
        DECODER.decode("t", payload, NOW)[0] for payload in b"21.0 nan None 1e999 unknown 21.1".split()
    ]
    assert [each.reason if isinstance(each, Skipped) else each.items[0].value for each in results] == [
        *(21.0, "gap", "gap", "gap", "gap", 21.1)
    ]


def test_a_devices_own_clock_is_not_trusted():
    (readings,) = DECODER.decode("t", b'{"value": 4, "ts": 4070908800, "seq": 1}', NOW)
    assert (readings.stream, readings.items[0].ts, readings.received) == ("t", None, NOW)


def test_a_huge_inventory_makes_no_stream():
    inventory = json.dumps({f"cluster{n}": {"ID": n} for n in range(100_000)}).encode()
    (skipped,) = DECODER.decode("zigbee2mqtt/bridge/definitions", inventory, NOW)
    assert skipped.reason == "rule"


def test_odd_names_stay_distinct():
    body = {
        "a/b": 1,
        "a_b": 2,
        "a": {"b": 3},
        "a.b": 4,
        "a%2Eb": 5,
        '"\\ü': 6,
        "\0+#": 7,
        "born": "2026-03-14",
    }
    results = DECODER.decode("t", json.dumps(body).encode(), NOW)
    assert [each.stream for each in results if isinstance(each, Readings)] == [
        *("t/a%2Fb", "t/a_b", "t/a.b", "t/a%2Eb", "t/a%252Eb", 't/"\\ü', "t/%00%2B%23")
    ]
