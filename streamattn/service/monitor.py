"""What the service tells its operator: counters, and log lines at a bounded rate."""

import asyncio
import logging
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TextIO, TypeVar, get_args

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from streamattn.events import Alert, Cause, Errors, Gap, Output, Reason, Rejected, Skipped
from streamattn.settings import Settings

_LINES_A_MINUTE = 10  # about any one subject
_DETAIL_LENGTH = 300
_BUCKETS = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 10)

Result = TypeVar("Result")


@dataclass
class _Allowance:
    renews: float = 0
    left: int = 0
    count: int = 0


class Monitor:
    def __init__(self, settings: Settings, output: TextIO | None = None) -> None:
        self.log = _logger(settings.log_level, output or sys.stderr)
        self.registry = CollectorRegistry()
        self.failing_writes = 0
        self._allowances: dict[str, _Allowance] = {}
        ProcessCollector(registry=self.registry)

        shared: dict[str, Any] = {"namespace": "streamattn", "registry": self.registry}
        self.messages = Counter("messages", "MQTT messages received.", **shared)
        self.redeliveries = Counter("redeliveries", "Messages skipped as already journalled.", **shared)
        self.images_dropped = Counter("images_dropped", "Images that gave way to newer ones.", **shared)
        self.step_seconds = Histogram(
            "step_duration_seconds", "Time to handle one event.", buckets=_BUCKETS, **shared
        )
        self._frames = Counter("frames", "Frames, readings and images stepped.", **shared)
        self._rejected = Counter(
            "messages_rejected", "Messages, or items of them, refused.", ["reason"], **shared
        )
        self._skipped = Counter(
            "skipped", "Messages or fields that are rightly not learned.", ["reason"], **shared
        )
        self._alerts = Counter("alerts", "Incidents opened and attention notices.", ["cause"], **shared)
        self._gaps = Counter("sequence_gaps", "Frames or readings missing, by the senders' seq.", **shared)
        self._refused = Counter("publishes_refused", "Outputs that the broker refused.", **shared)
        self._damaged = Counter("snapshots_damaged", "Snapshots set aside.", **shared)
        # A series must exist at 0, or Prometheus misses its first rise.
        for reason in get_args(Reason):
            self._rejected.labels(reason)
        for cause in get_args(Cause):
            self._alerts.labels(cause)
        self.gauge("state_writable", "0 while state can't be written.", lambda: not self.failing_writes)

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(name, meaning, namespace="streamattn", registry=self.registry).set_function(read)

    def observe(self, outcome: Output | Skipped) -> None:
        match outcome:
            case Errors():
                self._frames.inc(len(outcome.records))
            case Skipped(topic, _, reason, detail):
                self._skipped.labels(reason).inc()
                if reason == "missing_field":
                    self.warn(reason, "A rule's field is missing.", topic=topic, detail=detail)
            case Rejected(subject, reason, detail):
                self._rejected.labels(reason).inc()
                self.warn(reason, "rejected", reason=reason, subject=subject, detail=detail)
            case Alert() if outcome.state != "resolved":
                self._alerts.labels(outcome.cause).inc()
                self.warn(
                    outcome.cause,
                    "alert",
                    cause=outcome.cause,
                    stream=outcome.stream,
                    summary=outcome.summary,
                )
            case Gap(stream, missing):
                self._gaps.inc(missing)
                self.warn("gap", "Messages were lost on their way here.", stream=stream, missing=missing)

    def obstacles(self) -> list[str]:
        return ["state can't be written"] if self.failing_writes else []

    def compiling(self) -> None:
        self.log.info("compiling kernels, which takes up to half a minute and happens once")

    def publish_refused(self, topic: str, refusal: str) -> None:
        self._refused.inc()
        self.warn(
            "publish", "The broker refused a publish. Check its ACL and limits.", topic=topic, detail=refusal
        )

    def damaged(self, subject: str, cause: str) -> None:
        self._damaged.inc()
        self.log.error("A snapshot is damaged, and was set aside.", snapshot=subject, detail=cause)

    def warn(self, about: str, event: str, /, **fields: Any) -> None:
        """Users' text goes in `fields`, which are quoted. `count` includes the lines that were left out."""
        allowance, now = self._allowances.setdefault(about, _Allowance()), time.monotonic()
        allowance.count += 1
        if now >= allowance.renews:
            allowance.renews, allowance.left = now + 60, _LINES_A_MINUTE
        if allowance.left:
            allowance.left -= 1
            cut = {
                key: value[:_DETAIL_LENGTH] if isinstance(value, str) else value
                for key, value in fields.items()
            }
            self.log.warning(event, **cut, count=allowance.count)

    async def persist(self, write: Callable[[], Awaitable[Result]]) -> Result:
        """Keep trying a write until it works. Meanwhile we are not ready, and say why."""
        failed = False
        try:
            while True:
                try:
                    result = await write()
                except OSError as error:
                    self.failing_writes += not failed
                    failed = True
                    self.warn("disk", "State can't be written, so input waits.", detail=str(error))
                    await asyncio.sleep(1)
                else:
                    if failed:
                        self.log.info("State can be written again.")
                    return result
        finally:
            self.failing_writes -= failed


class _Tolerant(structlog.WriteLogger):
    def _write_line(self, message: str) -> None:
        # The log may be on the very disk that is full.
        try:
            self.msg(message)
        except OSError:
            return

    info = warning = error = _write_line


def _logger(level: str, output: TextIO) -> structlog.typing.FilteringBoundLogger:
    render = (
        structlog.dev.ConsoleRenderer(repr_native_str=True)
        if output.isatty()
        else structlog.processors.JSONRenderer()
    )
    logger: structlog.typing.FilteringBoundLogger = structlog.wrap_logger(
        _Tolerant(output),
        [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), render],
        structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
    )
    return logger
