import json

import numpy as np
import pytest

from streamattn.mistakes import UserError

T0 = 1773480000.0  # 2026-03-14 09:20 UTC
HISTORY = {
    "entity_id": "sensor.attic",
    "state": "4.5",
    "attributes": {"unit_of_measurement": "°C"},
    "last_changed": "2026-03-14T09:20:00+00:00",
}


def lines(*values):
    return "".join(f"{json.dumps(value)}\n" for value in values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (lines({"active": [9, 3]}, {"active": []}), {"data": [(0, [3, 9]), (1, [])]}),
        (lines([9, 3], [4]), {"data": [(0, [3, 9]), (1, [4])]}),
        (json.dumps([[9, 3], [4]], indent=1), {"data": [(0, [3, 9]), (1, [4])]}),
        (lines({"active": [1], "ts": T0 * 1000}), {"data": [(T0, [1])]}),
        (
            lines({"stream": "a", "active": [1]}, {"stream": "b", "active": [2]}),
            {"a": [(0, [1])], "b": [(1, [2])]},
        ),
        (lines({"value": 2, "ts": T0 + 1}, {"value": 1, "ts": T0}), {"data": [(T0, 1), (T0 + 1, 2)]}),
        (lines({"value": 1, "ts": "2026-03-14T09:20Z"}), {"data": [(T0, 1)]}),
        (json.dumps([[T0, 4], [T0 + 60, 5.5]]), {"data": [(T0, 4), (T0 + 60, 5.5)]}),
        (
            lines([{"active": [1]}, {"active": [2]}], [{"active": [3]}]),
            {"data": [(0, [1]), (1, [2]), (2, [3])]},
        ),
        (json.dumps([[HISTORY]]), {"sensor.attic": [(T0, 4.5)]}),
        (lines(4.5, None, 5), {"data": [(0, 4.5), (1, 5)]}),
        (lines({"temp": 4.5}), {"data/temp": [(0, 4.5)]}),
        (lines({"a": 1, "b": 2}, {"a": 3, "b": 4}), {"data/a": [(0, 1), (1, 3)], "data/b": [(0, 2), (1, 4)]}),
        (json.dumps([[4, T0], [5.5, T0 + 60]]), {"data": [(T0, 4), (T0 + 60, 5.5)]}),
        (lines({"logger": "on"}, {"time": T0, "t_air": 4}), {"data": [(T0, 4)]}),
        (
            lines({"received": "2026-03-14 09:20", "rh": 4}, {"received": "2026-03-14 09:21", "rh": 5}),
            {"data": [(T0, 4), (T0 + 60, 5)]},
        ),
        (
            lines(
                {"time": T0, "device": "a", "air": {"t": 1.234}},
                {"time": T0 + 1, "device": "a", "open": True},
            ),
            {"a/air.t": [(T0, 1.234)], "a/open": [(T0 + 1, "true")]},
        ),
        (
            json.dumps([{"time": T0, "t": 1}, {"time": T0 + 1, "t": 2}], indent=2),
            {"data": [(T0, 1), (T0 + 1, 2)]},
        ),
    ],
)
def test_json(read, text, expected):
    assert read(text, "data.jsonl") == expected


@pytest.mark.parametrize(
    "document",
    [
        {"time": [T0, T0 + 1], "temp": [4, 5]},
        {"temp": {"1773480000000": 4, "1773480060000": 5}},
        {"status": "success", "data": {"result": [{"values": [[T0, "4"]]}]}},
    ],
)
def test_series_inside_one_object_are_refused(read, document):
    with pytest.raises(UserError, match="an object for each step"):
        read(json.dumps(document), "data.json")


@pytest.mark.parametrize(
    "tst", [int(T0), "2026-03-14T10:20:00.000000Z+0100", "2026-03-14T10:20:00.000000+0100"]
)
@pytest.mark.parametrize("payload", ['{"temp": 4.5}', {"temp": 4.5}])
def test_mosquitto_subs_json_is_a_recording(replayed, tmp_path, tst, payload):
    message = {"tst": tst, "topic": "attic", "qos": 0, "retain": 0, "payloadlen": 13, "payload": payload}
    (tmp_path / "sub.jsonl").write_text(lines(message | {"retain": 1}, message))
    (record,) = replayed(tmp_path / "sub.jsonl")
    assert (record["stream"], record["ts"], record["value"]) == ("attic/temp", T0, 4.5)


@pytest.mark.parametrize(
    "time", [{"timestamp": T0 * 1000}, {"time": "2026-03-14 10:20"}, {"date": "14.03.2026 10:20"}, {}]
)
@pytest.mark.parametrize("payload", ["4.5", 4.5])
def test_node_reds_messages_keep_their_topics_and_times(replayed, tmp_path, time, payload):
    (tmp_path / "flow.log").write_text(
        lines({"topic": "home/attic", "payload": payload, "_msgid": "a1"} | time)
    )
    (record,) = replayed(tmp_path / "flow.log", "--timezone", "Europe/Berlin")
    assert (record["stream"], record["ts"], record["value"]) == ("home/attic", T0 if time else 0, 4.5)


def test_flags_name_the_time_and_the_keys_of_objects(read):
    text = lines({"n": 10, "who": "a", "rh": 4}, {"n": 20, "who": "b", "rh": 5})
    assert read(text, "data.jsonl", time_column="n", keys=["who"]) == {"a/rh": [(10, 4)], "b/rh": [(20, 5)]}
    assert "one second apart" in read(text, "data.jsonl").notes


def test_a_bad_line_is_named_and_the_rest_are_read(read):
    streams = read('{"active": [1]}\n{"active": [-1]}\n\n{"active": [2]}\n{"acti', "data.jsonl")
    assert streams.column(1) == {"data": [[1], [2]]}
    assert "Lines left out: 2 (first: line 2" in streams.notes


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.array([[0, 1, 1], [1, 0, 0]], bool), {"a": [[1, 2], [0]]}),
        (np.array([[[0, 1], [1, 0]]], float), {"a": [[1, 2]]}),
        (np.array([[9, 3, 3], [700, -1, -1]]), {"a": [[3, 9], [700]]}),
        (np.array([1.5, np.nan, 2.5]), {"a": [1.5, 2.5]}),
        (np.asfortranarray([[1.5, 7], [2.5, 8]]), {"a/0": [1.5, 2.5], "a/1": [7, 8]}),
    ],
)
def test_arrays(read, tmp_path, array, expected):
    np.save(tmp_path / "a.npy", array)
    assert read(tmp_path / "a.npy").column(1) == expected


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}], object), "isn't an array of numbers"),
        (np.zeros((0, 4)), "shape"),
        (np.array([[1, 70_000]]), "the limit is 16,384"),
        (np.ones((1, 2_000), bool), "2,000 active bits"),
    ],
)
def test_unfit_arrays_are_refused(read, tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "a.npy")
