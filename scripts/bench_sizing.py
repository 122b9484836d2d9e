"""Memory, CPU and disk for one stream of each kind, through the service's own core."""

import itertools
import random
import time
from collections.abc import Iterable

import msgspec
import workloads
from load import readings

from streamattn.pipeline.warm_up import warm_up
from streamattn.settings import Settings
from streamattn.store.journal import entry_of
from streamattn.store.snapshots import Snapshot, pack, unpack
from streamattn.streams import Hub
from streamattn.wire import Decoder
from streamattn.wire.encode import encode

SEED = 77


def kinds() -> dict[str, tuple[str, Iterable[object]]]:
    rng = random.Random(SEED)
    cycle = [msgspec.json.decode(payload) for _, payload in itertools.islice(readings(1, SEED), 50_000)]
    programs = [["fill", "wash", "rinse", "spin", "idle"], ["fill", "soak", "wash", "drain", "idle"]]
    words = [word for _ in range(2_000) for word in rng.choice(programs) for _ in range(rng.randint(3, 7))]

    def frames(workload, size: int) -> list[object]:
        return [{"active": active, "size": size} for active in workload(SEED).tolist()]

    return {
        "readings, the first 100": ("readings", cycle[:100]),
        "readings, a noisy cycle": ("readings", cycle),
        "state words": ("readings", [{"value": word} for word in words]),
        "frames: `loop`": ("frames", frames(workloads.loop, 256)),
        "frames: `sequences`": ("frames", frames(workloads.sequences, 2_048)),
        "frames: `noise`": ("frames", frames(workloads.noise, 2_048)),
    }


def report() -> None:
    warm_up()
    print("stream | steps | memory | CPU a step | snapshot | to take it | to load it | journal a step")
    for label, (topic, items) in kinds().items():
        hub, decoder = Hub(Settings()), Decoder(prefix="streamattn/", rules=[])
        payloads, journal_bytes = [msgspec.json.encode(item) for item in items], 0
        began = time.process_time()
        for step, payload in enumerate(payloads):
            (event,) = decoder.decode(f"streamattn/{topic}/s", payload, float(step))
            journal_bytes += len(entry_of(event)[1])
            encode(hub.handle(event)[0], "streamattn/")
        stepped = time.process_time()
        stream = hub.awake["s"]
        stored = pack("s", Snapshot(msgspec.msgpack.encode(stream.record), stream.model_bytes()))
        taken = time.process_time()
        hub.wake("s", unpack(stored).model)
        loaded, steps = time.process_time(), len(payloads)
        row = [
            label,
            f"{steps:,}",
            f"{stream.nbytes / 1e3:,.0f} KB",
            f"{1e6 * (stepped - began) / steps:.0f} us",
        ]
        row += [f"{len(stored) / 1e3:,.0f} KB", f"{1e3 * (taken - stepped):.1f} ms"]
        print(*row, f"{1e3 * (loaded - taken):.1f} ms", f"{journal_bytes / steps:.0f} B", sep=" | ")


if __name__ == "__main__":
    report()
