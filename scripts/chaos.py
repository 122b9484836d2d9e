"""Kill the service and restart the broker under load, and compare everything with an undisturbed run.

Kills are tested on inputs with no `seq`, some of them byte for byte the same. Broker restarts are tested on
inputs with `seq` and `ts`, since the sender itself then sends some twice. Exits non-zero on any difference.
"""

import argparse
import json
import math
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from harness import ROOMY, Mosquitto, Relay, Service, Tap, wait_for
from load import Message
from rich.progress import track

from streamattn.pipeline.offline import Offline
from streamattn.settings import Settings
from streamattn.store.snapshots import Folder
from streamattn.streams import Record

Answers = dict[tuple[str, int], set[bytes]]

# To show that the comparison can fail, the service is started with one safeguard patched out.
SABOTAGE = {
    "repeat-check": "from streamattn.store.deliveries import Deliveries as D; real = D.is_repeat; "
    "D.is_repeat = lambda self, mark, dup: real(self, mark, False)",
    "delayed-ack": "from streamattn.service.link import Link as L; ack, take = L.acknowledge, L._on_packet; "
    "L.acknowledge = lambda self, batch: None; "
    "L._on_packet = lambda self, *packet: (take(self, *packet), ack(self, self._inbox[-1:]))",
}


def traffic(streams: int, numbered: bool, seed: int) -> Iterator[Message]:
    """Frames, readings and, unless numbered, commands."""
    rng, steps = random.Random(seed), Counter[int]()
    while True:
        stream = rng.randrange(streams)
        step, name = steps[stream], f"{'numbered' if numbered else 'plain'}/{stream}"
        steps[stream] += 1
        stamp = {"seq": step, "ts": 60.0 * step} if numbered else {"ts": 60.0 * step * (stream % 3 > 0)}
        if stream % 2:
            value = round(math.sin(step / 2) + rng.gauss(0, 0.05), 3)
            yield f"streamattn/readings/{name}", json.dumps({"value": value, **stamp})
        else:
            start = 6 * (step % (1 + stream % 7))
            yield f"streamattn/frames/{name}", json.dumps({"active": list(range(start, start + 6)), **stamp})
        if not numbered and step % 25 == 20:
            command = [{"op": "teach", "last": 5}, {"op": "attend"}, {"op": "release"}][step // 25 % 3]
            yield f"streamattn/feedback/{name}", json.dumps({"name": "pattern", **command})


def rounds(count: int, size: int, source: Iterator[Message]) -> list[list[Message]]:
    return [[next(source) for _ in range(size)] for _ in range(count)]


def send(tap: Tap, messages: list[Message]) -> None:
    for message in messages:
        tap.send(*message)


def collect(tap: Tap, sent: list[list[Message]], quiet_seconds: float = 15) -> Answers:
    """Every different errors message by stream and seq, once all have come or nothing more does."""
    expected = sum("/feedback/" not in topic for messages in sent for topic, _ in messages)
    answers: Answers = defaultdict(set)
    read = 0
    with suppress(TimeoutError):
        while wait_for(lambda: len(tap.heard) > read, 1 if len(answers) >= expected else quiet_seconds):  # noqa: B023
            for topic, payload in tap.heard[read:]:
                answers[topic, json.loads(payload)["seq"]].add(payload)
                read += 1
    return answers


def final_state(service: Service) -> dict[str, object]:
    """Each stream's model, and all of its record that doesn't depend on the clock."""
    service.stop()
    with Offline(Settings(), service.state):  # This moves the journal's tail into the snapshots.
        pass
    shelf, state = Folder(service.state), dict[str, object]()
    for name, stored in shelf.records(print):
        record = msgspec.msgpack.decode(stored, type=Record)
        state[name] = (record.steps, record.seq, record.taught, record.attending, shelf.read(name).model)
    return state


def undisturbed(folder: Path, sent: list[list[Message]]) -> tuple[Answers, dict[str, object]]:
    with Mosquitto(folder) as broker, Service(folder, broker.url) as service:
        with Tap(broker.port, "streamattn/errors/#") as listener, Tap(broker.port) as sender:
            for messages in track(sent, "Undisturbed"):
                send(sender, messages)
                sender.flush()
            answers = collect(listener, sent)
        return answers, final_state(service)


def compare(right: Answers, got: Answers) -> bool:
    lost = len(right.keys() - got.keys())
    different = sum(payloads != right.get(key) for key, payloads in got.items())
    print(f"{len(right):,} errors messages: {lost:,} lost, {different:,} different or extra")
    return bool(right) and not lost and not different


def kill_under_load(
    service: Service, relay: Relay, sender: Tap, messages: list[Message], rng: random.Random
) -> None:
    """Start a service that is down, and kill it with work in hand."""
    send(sender, messages[: len(messages) // 2])
    service.start(wait=rng.random() < 0.8)
    if not service.ready():
        time.sleep(rng.uniform(0.3, 1.5))  # The kill falls in its start or its recovery.
    send(sender, messages[len(messages) // 2 :])
    time.sleep(rng.uniform(0, 0.05))
    if rng.random() < 0.5:  # On loopback, too few acknowledgements are in flight for a kill to lose any.
        relay.dropping = {Relay.PUBACK}
        time.sleep(rng.uniform(0, 0.1))
    service.kill()
    relay.cut()
    relay.dropping = set()
    sender.flush()


def disturbed(
    folder: Path, plain: list[list[Message]], numbered: list[list[Message]], options: argparse.Namespace
) -> tuple[Answers, dict[str, object]]:
    rng = random.Random(options.seed)
    with (
        Mosquitto(folder, ROOMY + "persistence true\n") as broker,
        Relay(broker.port) as relay,
        Service(folder, relay.url) as service,
        Tap(broker.port, "streamattn/errors/#") as listener,
        Tap(broker.port) as sender,
    ):
        service.kill()
        if options.without:
            start = f"{SABOTAGE[options.without]}; from streamattn.cli import main; main()"
            service.command[1:3] = ["-c", start]
        for messages in track(plain, "Killing the service"):
            # A small budget parks streams, so that kills also fall among snapshots.
            service.env["STREAMATTN_MEMORY_MB"] = rng.choice(["1", "600", "600"])
            service.env["STREAMATTN_PROTOCOL"] = rng.choice(["5", "3.1.1"])
            kill_under_load(service, relay, sender, messages, rng)
        service.env["STREAMATTN_MEMORY_MB"] = "600"
        service.start()
        for messages in track(numbered, "Restarting the broker"):
            wait_for(service.ready, 60)
            send(sender, messages)
            time.sleep(rng.uniform(0, 0.05))
            broker.stop()
            broker.start()
            sender.flush()
        answers = collect(listener, plain + numbered)
        print(f"{len(listener.heard) - len(answers):,} outputs were published more than once")
        return answers, final_state(service)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="20 streams, 6 kills and 1 restart")
    parser.add_argument("--without", choices=SABOTAGE, help="turn a safeguard off, which should fail")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    streams, kills, restarts = (20, 6, 1) if options.quick else (200, 100, 10)
    plain = rounds(kills, 1_500, traffic(streams, False, options.seed))
    numbered = rounds(restarts, 1_500, traffic(streams, True, options.seed))
    with tempfile.TemporaryDirectory() as folder:
        right, right_state = undisturbed(Path(folder, "undisturbed"), plain + numbered)
        got, got_state = disturbed(Path(folder, "disturbed"), plain, numbered, options)
    print(f"{kills} kills and {restarts} broker restarts")
    same = compare(right, got)
    changed = sum(got_state.get(name) != state for name, state in right_state.items())
    print(f"{len(right_state)} final states: {changed} different")
    sys.exit(0 if same and not changed else 1)


if __name__ == "__main__":
    main()
