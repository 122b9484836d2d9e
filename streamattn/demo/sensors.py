"""The demo's simulated sensors. Each is a function of the step."""

import random
from io import BytesIO
from pathlib import Path

import numpy as np

from streamattn.saim.published import PLUS, TWO
from streamattn.stimuli import SIDE, burst

BURSTS = [burst(5, 5), burst(10, 9), burst(6, 11), burst(11, 4)]
LAP = [frame for frames in BURSTS for frame in frames]
_GLYPHS = {name: np.kron(glyph, np.full((4, 4), 200)) for name, glyph in (("part", PLUS), ("label", TWO))}


def sweep(seed: int) -> list[list[int]]:
    """A ragged line that crosses the grid, new for each seed."""
    rows = random.Random(seed).sample(range(SIDE), 9)
    return [sorted(row * SIDE + col for row in rows) for col in range(SIDE)]


def fridge(step: int, stalled: bool) -> float:
    """Degrees: it warms for 14 steps and cools for 6, or hovers in range if its compressor stalls."""
    phase = step % 20
    cycle = 3 + phase / 7 if phase < 14 else 5 - (phase - 14) / 3
    return round((4.6 if stalled else cycle) + random.Random(step).gauss(0, 0.03), 2)


def conveyor(step: int, labelled: bool) -> bytes:
    """A photograph of a part that moves along a belt, with its label."""
    scene = np.random.default_rng(step).normal(30, 4, (120, 240))
    for name, row in [("part", 20), ("label", 70)][: 1 + labelled]:
        col = 20 + 55 * (step % 4)
        scene[row : row + 28, col : col + 28] += _GLYPHS[name]
    return _png(scene)


def write_templates(folder: Path) -> None:
    folder.mkdir()
    for name, glyph in _GLYPHS.items():
        (folder / f"{name}.png").write_bytes(_png(glyph + 30))


def _png(grey: np.typing.NDArray[np.number]) -> bytes:
    from PIL import Image

    Image.fromarray(grey.clip(0, 255).astype(np.uint8)).save(file := BytesIO(), "PNG")
    return file.getvalue()
