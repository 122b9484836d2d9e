"""Kill the gateway, the workers and NATS servers under load, and compare with a single process.

It runs Mosquitto, 3 NATS servers, a gateway and 2 workers on loopback, and ends by going from 2 workers to
1 and then 3. Exits non-zero if any errors message is lost or different.
"""

import argparse
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from chaos import Answers, Message, collect, compare, rounds, send, traffic, undisturbed
from harness import Mosquitto, Nats, Relay, Service, Tap, free_port, wait_for
from rich.progress import track


class Cluster(NamedTuple):
    stack: ExitStack
    folder: Path
    broker: Mosquitto
    servers: list[Nats]
    partitions: int

    def start(self, verb: str, *arguments: str, broker: str | None = None) -> Service:
        nats = ",".join(server.url for server in self.servers)
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        process = Service(
            folder, broker or self.broker.url, *arguments, verb=verb, nats=nats, partitions=self.partitions
        )
        return self.stack.enter_context(process)

    def workers(self, count: int) -> list[Service]:
        return [self.start("worker", "--partition", f"{index}/{count}") for index in range(count)]


@contextmanager
def running(folder: Path, partitions: int, servers: int = 3) -> Iterator[Cluster]:
    with ExitStack() as stack:
        routes = [free_port() for _ in range(servers)]
        members = [Nats(folder, route, routes) for route in routes] if servers > 1 else [Nats(folder)]
        broker = stack.enter_context(Mosquitto(folder))
        yield Cluster(stack, folder, broker, [stack.enter_context(member) for member in members], partitions)


def disturbed(cluster: Cluster, sent: list[list[Message]], seed: int) -> Answers:
    rng, enter = random.Random(seed), cluster.stack.enter_context
    relay = enter(Relay(cluster.broker.port))
    gateway, workers = cluster.start("gateway", broker=relay.url), cluster.workers(2)
    listener, sender = enter(Tap(cluster.broker.port, "streamattn/errors/#")), enter(Tap(cluster.broker.port))
    for number, messages in enumerate(track(sent[:-2], "Killing")):
        victim = [gateway, rng.choice(workers), rng.choice(cluster.servers)][number % 3]
        send(sender, messages[: len(messages) // 2])
        time.sleep(rng.uniform(0, 0.1))
        if victim is gateway and number % 2 == 0:
            relay.dropping = {Relay.PUBACK}
        send(sender, messages[len(messages) // 2 :])
        time.sleep(rng.uniform(0, 0.1))
        victim.kill()
        relay.dropping = set()
        sender.flush()
        if isinstance(victim, Nats):  # The other two must carry on without it.
            collect(listener, sent[: number + 1], quiet_seconds=60)
        else:
            victim.env["STREAMATTN_MEMORY_MB"] = rng.choice(["1", "600"])  # Parking writes snapshots.
        victim.start()
    for count, messages in zip((1, 3), sent[-2:], strict=True):
        send(sender, messages)
        replaced, workers = workers, cluster.workers(count)
        for worker in replaced:  # Nobody stops them: they must find that they were replaced.
            wait_for(
                lambda worker=worker: worker.child.poll() is not None, 60, "A replaced worker still runs."
            )
    return collect(listener, sent, quiet_seconds=60)


def throughput(folder: Path, count: int, sent: list[list[Message]]) -> None:
    with running(folder, 16) as cluster:
        processes = [cluster.start("gateway"), *cluster.workers(count)]
        with Tap(cluster.broker.port, "streamattn/errors/#") as listener, Tap(cluster.broker.port) as sender:
            before, began = [each.cpu_seconds() for each in processes], time.perf_counter()
            for messages in sent:
                send(sender, messages)
            total = sum(map(len, sent))
            wait_for(lambda: len(listener.heard) >= total, 600)
            rate = total / (time.perf_counter() - began)
            gateway, *workers = [
                1e6 * (each.cpu_seconds() - old) / total for each, old in zip(processes, before, strict=True)
            ]
    print(
        f"{count} workers: {rate:,.0f} messages/s; "
        f"CPU a message: gateway {gateway:.0f} us, workers {sum(workers):.0f} us"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="20 streams, 4 partitions and 3 kills")
    parser.add_argument("--throughput", action="store_true", help="time 1 and 2 workers instead, undisturbed")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    streams, partitions, kills = (20, 4, 3) if options.quick else (200, 16, 30)
    with tempfile.TemporaryDirectory() as folder:
        if options.throughput:
            for count in (1, 2):
                throughput(
                    Path(folder, str(count)), count, rounds(40, 1_500, traffic(streams, True, options.seed))
                )
            return
        sent = rounds(kills + 2, 1_000, traffic(streams, False, options.seed))
        right, _ = undisturbed(Path(folder, "single"), sent)
        with running(Path(folder, "cluster"), partitions) as cluster:
            got = disturbed(cluster, sent, options.seed)
    print(f"{kills} kills and 2 changes of the number of workers")
    sys.exit(0 if compare(right, got) else 1)


if __name__ == "__main__":
    main()
