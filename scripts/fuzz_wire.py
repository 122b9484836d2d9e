"""Fuzz the way of a message: decode, journal, Hub, encode.

    pip install '.[fuzz]'
    python scripts/fuzz_wire.py --runs 1000000

An input is a topic, a newline and a payload. atheris mutates its bytes under coverage guidance; half of the
time, we mutate its structure instead, since few random edits leave JSON valid. Kernels are compiled with
bounds checks. A crash, a broken promise or an input that takes too long ends the run, and is saved as
crash-* or timeout-* in the current folder.
"""

import argparse
import json
import math
import os
import random
import sys
import tempfile
from base64 import b64decode
from collections import Counter
from pathlib import Path
from typing import Any

import msgpack
import msgspec
from platformdirs import user_cache_path

SAMPLES = Path(__file__).parent.parent / "tests" / "wire"
PREFIX = "streamattn/"
RULES = [
    {"topic": "ruled/+", "keys": ["a"], "take": ["b", "c.*"], "stream": "named/{2}"},
    {"topic": "#/counted", "kind": "counter", "low": 0, "high": 1e6},
    {"topic": "#/worded", "kind": "state"},
]
AWKWARD = [
    *(None, True, 0, -1, 1, 255, 256, 1000, 16_383, 16_384, 2**31, 2**63 - 1, 2**63, -(2**63), 10**400),
    *(0.5, -0.0, 5e-324, 1e-300, 1e18, 1e300, 1.7e308, -1.7e308, math.inf, math.nan, 1773480000.5),
    *("", "a", "on", "up", "high", "nan", "1,5", "+#/.%", "\0", "\ud800", "\uffff", "é" * 600, b"\xff" * 32),
    *([], {}, [0], list(range(0, 256, 3)), list(range(1024))),
]
KEYS = [
    *(
        "active",
        "bits",
        "size",
        "seq",
        "ts",
        "value",
        "op",
        "id",
        "name",
        "code",
        "next",
        "last",
        "from",
        "to",
    ),
    *("seconds", "sensitivity", "direction", "min_deviation", "low", "high", "device_id", "a", "b", "", 7),
]
MESSAGES_PER_HUB = 20_000


def seeds() -> list[bytes]:
    frames = [{"active": list(range(n % 4, 256, 16)), "seq": n, "ts": n} for n in range(12)]
    readings = [{"value": n % 5, "ts": 60 * n} for n in range(12)]
    bodies: list[tuple[str, Any]] = [
        *(("frames/f", body) for body in (frames, frames[0], {"bits": b"\x81" * 32})),
        ("frames/small", {"active": [0], "size": 1}),
        *(
            (f"readings/{name}", body)
            for name in ("r", "counted", "worded")
            for body in (readings, readings[1], 4)
        ),
        ("readings/words", ["on", "off", "on"]),
        ("readings/object", {"ts": 1, "a": [1, {"b": "on"}]}),
    ]
    for stream in ("f", "r", "counted", "words"):
        spans = [{"next": 3}, {"last": 3}, {"from": 0, "to": 300}]
        lessons = [{"op": "teach", "name": "a"} | span for span in spans]
        uses = [{"op": op, "name": "a"} for op in ("attend", "release", "forget")]
        orders = [{"op": op, "id": 1} for op in ("status", "mute", "unmute", "freeze", "learn")]
        setting = {
            "op": "set",
            "sensitivity": "high",
            "direction": "up",
            "min_deviation": 1,
            "low": 0,
            "high": 3,
        }
        bodies += [(f"feedback/{stream}", body) for body in (*lessons, *uses, {"code": [1], "seconds": 5})]
        bodies += [(f"control/{stream}", body) for body in (*orders, setting)]
    # The others are spared, so that they grow old.
    bodies += [(f"control/{stream}", {"op": "reset"}) for stream in ("small", "worded")]
    inputs = [f"{PREFIX}{topic}\n".encode() + serialise(body, binary=False) for topic, body in bodies]
    inputs.append(b'ruled/x\n{"a": 1, "b": 2, "c": {"d": 3}}')
    for file in sorted(SAMPLES.glob("*.jsonl")):
        for line in map(json.loads, file.read_text("utf-8").splitlines()):
            payload = b64decode(line["payload"]) if "encoding" in line else line["payload"].encode()
            inputs.append(f"{PREFIX + 'images/i' if 'image' in line else line['topic']}\n".encode() + payload)
    return inputs


def serialise(body: Any, binary: bool) -> bytes:
    try:
        return msgpack.packb(body, unicode_errors="surrogatepass") if binary else json.dumps(body).encode()
    except (TypeError, OverflowError):  # Only msgpack holds bytes, and only JSON holds huge numbers.
        return json.dumps(body, default=repr).encode() if binary else serialise(body, binary=True)


def twist(body: Any, rng: random.Random) -> Any:
    """The same structure with one change, at any depth."""
    if isinstance(body, dict) and rng.random() < 0.95:
        key = rng.choice(list(body) if body and rng.random() < 0.8 else KEYS)
        rest = {name: value for name, value in body.items() if name != key}
        return rest if rng.random() < 0.1 else rest | {key: twist(body.get(key), rng)}
    if isinstance(body, list) and body and rng.random() < 0.95:
        place = rng.randrange(len(body))
        return [*body[:place], twist(body[place], rng), *body[place + rng.randrange(3) :]]
    return rng.choice([rng.choice(AWKWARD), rng.choice(AWKWARD), rng.randrange(300), rng.gauss(0, 9), [body]])


