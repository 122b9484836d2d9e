"""JSON Lines. Each line is what a sender would publish, or else a row of a table with a time of its own."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any, cast

import msgspec

from streamattn import limits
from streamattn.events import Frames, Readings, Rejected
from streamattn.mistakes import UserError
from streamattn.replay.headings import is_time_heading
from streamattn.replay.notes import Notes
from streamattn.replay.options import topic_safe
from streamattn.replay.spool import Samples, Spool
from streamattn.replay.text import TextFile
from streamattn.replay.times import has_date, in_seconds, is_epoch
from streamattn.wire import Decoder, payloads

_CHUNK_BYTES = 1 << 20
_DOCUMENT_CHARACTERS = 64 << 20
_OPENING_LINES = 20
_COLUMNS = 4 * limits.FIELDS


class JsonLines:
    """Also one JSON list or object that spans the file, which has to fit in memory."""

    def __init__(self, file: TextFile, notes: Notes) -> None:
        self._file, self._notes = file, notes
        self._document: list[bytes] | None = None
        with file.open() as text:
            filled = filter(str.strip, iter(partial(text.readline, _DOCUMENT_CHARACTERS + 1), ""))
            first, second = next(filled), next(filled, "")
            is_list = first.lstrip().startswith("[") and not second.lstrip().startswith("[")
            if is_list or first.strip() in ("[", "{"):
                self._document = _items((first + second + text.read(_DOCUMENT_CHARACTERS)).lstrip())
        self._opening = [value for _, value in islice(self.values(Notes()), _OPENING_LINES)]
        self.first = self._opening[0] if self._opening else None
        if len(self._opening) == 1 and _holds_series(self.first):
            raise UserError(
                "it is one JSON object with its series inside. Write an object for each step, "
                'as in {"time": "2026-03-14 09:20", "temp": 4.1}.'
            )

    def lines(self) -> Iterator[tuple[int, bytes]]:
        if self._document is not None:
            yield from enumerate(self._document, 1)
            return
        with self._file.open() as text:
            for number, line in enumerate(text, 1):
                if not line.isspace():
                    yield number, line.encode()

    def values(self, notes: Notes) -> Iterator[tuple[int, Any]]:
        """A list of objects gives each of them."""
        for number, line in self.lines():
            try:
                value = payloads.parse(line)
            except payloads.Refusal as refusal:
                notes.count("Lines left out", f"line {number}: {refusal}")
                continue
            is_batch = isinstance(value, list) and value and isinstance(value[0], dict)
            yield from ((number, item) for item in (value if is_batch else [value]))

    @property
    def is_table(self) -> bool:
        first = self.first
        if isinstance(first, list) and first:
            return any(is_epoch(cell) or has_date(cell) for _, cell in _leaves(first))
        if not isinstance(first, dict) or _is_frame(first):
            return False
        if "value" in first and first.keys() <= {"value", "ts", "seq"} and type(first.get("ts")) is not str:
            return False
        fields = {leaf for value in self._opening for leaf in _leaves(value)}
        dates = Counter(path for path, cell in fields if has_date(cell))  # One that never changes is no time.
        return any(is_time_heading(path) or dates[path] > 1 for path, _ in fields)

    def rows(self) -> Iterator[list[str]]:
        yield list(self._paths)
        for _, value in self.values(Notes()):
            cells = dict(_leaves(value))
            yield [cells.get(path, "") for path in self._paths]

    @cached_property
    def _paths(self) -> dict[str, None]:
        paths: dict[str, None] = {}
        for _, value in self.values(self._notes):
            paths |= dict.fromkeys(path for path, _ in _leaves(value))
            if len(paths) > _COLUMNS:
                raise UserError(
                    f"its objects have over {_COLUMNS:,} different fields. Keep those that you need."
                )
        return paths

    def read_into(self, spool: Spool, decoder: Decoder, prefix: str, stream: str) -> bool:
        """Labels each stream with its path below `stream`. Returns whether lines name their own streams."""
        bare_indices = isinstance(self.first, list)
        named = isinstance(self.first, dict) and isinstance(self.first.get("stream"), str)
        topic = f"{prefix}{'frames' if bare_indices or _is_frame(self.first) else 'readings'}/{stream}"
        open_events: dict[str, Samples] = {}
        held, clock = 0, -1.0
        for number, line in self.lines():
            name, line = _without_stream(line) if named else ("", line)
            before = clock
            for event in decoder.decode(topic, b'{"active":%b}' % line if bare_indices else line, clock):
                if isinstance(event, Rejected):
                    self._notes.count("Lines left out", f"line {number}: {event.detail}")
                elif isinstance(event, Readings | Frames):
                    clock = before  # The fields of one object share its time.
                    if event.items[0].ts is None:
                        self._notes.say("Lines with no time were taken as one second apart.")
                    for item in event.items:
                        clock = item.ts = clock + 1 if item.ts is None else in_seconds(item.ts)
                    label = name + event.stream.removeprefix(stream)
                    event.stream, event.source, event.listed = label.lstrip("/"), None, True
                    kept = open_events.setdefault(label, event)
                    if kept is not event:
                        cast(list[Any], kept.items).extend(event.items)
            held += len(line) + _CHUNK_BYTES // limits.LIST_LENGTH
            if held >= _CHUNK_BYTES:
                spool.add([*open_events.values()])
                open_events, held = {}, 0
        spool.add([*open_events.values()])
        return named


def _is_frame(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("active"), list)


def _holds_series(value: Any) -> bool:
    """Whether an object has something numbered inside, as the answers of Prometheus and pandas do."""
    if not isinstance(value, dict) or _is_frame(value):
        return False
    return any(re.search(r"\.(1|\d{10,})(\.|$)", path) for path, _ in _leaves(value))


def _without_stream(line: bytes) -> tuple[str, bytes]:
    try:
        fields = msgspec.json.decode(line, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return "", line  # The decoder says what is wrong with it.
    return topic_safe(str(fields.pop("stream", ""))), msgspec.json.encode(fields)


def _items(document: str) -> list[bytes]:
    if len(document) > _DOCUMENT_CHARACTERS:
        raise UserError("it is one JSON value of over 64 MB. Write it as JSON Lines: jq -c '.[]' FILE")
    try:
        is_list = document.startswith("[")
        items = msgspec.json.decode(document if is_list else f"[{document}]", type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"it is neither one JSON list nor one JSON value on each line: {error}.") from None
    return list(map(bytes, items))


def _leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    if not isinstance(value, dict | list):
        yield path, "" if value is None else str(value)
    elif depth < limits.NESTING:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{path}.{key}" if path else str(key), depth + 1)
