"""Find named templates in an image: search, test each place, then let the survivors compete."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamattn.saim.competition import FOCUS, Candidates, Contest, compete
from streamattn.saim.pixels import MAX_MATCHES, MAX_TEMPLATES, Floats, grey_levels
from streamattn.saim.search import Layout, pool
from streamattn.saim.template import Template


class Match(NamedTuple):
    name: str
    row: int  # of the top-left corner
    col: int
    height: int
    width: int
    score: float  # normalised correlation; 1 is a perfect copy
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
        self._templates = [
            each if isinstance(each, Template) else Template(each, f"Template {name!r}")
            for name, each in templates.items()
        ]
        self._known = np.stack([template.focus for template in self._templates])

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
        wanted = {attend} if isinstance(attend, str) else set(attend or ())
        if unknown := wanted.difference(self.names):
            raise ValueError(f"No template is named {min(unknown)!r}. There are: {', '.join(self.names)}.")
        image = grey_levels(picture, "The image")
        candidates = self._search(image, int(limit))
        if not len(candidates.scores):
            return candidates, []
        attended = np.array([name in wanted for name in self.names])
        return candidates, compete(image, candidates, self._known, attended, limit)

    def _search(self, image: Floats, limit: int) -> Candidates:
        sharing: dict[Layout, list[int]] = defaultdict(list)
        for index, template in enumerate(self._templates):
            if template.height <= image.shape[0] and template.width <= image.shape[1]:
                sharing[template.sketch.layout].append(index)
        owners, boxes, scores = [], [], []
        for layout, indices in sharing.items():
            pooled = pool(image, layout)
            for index in indices:
                template = self._templates[index]
                for row, col, score in template.find(image, pooled, limit):
                    owners.append(index)
                    boxes.append((row, col, template.height, template.width))
                    scores.append(
                        round(score, 4)
                    )  # Beyond this is rounding error, which must not break ties.
        return Candidates(np.array(owners), np.array(boxes), np.array(scores))

    def _match(self, candidates: Candidates, contest: Contest) -> Match:
        row, col, height, width = candidates.boxes[contest.winner].tolist()
        name, score = self.names[candidates.template[contest.winner]], candidates.scores[contest.winner]
        return Match(name, row, col, height, width, float(score), len(contest.selection) - 1)
