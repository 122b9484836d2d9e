"""A task that is cancelled ends, at whichever turn of the loop a library's answer comes."""

import asyncio
from contextlib import aclosing

import pytest

from streamattn import Client
from streamattn.cancelling import cancellable

TURNS = range(60)


async def lost_cancellations(work):
    """The turns of the loop at which a task that repeats `work` goes on although it was cancelled."""
    lost = []

    async def repeat(turn):
        while not asyncio.current_task().cancelling():
            await work()
        lost.append(turn)

    for turn in TURNS:
        await work()
        task = asyncio.create_task(repeat(turn))
        for _ in range(1 + turn):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() or task.exception() is None
    return lost


@pytest.mark.parametrize("instead", [None, TimeoutError()])
async def test_a_cancellation_outlives_a_call_that_drops_it(instead):
    async def careless():
        try:
            await asyncio.sleep(0)
        except asyncio.CancelledError:
            if instead:
                raise instead from None

    async def work():
        with cancellable():
            await careless()

    assert await lost_cancellations(work) == []


async def test_tidying_up_after_a_cancellation_is_not_cut_short():
    tidied = []

    async def work():
        try:
            await asyncio.Event().wait()
        finally:
            with cancellable():
                await asyncio.sleep(0)
            tidied.append(True)

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await work()
    assert tidied


async def test_each_call_of_a_client_can_be_cancelled(mosquitto):
    async with Client(mosquitto.url) as client:

        async def subscribe():
            async with client.listen():
                pass

        assert await lost_cancellations(lambda: client.publish("fridge", 4.5)) == []
        assert await lost_cancellations(subscribe) == []


async def test_each_call_to_nats_can_be_cancelled(jetstream):
    async def read():
        async with aclosing(jetstream.follow("events-0", "batch", after=0)) as messages:
            for _ in range(5):
                await anext(messages)

    assert await lost_cancellations(lambda: jetstream.last("layout", "lanes")) == []
    for number in range(5):
        await jetstream.distribute("sender", number, [("fridge", b"")])
    assert await lost_cancellations(read) == []
