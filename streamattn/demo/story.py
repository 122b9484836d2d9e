"""What the demo's sensors and operator do, act by act."""

import asyncio
import itertools
import time
from collections.abc import Callable

from streamattn.client import Client
from streamattn.demo import sensors

STEP_SECONDS = 0.1
_HISTORY_STEPS = 1_500
_STEPS_AN_IMAGE = 2


class Story:
    def __init__(self, client: Client, camera: bool, narrate: Callable[[str], None]) -> None:
        self._client, self._camera, self._narrate = client, camera, narrate
        self.frames: dict[int, list[int]] = {}  # those of `grid` that are not yet answered, by seq
        self._step = 0
        self._began = time.time()

    async def tell(self) -> None:
        client, lap = self._client, sensors.LAP
        await client.publish("fridge", [self._reading(step, False) for step in range(-_HISTORY_STEPS, 0)])
        await self._act("Learning: four bursts repeat, and their error cells go dark.", lap * 4)
        for telling in itertools.count():
            await self._act(
                "Surprise: a pattern that it has never seen lights up.", sensors.sweep(telling) + lap
            )
            self._narrate("Teaching: the first burst is named 'spark', in three presentations.")
            for _ in range(3):
                await client.command("grid", "teach", name="spark", next=len(sensors.BURSTS[0]))
                await self._play(lap)
            await client.command("grid", "attend", name="spark")
            await self._act("Attention: 'spark' comes through although it is predicted.", lap * 3)
            await client.command("grid", "release", name="spark")
            await self._act("Release: 'spark' is suppressed again.", lap * 2)
            label = ", and a part loses its label" if self._camera else ""
            await self._act(f"Faults: the fridge stalls inside its normal range{label}.", lap, faulty=True)
            await self._act("Recovery: all is as usual, and the incidents resolve.", lap * 5)
            await client.command("grid", "forget", name="spark")

    async def _act(self, narration: str, frames: list[list[int]], faulty: bool = False) -> None:
        self._narrate(narration)
        await self._play(frames, faulty)

    async def _play(self, frames: list[list[int]], faulty: bool = False) -> None:
        for active in frames:
            step, self._step = self._step, self._step + 1
            self.frames[step] = active
            await self._client.publish("grid", {"active": active, "seq": step})
            await self._client.publish("fridge", self._reading(step, faulty))
            if self._camera and step % _STEPS_AN_IMAGE == 0:
                await self._client.publish("conveyor", sensors.conveyor(step // _STEPS_AN_IMAGE, not faulty))
            await asyncio.sleep(max(STEP_SECONDS / 2, self._began + self._step * STEP_SECONDS - time.time()))

    def _reading(self, step: int, stalled: bool) -> dict[str, float]:
        return {"value": sensors.fridge(step, stalled), "ts": self._began + step * STEP_SECONDS}
