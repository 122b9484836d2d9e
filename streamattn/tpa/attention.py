"""Attention: patterns bound to codes, and let through while their code is on.

It reads frames and nothing else, and changes only the output. So holding a code on can't alter a binding, a
prediction or the surprise.
"""

from typing import Generic, TypeVar

import numpy as np

from streamattn.tpa.frames import Flags, Frames, Tape
from streamattn.tpa.layout import Indices
from streamattn.tpa.motifs import Index, Motifs, build_index, find_motifs, match

Code = TypeVar("Code", str, tuple[int, ...])
SavedPresentations = list[tuple[bytes, bytes]]

MAX_CODES = 64  # `match` answers with a bit for each
MAX_FRAMES = 1_000  # in a presentation
KEPT = 8  # presentations of a code: the latest
OVERHEAD = 16  # bytes of motifs and their index for each byte of taught frames, at worst


class Attention(Generic[Code]):
    def __init__(self, columns: int, max_bytes: int) -> None:
        self.nbytes = 0
        self._columns = columns
        self._budget = max_bytes // OVERHEAD  # bytes of taught frames
        self._shown: dict[Code, list[Tape]] = {}
        # Both are worked out when first needed, so that teaching costs next to nothing.
        self._motifs: dict[Code, Motifs] = {}
        self._index: tuple[tuple[Code, ...], Index] | None = None

    @property
    def codes(self) -> list[Code]:
        return list(self._shown)

    def _measure(self) -> None:
        tapes = sum(tape.nbytes for shown in self._shown.values() for tape in shown)
        motifs = sum(len(members) for motifs in self._motifs.values() for members in motifs.members)
        self.nbytes = tapes + motifs + (sum(part.nbytes for part in self._index[1]) if self._index else 0)

    def check_room(self, code: Code) -> None:
        if code not in self._shown and len(self._shown) >= MAX_CODES:
            raise ValueError(f"{MAX_CODES} patterns are bound already, which is the limit. Forget one first.")

    def teach(self, code: Code, frames: Frames) -> int:
        """Add one presentation, and return how many this code has now.

        Past the memory budget its oldest presentations make way, and then this one's earliest frames.
        """
        self.check_room(code)
        others = sum(tape.nbytes for other, shown in self._shown.items() if other != code for tape in shown)
        room = max(self._budget - others, self._budget // (2 * MAX_CODES))
        fitting = np.count_nonzero(2 * (frames.bounds[-1] - frames.bounds[:-1]) <= room)
        tape = Tape(min(MAX_FRAMES, max(2, int(fitting))))
        tape.extend(frames)
        shown = [*self._shown.get(code, ()), tape][-KEPT:]
        while len(shown) > 1 and sum(tape.nbytes for tape in shown) > room:
            del shown[0]
        self.forget(code)
        self._shown[code] = shown
        self._measure()
        return len(shown)

    def forget(self, code: Code) -> None:
        self._shown.pop(code, None)
        self._motifs.pop(code, None)
        if self._index and code in self._index[0]:
            self._index = None
        self._measure()

    def motifs(self, code: Code) -> Motifs:
        if code not in self._motifs:
            self._motifs[code] = find_motifs(
                [tape.cut(len(tape)) for tape in self._shown[code]], self._columns
            )
        return self._motifs[code]

    def attend(self, on: tuple[Code, ...], previous: Indices, frames: Frames) -> tuple[Flags, Indices]:
        """The bits that these codes let through; and for each frame, bit i set if `on[i]` let any."""
        if self._index is None or self._index[0] != on:
            self._index = on, build_index([self.motifs(code) for code in on], self._columns)
            self._measure()
        attended, heard = np.zeros(len(frames.bits), np.bool_), np.zeros(len(frames.bounds) - 1, np.int64)
        match(*self._index[1], previous, *frames, attended, heard)
        return attended, heard

    def save(self) -> list[tuple[Code, SavedPresentations]]:
        return [(code, [tape.to_bytes() for tape in shown]) for code, shown in self._shown.items()]

    def load(self, saved: list[tuple[Code, SavedPresentations]]) -> None:
        for code, shown in saved:
            self.check_room(code)
            self._shown[code] = [Tape.from_bytes(frames, MAX_FRAMES, self._columns) for frames in shown]
            if not shown or not all(self._shown[code]):
                raise ValueError("A saved pattern has no frames. Restore another copy, or start afresh.")
        self._measure()
