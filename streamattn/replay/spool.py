"""A file's samples, kept on disk between reading them and playing them.

Reading all of a file first means that a mistake on its last line stops the command before anything is learned
or sent. It also shows which streams run newest first, to be played backwards a chunk at a time, and what kind
each stream mostly is, so that a stray word at the top can't turn a thermometer into a stream of states.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from math import ceil, inf
from operator import gt, lt
from tempfile import SpooledTemporaryFile
from typing import Any, cast

import msgspec

from streamattn.events import Frames, Readings
from streamattn.mistakes import UserError
from streamattn.replay.notes import Notes, brief
from streamattn.replay.times import later_twin

Samples = Readings | Frames

_DECODER = msgspec.msgpack.Decoder(list[Samples])
_BYTES_IN_MEMORY = 1 << 20
_VOCABULARY = 1_000
_DAY = 86_400


@dataclass
class _Tally:
    numbers: int = 0  # or frames
    words: int = 0
    vocabulary: Counter[str] = field(default_factory=Counter)
    steps: Counter[str] = field(default_factory=Counter)
    first: float = 0
    last: float = 0

    @property
    def is_state(self) -> bool:
        # A sensor that is mostly out of order still measures numbers.
        return self.words > 4 * self.numbers

    @property
    def size(self) -> int:
        return self.words if self.is_state else self.numbers

    @property
    def backwards(self) -> bool:
        return self.steps["back"] > self.steps["on"]

    @cached_property
    def respellings(self) -> dict[float | str, str]:
        """For a word that comes in several letter cases, its commonest."""
        usual = {word.casefold(): word for word, _ in self.vocabulary.most_common()[::-1]}
        return {word: usual[word.casefold()] for word in self.vocabulary if usual[word.casefold()] != word}


class Spool:
    def __init__(self, max_streams: int) -> None:
        self._max_streams = max_streams
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115 (open until it has been played)
        self._chunks: list[tuple[int, int]] = []  # offset and length
        self._tallies: dict[str, _Tally] = defaultdict(_Tally)
        self.zone: tzinfo | None = None  # of times that can occur twice, when clocks are put back
        self.dateless = False  # whether times start again at midnight

    def add(self, chunk: list[Samples]) -> None:
        """Each event's `stream` is a label, which `play` replaces with a name. Every item has its `ts`."""
        for event in chunk:
            tally = self._tallies[event.stream]
            times = cast(list[float], [item.ts for item in event.items])
            if not tally.numbers + tally.words:
                tally.first = tally.last = times[0]
            before = [tally.last, *times]
            tally.steps.update(on=sum(map(lt, before, times)), back=sum(map(gt, before, times)))
            tally.last = times[-1]
            readings = event.items if isinstance(event, Readings) else []
            words = [value for item in readings if type(value := item.value) is str]
            tally.words += len(words)
            tally.numbers += len(times) - len(words)
            if len(tally.vocabulary) < _VOCABULARY:
                tally.vocabulary.update(words)
        if len(self._tallies) > self._max_streams:
            raise UserError(
                f"it has over {self._max_streams:,} streams. Check its --key, or raise max_streams."
            )
        data = msgspec.msgpack.encode(chunk)
        self._chunks.append((self._file.tell(), len(data)))
        self._file.write(data)

    def sizes(self) -> dict[str, int]:
        return {label: tally.size for label, tally in self._tallies.items()}

    def span(self, label: str) -> tuple[float, float]:
        tally = self._tallies[label]
        return (tally.last, tally.first) if tally.backwards else (tally.first, tally.last)

    def never_changes(self, label: str) -> bool:
        tally = self._tallies[label]
        return tally.is_state and len(tally.vocabulary) == 1

    def remark_on(self, label: str, notes: Notes) -> None:
        tally = self._tallies[label]
        if tally.is_state and tally.numbers:
            notes.count("Numbers left out among state words", label, tally.numbers)
        elif tally.words and not tally.is_state:
            notes.count(
                "Words left out among numbers",
                f"{brief(next(iter(tally.vocabulary)))} in {label}",
                tally.words,
            )
        if tally.backwards:
            notes.count("Streams that run newest first, and were played oldest first", label)
        if against := 0 if self.dateless else min(tally.steps["on"], tally.steps["back"]):
            notes.count("Steps back in time, played in the file's order", label, against)
        if repeats := tally.numbers + tally.words - tally.steps.total() - 1:
            notes.count("Steps at the same time as the one before, which were played too", label, repeats)
        if (tally.size > 10 and against + 2 * repeats > tally.size // 2) or against > 5:
            notes.say("Times repeat or go back. If a column tells several sensors apart, name it with --key.")

    def play(self, names: Mapping[str, str]) -> Iterator[list[Samples]]:
        """The streams whose labels are in `names`, each oldest first."""
        folds = defaultdict[str, _Fold](_Fold)
        with self._file:
            for backwards in sorted({self._tallies[label].backwards for label in names}):
                labels = {label for label in names if self._tallies[label].backwards == backwards}
                for offset, length in self._chunks[::-1] if backwards else self._chunks:
                    self._file.seek(offset)
                    chunk = _DECODER.decode(self._file.read(length))
                    chunk = [e for e in (chunk[::-1] if backwards else chunk) if e.stream in labels]
                    for event in chunk:
                        self._put_in_order(event, folds[event.stream])
                        event.stream = names[event.stream]
                    yield [event for event in chunk if event.items]

    def _put_in_order(self, event: Samples, fold: "_Fold") -> None:
        tally = self._tallies[event.stream]
        if tally.backwards:
            event.items.reverse()
        if isinstance(event, Readings) and tally.words and tally.numbers:
            event.items = [item for item in event.items if isinstance(item.value, str) == tally.is_state]
        if isinstance(event, Readings) and tally.respellings:
            for item in event.items:
                item.value = tally.respellings.get(item.value, item.value)
        if self.zone:
            fold.unfold(event.items, self.zone)
        if self.dateless:
            fold.count_days(event.items)
        if event.items:
            event.received = cast(float, event.items[-1].ts)


@dataclass
class _Fold:
    """Tells apart, by their order, the moments at which a clock shows the same."""

    last: float = -inf
    step: float = 0

    def unfold(self, items: list[Any], zone: tzinfo) -> None:
        """An hour is repeated when clocks are put back."""
        for item in items:
            if item.ts < self.last or (item.ts == self.last and self.step >= 3_600):
                item.ts = later_twin(item.ts, zone)
            self.last, self.step = item.ts, item.ts - self.last

    def count_days(self, items: list[Any]) -> None:
        """A step back of over an hour has passed midnight. A shorter one is a clock being set."""
        for item in items:
            self.last = item.ts = item.ts + _DAY * ceil(max(0, self.last - 3_600 - item.ts) / _DAY)
