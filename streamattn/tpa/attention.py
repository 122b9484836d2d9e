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
BYTES_PER_BIT = 32  # a taught bit, with its share of the motifs and their index


class Attention(Generic[Code]):
    def __init__(self, columns: int, max_bytes: int) -> None:
        self._columns = columns
        self._max_bits = max_bytes // BYTES_PER_BIT
        self._shown: dict[Code, list[Tape]] = {}
        # Both are worked out when first needed, so that teaching costs next to nothing.
        self._motifs: dict[Code, Motifs] = {}
        self._index: tuple[tuple[Code, ...], Index] | None = None

    @property
    def codes(self) -> list[Code]:
        return list(self._shown)

    @property
    def nbytes(self) -> int:
        tapes = sum(tape.nbytes for shown in self._shown.values() for tape in shown)
        motifs = sum(len(members) for motifs in self._motifs.values() for members in motifs.members)
        return tapes + motifs + (sum(part.nbytes for part in self._index[1]) if self._index else 0)

    def _room(self, code: Code) -> int:
        others = (tape for other, shown in self._shown.items() if other != code for tape in shown)
        return self._max_bits - sum(tape.nbytes // 2 for tape in others)

    def check_room(self, code: Code, bits: int) -> None:
        """Refuse a presentation that holds this many bits and frames together, if it can't be kept."""
        if code not in self._shown and len(self._shown) >= MAX_CODES:
            raise ValueError(f"{MAX_CODES} patterns are bound already, which is the limit. Forget one first.")
        if bits > (room := self._room(code)):
            raise ValueError(
                f"These frames hold about {bits:,} active bits, and there is room for {room:,}. "
                "Teach fewer frames, or forget another pattern."
            )

    def teach(self, code: Code, frames: Frames) -> int:
        """Add one presentation, for which this code's oldest make way. Returns how many it has now."""
        tape = Tape(MAX_FRAMES)
        tape.extend(frames)
        self.check_room(code, tape.nbytes // 2)
        shown, room = [*self._shown.get(code, ()), tape][-KEPT:], self._room(code)
        while sum(tape.nbytes // 2 for tape in shown) > room:
            del shown[0]
        self.forget(code)
        self._shown[code] = shown
        return len(shown)

    def forget(self, code: Code) -> None:
        self._shown.pop(code, None)
        self._motifs.pop(code, None)
        if self._index and code in self._index[0]:
            self._index = None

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
        attended, heard = np.zeros(len(frames.bits), np.bool_), np.zeros(len(frames.bounds) - 1, np.int64)
        match(*self._index[1], previous, *frames, attended, heard)
        return attended, heard

    def save(self) -> list[tuple[Code, SavedPresentations]]:
        return [(code, [tape.to_bytes() for tape in shown]) for code, shown in self._shown.items()]

    def load(self, saved: list[tuple[Code, SavedPresentations]]) -> None:
        for code, shown in saved:
            for frames in shown:
                tape = Tape.from_bytes(frames, MAX_FRAMES, self._columns)
                self.teach(code, tape.cut(len(tape)))
