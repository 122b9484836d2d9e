"""Run the service under steady load, and print its memory, disk and latency each minute."""

import argparse
import itertools
import json
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Mosquitto, Service, Tap
from load import ERRORS, Message, disk_mb, latency_ms, readings


def mixed(seed: int) -> Iterator[Message]:
    """Nine readings over 200 streams, then a random frame on one of 10, whose models fill to their cap."""
    rng, sensors = random.Random(seed), readings(200, seed)
    for count in itertools.count():
        yield from itertools.islice(sensors, 9)
        yield f"streamattn/frames/noise/{count % 10}", json.dumps({"active": rng.sample(range(256), 8)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--rate", type=int, default=1_000, help="messages a second")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder)) as broker,
        Service(Path(folder), broker.url) as service,
        Tap(broker.port, ERRORS) as tap,
    ):
        source = mixed(seed=5)
        for minute in range(1, options.minutes + 1):
            median, worst = latency_ms(tap, source, 60 * options.rate, options.rate)
            print(
                f"minute {minute}: memory {service.memory_mb():.0f} MB "
                f"(models {service.metric('model_bytes') / 1e6:.0f}), "
                f"disk {disk_mb(service.state):.1f} MB, p50 {median:.1f} ms, p99 {worst:.1f} ms",
                flush=True,
            )


if __name__ == "__main__":
    main()
