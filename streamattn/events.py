"""What goes into the Hub, and what comes out.

Every event belongs to one stream, and a stream's state depends only on its own events, in order. Events are
what the journal stores, by position: add fields at the end, with a default.
"""

from typing import Any, Literal

from msgspec import Struct

Reason = Literal[
    "malformed",  # not a frame, reading or command
    "too_large",  # past a limit of size, length or nesting
    "bad_topic",
    "unsupported_format",
    "bad_image",
    "no_templates",
    "conflict",  # another kind, size or source than the stream has
    "repeat",
    "too_many_streams",
    "internal",
]
Cause = Literal["pattern", "range", "stuck", "silent", "attention"]
AlertState = Literal["open", "resolved", "notice"]
Op = Literal[
    "teach", "attend", "release", "forget", "status", "mute", "unmute", "freeze", "learn", "set", "reset"
]
ReadingKind = Literal["number", "counter", "state"]


class Frame(Struct, array_like=True, gc=False):
    active: list[int]  # sorted and unique
    size: int | None = None
    ts: float | None = None  # None: the time it was received
    seq: int | None = None


class Reading(Struct, array_like=True, gc=False):
    value: float | str  # finite, or a state word; a gap makes no reading
    ts: float | None = None  # None: the time it was received
    seq: int | None = None


class Hints(Struct, array_like=True, frozen=True):
    """What a payload rule knows about a stream. It applies when the stream is made."""

    kind: ReadingKind | None = None
    low: float | None = None
    high: float | None = None


class Found(Struct, gc=False):
    name: str
    row: int
    col: int
    height: int
    width: int
    score: float
    steps: int


class _Event(Struct, array_like=True, gc=False):
    stream: str
    received: float


class _Samples(_Event):
    # The topic, or None from a file. A file claims no stream, and each of its rows is received at its `ts`.
    source: str | None
    listed: bool  # it came as a list, and is answered with one
    binary: bool  # it came as msgpack, and is answered so


class Frames(_Samples, tag=0):
    items: list[Frame]


class Readings(_Samples, tag=1):
    items: list[Reading]
    hints: Hints | None = None


class Sighting(_Event, tag=2):
    """What was identified in one image."""

    source: str | None
    height: int
    width: int
    objects: list[Found]


class Command(_Event, tag=3):
    op: Op
    id: Any = None
    name: str | None = None
    code: list[int] | None = None  # sorted and unique
    next: int | None = None
    last: int | None = None
    start: float | None = None  # "from"
    end: float | None = None  # "to"
    seconds: float | None = None
    settings: dict[str, Any] = {}  # the keys of `set`; None clears one
    error: str | None = None  # why it can't be obeyed; it still travels, so that replies keep their order
    template: bool = False  # `name` is an image template, which needs no teaching


class Tick(_Event, tag=4):
    """Time has passed a deadline of this stream."""

    listening_since: float  # silence before this was ours, not the sensor's


Event = Frames | Readings | Sighting | Command | Tick


class Image(Struct, gc=False):
    """Pixels on their way to becoming a Sighting. They are never journalled."""

    stream: str
    received: float
    source: str | None
    data: bytes  # PNG or JPEG


class Skipped(Struct, gc=False):
    """Part of a message that is rightly not learned."""

    topic: str
    field: str  # empty for the whole message
    reason: Literal["gap", "retained", "rule", "not_a_reading", "missing_field"]
    detail: str


class Rejected(Struct, gc=False):
    subject: str  # the topic or stream
    reason: Reason
    detail: str


class ErrorCells(Struct, gc=False):
    """One record of an errors message."""

    active: list[int]
    attended: list[int]
    surprise: float
    size: int
    seq: int
    ts: float


class ReadingErrorCells(ErrorCells):
    value: float | str
    expected: float | str | None
    score: float


class Errors(Struct, gc=False):
    stream: str
    records: list[ErrorCells]
    listed: bool
    binary: bool


class Alert(Struct, gc=False):
    id: str
    stream: str
    state: AlertState
    cause: Cause
    ts: float
    value: float | str | None
    expected: float | str | None
    summary: str


class Objects(Struct, gc=False):
    stream: str
    seq: int
    ts: float
    objects: list[Found]


class Reply(Struct):
    stream: str
    id: Any
    error: str | None = None
    body: dict[str, Any] = {}


class Gap(Struct, gc=False):
    """The sender's `seq` jumped: this many never reached us."""

    stream: str
    missing: int


Output = Errors | Alert | Objects | Reply | Rejected | Gap
