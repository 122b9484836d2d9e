"""The Hub as the service drives it: messages in, decoded outputs out."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamattn import TPA, limits
from streamattn.events import Alert, Errors, Found, Gap, Rejected, Reply, Sighting
from streamattn.settings import Settings
from streamattn.streams import Hub
from streamattn.wire import Decoder

LOOP = [list(range(start, start + 6)) for start in range(0, 120, 6)]


class Rig:
    def __init__(self, **settings):
        self.hub, self.now, self.outputs = Hub(Settings(**settings)), 1000.0, []
        self._decoder = Decoder(prefix="streamattn/", rules=[])

    def send(self, topic, payload, after=1.0):
        self.now += after
        text = payload if isinstance(payload, str) else json.dumps(payload)
        topic = topic[1:] if topic.startswith("/") else f"streamattn/{topic}"
        return self.handle(*self._decoder.decode(topic, text.encode(), self.now))

    def handle(self, *events):
        outputs = [output for event in events for output in self.hub.handle(event)]
        self.outputs += outputs
        return outputs

    def frames(self, frames, stream="s"):
        return only(Errors, self.send(f"frames/{stream}", [{"active": active} for active in frames]))[
            0
        ].records

    def ask(self, op, stream="s", **keys):
        topic = "feedback" if op in ("teach", "attend", "release", "forget") else "control"
        (reply,) = only(Reply, self.send(f"{topic}/{stream}", {"op": op, **keys}, after=0))
        return reply

    def wait(self, seconds, listening_since=0.0):
        self.now += seconds
        return self.handle(*self.hub.due(self.now, listening_since))

    def alerts(self):
        return [(alert.state, alert.cause) for alert in only(Alert, self.outputs)]


def only(kind, outputs):
    return [output for output in outputs if isinstance(output, kind)]


def reasons(outputs):
    return [rejected.reason for rejected in only(Rejected, outputs)]


@pytest.fixture
def rig():
    return Rig()


@pytest.fixture
def trained(rig):
    rig.frames(LOOP * 30)
    return rig


@pytest.fixture
def steady(rig):
    for step in range(30):
        rig.send("readings/s", str(20 + step % 3), after=60)
    return rig


def test_errors_are_the_engines(rig):
    tpa = TPA(columns=256, seed=0)
    for seq, (active, cells) in enumerate(zip(LOOP * 5, rig.frames(LOOP * 5), strict=True)):
        step = tpa.step(active)
        assert (cells.active, cells.surprise, cells.seq) == (
            list(step.errors),
            pytest.approx(step.surprise),
            seq,
        )


def test_a_taught_pattern_comes_through_until_released(trained):
    for _ in range(3):
        assert trained.ask("teach", name="head", next=5).error is None
        trained.frames(LOOP)  # The lesson ends in the middle of this list.
    assert not any(cells.active for cells in trained.frames(LOOP))
    trained.ask("attend", name="head")
    through = trained.frames(LOOP)
    assert [cells.attended for cells in through[1:5]] == LOOP[1:5]
    assert not any(cells.active or cells.surprise for cells in through[5:])
    assert ("notice", "attention") in trained.alerts()
    trained.ask("release", name="head")
    assert not any(cells.active for cells in trained.frames(LOOP))


def test_teaching_by_times_equals_teaching_by_count():
    results = []
    for span in ({"last": 6}, {"from": 594, "to": 599.5}):
        rig = Rig()
        rig.send("frames/s", [{"active": active, "ts": ts} for ts, active in enumerate(LOOP * 30)])
        assert rig.ask("teach", code=[1, 2, 3], **span).body["steps"] == 6
        rig.ask("attend", code=[3, 2, 1])
        results.append([cells.attended for cells in rig.frames(LOOP)])
    assert results[0] == results[1]
    assert results[0][-1] == LOOP[-1]


def test_attention_ends_by_itself(trained):
    trained.ask("teach", name="tail", last=5)
    trained.ask("attend", name="tail", seconds=60)
    assert trained.frames(LOOP)[-1].attended
    trained.now += 60
    assert not trained.frames(LOOP)[-1].attended
    assert trained.ask("status").body["attending"] == {}


@pytest.mark.parametrize(
    ("op", "keys", "cause"),
    [
        ("attend", {"name": "tale"}, "Did you mean 'tail'"),
        ("forget", {"name": "other"}, "not been taught"),
        ("teach", {"name": "x", "last": 601}, "holds 600 steps"),
        ("teach", {"name": "x", "from": 1, "to": 2}, "No step lies between"),
        ("set", {"high": 1}, "must be below high"),
        ("status", {"stream": "typo"}, "no stream 'typo'"),
    ],
)
def test_a_command_that_cannot_be_obeyed_says_why(trained, op, keys, cause):
    trained.ask("teach", name="tail", last=5)
    trained.ask("set", low=5)
    before = trained.ask("status").body
    assert cause in trained.ask(op, **keys).error
    assert trained.ask("status").body == before
    assert list(trained.hub.records) == ["s"]


def test_codes_are_limited_and_forgetting_makes_room(trained):
    for number in range(limits.CODES):
        assert trained.ask("teach", name=f"n{number}", last=3).error is None
    assert "at most 64 codes" in trained.ask("teach", name="more", last=3).error
    trained.ask("forget", name="n0")
    assert trained.ask("teach", name="more", last=3).error is None


def test_a_frozen_stream_learns_nothing(rig):
    assert "no data yet" in rig.ask("freeze").body["warning"]
    assert rig.frames(LOOP * 10)[-1].surprise == 1
    rig.ask("learn")
    assert rig.frames(LOOP * 10)[-1].surprise == 0


def test_reset_drops_the_model_and_keeps_what_was_set(trained):
    trained.ask("teach", name="tail", last=5)
    trained.ask("set", sensitivity="high")
    trained.ask("reset")
    status = trained.ask("status").body
    assert (status["taught"], status["settings"], status["kind"]) == ({}, {"sensitivity": "high"}, None)
    assert trained.frames(LOOP)[-1].surprise == 1


def test_a_stream_keeps_its_kind_size_and_source(rig):
    rig.send("frames/s", {"active": [1], "size": 64})
    rig.send("readings/a/b", "1")
    for topic, payload in [
        ("readings/s", "1"),
        ("frames/s", {"active": [1], "size": 128}),
        ("frames/s", {"active": [64]}),
        ("readings/a/b", "open"),
        ("/a/b", "2"),
    ]:
        assert reasons(rig.send(topic, payload)) == ["conflict"]
    assert [record.steps for record in rig.hub.records.values()] == [1, 1]


def test_words_at_boot_do_not_fix_a_numeric_stream_but_real_states_do(rig):
    for payload in ["booting", "connecting", "1", "2", "3", "4"]:
        rig.send("readings/numbers", payload)
    for payload in ["on", "off"] * 10 + ["1", "2", "3", "4"]:
        rig.send("readings/words", payload)
    for payload in [f"junk {number}" for number in range(2_000)] + ["1"]:
        rig.send("readings/junk", payload)
    assert [record.value for record in rig.hub.records.values()] == [4, "off", 1]


def test_no_number_is_lost_after_a_boot_word(rig):
    for payload in ["booting", "connecting", "21.5", "21.6", "21.7"]:
        rig.send("readings/bare", payload)
    rig.send("readings/listed", ["booting", 1, 2])
    values = [cells.value for errors in only(Errors, rig.outputs) for cells in errors.records]
    assert values == ["booting", "connecting", 21.5, 21.6, 21.7, 1, 2]
    assert reasons(rig.send("readings/bare", "error")) == ["conflict"]


def test_a_stray_number_neither_turns_a_young_state_stream_for_good_nor_costs_an_old_one_its_model(rig):
    for payload in ["on", "off", "0", "on", "off"]:
        assert only(Errors, rig.send("readings/young", payload))
    rig.send("readings/old", ["closed"] * 400)
    assert reasons(rig.send("readings/old", "0")) == ["conflict"]
    assert rig.hub.records["old"].warmup == 1


def test_gaps_are_counted_resends_refused_and_a_restart_believed(rig):
    def send(seq, ts):
        return rig.send("frames/s", {"active": [1], "seq": seq, "ts": ts})

    send(0, 0), send(1, 1)
    assert only(Gap, send(5, 5)) == [Gap("s", 3)]
    assert reasons(send(1, 1)) == reasons(send(5, 5)) == ["repeat"]
    assert [type(output) for output in send(0, 6) + send(1, 7)] == [Errors, Errors]


def test_a_field_that_is_often_absent_counts_no_gaps(rig):
    for seq in range(30):
        rig.send("readings/room", {"seq": seq, "light": 1} | ({"noise": 2} if seq % 10 == 0 else {}))
    assert (only(Gap, rig.outputs), rig.hub.records["room/noise"].seq) == ([], 20)


def test_a_slow_devices_echo_is_dropped_but_not_a_backlog_or_a_fast_sensor(steady):
    steady.send("readings/s", "7", after=60)
    assert reasons(steady.send("readings/s", "7", after=0.05)) == ["repeat"]
    for gap in (60, 300, 0.001, 0.001):
        assert only(Errors, steady.send("readings/s", "7", after=gap))
    for _ in range(100):
        assert only(Errors, steady.send("readings/fast", "7", after=0.01))


def test_silence_opens_one_incident_and_the_next_message_resolves_it(steady):
    assert steady.wait(200) == []
    steady.wait(20), steady.wait(86_400)
    steady.send("readings/s", "21")
    opened, resolved = only(Alert, steady.outputs)
    assert (opened.state, resolved.state, opened.cause, opened.id) == (
        "open",
        "resolved",
        "silent",
        resolved.id,
    )


def test_silence_counts_only_while_we_listen(steady):
    back = steady.now + 3600
    assert steady.wait(3700, listening_since=back) == []
    assert only(Alert, steady.wait(120, listening_since=back))


def test_a_mute_holds_an_incident_back_until_it_ends(steady):
    steady.ask("mute", seconds=1000)
    assert steady.wait(500) == []
    steady.wait(501)
    assert steady.alerts() == [("open", "silent")]


def test_a_mute_hides_a_whole_incident_but_never_only_its_end(steady):
    steady.wait(500)
    steady.ask("mute")
    steady.send("readings/s", "21")
    steady.wait(5000)
    steady.send("readings/s", "21")
    steady.ask("unmute")
    assert steady.alerts() == [("open", "silent"), ("resolved", "silent")]


def test_a_limit_set_before_any_data_applies(rig):
    rig.ask("set", high=30)
    rig.send("readings/s", "20"), rig.send("readings/s", "31")
    assert rig.alerts() == [("open", "range")]
    rig.ask("reset")
    assert rig.alerts()[1:] == [("resolved", "range")]


def test_one_offs_give_way_and_learned_streams_never_do():
    rig = Rig(max_streams=3)
    rig.frames(LOOP, "a"), rig.frames(LOOP, "b")
    for number in range(50):
        rig.send(f"readings/car/{number}", "1")
    rig.frames(LOOP, "c")
    assert reasons(rig.send("readings/d", "1")) == ["too_many_streams"]
    assert sorted(rig.hub.records) == ["a", "b", "c"]


def test_an_upper_level_learns_what_surprises_the_lower():
    rig = Rig(feeds={"upper": "lower"})
    lower, upper = only(Errors, rig.send("frames/lower", [{"active": active} for active in LOOP * 3]))
    expected = TPA(columns=256, seed=0).run([cells.active for cells in lower.records]).surprise
    assert upper.stream == "upper"
    assert [cells.surprise for cells in upper.records] == pytest.approx(list(expected))
    assert reasons(rig.send("frames/upper", {"active": [1]})) == ["conflict"]


@pytest.mark.parametrize("change", ["missing", "misplaced", "empty", "out of order"])
def test_a_changed_scene_is_a_surprise_and_a_nudge_is_not(rig, change):
    def see(*places):
        rig.now += 1
        found = [Found(name, row, col, 32, 32, 1.0, 0) for name, row, col in places]
        return (
            only(Errors, rig.handle(Sighting("cam", rig.now, "topic", 480, 640, found)))[0]
            .records[0]
            .surprise
        )

    scenes = [[("lid", 100, 100), ("label", 200, 100 + 80 * step)] for step in range(4)]
    for scene in scenes * 100:
        see(*scene)
    assert see(("lid", 101, 100), scenes[0][1]) < 0.1
    odd = {"missing": scenes[1][:1], "misplaced": [("lid", 300, 400), scenes[1][1]], "empty": []}
    assert see(*odd.get(change, scenes[3])) > 0.25
    assert rig.alerts() == [("open", "pattern")]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8))
def test_splitting_a_list_changes_no_output(lengths):
    readings = [{"value": math.sin(step), "ts": 60.0 * step} for step in range(sum(lengths))]
    whole, split, start = Rig(), Rig(), 0
    whole.send("readings/s", readings)
    for length in lengths:
        split.send("readings/s", readings[start : (start := start + length)])
    assert [cells for errors in only(Errors, split.outputs) for cells in errors.records] == whole.outputs[
        0
    ].records
