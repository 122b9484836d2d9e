"""One MQTT connection, with the control that durability needs.

aiomqtt connects, logs in, subscribes and keeps alive. But it acknowledges a message on arrival, and hides DUP
and the session flag. So this module, and no other, reaches its paho client, and puts a Shunt under it.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import aiomqtt
from aiomqtt.exceptions import MqttConnectError
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamattn.broker import Broker
from streamattn.service import packets
from streamattn.service.monitor import Monitor
from streamattn.service.packets import Delivery
from streamattn.service.shunt import Shunt
from streamattn.settings import Settings

_SESSION_SECONDS = 30 * 86_400
_WINDOW = 500  # messages in flight, each way
_INBOX_MESSAGES = 2_000
_INBOX_BYTES = 32 << 20
_ANSWER_SECONDS = 5
_MAX_RETRY_SECONDS = 10
_UNSUPPORTED_VERSION = 132
_REFUSALS = {135: "not authorized", 144: "invalid topic", 149: "too large", 151: "over quota"}


class RefusedError(aiomqtt.MqttError):
    """The broker answered, and said no."""


class _UnansweredError(aiomqtt.MqttError):
    """The broker took the socket but not the CONNECT, as some do when they don't speak its version."""


class Link:
    def __init__(self, broker: Broker, client_id: str, v5: bool, will: aiomqtt.Will | None) -> None:
        """The link that has no will is the one that receives, and the broker keeps its session."""
        self.v5 = v5
        self.session_present = False
        self.window, self.largest_packet = _WINDOW, 1 << 28
        self.on_confirm: Callable[[int, str | None], None] = lambda packet_id, refusal: None
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[str] = self._loop.create_future()
        self._inbox: list[Delivery] = []
        self._inbox_bytes = 0
        self._packet_id = 0
        self._arrived = asyncio.Event()

        options: dict[str, Any] = {"clean_session": will is not None}
        if v5:
            options = {"clean_start": will is not None, "properties": Properties(PacketTypes.CONNECT)}
            options["properties"].SessionExpiryInterval = 0 if will else _SESSION_SECONDS
            options["properties"].ReceiveMaximum = _WINDOW
        version = aiomqtt.ProtocolVersion.V5 if v5 else aiomqtt.ProtocolVersion.V311
        self._mqtt = broker.client(
            identifier=client_id, protocol=version, will=will, timeout=_ANSWER_SECONDS, **options
        )
        self._paho = self._mqtt._client
        self._paho.on_connect, self._paho.on_disconnect = self._on_connect, self._on_disconnect

    async def open(self) -> None:
        connecting: asyncio.Future[Any] = asyncio.ensure_future(self._mqtt.__aenter__())
        try:
            await asyncio.wait([connecting, self.ended], return_when=asyncio.FIRST_COMPLETED)
            # A refusal closes the socket too, and is the better explanation.
            await asyncio.wait([connecting], timeout=0.05)
            if not connecting.done():
                raise _UnansweredError("it closed the connection without an answer")
            connecting.result()
        except MqttConnectError as error:
            raise _UnansweredError(str(error)) if error.rc == _UNSUPPORTED_VERSION else error from None
        except aiomqtt.MqttError as error:
            raise _UnansweredError(str(error)) if self._paho.socket() else error from None
        finally:
            connecting.cancel()

    def close(self) -> None:
        """Send what is queued, acknowledgements included, and say goodbye."""
        if self._paho.is_connected():
            self._paho.disconnect()
        self._paho._sock_close()
        self._end("closed")
        for waiter in (self._mqtt._connected, self._mqtt._disconnected):
            if waiter.done() and not waiter.cancelled():
                waiter.exception()  # Ours is the report; asyncio needn't add its own.

    async def subscribe(self, filters: list[str], stale: Iterable[str]) -> list[str]:
        """Returns the filters that were granted only QoS 0."""
        # The answer may be behind a long backlog, and the keepalive notices a dead link.
        for topic_filter in stale:
            await self._call(self._mqtt.unsubscribe(topic_filter, timeout=math.inf))
        granted = await self._call(self._mqtt.subscribe([(name, 1) for name in filters], timeout=math.inf))
        if refused := [name for name, code in zip(filters, granted, strict=False) if code.is_failure]:
            raise RefusedError(f"The broker refused the subscription to {', '.join(refused)}. Check its ACL.")
        return [name for name, code in zip(filters, granted, strict=False) if code == 0]

    async def round_trip(self, unused_topic: str) -> None:
        """Returns once the broker has answered, so after everything that it sent before."""
        await self._call(self._mqtt.unsubscribe(unused_topic))

    async def receive(self) -> list[Delivery]:
        """All that has arrived. An empty list means that the link has ended or was interrupted."""
        if not self._inbox and not self.ended.done():
            self._arrived.clear()
            await self._arrived.wait()
        batch, self._inbox, self._inbox_bytes = self._inbox, [], 0
        if not self.ended.done():
            self._shunt.resume()
        return batch

    @property
    def waiting(self) -> int:
        return len(self._inbox)

    def interrupt(self) -> None:
        self._arrived.set()

    def acknowledge(self, batch: list[Delivery]) -> None:
        self._shunt.write(
            b"".join([packets.write_puback(each.packet_id) for each in batch if each.packet_id])
        )

    def send(self, topic: str, payload: bytes, retain: bool = False) -> int:
        """Publish at QoS 1. `on_confirm` gets the packet id that this returns."""
        self._packet_id = self._packet_id % 65_535 + 1
        self._shunt.write(packets.write_publish(topic, payload, self._packet_id, retain, self.v5))
        return self._packet_id

    async def _call(self, request: Awaitable[Any]) -> Any:
        answer = asyncio.ensure_future(request)
        try:
            await asyncio.wait([answer, self.ended], return_when=asyncio.FIRST_COMPLETED)
            if not answer.done():
                raise aiomqtt.MqttError(self.ended.result())
            return answer.result()
        finally:
            answer.cancel()

    def _on_connect(self, paho: Any, userdata: Any, flags: Any, code: Any, properties: Any) -> None:
        self.session_present = flags.session_present
        self.window = min(_WINDOW, getattr(properties, "ReceiveMaximum", _WINDOW))
        self.largest_packet = getattr(properties, "MaximumPacketSize", self.largest_packet)
        # paho has read exactly up to the end of the CONNACK, so the next byte begins a packet.
        self._shunt = paho._sock = Shunt(paho.socket(), self._on_packet, paho.loop_read, self._end)
        paho.on_socket_register_write = paho.on_socket_unregister_write = None
        self._shunt.resume()
        self._mqtt._on_connect(paho, userdata, flags, code, properties)

    def _on_disconnect(self, paho: Any, userdata: Any, flags: Any, code: Any, properties: Any) -> None:
        self._end(str(code).replace("Unspecified error", "the connection dropped"))

    def _on_packet(self, first: int, body: bytes) -> None:
        if first >> 4 == packets.PUBACK:
            packet_id, code = packets.read_puback(body)
            self.on_confirm(packet_id, _REFUSALS.get(code, f"reason code {code}") if code >= 128 else None)
            return
        self._inbox.append(packets.read_publish(first, body, self.v5))
        self._inbox_bytes += len(body)
        self._arrived.set()
        if len(self._inbox) >= _INBOX_MESSAGES or self._inbox_bytes >= _INBOX_BYTES:
            self._shunt.pause()

    def _end(self, cause: str) -> None:
        if not self.ended.done():
            self.ended.set_result(cause)
        self._arrived.set()


