"""Makes a cancelled task end, whatever library it was waiting in."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def cancellable() -> Iterator[None]:
    """Goes around each wait in aiomqtt or nats-py.

    Both use `asyncio.wait_for`, which in Python 3.11 drops a cancellation that comes together with the
    answer, and nats-py catches some itself. The task would then outlive Ctrl-C, a timeout or a stop.
    """
    task = asyncio.current_task()
    assert task is not None
    earlier = task.cancelling()  # A task that is tidying up after one may still wait.
    try:
        yield
    finally:
        if task.cancelling() > earlier:
            raise asyncio.CancelledError
