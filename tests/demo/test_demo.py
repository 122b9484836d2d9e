"""The main job on the embedded broker, which needs no other program."""

import asyncio
import re
import subprocess
import sys
from contextlib import suppress

from harness import Service, free_port

from streamattn import Client
from streamattn.demo.stage import embedded_broker
from streamattn.mistakes import UserError


def test_the_demo_tells_its_story():
    command = [sys.executable, "-m", "streamattn", "demo", "--seconds", "31"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.match(r"Broker mqtt://127\.0\.0\.1:\d+", result.stdout)
    parts = re.split(r"^([A-Z][a-z]+): .*\n", result.stdout, flags=re.MULTILINE)
    acts = dict(zip(parts[1::2], parts[2::2], strict=True))
    assert re.search(r"surprise 1\.00.*surprise 0\.00, 0 error cells", acts["Learning"], re.DOTALL)
    assert "grid OPEN pattern" in acts["Surprise"]
    assert "surprise 0.00, 32 error cells, 32 attended" in acts["Attention"]
    assert "surprise 0.00, 0 error cells, 0 attended" in acts["Release"]


async def test_the_service_falls_back_to_mqtt_3_1_1(tmp_path):
    url = f"mqtt://127.0.0.1:{(port := free_port())}"
    async with embedded_broker(port):
        service = Service(tmp_path, url)
        try:
            await asyncio.to_thread(service.start)
            async with Client(url) as client, client.listen(stream="fridge") as heard:
                await client.publish("fridge", 4.5)
                assert (await anext(heard)).body["value"] == 4.5
        finally:
            await asyncio.to_thread(service.stop)
    assert '"mqtt": "3.1.1"' in service.log


async def test_the_embedded_broker_stops_under_clients_that_are_busy_or_mute():
    url = f"mqtt://127.0.0.1:{(port := free_port())}"
    sent = asyncio.Semaphore(0)

    async def flood():
        while True:
            with suppress(UserError):
                async with Client(url) as client:
                    for _ in range(1_000):
                        await asyncio.gather(*(client.publish("mine", 21.5) for _ in range(10)))
                        sent.release()

    async with embedded_broker(port):
        mute, writer = await asyncio.open_connection("127.0.0.1", port)
        floods = [asyncio.create_task(flood()) for _ in range(4)]
        for _ in range(20):
            await sent.acquire()
    async with asyncio.timeout(30):
        assert await mute.read() == b""
    writer.close()
    for task in floods:
        task.cancel()
    await asyncio.wait(floods)
