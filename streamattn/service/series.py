"""Each stream's metrics, read from its record at scrape time, so that stepping pays nothing for them."""

import heapq
import time
from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamattn.service.monitor import Monitor
from streamattn.settings import Settings
from streamattn.streams import Hub, Record

_TROUBLED_SECONDS = 600  # so that a brief incident is still scraped

_GAUGES: dict[str, tuple[str, Callable[[Record, float], float | str | None]]] = {
    "surprise": ("The unpredicted share of the latest frame.", lambda record, _: record.surprise),
    "score": ("The latest score; an incident opens at 0.5.", lambda record, _: record.score),
    "value": ("The latest number read.", lambda record, _: record.value),
    "expected": ("The number that was expected.", lambda record, _: record.expected),
    "warmup_ratio": ("Warm-up progress; 1 is ready.", lambda record, _: record.warmup),
    "last_seen_timestamp_seconds": ("When data last arrived.", lambda record, _: record.rhythm.last),
    "attending": ("Names attended to.", lambda record, now: len(record.attended_names(now))),
    "attended_columns": (
        "Columns that attention let through in the latest frame.",
        lambda record, _: record.attended,
    ),
}


class StreamSeries(Collector):
    """Runs on the HTTP thread, so it copies each collection before walking it."""

    def __init__(self, settings: Settings, hub: Hub, monitor: Monitor) -> None:
        self._settings, self._hub, self._monitor = settings, hub, monitor
        self._warned = False

    def collect(self) -> Iterator[Metric]:
        now, limit, expiry = time.time(), self._settings.metric_streams, self._settings.series_expiry_seconds
        recent = [
            (name, record)
            for name, record in self._hub.records.copy().items()
            if record.rhythm.last is not None
            and now - record.rhythm.last < max(expiry, 10 * record.rhythm.longest)
        ]
        # Streams in trouble come first, and one-offs last.
        chosen = heapq.nlargest(limit, recent, key=lambda item: (_is_troubled(item[1], now), item[1].steps))
        if len(recent) > limit and not self._warned:
            self._warned = True
            self._monitor.log.warning(
                "Some streams have no metrics. Raise metric_streams.", metric_streams=limit
            )
        yield GaugeMetricFamily(
            "streamattn_streams_unexported", "Streams beyond metric_streams.", len(recent) - len(chosen)
        )

        for gauge, (meaning, read) in _GAUGES.items():
            family = GaugeMetricFamily(f"streamattn_{gauge}", meaning, labels=["stream"])
            for name, record in chosen:
                if isinstance(value := read(record, now), int | float):
                    family.add_metric([name], value)
            yield family
        labels = ["stream", "cause"]
        still_open = GaugeMetricFamily("streamattn_incident_open", "1 while it lasts.", labels=labels)
        opened = GaugeMetricFamily(
            "streamattn_incident_opened_timestamp_seconds", "When the latest incident opened.", labels=labels
        )
        for name, record in chosen:
            for cause, when in record.opened.copy().items():
                opened.add_metric([name, cause], when)
                incident = record.incidents.get(cause)
                if incident and incident.published:
                    still_open.add_metric([name, cause], 1)
        yield from (still_open, opened)


def _is_troubled(record: Record, now: float) -> bool:
    return bool(record.incidents) or now - max(record.opened.copy().values(), default=0) < _TROUBLED_SECONDS
