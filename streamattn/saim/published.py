"""SAIM and FR-SAIM as in chapter 4 of Yahya's thesis, for its experiments. `Identifier` is the form for use.

With P_p the image patch at place p, W_l a template, y the selection network, c the content network, z the
knowledge network and u = sum(y_p P_p), both models descend an energy that starts with

    E0 = a_S / 2 (sum y - 1)^2 + a_K / 2 (sum z - 1)^2

SAIM rewards agreement, and FR-SAIM penalises prediction error:

    SAIM     E = E0 - b_C c.u - b_K sum(z_l c.W_l)
    FR-SAIM  E = E0 + b_C / 2 |c - u|^2 + b_K / 2 sum(z_l |c - z_l W_l|^2)

The thesis's equations 4.4.8 to 4.4.22 cannot be run as printed; docs/images.md lists the corrections. It
gives no parameter values, so those here are ours.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[np.float64]


def _bitmap(rows: str) -> Array:
    return np.array([[pixel == "#" for pixel in row] for row in rows.split()], float)


TWO = _bitmap("..##... .#..#.. ....#.. ...#... ..#.... .#..... .####..")
PLUS = _bitmap("...#... ...#... ...#... ####### ...#... ...#... ...#...")


def scene(stimulus: Literal["two", "plus", "both"]) -> Array:
    """A visual field of 17 by 17, with a margin that lets the focus centre on any of its pixels."""
    field = np.zeros((17, 17))
    if stimulus != "two":
        field[2:9, 2:9] = PLUS
    if stimulus != "plus":
        field[8:15, 10:17] = TWO
    return np.pad(field, 3)


class Networks(NamedTuple):
    """A value for each unit. In a run, each array gains a first axis of steps."""

    selection: Array  # [place]
    content: Array  # [pixel]
    knowledge: Array  # [template]


class Run(NamedTuple):
    winner: int | None  # None: no template reached the threshold
    steps: int  # the reaction time
    course: Networks


@dataclass(frozen=True)
class Model(ABC):
    one_place: float  # a_S
    one_template: float  # a_K
    bottom_up: float  # b_C
    top_down: float  # b_K
    selection_time: float
    content_time: float
    knowledge_time: float
    content_leak: float
    threshold: float

    @abstractmethod
    def _match_energy(self, state: Networks, patches: Array, templates: Array) -> float: ...

    @abstractmethod
    def _match_gradient(self, state: Networks, patches: Array, templates: Array) -> Networks: ...

    def energy(self, state: Networks, patches: Array, templates: Array) -> float:
        crowding = self.one_place * (state.selection.sum() - 1) ** 2
        crowding += self.one_template * (state.knowledge.sum() - 1) ** 2
        return float(crowding / 2 + self._match_energy(state, patches, templates))

    def gradient(self, state: Networks, patches: Array, templates: Array) -> Networks:
        match = self._match_gradient(state, patches, templates)
        return Networks(
            match.selection + self.one_place * (state.selection.sum() - 1),
            match.content,
            match.knowledge + self.one_template * (state.knowledge.sum() - 1),
        )

    def run(self, image: Array, templates: Array, max_steps: int = 3000) -> Run:
        """Descend from rest until a unit of the knowledge network passes the threshold. Pixels are 0 to 1."""
        patches = sliding_window_view(image, templates.shape[1:]).reshape(-1, templates[0].size)
        known = templates.reshape(len(templates), -1)
        # The potentials at which each network's activity is uniform and sums to 1.
        where = np.full(len(patches), -np.log(len(patches) - 1))
        what = np.full(len(known), -np.log(len(known) - 1))
        states = [Networks(_sigmoid(where), known.mean(axis=0), _sigmoid(what))]
        while (state := states[-1]).knowledge.max() <= self.threshold and len(states) <= max_steps:
            slope = self.gradient(state, patches, known)
            where -= slope.selection / self.selection_time
            what -= slope.knowledge / self.knowledge_time
            content = state.content - (self.content_leak * state.content + slope.content) / self.content_time
            states.append(Networks(_sigmoid(where), content, _sigmoid(what)))
        winner = int(state.knowledge.argmax()) if state.knowledge.max() > self.threshold else None
        return Run(winner, len(states) - 1, Networks(*map(np.array, zip(*states, strict=True))))


class Standard(Model):
    def _match_energy(self, state: Networks, patches: Array, templates: Array) -> float:
        y, c, z = state
        return float(-self.bottom_up * c @ (y @ patches) - self.top_down * z @ (templates @ c))

    def _match_gradient(self, state: Networks, patches: Array, templates: Array) -> Networks:
        y, c, z = state
        return Networks(
            -self.bottom_up * (patches @ c),
            -self.bottom_up * (y @ patches) - self.top_down * (z @ templates),
            -self.top_down * (templates @ c),
        )


class FreeEnergy(Model):
    def _match_energy(self, state: Networks, patches: Array, templates: Array) -> float:
        y, c, z = state
        sensory, predicted = c - y @ patches, c - z[:, None] * templates
        return float(self.bottom_up * sensory @ sensory + self.top_down * z @ (predicted**2).sum(axis=1)) / 2

    def _match_gradient(self, state: Networks, patches: Array, templates: Array) -> Networks:
        y, c, z = state
        sensory, predicted = c - y @ patches, c - z[:, None] * templates
        return Networks(
            -self.bottom_up * (patches @ sensory),
            self.bottom_up * sensory + self.top_down * (z @ predicted),
            self.top_down * (predicted * (predicted / 2 - z[:, None] * templates)).sum(axis=1),
        )


def _sigmoid(potential: Array) -> Array:
    return np.asarray((1 + np.tanh(potential / 2)) / 2)


SAIM = Standard(
    one_place=1.25,
    one_template=1.35,
    bottom_up=0.23,
    top_down=0.15,
    selection_time=1.25,
    content_time=1.5,
    knowledge_time=18,
    content_leak=1,
    threshold=0.9,
)
FR_SAIM = FreeEnergy(
    one_place=0.45,
    one_template=0.78,
    bottom_up=1,
    top_down=0.47,
    selection_time=2.5,
    content_time=36,
    knowledge_time=2.4,
    content_leak=0,
    threshold=0.7,
)