async def stay_connected(
    settings: Settings,
    client_id: str,
    use: Callable[[Link], Awaitable[None]],
    monitor: Monitor,
    will: aiomqtt.Will | None = None,
) -> None:
    """Call `use` with one link after another, until it returns while its link is still up."""
    broker, delay, short_lives = Broker(settings), 0.1, 0
    fall_back, may_fall_back = False, settings.protocol == "auto"
    while True:
        link = Link(broker, client_id, settings.protocol != "3.1.1" and not fall_back, will)
        opened, dropped = None, False
        try:
            await link.open()
            opened = time.monotonic()
            may_fall_back &= not link.v5  # Once it has spoken 5, no answer means a bad link.
            monitor.log.info(
                "connected", broker=str(broker), client_id=client_id, mqtt="5" if link.v5 else "3.1.1"
            )
            await use(link)
            if not link.ended.done():
                return
            raise aiomqtt.MqttError(link.ended.result())
        except aiomqtt.MqttError as error:
            dropped = link.ended.done()
            fall_back = may_fall_back and link.v5 and isinstance(error, _UnansweredError)
            if not fall_back:
                monitor.warn(
                    "broker", str(error) if isinstance(error, RefusedError) else broker.explain(error)
                )
        finally:
            link.close()
        if opened is not None and dropped:
            brief = time.monotonic() - opened < 2 * _MAX_RETRY_SECONDS
            # It was reachable, so try again soon; but not so soon that two instances fight flat out.
            delay, short_lives = (min(delay, 1), short_lives + 1) if brief else (0.1, 0)
            if short_lives == 3:
                cause = "The connection keeps ending. Another instance may use the same client id."
                monitor.warn("flapping", cause, client_id=client_id)
        if not fall_back:
            await asyncio.sleep(delay)
            delay = min(2 * delay, _MAX_RETRY_SECONDS)
