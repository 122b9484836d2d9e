"""Traffic for the service's benchmarks and the soak, and the two ways of offering it."""

import itertools
import json
import math
import random
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness import Process, Tap, wait_for

Message = tuple[str, str]
ERRORS = "streamattn/errors/#"


class Cost(NamedTuple):
    per_second: float
    cpu_us: float


def readings(streams: int, seed: int) -> Iterator[Message]:
    """Noisy daily cycles, each stream in turn."""
    rng = random.Random(seed)
    for step in itertools.count():
        for stream in range(streams):
            value = round(20 + 5 * math.sin(2 * math.pi * step / 48 + stream) + rng.gauss(0, 0.2), 2)
            yield f"streamattn/readings/sensor/{stream}", json.dumps({"value": value, "ts": 1800.0 * step})


def saturate(tap: Tap, process: Process, source: Iterator[Message], count: int, window: int = 500) -> Cost:
    """Send as fast as it answers, with at most `window` unanswered."""
    messages, room = list(itertools.islice(source, count)), threading.Semaphore(window)
    tap.client.on_message = lambda *_: room.release()
    cpu, began = process.cpu_seconds(), time.perf_counter()
    for message in [*messages, *[None] * window]:
        if not room.acquire(timeout=120):
            raise TimeoutError(f"No answer. See {process.log_file}.")
        if message:
            tap.send(*message)
    return Cost(count / (time.perf_counter() - began), 1e6 * (process.cpu_seconds() - cpu) / count)


def latency_ms(tap: Tap, source: Iterator[Message], count: int, rate: float) -> tuple[float, float]:
    """The median and 99th percentile, from when each message was due to when its answer came."""
    due: dict[str, list[float]] = {}
    delays: list[float] = []
    tap.client.on_message = lambda _client, _data, answer: delays.append(
        time.perf_counter() - due[answer.topic.split("/", 2)[2]].pop(0)
    )
    messages, began = list(itertools.islice(source, count)), time.perf_counter()
    for index, (topic, payload) in enumerate(messages):
        time.sleep(max(0, began + index / rate - time.perf_counter()))
        due.setdefault(topic.split("/", 2)[2], []).append(began + index / rate)
        tap.send(topic, payload)
    wait_for(lambda: len(delays) == count, 120)
    cuts = statistics.quantiles(delays, n=100)
    return 1e3 * cuts[49], 1e3 * cuts[98]


def disk_mb(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.suffix != ".tmp") / 1e6
