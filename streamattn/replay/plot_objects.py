"""The picture of an identification: the boxes, and what the three networks did at each fixation."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from streamattn.saim import Fixation

_DRAWN = 4  # fixations
_LABELLED = 4  # units of a network


@matplotlib.rc_context({"text.parse_math": False, "font.size": 8})  # Names are text, even with a $ in them.
def plot_objects(image: NDArray[np.uint8], fixations: Sequence[Fixation], path: Path) -> None:
    names = dict.fromkeys(name for fixation in fixations for name, _, _ in fixation.entrants)
    colours = {name: f"C{index}" for index, name in enumerate(names)}
    drawn = fixations[:_DRAWN]
    figure = Figure(figsize=(12 if drawn else 6, max(4, 1.6 * len(drawn))), layout="constrained")
    grid = figure.add_gridspec(max(1, len(drawn)), 4, width_ratios=[5, 2, 1.3, 2])
    scene = figure.add_subplot(grid[:, 0] if drawn else grid[:, :])
    scene.imshow(image, cmap="gray", vmin=0, vmax=255)
    scene.set_title(f"{len(fixations)} found" if fixations else "Nothing found")
    for number, fixation in enumerate(fixations, 1):
        match = fixation.match
        corner, colour = (match.col - 0.5, match.row - 0.5), colours.get(match.name, "C0")
        scene.add_patch(Rectangle(corner, match.width, match.height, fill=False, color=colour, linewidth=1.5))
        scene.annotate(
            f"{number}. {match.name} {match.score:.2f}",
            corner,
            xytext=(1, 4),
            textcoords="offset points",
            color="white",
            bbox={"facecolor": colour, "linewidth": 0, "pad": 1.5},
        )
    for row, fixation in enumerate(drawn):
        where, content, what = (figure.add_subplot(grid[row, column]) for column in (1, 2, 3))
        inks = [colours[name] for name, _, _ in fixation.entrants]
        _draw_network(where, fixation.selection, [f"{r}, {c}" for _, r, c in fixation.entrants], inks)
        _draw_network(what, fixation.knowledge, [name for name, _, _ in fixation.entrants], inks)
        content.imshow(fixation.content[-1], cmap="gray")
        content.set(title="content", xticks=[], yticks=[])
        where.set_title(f"selection: where is match {row + 1}?")
        what.set_title("knowledge: what is it?")
    figure.savefig(path, dpi=100)


def _draw_network(axes: Axes, course: NDArray[np.float32], labels: list[str], inks: list[str]) -> None:
    leading = np.argsort(-course.max(axis=0))[:_LABELLED]
    lines = [axes.plot(course[:, unit], marker=".", color=inks[unit])[0] for unit in leading]
    axes.legend(lines, [labels[unit] for unit in leading], frameon=False, loc=(1, 0), handlelength=1)
    axes.set(xlabel="step", xlim=(-0.5, max(1.5, len(course) - 0.5)), ylim=(-0.05, 1.05))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
