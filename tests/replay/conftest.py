import json
from collections import defaultdict

import pytest
from typer.testing import CliRunner

from streamattn.cli import app
from streamattn.events import Reading
from streamattn.replay.options import Options
from streamattn.replay.sources import read_sources
from streamattn.settings import Settings


class Streams(dict):
    """Each stream's (ts, value) or (ts, active) pairs."""

    notes = ""

    def column(self, place):
        return {name: [pair[place] for pair in pairs] for name, pairs in self.items()}


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Reads a path, or the text of a file, with the flags given as keywords."""
    folder = tmp_path_factory.mktemp("read")

    def read_streams(content, name="data.csv", **flags):
        path = content
        if isinstance(content, str | bytes):
            path = folder / name
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        (source,) = read_sources([path], Options.from_flags(flags), Settings())
        found = defaultdict(list)
        for event in (event for batch in source.batches for event in batch):
            assert event.received == event.items[-1].ts
            found[event.stream] += [
                (i.ts, i.value if isinstance(i, Reading) else i.active) for i in event.items
            ]
        assert source.size == sum(map(len, found.values()))
        streams = Streams(found)
        streams.notes = " ".join(source.notes.lines())
        return streams

    return read_streams


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def replayed(cli, tmp_path):
    """The records that `replay --out` writes."""

    def records(*arguments):
        cli("replay", *arguments, "--out", tmp_path / "replayed.jsonl")
        return list(map(json.loads, (tmp_path / "replayed.jsonl").read_text().splitlines()))

    return records


@pytest.fixture
def fridge(tmp_path):
    """600 readings near 4, a minute apart from 2026-03-14 09:20, then 40 and back to normal."""
    values = [40 if step == 600 else 4 + step % 12 / 10 for step in range(700)]
    path = tmp_path / "fridge.csv"
    path.write_text("time,value\n" + "".join(f"{1773480000 + 60 * n},{v}\n" for n, v in enumerate(values)))
    return path
