"""A stand-in for paho's socket that takes PUBLISH and PUBACK aside, and leaves every other packet to paho.

paho makes several system calls and a dozen objects for each message, which costs more than learning it. Here
all that has arrived is one read, and all that a turn of the loop sends is one write.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable
from typing import Any

from streamattn.service import packets

_CHUNK_BYTES = 1 << 16
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Shunt:
    def __init__(
        self,
        connection: Any,  # plain, TLS or paho's websocket
        on_packet: Callable[[int, bytes], None],
        wake_paho: Callable[[], object],
        on_failure: Callable[[str], None],
    ) -> None:
        self._connection, self._descriptor = connection, int(connection.fileno())
        # Nagle's algorithm adds 40 ms to a burst, and aiomqtt can't turn it off under a websocket.
        with socket.fromfd(self._descriptor, socket.AF_INET, socket.SOCK_STREAM) as same:
            same.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._on_packet, self._wake_paho, self._on_failure = on_packet, wake_paho, on_failure
        self._loop = asyncio.get_running_loop()
        self._splitter = packets.Splitter()
        self._for_paho, self._outgoing = bytearray(), bytearray()
        self._reading = self._writing = self._pinged = self._closed = False

    def resume(self) -> None:
        if not (self._reading or self._closed):
            self._reading = True
            self._loop.add_reader(self._descriptor, self._read)
            self._loop.call_soon(self._read)  # TLS may hold bytes that the socket no longer shows.

    def pause(self) -> None:
        if self._reading:
            self._reading = False
            self._loop.remove_reader(self._descriptor)

    def write(self, data: bytes) -> None:
        if not self._outgoing:
            self._loop.call_soon(self._flush)
        self._outgoing += data

    # The socket's part, which paho calls.

    def fileno(self) -> int:
        return self._descriptor

    def recv(self, count: int) -> bytes:
        if not self._for_paho:
            raise BlockingIOError
        data = bytes(self._for_paho[:count])
        del self._for_paho[:count]
        return data

    def send(self, data: bytes) -> int:
        self._pinged |= data[0] >> 4 == packets.PINGREQ
        self.write(data)
        return len(data)

    def close(self) -> None:
        self._flush()
        self.pause()
        self._watch_writes(False)
        self._closed = True
        self._connection.close()

    def _read(self) -> None:
        try:
            while self._reading:
                data = self._connection.recv(_CHUNK_BYTES)
                if not data:
                    raise ConnectionError("the connection dropped")
                if self._pinged:  # Any bytes prove the link, and the real answer may be far behind a backlog.
                    self._pinged = False
                    self._pass_on(packets.PINGRESP)
                for first, body in self._splitter.feed(data):
                    if first >> 4 in (packets.PUBLISH, packets.PUBACK):
                        self._on_packet(first, body)
                    else:
                        self._pass_on(packets.frame(first, body))
        except _WOULD_BLOCK:
            pass
        except (OSError, ValueError, IndexError) as error:
            self.pause()
            self._on_failure(str(error))

    def _pass_on(self, packet: bytes) -> None:
        self._for_paho += packet
        self._wake_paho()

    def _flush(self) -> None:
        try:
            while self._outgoing and not self._closed:
                del self._outgoing[: self._connection.send(self._outgoing[:_CHUNK_BYTES])]
        except _WOULD_BLOCK:
            pass
        except OSError as error:
            self._outgoing.clear()
            self._on_failure(str(error))
        self._watch_writes(bool(self._outgoing) and not self._closed)

    def _watch_writes(self, wanted: bool) -> None:
        if wanted and not self._writing:
            self._loop.add_writer(self._descriptor, self._flush)
        elif self._writing and not wanted:
            self._loop.remove_writer(self._descriptor)
        self._writing = wanted
