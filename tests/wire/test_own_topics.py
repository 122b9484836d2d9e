import json
from base64 import b64encode, encodebytes

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamattn import limits
from streamattn.events import Command, Frame, Frames, Image, Reading, Readings, Rejected, Skipped
from streamattn.wire import Decoder, decoder

DECODER = Decoder()
PNG = b"\x89PNG\r\n\x1a\n....IEND\xaeB`\x82"
JPEG = b"\xff\xd8\xff\xe0..\xff\xda....\xff\xd9"
either_encoding = pytest.mark.parametrize("encode", [lambda body: json.dumps(body).encode(), msgpack.packb])


def decode(channel, body):
    payload = body if isinstance(body, bytes) else json.dumps(body).encode()
    return DECODER.decode(f"streamattn/{channel}/a/b", payload, 7.0)


def reason(results):
    (rejected,) = results
    assert isinstance(rejected, Rejected), rejected
    return rejected.reason


@either_encoding
def test_a_frame_is_sorted_and_remembers_how_it_came(encode):
    frame = {"active": [200, 3, 17, 3], "size": 256, "seq": 41, "ts": 5}
    binary, items = encode is msgpack.packb, [Frame([3, 17, 200], 256, 5.0, 41)]
    source = "streamattn/frames/a/b"
    assert decode("frames", encode(frame)) == [Frames("a/b", 7.0, source, False, binary, items)]
    assert decode("frames", encode([frame])) == [Frames("a/b", 7.0, source, True, binary, items)]


@given(st.sets(st.integers(0, 99)))
def test_bits_are_read_as_numpy_packs_them(active):
    dense = np.zeros(100, bool)
    dense[list(active)] = True
    (frames,) = decode("frames", msgpack.packb({"bits": np.packbits(dense).tobytes(), "size": 100}))
    assert frames.items == [Frame(sorted(active), 100)]


def test_an_errors_message_is_a_frame():
    errors = {"active": [], "attended": [], "surprise": 0.0, "size": 9, "seq": 0, "ts": 1.5, "expected": None}
    assert decode("frames", errors)[0].items == [Frame([], 9, 1.5, 0)]


@either_encoding
@pytest.mark.parametrize(
    ("frame", "why"),
    [
        ({}, "malformed"),
        ({"active": [True]}, "malformed"),
        ({"active": [1.5]}, "malformed"),
        ({"active": [-1]}, "malformed"),
        ({"active": [8], "size": 8}, "malformed"),
        ({"active": [], "size": 0}, "malformed"),
        ({"active": [], "seq": -1}, "malformed"),
        ({"active": [], "seq": 2**63}, "malformed"),
        ({"active": [], "ts": "noon"}, "malformed"),
        ({"bits": "01010101"}, "malformed"),
        ({"active": [limits.FRAME_SIZE]}, "too_large"),
        ({"active": [], "size": limits.FRAME_SIZE + 1}, "too_large"),
        ({"active": list(range(limits.ACTIVE_BITS + 1))}, "too_large"),
    ],
)
def test_a_bad_frame_is_rejected_alone(encode, frame, why):
    assert reason(decode("frames", encode(frame))) == why
    rejected, frames = decode("frames", encode([{"active": [1]}, frame, {"active": [2]}]))
    assert (rejected.reason, rejected.detail[:7]) == (why, "item 1:")
    assert frames.items == [Frame([1]), Frame([2])]


@either_encoding
@pytest.mark.parametrize(("channel", "body"), [("frames", {"active": []}), ("readings", {"value": 1})])
def test_a_ts_that_is_not_finite_means_arrival_time(encode, channel, body):
    assert decode(channel, encode(body | {"ts": float("inf")}))[0].items[0].ts is None


@pytest.mark.parametrize(
    ("payload", "items", "listed"),
    [
        (b"21.5", [Reading(21.5)], False),
        (b"\xef\xbb\xbf 21\r\n\0", [Reading(21.0)], False),
        (b'"21.5"', [Reading(21.5)], False),
        (b"offline", [Reading("offline")], False),
        (b"true", [Reading("true")], False),
        (b'{"value": 1, "ts": 2, "seq": 3}', [Reading(1.0, 2.0, 3)], False),
        (b'{"value": "on", "ts": 2}', [Reading("on", 2.0)], False),
        (b'[{"value": 1, "ts": 9}, {"value": 2, "ts": 3}]', [Reading(1.0, 9.0), Reading(2.0, 3.0)], True),
        (b"[1, 2]", [Reading(1.0), Reading(2.0)], True),
        (msgpack.packb([{"value": 1, "ts": 2}]), [Reading(1.0, 2.0)], True),
    ],
)
def test_readings_in_each_form(payload, items, listed):
    binary = payload[0] == 0x91
    assert decode("readings", payload) == [
        Readings("a/b", 7.0, "streamattn/readings/a/b", listed, binary, items)
    ]


