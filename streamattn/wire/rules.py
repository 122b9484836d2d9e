"""Payload rules: their form, and what those that apply to a message say about each field.

Rules are consulted in order, the user's before the shipped ones, and on each question the first that has an
answer decides.
"""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cache, lru_cache
from importlib.resources import files
from math import isfinite
from typing import Any, NamedTuple, get_args

import msgspec

from streamattn.events import Hints, ReadingKind
from streamattn.mistakes import UserError, near_miss
from streamattn.wire.patterns import FieldPatterns, TopicPatterns, fold
from streamattn.wire.topics import name_fault

_LISTS = ("topic", "when", "take", "also", "skip", "skip_leaves", "skip_text", "keys", "fields")
_LEVEL = re.compile(r"\{([1-9][0-9]{0,2})\}")
_SEEN_SHOWN = 12


class Table(msgspec.Struct, frozen=True):
    """One [[rules]] table, as written. docs/devices.md explains the keys."""

    topic: tuple[str, ...]
    when: tuple[str, ...] = ()
    why: str | None = None
    ignore: bool | None = None
    image: bool | None = None
    each: str | None = None
    take: tuple[str, ...] = ()
    also: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    skip_leaves: tuple[str, ...] = ()
    skip_text: tuple[str, ...] = ()
    keys: tuple[str, ...] | None = None
    optional: bool = False
    stream: str | None = None
    fields: tuple[str, ...] = ()
    kind: ReadingKind | None = None
    low: float | None = None
    high: float | None = None


class Rule:
    """A checked table, with its patterns compiled."""

    def __init__(self, written: Mapping[str, Any], number: int, *, shipped: bool = False) -> None:
        try:
            self.table = table = _check(written)
        except (ValueError, msgspec.ValidationError) as error:
            raise UserError(f"[[rules]] number {number}: {error}") from None
        self.shipped = shipped
        self.why = table.why or f"rule {number}"
        self.topics = TopicPatterns(table.topic)
        self.when = frozenset(table.when)
        self.take, self.also = FieldPatterns(table.take), FieldPatterns(table.also)
        self.skip, self.skip_leaves = FieldPatterns(table.skip), FieldPatterns(table.skip_leaves)
        self.skip_text, self.fields = FieldPatterns(table.skip_text), FieldPatterns(table.fields or ["*"])
        # The lack of a needed field is reported; that of a mentioned field, only on a near miss.
        self.needed = () if table.optional else table.take + (table.keys or ())
        checked = not (shipped or table.optional)
        skipped = table.skip + table.skip_leaves + table.skip_text
        self.mentioned = table.also + skipped + table.fields if checked else ()


def _check(written: Mapping[str, Any]) -> Table:
    if not isinstance(written, Mapping):
        raise ValueError('it must be a table, with a line such as topic = "plant/#".')
    for key in written:
        if key not in Table.__struct_fields__:
            hint = near_miss(str(key), Table.__struct_fields__)
            raise ValueError(
                f"unknown key {key!r}.{hint or ' The keys are ' + ', '.join(Table.__struct_fields__)}"
            )
    if not written.get("topic"):
        raise ValueError('it needs a topic, such as topic = "plant/#".')
    kind, kinds = written.get("kind"), get_args(ReadingKind)
    if kind is not None and kind not in kinds:
        raise ValueError(
            f"kind must be one of {', '.join(kinds)}, not {kind!r}.{near_miss(str(kind).lower(), kinds)}"
        )
    listed = {
        key: [value] if key in _LISTS and isinstance(value, str) else value for key, value in written.items()
    }
    table = msgspec.convert(listed, Table)

    for pattern in table.topic:
        if not pattern or any(len(level) > 1 and {"+", "#"} & set(level) for level in pattern.split("/")):
            raise ValueError(
                f"in topic {pattern!r}, give + and # a level of their own, or use * within a level."
            )
    bounds = [bound for bound in (table.low, table.high) if bound is not None]
    if not all(map(isfinite, bounds)) or bounds != sorted(set(bounds)):
        raise ValueError("low and high must be finite, and low must be below high.")
    if table.fields and not (bounds or table.kind):
        raise ValueError("fields only says where kind, low and high apply. To choose what is read, use take.")
    if table.stream is not None:
        plain = _LEVEL.sub("level", table.stream)
        if fault := name_fault(plain):
            raise ValueError(f"{fault}.")
        if {"{", "}"} & set(plain):
            raise ValueError("in stream, braces hold the number of a topic level, from {1}.")
    return table


