import asyncio
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import pytest
from chaos_cluster import running
from harness import Nats, Service, Tap, wait_for

from streamattn.cluster.gateway import Gateway
from streamattn.cluster.jetstream import Batch, JetStream
from streamattn.cluster.ledger import Ledger
from streamattn.cluster.shelf import LedgerShelf
from streamattn.mistakes import UserError
from streamattn.service.monitor import Monitor
from streamattn.settings import Settings
from streamattn.store.deliveries import Marks
from streamattn.store.snapshots import Snapshot

LOOP = [{"active": list(range(start, start + 6))} for start in range(0, 60, 6)]


@pytest.fixture
def cluster(need, tmp_path):
    need("nats-server"), need("mosquitto")
    with running(tmp_path, partitions=4, servers=1) as started:
        yield started


async def test_only_the_latest_claimant_can_write(jetstream):
    old, new = Ledger(jetstream, "shared"), Ledger(jetstream, "shared")
    await old.claim()
    await old.put("index.key", b"old")
    assert await new.claim() == {"key": b"old"}
    with pytest.raises(UserError, match="taken over"):
        await old.put("index.key", b"late")
    assert await new.get("index.key") == b"old"


async def test_a_gateway_recovers_from_a_replica_that_still_has_overwritten_commits(jetstream):
    async def start():
        gateway = Gateway(jetstream, [], Monitor(Settings()))
        await jetstream.ensure(gateway.name)  # With no limit it keeps them, as a replica does while it lags.
        await gateway.recover()
        return gateway

    for marks in (range(5), range(5, 7), range(7, 11)):
        gateway = await start()
        name = jetstream.name(gateway.name)
        for slot in range(5):  # It was up to date until this run.
            await jetstream.api.purge_stream(name, subject=f"{name}.index.{slot}", keep=1)
        for mark in marks:
            await gateway.commit([("fridge", bytes([mark]))], Marks([mark]))
    assert list((await start()).marks) == list(range(11))
    repeated = msgspec.msgpack.decode(await jetstream.last("events-0", "batch"), type=Batch)
    assert repeated.entries == [("fridge", bytes([10]))]


async def test_a_snapshot_larger_than_a_message_comes_back_whole(jetstream):
    ledger, snapshot = Ledger(jetstream, "state"), Snapshot(b"record", random.Random(0).randbytes(3 << 20))
    await ledger.claim()
    shelf = LedgerShelf(jetstream, {0: ledger}, [])
    await asyncio.to_thread(shelf.write, dict.fromkeys(["a.b *", "gone"], Snapshot(b"earlier", b"")))
    await asyncio.to_thread(shelf.write, {"a.b *": snapshot, "gone": None, "never saved": None})
    shelf = LedgerShelf(jetstream, {0: ledger}, list((await ledger.claim()).values()))
    assert list(shelf.records(pytest.fail)) == [("a.b *", b"record")]
    assert await asyncio.to_thread(shelf.read, "a.b *") == snapshot


async def test_the_number_of_partitions_is_fixed(jetstream):
    settings = Settings(nats=jetstream.nats.connected_url.geturl(), partitions=2)
    other = JetStream(settings, Monitor(settings))
    with pytest.raises(UserError, match="made with 1 partitions"):
        await other.open()
    await other.close()


async def test_feeds_may_be_added_and_not_moved_or_left_out(jetstream):
    async def start(**feeds):
        settings = Settings(nats=jetstream.nats.connected_url.geturl(), partitions=1, feeds=feeds)
        other = JetStream(settings, Monitor(settings))
        try:
            await other.open()
        finally:
            await other.close()

    await start(up="low")
    await start(up="low", top="up")
    for feeds in ({}, {"up": "other", "top": "up"}, {"up": "low", "top": "up", "low": "lower"}):
        with pytest.raises(UserError, match="'up' is fed from 'low'"):
            await start(**feeds)
    await jetstream.api.purge_stream(jetstream.name("layout"))
    await start()


def test_a_worker_says_when_it_has_no_gateway_and_stops_when_nats_is_wiped(need, mosquitto, tmp_path):
    need("nats-server")
    with (
        Nats(tmp_path / "nats") as server,
        Service(tmp_path, mosquitto.url, verb="worker", nats=server.url, partitions=1) as worker,
    ):
        wait_for(lambda: "knows no gateway" in worker.log)
        server.kill()
        shutil.rmtree(tmp_path / f"nats/nats-{server.port}")
        server.start()
        assert worker.child.wait(30) == 1
        assert "NATS no longer has" in worker.log


def test_gateways_share_by_filter_and_changing_the_workers_loses_no_model(cluster):
    cluster.start("gateway", "--only", "streamattn/frames/a/#")
    cluster.start("gateway", "--only", "streamattn/frames/b/#")
    names = [f"{side}/{number}" for side in "ab" for number in range(4)]
    with Tap(cluster.broker.port, "streamattn/errors/#") as tap:
        for count, laps in ((2, 20), (1, 1)):
            tap.heard.clear()
            workers = cluster.workers(count)
            for name in names:
                tap.send(f"streamattn/frames/{name}", LOOP * laps)
            answers = tap.on("streamattn/errors/#", len(names))
            assert [worker.stop() for worker in workers] == [0] * count
    assert [(cells[0]["seq"], cells[5]["surprise"]) for cells in answers] == [(200, 0)] * len(names)


def test_a_gateway_that_is_down_is_not_the_sensors_silence(cluster):
    gateway, _ = cluster.start("gateway"), cluster.workers(1)
    with Tap(cluster.broker.port, "streamattn/alerts/#", "streamattn/errors/#") as tap:
        for step in range(30):
            tap.send("streamattn/readings/s", str(step % 2))
            time.sleep(0.05)
        wait_for(lambda: len(tap.heard) == 30)
        gateway.stop()
        time.sleep(11)
        restarted = time.time()
        gateway.start()
        assert tap.on("streamattn/alerts/s", 1)[0]["ts"] > restarted + 10


def test_an_idle_gateway_gives_way_to_its_replacement(cluster):
    old, new = cluster.start("gateway"), cluster.start("gateway")
    assert old.child.wait(30) == 1
    assert "has taken over" in old.log
    wait_for(new.ready)


def test_chaos_finds_no_difference(need):
    need("nats-server"), need("mosquitto")
    script = Path(__file__).parents[2] / "scripts/chaos_cluster.py"
    result = subprocess.run([sys.executable, script, "--quick"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
