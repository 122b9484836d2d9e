"""How a long-running process starts its tasks, and how it stops."""

import asyncio
import gc
import os
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from streamattn.interrupts import STOP_SIGNALS, on_stop_signal
from streamattn.service.web import Web

Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]


@asynccontextmanager
async def supervised(web: Web) -> AsyncIterator[Spawn]:
    """Tasks that end with the block. If one fails, so does the process, rather than run on deaf."""
    gc.freeze()  # numba leaves many objects that live for good, and each full collection would walk them.
    tasks: list[asyncio.Task[None]] = []

    async def beat() -> None:
        while True:
            web.heartbeat = time.monotonic()
            await asyncio.sleep(1)

    try:
        async with asyncio.TaskGroup() as group:

            def spawn(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
                tasks.append(group.create_task(work))
                return tasks[-1]

            spawn(beat())
            yield spawn
            for task in tasks:
                task.cancel()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def unless_stopped(stop: asyncio.Event, *steps: Callable[[], Awaitable[None]]) -> bool:
    """Take steps that may wait for ever. Returns whether they were finished."""

    async def take_steps() -> None:
        for step in steps:
            await step()

    working, stopping = asyncio.create_task(take_steps()), asyncio.create_task(stop.wait())
    await asyncio.wait([working, stopping], return_when=asyncio.FIRST_COMPLETED)
    stopping.cancel()
    if working.cancel():
        return False
    working.result()
    return True


@contextmanager
def killable(tidy: Callable[[], object] = lambda: None) -> Iterator[None]:
    """For a start that blocks the loop, and has nothing to save yet: a signal ends the process at once."""

    def end(*_: object) -> None:
        tidy()
        os._exit(0)  # An exception would be swallowed in the compiler's callbacks.

    with on_stop_signal(end):
        yield


def run_until_signalled(main: Callable[[asyncio.Event], Awaitable[None]]) -> None:
    async def run() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        await main(stop)

    # Windows' default loop can't watch a socket, which aiomqtt needs.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(run())
