"""Any supported file as events. This is where streams get their names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from streamattn.events import Event, Frames, Image, Readings, Rejected
from streamattn.mistakes import UserError, near_miss
from streamattn.replay.jsonlines import JsonLines
from streamattn.replay.notes import Notes
from streamattn.replay.options import Options, tidy, topic_safe
from streamattn.replay.recording import is_recording, play_recording
from streamattn.replay.spool import Spool
from streamattn.replay.table import Table
from streamattn.replay.text import TextFile
from streamattn.settings import Settings
from streamattn.wire import Decoder
from streamattn.wire.topics import name_fault

Batch = Sequence[Event | Image]

_PICTURES = (".png", ".jpg", ".jpeg")
_JSON = (".json", ".jsonl", ".ndjson")
_NEEDS_EXPORT = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers", ".parquet", ".db", ".sqlite")


@dataclass
class Source:
    path: Path
    notes: Notes  # complete once the batches have been played
    batches: Iterator[Batch]
    size: int  # the sum of `weight` over the batches
    streams: Sequence[str]  # empty where they aren't known beforehand
    recorded: bool = False  # each batch is one live message, and time passes between them

    def weight(self, batch: Batch) -> int:
        if self.recorded:
            return 1
        return sum(len(event.items) if isinstance(event, Readings | Frames) else 1 for event in batch)


def read_sources(paths: Sequence[Path], options: Options, settings: Settings) -> list[Source]:
    """Reads and checks every file before any of them is played."""
    reader = _Reader(options, settings, several=len(paths) > 1)
    sources = []
    for path in paths:
        try:
            sources.append(reader.read(path))
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
    reader.check_columns()
    return sources


class _Reader:
    def __init__(self, options: Options, settings: Settings, several: bool) -> None:
        self._options, self._prefix, self._several = options, settings.prefix, several
        self._decoder = Decoder(settings.prefix, settings.rules)
        self._max_streams = settings.max_streams
        self._offered: list[str] = []  # what --column can name
        self._chosen: set[str] = set()
        self._ends: dict[str, tuple[float, Path]] = {}  # of each stream, in the files so far

    def read(self, path: Path) -> Source:
        notes, spool = Notes(), Spool(self._max_streams)
        inner = path.with_suffix("") if path.suffix.lower() == ".gz" else path
        suffix = inner.suffix.lower()
        stem = path.resolve().name if path.is_dir() else inner.stem
        base = _checked(self._options.stream or topic_safe(tidy(stem)))
        spooled = partial(self._spooled, path, notes, spool, base)

        if not path.exists():
            siblings = (sibling.name for sibling in path.parent.glob("*"))
            raise UserError(f"there is no such file.{near_miss(path.name, siblings)}")
        if path.is_dir() or suffix in _PICTURES:
            pictures = _pictures(path)
            return Source(path, notes, self._play_pictures(pictures, base, notes), len(pictures), [base])
        if not path.is_file():
            raise UserError("it is read more than once, so it can't be a pipe. Save it as a file first.")
        if suffix in _NEEDS_EXPORT:
            raise UserError(f"{suffix} files aren't read. Save it as CSV.")
        if suffix == ".npy":
            from streamattn.replay.arrays import read_array  # `publish` otherwise has no need of numpy.

            read_array(path, spool, notes)
            return spooled({label: label for label in spool.sizes()})

        file = TextFile(path, self._options)
        with file.open() as text:
            opening = text.read(4_096).lstrip()
        if not opening:
            raise UserError("it is empty. Export it again.")
        if suffix not in _JSON and not opening.startswith("{"):
            table = Table(file.rows, file.separator, self._options, notes)
        elif is_recording(lines := JsonLines(file, notes)):
            size = sum(1 for _ in lines.lines())
            return Source(path, notes, self._play_recording(lines, notes), size, [], recorded=True)
        elif lines.is_table or self._options.time_column or self._options.keys:
            table = Table(lines.rows, ",", replace(self._options, decimal="point"), notes)
        else:
            named = lines.read_into(spool, self._decoder, self._prefix, base)
            return spooled({label: label for label in spool.sizes()}, keyed=named, fields=not named)
        labels = table.read_into(spool)
        self._offered += [*table.headings, *table.layout.headings]
        return spooled({label: table.headings[label] for label in labels}, keyed=bool(table.layout.keys))

    def check_columns(self) -> None:
        for choice in self._options.columns:
            if choice not in self._chosen:
                offered = list(dict.fromkeys(filter(None, self._offered)))
                hint = near_miss(choice.rpartition("=")[0] or choice, offered)
                hint = hint or f" There are: {', '.join(offered[:20]) or 'none'}."
                raise UserError(f"--column {choice} matches no column or key with readings.{hint}")

    def _spooled(
        self,
        path: Path,
        notes: Notes,
        spool: Spool,
        base: str,
        headings: dict[str, str],
        keyed: bool = False,
        fields: bool = False,
    ) -> Source:
        """`keyed` labels are whole names. `fields` are named as they would be live, even when alone."""
        self._offered += headings
        given = dict.fromkeys(headings, "")
        if self._options.columns:
            choices = {label: self._options.choice_for(label, name) for label, name in headings.items()}
            self._chosen |= {choice[0] for choice in choices.values() if choice}
            given = {label: choice[1] for label, choice in choices.items() if choice}
        elif not headings:
            raise UserError(
                " ".join(["it holds no readings or frames that can be read.", *notes.lines()[:2]])
            )

        def default_name(label: str) -> str:
            if keyed and label and not self._options.stream and not label.split("/")[0].isdecimal():
                return label
            alone = (
                len(given) == 1 and not fields and not (keyed and (self._several or not self._options.stream))
            )
            return base if alone or not label else f"{base}/{label}"

        names = {label: _checked(name or default_name(label)) for label, name in given.items()}
        owners: dict[str, str] = {}
        for label, name in names.items():
            if owners.setdefault(name, label) != label:
                raise UserError(
                    f"{owners[name]} and {label} would both be the stream {name}. Name them apart."
                )
            spool.remark_on(label, notes)
            start, end = spool.span(label)
            ended, earlier = self._ends.get(name, (start, path))
            if 0 < start < ended:  # Steps that have no time start at 0 in every file.
                notes.count(
                    "Streams that go back in time, since files are played in the order given",
                    f"{name} starts before its end in {earlier}",
                )
            self._ends[name] = end, path
        sizes = spool.sizes()
        return Source(path, notes, spool.play(names), sum(sizes[label] for label in names), list(owners))

    def _play_recording(self, lines: JsonLines, notes: Notes) -> Iterator[Batch]:
        for events in play_recording(lines, self._decoder, self._options.timezone, notes):
            for event in events if self._options.stream else ():
                event.stream = _checked(f"{self._options.stream}/{event.stream}")
            yield events

    def _play_pictures(self, pictures: list[Path], stream: str, notes: Notes) -> Iterator[Batch]:
        for step, picture in enumerate(pictures):
            topic = f"{self._prefix}images/{stream}"
            for decoded in self._decoder.decode(topic, picture.read_bytes(), float(step)):
                if isinstance(decoded, Image):
                    decoded.source = None
                    yield [decoded]
                elif isinstance(decoded, Rejected):
                    notes.count("Images left out", f"{picture.name}: {decoded.detail}")


def _checked(name: str) -> str:
    if fault := name_fault(name):
        raise UserError(f"{fault}. Choose another with --stream or --column.")
    return name


def _pictures(path: Path) -> list[Path]:
    """In the order of their names, where 9 comes before 10."""
    found = [p for p in path.glob("[!.]*") if p.suffix.lower() in _PICTURES] if path.is_dir() else [path]
    if not found:
        raise UserError(f"it holds no PNG or JPEG images. For other files, name them: {path / '*.csv'}")
    return sorted(found, key=lambda p: (re.sub(r"\d+", lambda n: n[0].zfill(30), p.name.casefold()), p.name))
