"""Findings and silences become alerts here: their ids, their pairing, and mutes."""

import hashlib

from msgspec.structs import replace

from streamattn.detect.verdicts import Finding
from streamattn.events import Alert, Cause
from streamattn.mistakes import duration
from streamattn.streams.record import Incident, Record


def report(stream: str, record: Record, finding: Finding, ts: float, now: float) -> list[Alert]:
    """Publish a finding unless muted. The end of a published incident always goes out."""
    if finding.state == "resolved":
        return resolve(record, finding.cause, finding.summary, ts)
    # Several patterns can occur in one step, and only their summaries differ.
    key = (
        stream,
        finding.cause,
        record.earlier_steps + finding.step,
        finding.state == "notice" and finding.summary,
    )
    alert = Alert(
        id=hashlib.blake2b(repr(key).encode(), digest_size=8).hexdigest(),
        stream=stream,
        state=finding.state,
        cause=finding.cause,
        ts=ts,
        value=record.value,
        expected=record.expected,
        summary=finding.summary,
    )
    if finding.state == "notice":
        return [alert] if now >= record.muted_until else []
    record.incidents[finding.cause] = Incident(alert, published=False)
    return announce(record, now)


def announce(record: Record, now: float) -> list[Alert]:
    """Publish the open incidents that no mute holds back any longer."""
    if now < record.muted_until:
        return []
    withheld = [incident for incident in record.incidents.values() if not incident.published]
    for incident in withheld:
        incident.published, record.opened[incident.alert.cause] = True, now
    return [incident.alert for incident in withheld]


def resolve(record: Record, cause: Cause, summary: str, ts: float) -> list[Alert]:
    incident = record.incidents.pop(cause, None)
    if incident is None or not incident.published:
        return []
    latest = {"value": record.value, "expected": record.expected}
    return [replace(incident.alert, state="resolved", ts=ts, summary=summary, **latest)]


def check_silence(stream: str, record: Record, now: float, listening_since: float) -> list[Alert]:
    silent_at = record.silent_at(listening_since)
    if now < silent_at:
        return []
    summary = (
        f"no message for {duration(record.rhythm.patience)} where the longest usual gap is "
        f"{duration(record.rhythm.longest)}, so check the device's power and link"
    )
    return report(stream, record, Finding("open", "silent", record.steps, summary), silent_at, now)
