"""Real brokers and services on loopback, for the tests, the chaos runs and the benchmarks."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from prometheus_client.parser import text_string_to_metric_families

ROOMY = "max_queued_messages 1000000\nset_tcp_nodelay true\n"


def program(name: str) -> str | None:
    # Debian puts servers in sbin, which is not on a user's PATH.
    return shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/local/sbin"]))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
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
