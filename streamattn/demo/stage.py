"""Sets up the demo's broker and service on loopback, and takes them down again."""

import asyncio
import logging
import shutil
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from amqtt.broker import Broker
from pydantic import SecretStr
from rich.console import Console

from streamattn.client import Client
from streamattn.demo import sensors
from streamattn.demo.screen import Screen
from streamattn.demo.story import Story
from streamattn.pipeline.compiling import on_first_compile
from streamattn.pipeline.sight import open_camera
from streamattn.pipeline.warm_up import warm_up
from streamattn.service.lifecycle import killable, unless_stopped
from streamattn.service.monitor import Monitor
from streamattn.service.serve import serve
from streamattn.settings import Settings
from streamattn.view import redrawn


async def perform(seconds: float | None, stop: asyncio.Event) -> None:
    with TemporaryDirectory() as name, Path(name, "log").open("w") as log:
        folder, port = Path(name), _free_port()
        # Built without the environment, which may name a real broker's login or real state.
        settings = Settings.model_construct(
            broker=SecretStr(f"mqtt://127.0.0.1:{port}"),
            protocol="3.1.1",
            http=f"127.0.0.1:{_free_port()}",
            state=folder / "state",
            templates=folder / "templates" if find_spec("PIL") else None,
        )
        if settings.templates:
            sensors.write_templates(settings.templates)
        print(f"Broker mqtt://127.0.0.1:{port}   Metrics http://{settings.http}/metrics")
        print(f"Add your own: mosquitto_pub -p {port} -t streamattn/readings/mine -m 21.5", flush=True)
        with (
            killable(lambda: shutil.rmtree(folder, ignore_errors=True)),
            on_first_compile(lambda: print("Compiling kernels, which happens once...", flush=True)),
        ):
            open_camera(settings)
            warm_up()
        ended = asyncio.Event()
        async with embedded_broker(port), asyncio.TaskGroup() as tasks:
            tasks.create_task(serve(settings, Monitor(settings, log), ended))
            await unless_stopped(stop, lambda: _show(settings, seconds))
            ended.set()


async def _show(settings: Settings, seconds: float | None) -> None:
    console = Console()
    screen = Screen(console)
    async with Client(settings) as client:
        async with client.subscription(f"{settings.prefix}status") as statuses:
            await anext(statuses)
        story = Story(client, settings.templates is not None, screen.narrate)
        with suppress(TimeoutError):
            async with (
                client.listen() as outputs,
                redrawn(console, screen.render),
                asyncio.timeout(seconds),
                asyncio.TaskGroup() as tasks,
            ):
                tasks.create_task(story.tell())
                async for heard in outputs:
                    screen.update(heard, story.frames)


@asynccontextmanager
async def embedded_broker(port: int) -> AsyncIterator[None]:
    for library in ("amqtt", "transitions"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # It warns of each write to a client that has gone.
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": {"default": {"type": "external"}}, "plugins": plugins})
    clients: set[asyncio.StreamWriter] = set()

    async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients.add(writer)
        try:
            await broker.stream_connected(reader, writer, "default")
        finally:
            clients.remove(writer)
            writer.close()

    await broker.start()
    listener = await asyncio.start_server(admit, "127.0.0.1", port)
    try:
        yield
    finally:
        # We hang up first: amqtt's own shutdown waits for ever on a client that is busy or reconnects.
        listener.close()
        while clients:
            for client in clients:
                client.transport.abort()
            await asyncio.sleep(0.01)
        await broker.shutdown()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
