"""Our equivalents of figures 2 and 3 of the TP+A paper."""

from pathlib import Path

import numpy as np
import tpa_experiments as experiments
from matplotlib.figure import Figure

from streamattn import TPA
from streamattn.stimuli import BACKGROUND, NOVEL, SIDE, TARGET, Show, raster


def draw_bursts(tpa: TPA, code: list[int], stimulus: experiments.Stimulus, path: Path) -> None:
    """The first play of the target that has company throughout, and no more than a little."""
    show = stimulus.test
    sizes = np.array([len(frame) for frame in show.frames])
    starts = show.starts(stimulus.target)
    start = next((at for at in starts if all(8 < size <= 24 for size in sizes[at : at + 5])), starts[0])
    rows = {
        "target": raster(show.sequences[stimulus.target]),
        "input": raster(show.frames)[start:],
        "errors,\nno attention": experiments.probe(tpa, show)[start:],
        "errors,\nattending": experiments.probe(tpa, show, code)[start:],
    }
    figure = Figure(figsize=(7, 5.4), layout="constrained")
    for axes, (name, frames) in zip(figure.subplots(4, 5), rows.items(), strict=True):
        axes[0].set_ylabel(name)
        for step, (axis, frame) in enumerate(zip(axes, frames, strict=False), start=1):
            axis.imshow(frame.reshape(SIDE, SIDE), cmap="gray", vmin=0, vmax=1)
            axis.set(xticks=[], yticks=[], title=f"step {step}" if name == "target" else "")
    figure.savefig(path, dpi=80)


def _activity(show: Show, errors: np.ndarray, sequence: int, steps: np.ndarray) -> np.ndarray:
    """The share of a sequence's columns that were error cells, pooled over the first axis of `steps`."""
    own, frames = np.zeros_like(errors), raster(show.sequences[sequence])
    for start in show.starts(sequence):
        own[start : start + len(frames)] = frames[: len(own) - start]
    return (own & errors)[steps].sum((0, 2)) / np.maximum(1, own[steps].sum((0, 2)))


def draw_activity(tpa: TPA, code: list[int], test: Show, novel: Show, path: Path) -> None:
    figure, offsets = Figure(figsize=(8, 3), layout="constrained"), np.arange(-10, 30)
    panels = (
        (
            "Attended target (gated feedback)",
            test,
            TARGET,
            experiments.probe(tpa, test, code, test.running(TARGET)),
        ),
        ("Novel sequence", novel, NOVEL, experiments.probe(tpa, novel)),
    )
    for axis, (title, show, sequence, errors) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        starts = np.array(show.starts(sequence))
        clear = (np.diff(starts, prepend=-20) >= 30) & (np.diff(starts, append=len(errors)) >= 30)
        steps = starts[clear, None] + offsets
        axis.plot(offsets, _activity(show, errors, sequence, steps), label="sequence")
        axis.plot(offsets, _activity(show, errors, BACKGROUND, steps), "--", label="background")
        axis.vlines([0, 19], 0, 1, colors="grey", linestyles=":")
        axis.set(title=title, xlabel=f"steps from its start (mean of {len(steps)} plays)")
    figure.axes[0].set_ylabel("error-cell activity")
    figure.axes[1].legend(loc="center")
    figure.savefig(path, dpi=80)
