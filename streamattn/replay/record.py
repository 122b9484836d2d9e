"""Listens to live topics, and writes their messages to a recording."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiomqtt

from streamattn.client import Client
from streamattn.mistakes import UserError
from streamattn.replay.recording import recorded_line
from streamattn.settings import Settings
from streamattn.wire.topics import check_filter, covers, merge_filters


@asynccontextmanager
async def listen(
    settings: Settings, filters: Sequence[str], seconds: float | None
) -> AsyncIterator[AsyncIterator[aiomqtt.Message]]:
    """Each message of these filters, once, however they overlap. The block ends after `seconds`."""
    async with Client(settings) as client, client.subscription(*merge_filters(filters)) as heard:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                yield (m async for m in heard if covers(filters, m.topic.value))


class Recorder:
    """Takes the filters' messages and the service's commands, without which a replay would differ."""

    def __init__(self, filters: Sequence[str], out: Path, settings: Settings) -> None:
        if out.is_file() and out.stat().st_size:
            raise UserError(f"{out} exists, and a recording can't be made again. Choose another name.")
        if not out.parent.is_dir():
            raise UserError(f"There is no folder {out.parent} for {out.name}. Make it first.")
        commands = [f"{settings.prefix}{channel}/#" for channel in ("feedback", "control")]
        self._filters = [*map(check_filter, filters), *commands]
        self._out, self._settings = out, settings
        self.messages = 0

    async def record(self, seconds: float | None, started: Callable[[], None]) -> None:
        async with listen(self._settings, self._filters, seconds) as messages:
            # Unbuffered, so that whatever ends the process leaves whole lines.
            with self._out.open("wb", buffering=0) as file:
                started()
                async for message in messages:
                    file.write(
                        recorded_line(time.time(), message.topic.value, message.payload, message.retain)
                    )
                    self.messages += 1
