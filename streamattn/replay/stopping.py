"""A replay that is told to stop either changes nothing or finishes."""

import signal
from typing import Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopping:
    """Inside the block either signal unwinds the run, so that its drafts are removed."""

    def __enter__(self) -> Self:
        self._received: int | None = None
        self._handlers = {number: signal.signal(number, self._receive) for number in _SIGNALS}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def check(self) -> None:
        """The handler's own exception is lost if it is raised in one of the compiler's callbacks."""
        if self._received:
            raise SystemExit(128 + self._received)

    def too_late(self) -> None:
        """From here on the run is saving, or tidying up, and half of either would be worse than all."""
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)

    def _receive(self, number: int, _: object) -> None:
        self._received = number
        self.check()
