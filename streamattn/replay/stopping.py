"""A replay that is told to stop either changes nothing or finishes."""

import signal

from streamattn.interrupts import STOP_SIGNALS


class Stopping:
    def __init__(self) -> None:
        self._received: int | None = None

    def receive(self, number: int, _: object) -> None:
        """A signal's handler. It unwinds the run, so that its drafts are removed."""
        self._received = number
        self.check()

    def check(self) -> None:
        """The handler's own exception is lost if it is raised in one of the compiler's callbacks."""
        if self._received:
            raise SystemExit(128 + self._received)

    def too_late(self) -> None:
        """From here on the run is saving, or tidying up, and half of either would be worse than all."""
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
