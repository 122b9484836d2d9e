"""The read-only HTTP interface. It has threads of its own, so it answers even when the loop is stuck."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

import msgspec
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from streamattn.mistakes import UserError
from streamattn.streams import Record

_STUCK_SECONDS = 120


class Web(ThreadingHTTPServer):
    def __init__(self, address: str, registry: CollectorRegistry) -> None:
        host, _, port = address.rpartition(":")
        self.address_family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        try:
            super().__init__((host.strip("[]"), int(port)), _Handler)
        except OSError as error:
            raise UserError(f"Can't listen on {address} ({error.strerror}). Give another --http.") from None
        self.registry = registry
        self.records: dict[str, Record] = {}
        self.obstacles: Callable[[], list[str]] = lambda: ["starting"]
        self.heartbeat: float | None = None  # the loop's latest sign of life, once it runs

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.1], name="http", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, path: str) -> tuple[int, str, bytes]:
        match path:
            case "/metrics":
                return 200, CONTENT_TYPE_PLAIN_0_0_4, generate_latest(self.registry)
            case "/healthz":
                stuck = self.heartbeat is not None and time.monotonic() - self.heartbeat > _STUCK_SECONDS
                return _verdict(["the event loop is stuck"] if stuck else [])
            case "/readyz":
                return _verdict(self.obstacles())
            case "/streams":
                now, records = time.time(), self.records.copy()
                streams = [{"stream": name, **records[name].describe(now)} for name in sorted(records)]
                return 200, "application/json", msgspec.json.encode(streams)
        return 404, "text/plain", b"Try /metrics, /healthz, /readyz or /streams.\n"


def _verdict(obstacles: list[str]) -> tuple[int, str, bytes]:
    return 503 if obstacles else 200, "text/plain", "\n".join(obstacles or ["ok"]).encode() + b"\n"


class _Handler(BaseHTTPRequestHandler):
    server: Web
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):  # A probe that hangs up must not put a traceback in the log.
            super().handle()

    def do_GET(self) -> None:
        status, content_type, body = self.server.answer(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, *request: object) -> None:
        """A line for every scrape would drown the log."""
