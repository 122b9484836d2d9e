"""The service on Mosquitto at QoS 1, beside a plain aiomqtt loop over river; then its scale and its start."""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import workloads
from harness import Mosquitto, Process, Service, Tap, wait_for
from load import ERRORS, Cost, Message, disk_mb, latency_ms, readings, saturate

SEED = 77


class PlainLoop(Process):
    def __init__(self, folder: Path, broker: Mosquitto) -> None:
        script = Path(__file__).with_name("plain_loop.py")
        super().__init__([sys.executable, str(script), str(broker.port)], folder / "plain.log")

    def ready(self) -> bool:
        return "subscribed" in self.log


@contextmanager
def bench(start: Callable[[Path, Mosquitto], Process]) -> Iterator[tuple[Tap, Process]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder)) as broker,
        start(Path(folder), broker) as process,
        Tap(broker.port, ERRORS, in_flight=0) as tap,
    ):
        yield tap, process


def ours(folder: Path, broker: Mosquitto) -> Service:
    return Service(folder, broker.url)


def median_cost(tap: Tap, process: Process, source: Iterator[Message], count: int, window: int = 500) -> Cost:
    runs = [saturate(tap, process, source, count, window) for _ in range(3)]
    return Cost(*map(statistics.median, zip(*runs, strict=True)))


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def beside_the_plain_loop() -> None:
    costs = {}
    for name, start in (("plain loop", PlainLoop), ("streamattn", ours)):
        with bench(start) as (tap, process):
            source = readings(100, SEED)
            saturate(tap, process, source, 30_000)  # past both warm-ups
            costs[name] = cost = median_cost(tap, process, source, 20_000)
            median, worst = latency_ms(tap, source, 20_000, rate=1_000)
        print(
            f"{name}, single readings over 100 streams: {cost.cpu_us:.0f} us of CPU each, "
            f"{cost.per_second:,.0f}/s; at 1,000/s p50 {median:.1f} ms, p99 {worst:.1f} ms"
        )
    print(f"  {costs['plain loop'].cpu_us / costs['streamattn'].cpu_us:.1f} times in CPU a message")

    frames = [{"active": active} for active in workloads.loop(SEED)[:100].tolist()]
    lists = itertools.repeat(("streamattn/frames/loop", json.dumps(frames)))
    with bench(ours) as (tap, service):
        rate = 100 * median_cost(tap, service, lists, 3_000, window=50).per_second
        print(f"Lists of 100 loop frames: {rate:,.0f} frames/s, surprise {service.metric('surprise'):.2f}")
        print(f"  {rate / costs['plain loop'].per_second:.0f} times the plain loop's messages a second")
        for code in range(32):
            for command in ({"op": "teach", "next": 3}, None, {"op": "attend"}):
                message = (
                    ("streamattn/feedback/loop", {"name": f"code {code}", **command}) if command else None
                )
                tap.send(*(message or ("streamattn/frames/loop", frames[3 * code :] + frames[: 3 * code])))
        wait_for(lambda: service.metric("attending") == 32)
        rate = 100 * median_cost(tap, service, lists, 500, window=50).per_second
        print(f"The same with 32 codes attended, each with a notice a lap: {rate:,.0f} frames/s")


def at_scale() -> None:
    print("streams | CPU a reading | readings/s | memory | scrape | recovery | stop | restart | disk")
    for streams, memory_mb in ((1, None), (1_000, None), (10_000, None), (10_000, 2_000)):
        print(" | ".join(scale_row(streams, memory_mb)), flush=True)


def scale_row(streams: int, memory_mb: int | None) -> list[str]:
    settings = {"memory_mb": memory_mb} if memory_mb else {}
    with bench(lambda folder, broker: Service(folder, broker.url, **settings)) as (tap, service):

        def recover() -> None:
            service.start()
            wait_for(lambda: time.sleep(0.2) or not service.metric("backlog_events"), 600)

        source = readings(streams, SEED)
        saturate(tap, service, source, 30_000)
        cost = median_cost(tap, service, source, 20_000)
        row = [f"{streams:,} {settings or ''}", f"{cost.cpu_us:.0f} us", f"{cost.per_second:,.0f}"]
        row += [f"{service.memory_mb():.0f} MB", f"{1e3 * seconds(lambda: service.get('/metrics')):.0f} ms"]
        service.kill()
        row += [f"{seconds(step):.1f} s" for step in (recover, service.stop, service.start)]
        return [*row, f"{disk_mb(service.state):.1f} MB"]


def starts() -> None:
    command = [sys.executable, "-m", "streamattn", "--help"]
    helps = [seconds(lambda: subprocess.run(command, capture_output=True, check=True)) for _ in range(9)]
    print(f"--help: {statistics.median(helps):.2f} s")
    with tempfile.TemporaryDirectory() as folder, Mosquitto(Path(folder)) as broker:
        service, times = Service(Path(folder), broker.url), []
        service.env["NUMBA_CACHE_DIR"] = f"{folder}/kernels"
        for _ in range(4):
            times.append(seconds(service.start))
            service.stop()
    print(f"serve until ready: {statistics.median(times[1:]):.1f} s, and {times[0]:.0f} s the first time")


PARTS = {"peer": beside_the_plain_loop, "scale": at_scale, "starts": starts}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    only = parser.parse_args().only
    for part in [PARTS[only]] if only else PARTS.values():
        part()
