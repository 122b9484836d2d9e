"""MQTT topic filters, and the names that can be part of a topic."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from streamattn import limits
from streamattn.mistakes import UserError

# MQTT lets a broker drop a client that sends control characters or non-characters, and Mosquitto does.
_NON_CHARACTERS = "".join(chr(plane << 16 | low) for plane in range(17) for low in (0xFFFE, 0xFFFF))
_FORBIDDEN = f"\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_NON_CHARACTERS}"
_NOT_IN_FILTER = re.compile(f"[{_FORBIDDEN}]")
_NOT_IN_NAME = re.compile(f"[+#{_FORBIDDEN}]")
_NOT_IN_PART = re.compile(f"[%/.+#{_FORBIDDEN}]")
_FILTER_BYTES = 65_535


def escape(part: str) -> str:
    """Percent-encode a key value or a field name, so that it stays one part of a stream's name.

    >>> escape("PM2.5 in/out")
    'PM2%2E5 in%2Fout'
    """
    return _NOT_IN_PART.sub(
        lambda found: quote(found[0], "", errors="surrogatepass").replace(".", "%2E"), part
    )


def name_fault(stream: str) -> str | None:
    """Why nothing could be published about a stream of this name, or None if it is fit."""
    if not stream:
        return "the stream's name is empty"
    if len(stream) > limits.NAME_LENGTH:
        return f"the stream's name has {len(stream)} characters; the limit is {limits.NAME_LENGTH}"
    if stream.count("/") >= limits.NAME_LEVELS:
        return f"the stream's name has more than {limits.NAME_LEVELS} levels"
    if found := _NOT_IN_NAME.search(stream):
        return f"the stream's name holds {found[0]!r}, which an MQTT topic can't"
    return None


def check_filter(topic_filter: str) -> str:
    """Return the filter, or raise a UserError if a broker would refuse it."""
    levels = topic_filter.split("/")
    if not topic_filter:
        fault = "is empty. Use '#' for every topic"
    elif found := _NOT_IN_FILTER.search(topic_filter):
        fault = f"holds {found[0]!r}, which MQTT forbids. Remove it"
    elif len(topic_filter.encode()) > _FILTER_BYTES:
        fault = f"is longer than MQTT's {_FILTER_BYTES} bytes. Shorten it"
    elif any(len(level) > 1 and ("+" in level or "#" in level) for level in levels):
        fault = "has a wildcard inside a level. Give + and # a level of their own, as in 'plant/+/temp/#'"
    elif "#" in levels[:-1]:
        fault = "has # before its last level. Use + for one level, as in 'plant/+/temp'"
    else:
        return topic_filter
    raise UserError(f"The topic filter {topic_filter[:80]!r} {fault}.")


def matches(topic_filter: str, topic: str) -> bool:
    """Whether a subscription to this filter receives this topic.

    >>> matches("plant/+/temp", "plant/oven/temp"), matches("plant/#", "plant"), matches("#", "$SYS/load")
    (True, True, False)
    """
    return _overlap(topic_filter.split("/"), topic.split("/"))


def covers(filters: Iterable[str], topic: str) -> bool:
    return any(matches(topic_filter, topic) for topic_filter in filters)


def merge_filters(filters: Iterable[str]) -> list[str]:
    """Filters that cover all of these, and of which no two match the same topic.

    MQTT 5 delivers a message once for each subscription that matches it. Two filters that overlap in part
    become one that is wider than both, so the subscriber must drop what none of its own filters matches.

    >>> merge_filters(["a/#", "a/b", "x/+/1", "x/2/+", "y"])
    ['a/#', 'x/+/+', 'y']
    """
    merged: list[list[str]] = []
    for topic_filter in filters:
        levels = topic_filter.split("/")
        while other := next((each for each in merged if _overlap(each, levels)), None):
            merged.remove(other)
            levels = _widen(levels, other)
        merged.append(levels)
    return sorted("/".join(levels) for levels in merged)


def _overlap(left: list[str], right: list[str]) -> bool:
    if left[0].startswith("$") != right[0].startswith("$"):  # A leading wildcard never matches $SYS.
        return False
    for ours, theirs in zip(left, right, strict=False):
        if "#" in (ours, theirs):
            return True
        if ours != theirs and "+" not in (ours, theirs):
            return False
    return left[len(right) :] + right[len(left) :] in ([], ["#"])


def _widen(left: list[str], right: list[str]) -> list[str]:
    levels: list[str] = []
    for ours, theirs in zip(left, right, strict=False):
        if "#" in (ours, theirs):
            return [*levels, "#"]
        levels.append(ours if ours == theirs else "+")
    return levels if len(left) == len(right) else [*levels, "#"]