def test_gaps_and_bad_readings_leave_the_rest_of_a_list():
    body = b'[{"value": 1}, {"value": NaN}, {"value": 1e999}, {"value": 2, "seq": true}, {"value": 3}]'
    readings, *rest = decode("readings", body)
    assert [item.value for item in readings.items] == [1, 3]
    assert [each.reason for each in rest] == ["gap", "gap", "malformed"]


def test_an_objects_fields_become_streams_with_its_ts():
    results = decode("readings", {"ts": 5, "value": 1, "battery": 80, "a/b": {"c.d": [2]}, "device_id": "x"})
    assert {each.stream: each.items for each in results if isinstance(each, Readings)} == {
        "a/b/value": [Reading(1.0, 5.0)],
        "a/b/battery": [Reading(80.0, 5.0)],
        "a/b/a%2Fb.c%2Ed.0": [Reading(2.0, 5.0)],
    }


def test_an_object_with_its_own_kind_of_ts_is_read_at_arrival_time():
    readings, skipped = decode("readings", {"ts": "2026-03-14T09:20:00Z", "temp": 4})
    assert (readings.items, skipped.field) == ([Reading(4.0)], "ts")


@pytest.mark.parametrize("channel", ["frames", "readings"])
@pytest.mark.parametrize(
    ("payload", "why"),
    [
        pytest.param(b"\xff\xfe", "malformed", id="not text"),
        pytest.param(b'{"value": 2', "malformed", id="half an object"),
        pytest.param(b'{"\\ud800": 2}', "malformed", id="lone surrogate"),
        pytest.param(b"\x91\xdd\xff\xff\xff\xff", "malformed", id="announces four billion items"),
        pytest.param(b"[" * 100_000, "too_large", id="deep JSON"),
        pytest.param(b"\x91" * 100_000, "too_large", id="deep msgpack"),
        pytest.param(b"1" + b" " * limits.MESSAGE_BYTES, "too_large", id="long"),
        pytest.param(json.dumps([{"value": 1}] * (limits.LIST_LENGTH + 1)).encode(), "too_large", id="list"),
    ],
)
def test_bad_bytes_are_rejected(channel, payload, why):
    assert reason(decode(channel, payload)) == why


