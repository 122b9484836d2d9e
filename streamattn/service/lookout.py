"""Images are identified on their own thread. A stream has one place in the queue, and its newest takes it."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from streamattn.events import Command, Event, Image, Rejected
from streamattn.pipeline.sight import NO_TEMPLATES, open_camera, sought
from streamattn.service.monitor import Monitor
from streamattn.settings import Settings
from streamattn.streams import Hub

_WAITING_BYTES = 64 << 20
_REFRESH_SECONDS = 1


class Lookout:
    def __init__(self, settings: Settings, monitor: Monitor) -> None:
        self._camera, self._monitor = open_camera(settings), monitor
        self._waiting: dict[str, Image] = {}
        self._waiting_bytes = 0
        self._arrived = asyncio.Event()

    def offer(self, image: Image) -> None:
        if self._camera is None:
            return self._monitor.observe(Rejected(image.stream, "no_templates", NO_TEMPLATES))
        older = self._waiting.get(image.stream)
        growth = len(image.data) - (len(older.data) if older else 0)
        if older or self._waiting_bytes + growth > _WAITING_BYTES:
            self._monitor.images_dropped.inc()
        if self._waiting_bytes + growth <= _WAITING_BYTES:
            self._waiting[image.stream] = image
            self._waiting_bytes += growth
        return self._arrived.set()

    def label(self, command: Command) -> None:
        """The folder may change, so the command itself must say whether its name is a template."""
        command.template = self._camera is not None and command.name in self._camera.names

    async def run(self, hub: Hub, commit: Callable[[list[Event]], Awaitable[None]]) -> None:
        if (camera := self._camera) is None:
            return
        loop, thread, refreshed = asyncio.get_running_loop(), ThreadPoolExecutor(1, "images"), 0.0
        while True:
            if loop.time() - refreshed >= _REFRESH_SECONDS:
                if await loop.run_in_executor(thread, camera.refresh) or not refreshed:
                    self._monitor.log.info("templates", names=sorted(camera.names))
                    for problem in camera.problems:
                        self._monitor.warn("templates", "A template is unusable.", detail=problem)
                refreshed = loop.time()
            if not self._waiting:
                self._arrived.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_REFRESH_SECONDS):
                        await self._arrived.wait()
                continue
            image = self._waiting.pop(next(iter(self._waiting)))
            self._waiting_bytes -= len(image.data)
            seen = await loop.run_in_executor(thread, camera.identify, image, sought(camera, hub, image))
            if isinstance(seen, Rejected):
                self._monitor.observe(seen)
            else:
                await commit([seen])
