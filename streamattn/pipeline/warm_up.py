"""Load or compile every kernel that a stream can need, so that no message waits for one."""

from collections.abc import Sequence
from typing import Any

from streamattn.detect import Detector
from streamattn.detect.frames import FrameDetector
from streamattn.detect.verdicts import Watcher


def warm_up() -> None:
    frames = [list(range(start, start + 5)) for start in range(0, 250, 5)]
    _exercise(FrameDetector(256), frames * 20)
    _exercise(Detector(), [float(step % 7) for step in range(1_000)])
    _exercise(Detector(), ["on", "off"] * 50)


def _exercise(watcher: Watcher, inputs: Sequence[Any]) -> None:
    watcher.run(inputs, [float(step) for step in range(len(inputs))])
    watcher.teach("pattern", 10)
    watcher.teach("pattern", 10)
    watcher.attend("pattern")
    watcher.run(inputs[:1], [float(len(inputs))])
    watcher.run(inputs[:2], [float(len(inputs))] * 2)
    watcher.forget("pattern")
    type(watcher).from_bytes(watcher.to_bytes())
