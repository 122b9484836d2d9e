"""What a detector says about each step, and what a stream may ask of any detector."""

from collections.abc import Sequence
from typing import Any, Protocol

from msgspec import Struct

from streamattn.events import AlertState, Cause


class Finding(Struct, frozen=True, gc=False):
    """An incident opens or resolves, or an attended pattern occurs."""

    state: AlertState
    cause: Cause  # of the opening, also when it resolves
    step: int  # likewise; it counts this detector's steps from 0
    summary: str


class Verdict(Struct, gc=False):
    errors: list[int]  # the error cells: active columns that were unpredicted or attended
    attended: list[int]
    surprise: float
    score: float
    expected: float | str | None
    alerts: tuple[Finding, ...]


class Watcher(Protocol):
    """A detector of readings or frames. A call that it can't obey raises ValueError and changes nothing."""

    learning: bool

    @property
    def size(self) -> int:
        """Columns, as an errors message states them."""

    @property
    def warmup(self) -> float:
        """0 to 1, where 1 is ready."""

    @property
    def nbytes(self) -> int:
        """Memory held."""

    def run(self, inputs: Sequence[Any], ts: Sequence[float]) -> list[Verdict]:
        """Step through these in order. How steps are split into calls never changes a verdict."""

    def configure(self, **settings: Any) -> None:
        """Change some of the keys of `set`; None restores a key's default."""

    def recent_times(self) -> list[float]:
        """The `ts` of the steps that `teach` can reach, oldest first."""

    def teach(self, name: str, last: int, skip: int = 0) -> int:
        """Bind `last` steps, ending `skip` steps ago, as one presentation. Returns how many there are."""

    def attend(self, name: str) -> None: ...

    def release(self, name: str) -> None: ...

    def forget(self, name: str) -> None: ...

    def status(self) -> dict[str, Any]:
        """Plain values for a status reply: `kind`, and `warning` if it can't learn this input."""

    def to_bytes(self) -> bytes: ...

    @classmethod
    def from_bytes(cls, data: bytes) -> "Watcher": ...
