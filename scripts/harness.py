"""Real brokers and services on loopback, for the tests, the chaos runs and the benchmarks."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

import paho.mqtt.client as mqtt
import psutil
from prometheus_client.parser import text_string_to_metric_families

ROOMY = "max_queued_messages 1000000\nset_tcp_nodelay true\n"


def program(name: str) -> str | None:
    # Debian puts servers in sbin, which is not on a user's PATH.
    return shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/local/sbin"]))


def free_port() -> int:
    """A connection that we close first keeps the system from giving the port to a parallel test."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


def wait_for(condition: Callable[[], Any], seconds: float = 30, what: str = "") -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up after {seconds} s. {what}")
        time.sleep(0.02)
    return result


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A child that logs to a file, can be restarted, and is killed on leaving the block."""

    def __init__(self, command: list[str], log_file: Path, env: dict[str, str] | None = None) -> None:
        self.command, self.log_file, self.env = command, log_file, env or {}
        self.child: subprocess.Popen[bytes] | None = None
        log_file.parent.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *exception: object) -> None:
        self.kill()

    def start(self, wait: bool = True) -> Self:
        with self.log_file.open("ab") as log:
            self.child = child = subprocess.Popen(
                self.command, stdout=log, stderr=log, env=os.environ | self.env
            )
        if wait:
            wait_for(lambda: child.poll() is not None or self.ready(), 200, f"See {self.log_file}.")
            if child.poll() is not None:
                raise RuntimeError(f"{self.command} ended at once:\n{self.log}")
        return self

    def ready(self) -> bool:
        return True

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int | None:
        if self.child is None:
            return None
        self.child.send_signal(how)
        return self.child.wait(60)

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def cpu_seconds(self) -> float:
        return sum(psutil.Process(self.child.pid).cpu_times()[:2])

    def memory_mb(self) -> float:
        return psutil.Process(self.child.pid).memory_info().rss / 1e6

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")


class Mosquitto(Process):
    def __init__(self, folder: Path, config: str = ROOMY, anonymous: bool = True) -> None:
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        file = folder / f"mosquitto-{self.port}.conf"
        super().__init__([program("mosquitto") or "mosquitto", "-c", str(file)], file.with_suffix(".log"))
        file.write_text(
            f"user {getpass.getuser()}\nallow_anonymous {str(anonymous).lower()}\n"
            f"persistence_location {folder}/\nlistener {self.port} 127.0.0.1\n{config}"
        )

    def ready(self) -> bool:
        return listening(self.port)


class Service(Process):
    """`streamattn serve`, or another of its long-running commands. Keywords are settings."""

    def __init__(
        self, folder: Path, broker: str, *arguments: str, verb: str = "serve", **settings: Any
    ) -> None:
        self.http, self.state = f"127.0.0.1:{free_port()}", folder / "state"
        settings = {"broker": broker, "http": self.http, "state": self.state} | settings
        env = {
            f"STREAMATTN_{key.upper()}": json.dumps(value) if isinstance(value, dict | list) else str(value)
            for key, value in settings.items()
        }
        super().__init__([sys.executable, "-m", "streamattn", verb, *arguments], folder / f"{verb}.log", env)

    def get(self, path: str) -> tuple[int, str]:
        try:
            with urllib.request.urlopen(f"http://{self.http}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def ready(self) -> bool:
        return self.get("/readyz")[0] == 200

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the matching series."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"streamattn_{name}" and labels.items() <= sample.labels.items()
        )


class Nats(Process):
    """One JetStream server, alone or as one of the cluster whose route ports are given."""

    def __init__(self, folder: Path, route: int | None = None, routes: Sequence[int] = ()) -> None:
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        name = f"nats-{self.port}"
        command = [program("nats-server") or "nats-server", "--jetstream", "--store_dir", str(folder / name)]
        command += ["--addr", "127.0.0.1", "--port", str(self.port), "--name", name]
        if route:
            peers = ",".join(f"nats://127.0.0.1:{port}" for port in routes)
            command += ["--cluster_name", "test", "--cluster", f"nats://127.0.0.1:{route}", "--routes", peers]
        super().__init__(command, folder / f"{name}.log")

    def ready(self) -> bool:
        return listening(self.port)


class Tap:
    """A plain MQTT client on its own thread. Its session outlasts a broker's restart."""

    def __init__(
        self, port: int, *filters: str, login: tuple[str, str] | None = None, in_flight: int = 20
    ) -> None:
        self.heard: list[tuple[str, bytes]] = []
        self.client = client = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2, uuid.uuid4().hex, clean_session=False
        )
        self._sent = self._confirmed = 0
        subscribed = threading.Event()
        client.on_message = lambda _client, _data, message: self.heard.append(
            (message.topic, message.payload)
        )
        client.on_connect = lambda *_: client.subscribe([(name, 1) for name in filters or ["tap"]])
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_publish = lambda *_: setattr(self, "_confirmed", self._confirmed + 1)
        client.max_inflight_messages = in_flight
        client.reconnect_delay_set(0.1, 0.5)
        if login:
            client.username_pw_set(*login)
        client.on_socket_open = lambda _client, _data, link: link.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        client.connect("127.0.0.1", port)
        client.loop_start()
        wait_for(subscribed.is_set)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.client.disconnect()
        self.client.loop_stop()

    def send(self, topic: str, payload: Any, qos: int = 1, retain: bool = False) -> None:
        """Anything but text and bytes is sent as JSON."""
        if self._sent - self._confirmed > 10_000:  # paho has only 65,535 packet ids.
            self.flush()
        self._sent += 1
        self.client.publish(
            topic, payload if isinstance(payload, str | bytes) else json.dumps(payload), qos, retain
        )

    def flush(self) -> None:
        wait_for(lambda: self._confirmed >= self._sent, 120, "The broker has not confirmed every message.")

    def on(self, topic: str, count: int = 0, seconds: float = 60) -> list[Any]:
        """The JSON messages on a topic, once there are at least `count`."""

        def matching() -> list[bytes]:
            return [payload for name, payload in self.heard[:] if mqtt.topic_matches_sub(topic, name)]

        wait_for(
            lambda: len(self.heard) >= count and len(matching()) >= count, seconds, f"Too few on {topic}."
        )
        return [json.loads(payload) for payload in matching()]


class Relay:
    """A TCP relay to a broker on loopback, which can go silent or lose some of its clients' packets."""

    PUBLISH, PUBACK = 3, 4

    def __init__(self, port: int) -> None:
        self.frozen = False
        self.dropping: set[int] = set()  # MQTT packet types
        self._target = port
        self._server = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._server]
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.frozen = False
        _hang_up(*self._sockets)

    def cut(self) -> None:
        _hang_up(*self._sockets[1:])

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near, _ = self._server.accept()
                try:
                    far = socket.create_connection(("127.0.0.1", self._target))
                except OSError:
                    near.close()
                    continue
                self._sockets += [near, far]
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source: socket.socket, sink: socket.socket, from_client: bool) -> None:
        with suppress(OSError), source.makefile("rb") as reader:
            while data := _read_packet(reader) if from_client else reader.read1():
                while self.frozen:
                    time.sleep(0.02)
                if not (from_client and data[0] >> 4 in self.dropping):
                    sink.sendall(data)
        _hang_up(source, sink)


def _read_packet(reader: BinaryIO) -> bytes:
    header = reader.read(2)
    while len(header) > 1 and header[-1] & 128 and (more := reader.read(1)):
        header += more
    return header + reader.read(sum((byte & 127) << 7 * place for place, byte in enumerate(header[1:])))


def _hang_up(*sockets: socket.socket) -> None:
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
