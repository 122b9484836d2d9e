"""Find named templates in an image: search, test each place, then let the survivors compete."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamattn.saim.competition import FOCUS, Candidates, Contest, compete
from streamattn.saim.pixels import MAX_MATCHES, MAX_TEMPLATES, MIN_SIDE, Floats, grey_levels
from streamattn.saim.presence import confirm, noise_ceiling
from streamattn.saim.search import scan
from streamattn.saim.sketch import Layout
from streamattn.saim.template import Template, wanted

_SPARE_PLACES = 24  # examined for each template beyond the matches asked for, as look-alikes take some


class Match(NamedTuple):
    name: str
    row: int  # of the top-left corner
    col: int
    height: int
    width: int
    score: float  # normalised correlation, with the noise discounted; 1 is a perfect copy
    steps: int  # that the networks took to agree; 0 if nothing else came close


class Fixation(NamedTuple):
    """A match, and how the three networks came to it."""

    match: Match
    entrants: list[tuple[str, int, int]]  # name, row and column
    selection: Floats  # [step, entrant]
    knowledge: Floats  # [step, entrant]
    content: Floats  # [step, row, column]


class Identifier:
    """Finds templates wherever they are in an image, at their own size and orientation.

    It never changes once built, so threads may share it.

    >>> from streamattn.saim.published import PLUS, TWO, scene
    >>> identifier = Identifier({"two": 255 * TWO, "plus": 255 * PLUS})
    >>> [match[:3] for match in identifier.identify(255 * scene("both"), attend="plus")]
    [('plus', 5, 5), ('two', 11, 13)]
    >>> identifier.identify(255 * scene("two"), attend="plus")
    [Match(name='two', row=11, col=13, height=7, width=7, score=1.0, steps=0)]
    """

    def __init__(self, templates: Mapping[str, ArrayLike | Template]) -> None:
        if not 1 <= len(templates) <= MAX_TEMPLATES:
            raise ValueError(f"Give 1 to {MAX_TEMPLATES} templates, not {len(templates)}.")
        self.names = tuple(templates)
        ready = [
            each if isinstance(each, Template) else Template(each, f"Template {name!r}")
            for name, each in templates.items()
        ]
        self._known = np.stack([template.focus for template in ready])
        self._sharing: dict[Layout, dict[int, Template]] = {}
        for index, template in enumerate(ready):
            self._sharing.setdefault(template.sketch.layout, {})[index] = template

    def identify(
        self, image: ArrayLike, limit: int = 8, attend: str | Iterable[str] | None = None
    ) -> list[Match]:
        """Up to `limit` objects, best first; empty when nothing is there.

        Attended templates come first and win close contests, but must pass the same test as any other.
        """
        candidates, contests = self._run(image, limit, attend)
        return [self._match(candidates, contest) for contest in contests]

    def explain(
        self, image: ArrayLike, limit: int = 8, attend: str | Iterable[str] | None = None
    ) -> list[Fixation]:
        """What `identify` finds, with the networks' activity."""
        candidates, contests = self._run(image, limit, attend)
        return [
            Fixation(
                self._match(candidates, contest),
                [self._match(candidates, contest._replace(winner=one))[:3] for one in contest.entrants],
                contest.selection,
                contest.knowledge,
                contest.content.reshape(-1, FOCUS, FOCUS),
            )
            for contest in contests
        ]

    def _run(
        self, picture: ArrayLike, limit: int, attend: str | Iterable[str] | None
    ) -> tuple[Candidates, list[Contest]]:
        if not isinstance(limit, Integral) or not 1 <= limit <= MAX_MATCHES:
            raise ValueError(f"limit must be a whole number from 1 to {MAX_MATCHES}, not {limit!r}.")
        sought = {attend} if isinstance(attend, str) else set(attend or ())
        if unknown := sought.difference(self.names):
            raise ValueError(f"No template is named {min(unknown)!r}. There are: {', '.join(self.names)}.")
        image = grey_levels(picture, "The image")
        candidates = self._search(image, int(limit))
        if not len(candidates.scores):
            return candidates, []
        attended = np.array([name in sought for name in self.names])
        return candidates, compete(image, candidates, self._known, attended, limit)

    def _search(self, image: Floats, limit: int) -> Candidates:
        ceiling = noise_ceiling(image) if min(image.shape) >= MIN_SIDE else 0.0
        owners, boxes, scores = [], [], []
        for layout, everyone in self._sharing.items():
            fitting = {
                index: template
                for index, template in everyone.items()
                if template.height <= image.shape[0] and template.width <= image.shape[1]
            }
            if not fitting:
                continue
            places, hints = scan(image, layout, wanted(fitting.values(), image), limit + _SPARE_PLACES)
            for one, (index, template) in enumerate(fitting.items()):
                corners, fits = confirm(image, ceiling, template.model, places[one], hints[one])
                owners += [index] * len(corners)
                boxes += [(row, col, template.height, template.width) for row, col in corners.tolist()]
                scores += fits.tolist()
        # Further digits are rounding error, which must not break ties.
        return Candidates(np.array(owners), np.array(boxes), np.array(scores).round(5))

    def _match(self, candidates: Candidates, contest: Contest) -> Match:
        row, col, height, width = candidates.boxes[contest.winner].tolist()
        name, score = self.names[candidates.template[contest.winner]], candidates.scores[contest.winner]
        return Match(name, row, col, height, width, float(score), len(contest.selection) - 1)
