import json
import tomllib
from pathlib import Path

import pytest

from streamattn.events import Hints, Image, Readings, Skipped
from streamattn.mistakes import UserError
from streamattn.wire import Decoder
from streamattn.wire.rules import Table

PLUG = {"power": 7, "linkquality": 58, "update": {"state": "idle"}}
JPEG = b"\xff\xd8\xff\xe0..\xff\xda....\xff\xd9"


def decode(rules, topic, body):
    return Decoder(rules=rules).decode(
        topic, body if isinstance(body, bytes) else json.dumps(body).encode(), 0.0
    )


def read(rules, topic, body):
    return {
        each.stream: each.items[0].value for each in decode(rules, topic, body) if isinstance(each, Readings)
    }


@pytest.mark.parametrize(
    ("rule", "fields"),
    [
        ({}, ["power"]),
        ({"also": "linkquality"}, ["power", "linkquality"]),
        ({"also": ["update"]}, ["power", "update.state"]),
        ({"take": ["LinkQuality", "link*"]}, ["linkquality"]),
        ({"take": "update"}, ["update.state"]),
        ({"take": "*"}, ["power", "linkquality", "update.state"]),
        ({"skip": "power"}, []),
        ({"skip": "power", "when": "energy"}, ["power"]),
        ({"ignore": True}, []),
        ({"ignore": True, "when": "update"}, []),
    ],
)
def test_a_users_rule_overrides_ours(rule, fields):
    streams = read([{"topic": "zigbee2mqtt/+"} | rule], "zigbee2mqtt/plug", PLUG)
    assert list(streams) == [f"zigbee2mqtt/plug/{field}" for field in fields]


def test_the_first_rule_with_an_answer_decides():
    rules = [{"topic": "a/1", "also": "x"}, {"topic": "a/+", "skip": ["x", "y"]}]
    assert read(rules, "a/1", {"x": 1, "y": 2, "z": 3}) == {"a/1/x": 1, "a/1/z": 3}


def test_a_wide_rule_does_not_wake_the_topics_that_we_ignore():
    assert read([{"topic": "zigbee2mqtt/#", "take": "state"}], "zigbee2mqtt/plug/set", {"state": "ON"}) == {}


@pytest.mark.parametrize("topic", ["oven/set", "oven/battery"])
def test_a_topic_is_read_when_named_exactly_or_with_ignore_false(topic):
    assert read([], topic, 5) == {}
    assert read([{"topic": topic}], topic, 5) == {topic: 5}
    assert read([{"topic": "oven/+", "ignore": False}], topic, 5) == {topic: 5}


def test_a_bare_value_goes_by_its_topics_last_level():
    rules = [{"topic": "barn/#", "take": "temp"}]
    assert read(rules, "barn/temp", 5) == {"barn/temp": 5}
    assert read(rules, "barn/temp/state", 5) == {"barn/temp/state": 5}
    assert read(rules, "barn/humidity", 5) == {}


def test_keys_and_stream_name_the_streams():
    rules = [{"topic": "rtl_433/+/events", "keys": ["model", "channel"], "stream": "radio/{2}"}]
    body = {"time": "x", "model": "A/B", "id": 173, "channel": 2, "t": 7}
    assert read(rules, "rtl_433/shed/events", body) == {"radio/shed/A%2FB/2/t": 7}


def test_empty_keys_turn_guessed_keys_off():
    assert read([{"topic": "t", "keys": []}], "t", {"device_id": "a", "x": 1}) == {"t/x": 1}


def test_taking_an_object_still_leaves_out_its_ids():
    assert read([{"topic": "t", "take": "data"}], "t", {"data": {"id": 4, "x": 1}, "y": 2}) == {"t/data.x": 1}


def test_a_dot_in_a_pattern_also_matches_a_dot_in_a_name():
    assert read([{"topic": "t", "take": "PM2.5"}], "t", {"PM2.5": 1, "PM10": 2}) == {"t/PM2%2E5": 1}


@pytest.mark.parametrize("topic", ["tank/level", "streamattn/readings/level"])
def test_kind_and_range_become_hints(topic):
    rules = [{"topic": "#", "fields": "level", "low": 0, "high": 100}, {"topic": "#", "kind": "number"}]
    assert decode(rules, topic, 5)[0].hints == Hints("number", 0, 100)
    assert decode(rules, topic, {"flow": 5})[0].hints == Hints("number")


@pytest.mark.parametrize(
    ("kind", "sent", "value"),
    [
        ("state", 2, "2"),
        ("state", "v1.2", "v1.2"),
        ("number", True, 1),
        ("number", "0041", 41),
        ("number", "x", None),
    ],
)
def test_a_kind_decides_how_a_value_is_read(kind, sent, value):
    assert read([{"topic": "t", "kind": kind}], "t", {"x": sent}).get("t/x") == value
    assert read([{"topic": "t", "kind": kind}], "t", sent).get("t") == value


def test_a_rule_says_whether_a_topic_holds_images():
    assert decode([{"topic": "cam", "stream": "gate"}], "cam", JPEG) == [Image("gate", 0.0, "cam", JPEG)]
    assert decode([{"topic": "cam", "image": True}], "cam", b"12")[0].reason == "bad_image"
    assert isinstance(decode([{"topic": "cam", "image": False}], "cam", JPEG)[0], Skipped)


@pytest.mark.parametrize(
    ("rule", "details"),
    [
        ({"take": "x"}, ["field x not found; seen: a, temperature"]),
        ({"keys": "x"}, ["field x not found; seen: a, temperature"]),
        ({"take": "x", "optional": True}, []),
        ({"skip": "x"}, []),
        (
            {"skip": "temprature"},
            ["field temprature not found; seen: a, temperature. Did you mean 'temperature'?"],
        ),
    ],
)
def test_a_missing_field_is_named(rule, details):
    results = decode([{"topic": "t"} | rule], "t", {"a": 1, "temperature": 2})
    assert [each.detail for each in results if getattr(each, "reason", "") == "missing_field"] == details


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"topic": "t", "tkae": ["x"]}, "Did you mean 'take'"),
        ({"take": ["x"]}, "needs a topic"),
        ({"topic": "a+/b"}, "level of their own"),
        ({"topic": "t", "kind": "countr"}, "Did you mean 'counter'"),
        ({"topic": "t", "take": 3}, "take"),
        ({"topic": "t", "low": 5, "high": 5}, "below high"),
        ({"topic": "t", "low": float("nan")}, "finite"),
        ({"topic": "t", "fields": ["x"]}, "use take"),
        ({"topic": "t", "stream": "a/#"}, "'#'"),
        ({"topic": "t", "stream": "{model}"}, "topic level"),
    ],
)
def test_a_bad_rule_names_its_place_and_the_fix(rule, message):
    with pytest.raises(UserError, match=f"number 2: .*{message}"):
        Decoder(rules=[{"topic": "fine"}, rule])


def test_the_manuals_rules_are_valid_and_its_table_has_every_key():
    manual = (Path(__file__).parents[2] / "docs" / "devices.md").read_text("utf-8")
    rules = tomllib.loads(manual.split("```toml")[1].split("```")[0])["rules"]
    assert read(rules, "zigbee2mqtt/door", {"battery": 50}) == {"zigbee2mqtt/door/battery": 50}
    first_cells = "".join(line.split("|")[1] for line in manual.splitlines() if line.startswith("|"))
    assert [key for key in Table.__struct_fields__ if f"`{key}`" not in first_cells] == []
