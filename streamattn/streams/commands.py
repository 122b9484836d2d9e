"""What each command does to a stream. One that can't be obeyed changes nothing, and its reply says why."""

import math
from typing import Any

from streamattn import limits
from streamattn.events import Command, Output, Reply
from streamattn.mistakes import near_miss
from streamattn.streams import incidents
from streamattn.streams.record import Lesson, Record
from streamattn.streams.stream import Stream


def may_precede_data(command: Command) -> bool:
    """Whether it makes sense for a stream that has yet to send anything."""
    return (
        command.op in ("set", "mute", "freeze")
        or (command.op == "teach" and command.next is not None)
        or (command.op == "attend" and command.template)
    )


def obey(stream: Stream, command: Command) -> list[Output]:
    outputs: list[Output] = []
    try:
        body = _apply(stream, command, outputs)
    except ValueError as error:
        return [Reply(stream.name, command.id, str(error))]
    if stream.record.kind is None and may_precede_data(command):
        body["warning"] = "This stream has sent no data yet. Check its name."
    return [*outputs, Reply(stream.name, command.id, None, {"op": command.op, **body})]


def reset(stream: Stream, summary: str, now: float) -> list[Output]:
    """Drop the model and the bindings, and keep what the operator chose."""
    old = stream.record
    ends = [alert for cause in list(old.incidents) for alert in incidents.resolve(old, cause, summary, now)]
    stream.watcher, stream.fingerprints = None, bytearray()
    stream.record = Record(
        position=old.position,
        earlier_steps=old.earlier_steps + old.steps + 1,
        settings=old.settings,
        muted_until=old.muted_until,
        opened=old.opened,
    )
    return [*ends]


def _apply(stream: Stream, command: Command, outputs: list[Output]) -> dict[str, Any]:
    record, watcher, now = stream.record, stream.watcher, command.received
    name = command.name if command.name is not None else f"code {command.code}"
    until = math.inf if command.seconds is None else now + command.seconds
    match command.op:
        case "teach":
            return _teach(stream, command, name)
        case "attend":
            if watcher and name in record.taught:
                watcher.attend(name)
            elif not (command.template and record.kind in (None, "images")):
                raise _untaught(record, name)
            record.attending[name] = until
        case "release" | "forget":
            waiting = record.lesson is not None and record.lesson.name == name
            if not (name in record.taught or name in record.attending or waiting or command.template):
                raise _untaught(record, name)
            stream.release(name)
            if command.op == "forget":
                record.lesson = None if waiting else record.lesson
                if watcher and record.taught.pop(name, 0):
                    watcher.forget(name)
        case "status":
            status = record.describe(now)
            if watcher:
                status |= {"size": watcher.size, **watcher.status()}
            return status
        case "mute":
            record.muted_until = until
        case "unmute":
            record.muted_until = -math.inf
            outputs += incidents.announce(record, now)
        case "freeze" | "learn":
            record.learning = command.op == "learn"
            if watcher:
                watcher.learning = record.learning
        case "set":
            settings = {
                key: value for key, value in (record.settings | command.settings).items() if value is not None
            }
            if settings.get("low", -math.inf) >= settings.get("high", math.inf):
                raise ValueError(f"low ({settings['low']}) must be below high ({settings['high']}).")
            if watcher:
                watcher.configure(**command.settings)
            record.settings = settings
            return {"settings": dict(settings)}
        case "reset":
            outputs += reset(stream, "the stream was reset", now)
    return {}


def _teach(stream: Stream, command: Command, name: str) -> dict[str, Any]:
    record, watcher = stream.record, stream.watcher
    names = {*record.taught, name, *([record.lesson.name] if record.lesson else [])}
    if len(names) > limits.CODES:
        raise ValueError(f"A stream holds at most {limits.CODES} codes. Forget one first.")
    if command.next is not None:
        if record.lesson:
            raise ValueError(
                f"{record.lesson.name!r} has {record.lesson.remaining} steps to go. Wait, or forget it."
            )
        record.lesson = Lesson(name, command.next, command.next)
        return {"steps": command.next}
    times = watcher.recent_times() if watcher else []
    if command.last is not None:
        if command.last > len(times):
            raise ValueError(f"Recent history holds {len(times)} steps, not {command.last}.")
        span = list(range(len(times) - command.last, len(times)))
    else:
        start = -math.inf if command.start is None else command.start
        end = math.inf if command.end is None else command.end
        span = [step for step, ts in enumerate(times) if start <= ts <= end]
    if not (watcher and span):
        held = f"runs from {min(times)} to {max(times)}" if times else "is empty"
        raise ValueError(f"No step lies between those times. Recent history {held}.")
    steps = span[-1] - span[0] + 1
    return {
        "steps": steps,
        "presentations": stream.teach(watcher, name, steps, skip=len(times) - 1 - span[-1]),
    }


def _untaught(record: Record, name: str) -> ValueError:
    if record.lesson and record.lesson.name == name:
        return ValueError(f"{name!r} is still being taught, with {record.lesson.remaining} steps to go.")
    return ValueError(f"{name!r} has not been taught on this stream.{near_miss(name, record.taught)}")
