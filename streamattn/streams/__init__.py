"""Events in, outputs out, with one state for each stream. No I/O, no clock and no await."""

from streamattn.streams.hub import Hub
from streamattn.streams.record import Record

__all__ = ["Hub", "Record"]