def restructure(data: bytes, rng: random.Random) -> bytes | None:
    topic, _, payload = data.partition(b"\n")
    try:
        body = msgpack.unpackb(payload) if payload[:1] >= b"\x80" else json.loads(payload)
        for _ in range(rng.choice([1, 1, 2, 4])):
            body = twist(body, rng)
        return topic + b"\n" + serialise(body, binary=rng.random() < 0.3)
    except (ValueError, TypeError, RecursionError):
        return None


class Subject:
    """Takes each input as the service would, and asserts what the next stage relies on."""

    def __init__(self) -> None:
        from streamattn.settings import Settings
        from streamattn.streams import Hub
        from streamattn.wire import Decoder

        self.decoder = Decoder(PREFIX, RULES)
        self.new_hub = lambda: Hub(Settings(max_streams=2_000, stream_memory_mb=4))
        self.hub = self.new_hub()
        self.counts: Counter[str] = Counter()

    def take(self, data: bytes) -> None:
        from streamattn.events import Event, Image, Rejected, Skipped
        from streamattn.wire.topics import name_fault

        self.counts["inputs"] += 1
        now = 1773480000.0 + self.counts["inputs"]
        topic, _, payload = data.partition(b"\n")
        for result in self.decoder.decode(topic.decode(errors="replace"), payload, now):
            self.counts[type(result).__name__] += 1
            if isinstance(result, Rejected | Skipped):
                assert result.reason != "internal", result
                result.detail.encode()  # It will be logged.
                continue
            assert name_fault(result.stream) is None, result
            if not isinstance(result, Image):
                journalled = msgspec.msgpack.decode(msgspec.msgpack.encode(result), type=Event)
                assert journalled == result
                self.step(journalled)
        for tick in self.hub.due(now, 0.0):
            self.step(tick)
        if self.counts["inputs"] % MESSAGES_PER_HUB == 0:
            for name, stream in list(self.hub.awake.items()):
                self.hub.wake(name, stream.model_bytes())  # Whatever was learned can be restored.
            self.hub = self.new_hub()

    def step(self, event: Any) -> None:
        from streamattn.events import Command, Errors, Gap, Rejected, Reply
        from streamattn.wire.encode import encode

        outputs = self.hub.handle(event)
        assert sum(isinstance(output, Reply) for output in outputs) == isinstance(event, Command), outputs
        for output in outputs:
            if isinstance(output, Rejected | Gap):
                continue
            _, payload = encode(output, PREFIX)
            if isinstance(output, Errors):
                self.counts["steps"] += len(output.records)
                for record in output.records:
                    numbers = [value for value in msgspec.structs.astuple(record) if isinstance(value, float)]
                    assert all(map(math.isfinite, numbers)) and 0 <= record.surprise <= 1, record
                (frames,) = self.decoder.decode(f"{PREFIX}frames/again", payload, 0.0)
                assert [frame.active for frame in frames.items] == [
                    record.active for record in output.records
                ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    import atheris

    # numba's cache ignores the bounds setting, so these kernels must not share one with ordinary runs.
    cache = user_cache_path("streamattn") / "bounds-checked"
    os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache)}
    # numba can't compile instrumented bytecode, so the guidance stops short of the kernels.
    with atheris.instrument_imports(include=["streamattn.wire"]):
        import streamattn.wire  # noqa: F401
    subject, inputs = Subject(), seeds()
    corpus = tempfile.TemporaryDirectory()
    for number, data in enumerate(inputs):
        Path(corpus.name, str(number)).write_bytes(data)
        subject.take(data)  # Compiling happens here, before the timeout applies.
    subject.counts.clear()
    channels = [f"{PREFIX}{channel}/".encode() for channel in ("frames", "readings", "feedback", "control")]
    by_channel = [[data for data in inputs if data.startswith(channel)] for channel in channels]

    def mutate(data: bytes, max_size: int, seed: int) -> bytes:
        rng = random.Random(seed)
        if rng.random() < 0.5:  # Coverage alone would drift away from the inputs that reach the kernels.
            data = rng.choice(rng.choice(by_channel))
            if rng.random() < 0.2:  # Streams must also get to warm up, and be taught.
                return data
        twisted = restructure(data, rng) if rng.random() < 0.5 else None
        return bytes(twisted or atheris.Mutate(data, max_size))[:max_size]

    def take(data: bytes) -> None:
        subject.take(data)
        if subject.counts["inputs"] == arguments.runs:  # libFuzzer never returns, so clean up here.
            print(", ".join(f"{count:,} {name}" for name, count in subject.counts.most_common()), flush=True)
            corpus.cleanup()
            os._exit(0)

    flags = [f"-seed={arguments.seed}", "-max_len=8192", "-timeout=60", "-verbosity=0", corpus.name]
    atheris.Setup([sys.argv[0], *flags], take, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