@pytest.mark.parametrize(
    ("limit", "build"),
    [
        (limits.NESTING, lambda n: b'{"a":' * n + b"1" + b"}" * n),
        (limits.FIELDS, lambda n: {f"f{i}": 1 for i in range(n)}),
        (limits.PATHS, lambda n: {"a": 1} | {f"f{i}": None for i in range(n - 1)}),
        (limits.VALUES // 10, lambda n: [dict.fromkeys("abcdefghij", 1)] * n),
        (limits.LIST_LENGTH, lambda n: [{"value": 1}] * n),
    ],
)
def test_each_limit_is_the_last_size_accepted(limit, build):
    assert isinstance(decode("readings", build(limit))[0], Readings)
    assert reason(decode("readings", build(limit + 1))) == "too_large"


@pytest.mark.parametrize("data", [PNG, JPEG, JPEG + b"\0" * 9])
@pytest.mark.parametrize(
    "wrap", [bytes, encodebytes, lambda data: b"data:image/png;base64," + b64encode(data).rstrip(b"=")]
)
def test_images_come_raw_or_as_text(data, wrap):
    assert decode("images", wrap(data)) == [Image("a/b", 7.0, "streamattn/images/a/b", data)]


@pytest.mark.parametrize("payload", [b"", b"GIF89a", b"a", PNG[:12], JPEG[:-2]])
def test_what_is_not_a_whole_image_is_rejected(payload):
    assert reason(decode("images", payload)) == "bad_image"


@pytest.mark.parametrize(
    ("channel", "body", "fields"),
    [
        ("feedback", {"name": "x", "seconds": 60}, {"op": "attend", "name": "x", "seconds": 60.0}),
        (
            "feedback",
            {"op": "teach", "code": [9, 1, 9], "last": 5},
            {"op": "teach", "code": [1, 9], "last": 5},
        ),
        (
            "feedback",
            {"op": "teach", "name": "x", "from": 1, "to": 2, "next": None},
            {"op": "teach", "name": "x", "start": 1.0, "end": 2.0},
        ),
        ("control", {"op": "mute", "id": {"n": [1]}}, {"op": "mute", "id": {"n": [1]}}),
        (
            "control",
            {"op": "set", "low": 0, "high": None},
            {"op": "set", "settings": {"low": 0, "high": None}},
        ),
    ],
)
@either_encoding
def test_commands(encode, channel, body, fields):
    assert decode(channel, encode(body)) == [Command("a/b", 7.0, **fields)]


@pytest.mark.parametrize(
    ("channel", "body", "error"),
    [
        ("feedback", {"name": "x", "secnds": 1}, "Did you mean 'seconds'"),
        ("feedback", {"op": "teech", "name": "x"}, "Did you mean 'teach'"),
        ("feedback", {"op": "reset"}, "belongs on control/"),
        ("feedback", {"op": ["teach"]}, "unknown op"),
        ("feedback", {}, "either name or code"),
        ("feedback", {"name": "x", "code": [1]}, "either name or code"),
        ("feedback", {"name": "\x1b"}, "printable"),
        ("feedback", {"code": [256]}, "0 to 255"),
        ("feedback", {"code": [True]}, "0 to 255"),
        ("feedback", {"code": []}, "0 to 255"),
        ("feedback", {"name": "x", "seconds": 0}, "above 0"),
        ("feedback", {"op": "teach", "name": "x"}, "exactly one"),
        ("feedback", {"op": "teach", "name": "x", "next": 1, "last": 1}, "exactly one"),
        ("feedback", {"op": "teach", "name": "x", "from": 1}, "exactly one"),
        ("feedback", {"op": "teach", "name": "x", "from": 2, "to": 1}, "after"),
        ("feedback", {"op": "teach", "name": "x", "last": 1001}, "1 to 1000"),
        ("control", {}, "op is missing"),
        ("control", {"op": "reset", "template": True}, "unknown key"),
        ("control", {"op": "set"}, "at least one"),
        ("control", {"op": "set", "sensitivity": "max"}, "low, normal or high"),
        ("control", {"op": "set", "min_deviation": -1}, "0 or more"),
        ("control", {"op": "set", "low": 10**400}, "a number"),
        ("control", {"op": "set", "low": 2, "high": 2}, "below"),
    ],
)
def test_a_bad_command_keeps_its_id_so_that_it_is_answered(channel, body, error):
    (command,) = decode(channel, body | {"id": "c1"})
    assert command.id == "c1"
    assert error in command.error


@pytest.mark.parametrize("command_id", [2**64, "x" * 2000, b"raw", float("nan"), {1: 2}])
def test_an_id_that_a_reply_could_not_repeat_is_an_error(command_id):
    body = {"op": "reset", "id": command_id}
    (command,) = decode("control", body if command_id == 2**64 else msgpack.packb(body))
    assert command.id is None
    assert "id must be" in command.error


@pytest.mark.parametrize("payload", [b"", b"reset", b"[]", b"\x81"])
def test_what_is_no_command_is_still_answered(payload):
    assert decode("control", payload)[0].error


@pytest.mark.parametrize("topic", ["streamattn/control/a", "streamattn/readings/a", "plant/a"])
def test_a_retained_message_is_only_skipped(topic):
    DECODER.decode(topic, b"1", 0.0)
    (skipped,) = DECODER.decode(topic, b'{"op": "reset"}', 0.0, retained=True)
    assert isinstance(skipped, Skipped)
    assert skipped.reason == "retained"


@pytest.mark.parametrize("output", ["errors/a", "alerts/a/b", "objects/a", "replies/a", "status"])
def test_our_own_outputs_give_nothing(output):
    assert Decoder("site/7/").decode(f"site/7/{output}", b'{"value": 1}', 0.0) == []


@pytest.mark.parametrize(
    "rest", ["control/", "control", "frames/a+", "readings/#", "readings/\uffff", "reading/a"]
)
def test_bad_topics(rest):
    assert reason(DECODER.decode(f"streamattn/{rest}", b"1", 0.0)) == "bad_topic"


def test_one_off_topics_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(decoder, "_ROUTES_KEPT", 10)
    flooded = Decoder()
    for number in range(35):
        assert flooded.decode(f"t/{number}", b"1", 0.0)[0].stream == f"t/{number}"
    assert len(flooded._routes) <= 10


def test_packed_bits_cannot_swell_without_bound():
    assert reason(decode("frames", msgpack.packb([{"bits": b"\xff" * 128}] * 1025))) == "too_large"


@pytest.mark.parametrize("payload", [b'{"op": "mute", "seconds": NaN}', b'{"op": "set", "high": NaN}'])
def test_nan_in_a_command_is_an_error_and_not_for_ever_or_no_limit(payload):
    (command,) = Decoder().decode("streamattn/control/s", payload, 0.0)
    assert " must be " in command.error