@cache
def shipped_rules(name: str) -> tuple[Rule, ...]:
    tables = tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text("utf-8"))["rules"]
    return tuple(Rule(table, number, shipped=True) for number, table in enumerate(tables, 1))


def fill_levels(template: str, topic: str) -> str:
    """A rule's `stream` for one topic. Levels that the topic lacks are empty.

    >>> fill_levels("pumps/{2}", "tele/sump/SENSOR")
    'pumps/sump'
    """
    levels = dict(enumerate(topic.split("/"), 1))
    return _LEVEL.sub(lambda found: levels.get(int(found[1]), ""), template)


class Ruling(NamedTuple):
    skip: str | None  # why the field is not read
    asked: bool  # a rule names it, so no guess may drop it
    hints: Hints | None
    skip_text: str | None = None  # why it is not read where it holds text


class Policy:
    """The rules that apply to one message, taken together."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self.ignoring = self._first("ignore")
        self.keying = self._first("keys")
        self.image: bool | None = _answer(rules, "image")
        self.each: str | None = _answer(rules, "each")
        self.stream: str | None = _answer(rules, "stream")
        self.expects_fields = any(rule.needed or rule.mentioned for rule in rules)

    def _first(self, key: str) -> Rule | None:
        return next((rule for rule in self.rules if getattr(rule.table, key) is not None), None)


def _answer(rules: Iterable[Rule], key: str) -> Any:
    return next((value for rule in rules if (value := getattr(rule.table, key)) is not None), None)


@lru_cache(maxsize=1024)
def policy_of(rules: tuple[Rule, ...]) -> Policy:
    return Policy(rules)


@lru_cache(maxsize=16_384)
def rule_on(policy: Policy, path: str) -> Ruling:
    path = fold(path)
    describing = [rule for rule in policy.rules if rule.fields.names(path)]
    described = Hints(*(_answer(describing, key) for key in Hints.__struct_fields__))
    hints = None if described == Hints() else described
    chosen, skip_text = False, None
    for rule in policy.rules:
        if rule.skip.covers(path) or rule.skip_leaves.names(path):
            return Ruling(rule.why, False, hints)
        if rule.take.names(path) or rule.also.covers(path):
            return Ruling(None, True, hints, skip_text)
        if not skip_text and rule.skip_text.names(path):
            skip_text = rule.why
        if rule.table.take and not chosen:
            if (rest := rule.take.below(path)) is None:
                return Ruling(rule.table.why or f"{rule.why} doesn't take it", False, hints)
            path, chosen = rest, True  # The object is wanted; later rules may still skip the ids in it.
    return Ruling(None, False, hints, skip_text)


def missing_fields(policy: Policy, seen: Sequence[str]) -> list[tuple[str, str]]:
    """The fields that rules expect and a message lacks, each with a line for the user."""
    folded = [fold(path) for path in seen]
    missing = []
    for rule in policy.rules:
        for name in (*rule.needed, *rule.mentioned):
            if any(map(_pattern(name).covers, folded)):
                continue
            hint = _near_field(name, tuple(seen[: 8 * _SEEN_SHOWN]))
            if hint or name in rule.needed:
                shown = ", ".join(seen[:_SEEN_SHOWN]) + (", ..." if len(seen) > _SEEN_SHOWN else "")
                missing.append((name, f"field {name} not found; seen: {shown or 'nothing'}{hint}"))
        if rule.table.take:  # It has the last word on what is read.
            break
    return missing


@cache
def _pattern(name: str) -> FieldPatterns:
    return FieldPatterns([name])


@lru_cache(maxsize=256)
def _near_field(name: str, seen: tuple[str, ...]) -> str:
    candidates = {fold(part): part for path in seen for part in (*path.split("."), path)}
    close = get_close_matches(fold(name), candidates, n=1, cutoff=0.75)
    return f". Did you mean {candidates[close[0]]!r}?" if close else ""
