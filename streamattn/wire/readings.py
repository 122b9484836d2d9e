"""The one reader of readings: on readings/<stream>, and on devices' own topics.

The two differ in trust. On our topics `ts` and `seq` count, and what can't be read is the sender's mistake.
On a device's, time is arrival time, and most of what can't be read was never meant for us.
"""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from streamattn import limits
from streamattn.events import Reading, Readings, Rejected, Skipped
from streamattn.wire import fields, guesses, images, payloads
from streamattn.wire.patterns import fold
from streamattn.wire.payloads import Decoded, Refusal
from streamattn.wire.rules import Policy, Rule, Ruling, fill_levels, missing_fields, policy_of, rule_on
from streamattn.wire.topics import escape, name_fault
from streamattn.wire.values import AmbiguousNumber


class _Sent(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    value: float
    ts: float | None = None
    seq: Annotated[int, msgspec.Meta(ge=0, le=payloads.LARGEST_SEQ)] | None = None


# The commonest payloads skip the general reader. JSON can't spell a number that isn't finite.
_USUAL_OWN = msgspec.json.Decoder(
    float | _Sent | Annotated[list[_Sent], msgspec.Meta(min_length=1, max_length=limits.LIST_LENGTH)]
)
_USUAL_DEVICE = msgspec.json.Decoder(float)

_READING_KEYS = frozenset(_Sent.__struct_fields__)
_SENML_NAMES, _SENML_VALUES = frozenset({"n", "bn"}), frozenset({"v", "vs", "vb", "vd", "sv", "bv"})
_LINE_PROTOCOL = re.compile(
    r'\w(?:[^\s\\]|\\.)*+ (?:[^\s=\\]|\\.)++=(?:[-+.0-9]|"|[tfTF](?:rue|alse|RUE|ALSE)?\b)'
)


class TopicReader:
    """Reads the messages of one topic. `own` says that it is readings/<stream>."""

    __slots__ = ("bare_ruling", "conditional", "own", "policy", "rules", "stream", "topic", "usual")

    def __init__(self, topic: str, stream: str, rules: Sequence[Rule], *, own: bool) -> None:
        self.topic, self.own = topic, own
        self.rules = tuple(rule for rule in rules if rule.topics.match(topic))
        # A user's rule for exactly this topic asks for it, whatever we would have made of it.
        named = any(topic in rule.table.topic and not rule.shipped for rule in self.rules)
        if named:
            self.rules = tuple(rule for rule in self.rules if not (rule.shipped and rule.table.ignore))
        self.conditional = any(rule.when for rule in self.rules)
        self.policy = policy = policy_of(tuple(rule for rule in self.rules if not rule.when))
        self.stream = fill_levels(policy.stream, topic) if policy.stream else stream

        # A bare value is named by its topic: the last level, or the one before a closing `state` or `value`.
        name = stream.removesuffix("/state").removesuffix("/value").rpartition("/")[2]
        bare_path = f"{escape(name)}.value"
        self.bare_ruling = rule_on(policy, bare_path)
        if own or named or (policy.ignoring and not policy.ignoring.table.ignore):
            # It was sent to us, or asked for, so only the user's rules may skip it.
            theirs = policy_of(tuple(rule for rule in policy.rules if not rule.shipped))
            ruling = rule_on(theirs, bare_path)
            self.bare_ruling = ruling._replace(
                asked=not own, hints=(ruling if own else self.bare_ruling).hints
            )

        skip, hints = self.bare_ruling.skip, self.bare_ruling.hints
        unusual = skip or _ignored(policy) or policy.image or name_fault(self.stream)
        self.usual: msgspec.json.Decoder[Any] | None = None
        if not (unusual or (hints and hints.kind == "state")):
            self.usual = _USUAL_OWN if own else _USUAL_DEVICE

    def read(self, payload: bytes, received: float) -> list[Decoded]:
        if self.usual is None or len(payload) > limits.MESSAGE_BYTES:
            return self._read_any(payload, received)
        try:
            sent = self.usual.decode(payload)
        except (msgspec.DecodeError, ValueError):
            return self._read_any(payload, received)
        listed = type(sent) is list
        if type(sent) is float:
            items = [Reading(sent)]
        elif listed:
            items = [Reading(each.value, each.ts, each.seq) for each in sent]
        else:
            items = [Reading(sent.value, sent.ts, sent.seq)]
        return [Readings(self.stream, received, self.topic, listed, False, items, self.bare_ruling.hints)]

    def _read_any(self, payload: bytes, received: float) -> list[Decoded]:
        policy = self.policy
        if why := _ignored(policy):
            return [Skipped(self.topic, "", "rule", why)]
        if policy.image or (not self.own and images.is_image(payload)):
            if policy.image is False:
                return [Skipped(self.topic, "", "rule", "an image, and a rule says image = false")]
            if fault := name_fault(self.stream):
                raise Refusal("bad_topic", fault)
            return images.read_image(self.stream, self.topic, payload, received)
        payloads.check_size(payload)
        binary = payloads.is_msgpack(payload)
        if binary or (payload := payloads.trim(payload)).startswith((b"{", b"[", b'"')):
            body = payloads.parse(payload)
        else:
            body = _plain_text(payload)
        message = _Message(self, received, binary)
        message.read(body)
        return message.results()

    def policy_for(self, record: object) -> Policy:
        if not (self.conditional and isinstance(record, dict)):
            return self.policy
        return policy_of(tuple(rule for rule in self.rules if not rule.when or record.keys() >= rule.when))


def _ignored(policy: Policy) -> str | None:
    return policy.ignoring.why if policy.ignoring and policy.ignoring.table.ignore else None


def _plain_text(payload: bytes) -> str:
    try:
        text = payload.decode()
    except UnicodeDecodeError:
        raise Refusal("malformed", "neither UTF-8 text, JSON nor a msgpack map or list") from None
    if _LINE_PROTOCOL.match(text):
        raise Refusal("unsupported_format", 'InfluxDB line protocol; in Telegraf, set data_format = "json"')
    return text


def _is_reading(item: object) -> bool:
    """Whether it is one value, bare or as {"value", "ts", "seq"}."""
    if isinstance(item, dict):
        return "value" in item and item.keys() <= _READING_KEYS and not isinstance(item["value"], dict | list)
    return not isinstance(item, list)


def _is_senml(items: list[Any]) -> bool:
    names = {name for item in items if isinstance(item, dict) for name in item}
    return bool(names & _SENML_NAMES and names & _SENML_VALUES)


class _Message:
    """Gathers one message's readings by stream, and what was left out."""

    def __init__(self, reader: TopicReader, received: float, binary: bool) -> None:
        self._reader, self._received, self._binary = reader, received, binary
        self._listed = False
        self._streams: dict[str, Readings] = {}
        self._left_out: list[Decoded] = []
        self._paths: dict[str, None] = {}
        self._policies: dict[Policy, None] = {}
        self._flattener = fields.Flattener()

    def results(self) -> list[Decoded]:
        missing = {
            name: detail
            for policy in self._policies
            if policy.expects_fields
            for name, detail in missing_fields(policy, list(self._paths))
        }
        notes = [
            Skipped(self._reader.topic, name, "missing_field", detail) for name, detail in missing.items()
        ]
        return [*self._streams.values(), *notes, *self._left_out]

    def read(self, body: Any) -> None:
        reader = self._reader
        each = reader.policy_for(body).each
        if isinstance(body, dict) and body.keys() == {each} and isinstance(body[each], list):
            body = body[each]
        if isinstance(body, list):
            self._read_list(body)
        else:
            self._read_item(body)
        if not (self._streams or self._left_out):
            self._left_out.append(Skipped(reader.topic, "", "gap", "no value"))

    def _read_list(self, items: list[Any]) -> None:
        payloads.check_length(items)
        if _is_senml(items):
            raise Refusal("unsupported_format", "SenML; send an object of names and values")
        own = self._reader.own
        if not (own or all(isinstance(item, dict) for item in items)):
            self._read_record(items, None)
            return
        self._listed = own
        series = own or all(map(_is_reading, items)) or fields.is_series(items)
        for position, item in enumerate(items):
            try:
                self._read_item(item, "" if series else str(position))
            except Refusal as refusal:
                if refusal.reason == "too_large":
                    raise
                self._left_out.append(refusal.of(self._reader.topic, f"item {position}: "))

    def _read_item(self, item: Any, place: str | None = None) -> None:
        """`place` is None outside a list. Inside one, it is what names an item that has no keys."""
        reader = self._reader
        if not _is_reading(item):
            self._read_record(item, place)
            return
        ts = seq = None
        if isinstance(item, dict):
            if reader.own:
                ts, seq = payloads.stamps(item)
            item = item["value"]
        self._add(reader.stream, "", item, reader.bare_ruling, ts, seq)

    def _read_record(self, record: Any, place: str | None) -> None:
        reader = self._reader
        policy = reader.policy_for(record)
        if why := _ignored(policy):
            self._left_out.append(Skipped(reader.topic, "", "rule", why))
            return
        ts = seq = None
        if reader.own and isinstance(record, dict):
            try:
                ts, seq = payloads.stamps(record)
            except Refusal as refusal:  # Any object is welcome, and this one has its own idea of ts or seq.
                self._left_out.append(Skipped(reader.topic, "ts", "not_a_reading", str(refusal)))
            record = {name: value for name, value in record.items() if name not in ("ts", "seq")}
        leaves = self._flattener.flatten(record)
        self._policies[policy] = None
        self._paths.update((path, None) for path, _ in leaves)
        if len(self._paths) > limits.PATHS:
            raise Refusal("too_large", f"more than {limits.PATHS} different fields in one message")

        keys = self._keys(policy, record, leaves, listed=place is not None)
        stream = fill_levels(policy.stream, reader.topic) if policy.stream else reader.stream
        stream = "/".join([stream, *(keys.values() or ([place] if place else []))])
        for path, value in leaves:
            if path in keys:
                self._left_out.append(Skipped(reader.topic, path, "rule", "a key: it names the stream"))
            else:
                self._add(f"{stream}/{path}", path, value, rule_on(policy, path), ts, seq)

    def _keys(
        self, policy: Policy, record: Any, leaves: list[fields.Leaf], *, listed: bool
    ) -> dict[str, str]:
        if policy.keying:
            keys: dict[str, str] = {}
            for key in map(fold, policy.keying.table.keys or ()):
                under = {path: value for path, value in leaves if f"{fold(path)}.".startswith(f"{key}.")}
                keys |= {path: text for path in sorted(under) if (text := fields.key_text(under[path]))}
            return keys
        if not isinstance(record, dict) or (self._reader.own and not listed):
            return {}
        keys = fields.natural_keys(record, listed=listed)
        levels = self._reader.topic.split("/")
        return {path: text for path, text in keys.items() if text not in levels}

    def _add(
        self, stream: str, path: str, raw: Any, ruling: Ruling, ts: float | None, seq: int | None
    ) -> None:
        topic = self._reader.topic
        if why := ruling.skip or (type(raw) is str and ruling.skip_text):
            self._left_out.append(Skipped(topic, path, "rule", why))
            return
        try:
            value = guesses.interpret(raw, path, ruling, self._received, own=self._reader.own)
        except ValueError as error:
            if isinstance(error, AmbiguousNumber) or (self._reader.own and not path):
                self._left_out.append(
                    Rejected(topic, "malformed", f"{path}: {error}" if path else str(error))
                )
            else:
                self._left_out.append(Skipped(topic, path, "not_a_reading", str(error)))
            return
        if value is None:
            self._left_out.append(Skipped(topic, path, "gap", "no value"))
        elif readings := self._streams.get(stream):
            readings.items.append(Reading(value, ts, seq))
            readings.listed = True
        elif fault := name_fault(stream):
            self._left_out.append(Rejected(topic, "bad_topic", fault))
        elif len(self._streams) == limits.FIELDS:
            raise Refusal(
                "too_large", f"more than {limits.FIELDS} streams in one message; choose with a rule"
            )
        else:
            items = [Reading(value, ts, seq)]
            self._streams[stream] = Readings(
                stream, self._received, topic, self._listed, self._binary, items, ruling.hints
            )
