"""The service's peer: the loop that one would write with aiomqtt and river. It keeps nothing on disk."""

import asyncio
import json
import socket
import sys
from collections import defaultdict

import aiomqtt
from river import anomaly, preprocessing


async def main(port: int) -> None:
    models = defaultdict(lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0))
    no_delay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client("127.0.0.1", port, socket_options=no_delay) as client:
        await client.subscribe("streamattn/readings/#", qos=1)
        print("subscribed", flush=True)
        async for message in client.messages:
            stream, reading = (
                message.topic.value.removeprefix("streamattn/readings/"),
                json.loads(message.payload),
            )
            features = {"value": reading["value"]}
            score = models[stream].score_one(features)
            models[stream].learn_one(features)
            await client.publish(f"streamattn/errors/{stream}", json.dumps(reading | {"score": score}), qos=1)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
