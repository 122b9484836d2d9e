"""Writes live messages to a recording."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from streamattn.client import Client
from streamattn.mistakes import UserError
from streamattn.replay.recording import recorded_line
from streamattn.settings import Settings
from streamattn.wire.topics import check_filter, matches, merge_filters


class Recorder:
    """Takes the filters' messages and the service's commands, without which a replay would differ."""

    def __init__(self, filters: Sequence[str], out: Path, settings: Settings) -> None:
        if out.is_file() and out.stat().st_size:
            raise UserError(f"{out} exists, and a recording can't be made again. Choose another name.")
        commands = [f"{settings.prefix}{channel}/#" for channel in ("feedback", "control")]
        self._filters = [*map(check_filter, filters), *commands]
        self._out, self._settings = out, settings
        self.messages = 0

    async def record(self, seconds: float | None, started: Callable[[], None]) -> None:
        async with (
            Client(self._settings) as client,
            client.subscription(*merge_filters(self._filters)) as heard,
        ):
            # Unbuffered, so that whatever ends the process leaves whole lines.
            with self._out.open("wb", buffering=0) as file, suppress(TimeoutError):
                started()
                async with asyncio.timeout(seconds):
                    async for message in heard:
                        topic = message.topic.value
                        if any(matches(wanted, topic) for wanted in self._filters):
                            file.write(recorded_line(time.time(), topic, message.payload, message.retain))
                            self.messages += 1
