"""Keys and values in JetStream that only their latest claimant can write.

Each write names the sequence number that it expects to follow, and the server checks it. A claim moves that
number on, so the earlier owner's next write fails, however long it was paused or cut off.
"""

import asyncio
import secrets
from contextlib import aclosing
from functools import partial

from nats.js.api import Header
from nats.js.errors import APIError

from streamattn.cluster.jetstream import JetStream
from streamattn.mistakes import UserError

_CHECK_SECONDS = 2
_WRONG_SEQUENCE = 10071
_OWNER = "index.owner"


class Ledger:
    def __init__(self, jetstream: JetStream, stream: str) -> None:
        self._jetstream, self._stream, self._name = jetstream, stream, jetstream.name(stream)
        self._token = secrets.token_bytes(16)
        self._sequence = 0
        self._turn = asyncio.Lock()

    async def claim(self) -> dict[str, bytes]:
        """Take over, and return the values under `index.`, in the order of their writing."""
        jetstream, index = self._jetstream, dict[str, bytes]()
        await jetstream.ensure(self._stream, max_msgs_per_subject=1)
        claim = await jetstream.retry(lambda: jetstream.api.publish(f"{self._name}.{_OWNER}", self._token))
        self._sequence = claim.seq
        # Reading up to the claim itself shows that no replica hid a later value from us.
        async with aclosing(jetstream.follow(self._stream, "index.>", after=0)) as messages:
            async for message in messages:
                if message.metadata.sequence.stream >= claim.seq:
                    break
                key = message.subject.removeprefix(f"{self._name}.index.")
                index.pop(key, None)  # A replica that is catching up gives overwritten values first.
                index[key] = message.data
        index.pop("owner", None)
        await self.check()
        return index

    async def check(self) -> None:
        if (owner := await self.get(_OWNER)) is None:
            raise UserError(f"NATS no longer has {self._name}, so this process stops. Check NATS's storage.")
        if owner != self._token:
            raise UserError(f"Another process has taken over {self._stream}, so this one stops.")

    async def keep_checking(self) -> None:
        """An owner that is idle, or stuck in a write, would never find that it was replaced."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await self.check()

    async def get(self, key: str) -> bytes | None:
        return await self._jetstream.last(self._stream, key)

    async def put(self, key: str, value: bytes) -> None:
        api = self._jetstream.api

        async def write() -> None:
            while True:
                expected = {Header.EXPECTED_LAST_SEQUENCE.value: str(self._sequence)}
                try:
                    self._sequence = (await api.publish(f"{self._name}.{key}", value, headers=expected)).seq
                    return
                except APIError as error:
                    if error.err_code != _WRONG_SEQUENCE:
                        raise
                # Either we were replaced, or a write of ours landed though its answer was lost.
                sequence = (await api.stream_info(self._name)).state.last_seq
                await self.check()
                self._sequence = sequence

        async with self._turn:
            await self._jetstream.retry(write)

    async def delete(self, *keys: str) -> None:
        await self.check()  # JetStream can't make a purge conditional.
        for key in keys:
            await self._jetstream.retry(
                partial(self._jetstream.api.purge_stream, self._name, subject=f"{self._name}.{key}")
            )
