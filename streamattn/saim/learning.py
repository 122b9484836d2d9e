"""Learn templates from unlabelled scenes, which the thesis leaves open.

Attention supplies the examples. A fixation on a place of high contrast proposes a template. The template then
selects its best matches in every scene and becomes their mean, the fixed point of Hebbian descent on the
prediction error, and is moved to centre on what they have in common. One that recurs in enough scenes is
kept, and its places are inhibited, so that the next fixation goes to something not yet explained.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice, product, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamattn.saim.pixels import MAX_SIDE, MAX_TEMPLATES, MIN_SIDE, Floats, Pair, grey_levels, unit
from streamattn.saim.presence import climb, correlation
from streamattn.saim.search import scan
from streamattn.saim.template import MIN_DEVIATION, Template, wanted

MAX_SCENE_PIXELS = 1 << 27  # in all scenes together: 436 of 640x480

_LEAST_SCENES, _LEAST_SHARE = 3, 0.05  # that must hold an object
_FIXATIONS = 16  # on one scene
_PATIENCE = 40  # fruitless fixations in a row
_ROUNDS = 6
_LEAST_LIKENESS = 0.6
_LEAST_AGREEMENT = 0.65  # the mean correlation between two places of one object
_SAME = 0.93  # Templates that correlate this well are one object.
_ENDLESS = 0.8  # What still correlates this well half a template away is an edge, not an object.


class Learned(NamedTuple):
    pixels: NDArray[np.uint8]
    scenes: int  # that it was found in


class _Place(NamedTuple):
    scene: int
    row: int
    col: int


def learn_templates(scenes: Iterable[ArrayLike], size: int, limit: int = 8) -> list[Learned]:
    """Up to `limit` squares of `size` pixels that recur in the scenes, the commonest first.

    >>> from streamattn.saim.published import PLUS
    >>> scenes = [np.pad(255 * PLUS, ((at, 9 - at), (9 - at, at))) for at in range(10)]
    >>> [(bool((each.pixels == 255 * PLUS).all()), each.scenes) for each in learn_templates(scenes, size=7)]
    [(True, 10)]
    """
    if not MIN_SIDE <= size <= MAX_SIDE:
        raise ValueError(f"size must be from {MIN_SIDE} to {MAX_SIDE} pixels, not {size}.")
    if not 1 <= limit <= MAX_TEMPLATES:
        raise ValueError(f"limit must be from 1 to {MAX_TEMPLATES}, not {limit}.")
    learner = _Learner(_gather(scenes, size), size)
    return sorted(islice(learner.discoveries(), limit), key=lambda learned: -learned.scenes)


def _gather(scenes: Iterable[ArrayLike], size: int) -> list[Floats]:
    gathered, pixels = [], 0
    for number, picture in enumerate(scenes, 1):
        scene = grey_levels(picture, f"Scene {number}")
        if min(scene.shape) < size:
            raise ValueError(
                f"Scene {number} is {scene.shape[1]}x{scene.shape[0]}. Choose a size that fits in it."
            )
        if (pixels := pixels + scene.size) > MAX_SCENE_PIXELS:
            raise ValueError(f"The scenes have over {MAX_SCENE_PIXELS:,} pixels. Give at most {number - 1}.")
        gathered.append(scene)
    if len(gathered) < _LEAST_SCENES:
        raise ValueError(f"Learning needs at least {_LEAST_SCENES} scenes, not {len(gathered)}.")
    return gathered


class _Learner:
    def __init__(self, scenes: list[Floats], size: int) -> None:
        self._scenes, self._size = scenes, size
        self._quorum = max(_LEAST_SCENES, math.ceil(_LEAST_SHARE * len(scenes)))
        self._explained: list[list[Pair]] = [[] for _ in scenes]
        self._known: list[Floats] = []  # with zero mean and unit length
        # Among this many places, pure noise would correlate up to about here.
        places = sum(scene.size for scene in scenes)
        self._chance = max(_LEAST_LIKENESS, math.sqrt(1 - places ** (-2 / size**2)))

    def discoveries(self) -> Iterator[Learned]:
        in_turn = chain.from_iterable(zip_longest(*map(self._fixations, range(len(self._scenes)))))
        fruitless = 0
        for fixation in in_turn:
            if fixation is None or self._is_explained(fixation):
                continue
            if learned := self._grow(fixation):
                fruitless = 0
                yield learned
            elif (fruitless := fruitless + 1) == _PATIENCE:
                return

    def _fixations(self, scene: int) -> list[_Place]:
        """The windows of highest contrast, with inhibition of return."""
        pixels, reach = self._scenes[scene].astype(float), self._size * 3 // 4
        level = _window_sums(pixels, self._size) / self._size**2
        variance = _window_sums(pixels**2, self._size) / self._size**2 - level**2
        least = max(variance.max() / 8, MIN_DEVIATION**2)
        places: list[_Place] = []
        while len(places) < _FIXATIONS and variance.max() > least:
            row, col = divmod(int(variance.argmax()), variance.shape[1])
            places.append(_Place(scene, row, col))
            variance[max(0, row - reach) : row + reach + 1, max(0, col - reach) : col + reach + 1] = 0
        return places

    def _is_explained(self, place: _Place) -> bool:
        return _is_among(place, self._explained[place.scene], self._size)

    def _grow(self, fixation: _Place) -> Learned | None:
        size = self._size
        pixels = self._scenes[fixation.scene][fixation.row :, fixation.col :][:size, :size]
        members: dict[_Place, float] = {}
        for _ in range(_ROUNDS):
            if pixels.std() < MIN_DEVIATION:
                return None
            before, members = members, self._members(Template(pixels))
            if not members:
                return None
            if members.keys() == before.keys():
                break
            surroundings = self._mean_surroundings(members)
            if _is_endless(surroundings, size):
                return None
            row, col = _centre(surroundings, size)
            pixels = surroundings[row : row + size, col : col + size]
        # Places correlate with their own mean even if they are noise, so ask how well they agree in pairs.
        if sum(score**2 for score in members.values()) - 1 < _LEAST_AGREEMENT * (len(members) - 1):
            return None
        for place in members:
            self._explained[place.scene].append((place.row, place.col))
        if self._is_known(surroundings):  # These were a known object's crowded or noisy appearances.
            return None
        self._known.append(unit(pixels))
        learned = np.rint(pixels).clip(0, 255).astype(np.uint8)
        return Learned(learned, len({place.scene for place in members}))

    def _is_known(self, surroundings: Floats) -> bool:
        corners = list(product(range(len(surroundings) - self._size + 1), repeat=2))
        return any(correlation(surroundings, shape, *at) > _SAME for shape in self._known for at in corners)

    def _members(self, template: Template) -> dict[_Place, float]:
        """The places that match about as well as the best do, or none if too few scenes have a match."""
        matches = [self._matches(template, scene) for scene in range(len(self._scenes))]
        bests = sorted((max(found.values(), default=0.0) for found in matches), reverse=True)
        typical = bests[self._quorum - 1]
        if typical < self._chance:
            return {}
        # Relative to the scenes' own noise, so that similar objects stay apart if they can be told apart.
        least = max(_LEAST_LIKENESS, 1 - 2.5 * (1 - typical) - 0.02)
        return {place: score for found in matches for place, score in found.items() if score >= least}

    def _matches(self, template: Template, scene: int) -> dict[_Place, float]:
        image, shape = self._scenes[scene], template.model.basis[0]
        lenient = wanted([template], image)._replace(least=np.array([_LEAST_LIKENESS], np.float32))
        corners = scan(image, template.sketch.layout, lenient, _FIXATIONS)[0][0]
        found: dict[_Place, float] = {}
        taken = list(self._explained[scene])
        for row, col in corners[corners[:, 0] >= 0].tolist():
            start = correlation(image, shape, row, col)
            corner, score = climb(image, shape, (row, col), start, template.model.stride)
            if not _is_among(place := _Place(scene, *corner), taken, self._size):
                found[place] = score
                taken.append(corner)
        return found

    def _mean_surroundings(self, places: Iterable[_Place]) -> Floats:
        """The mean of the places, with half a template round them."""
        margin = self._size // 2
        side = self._size + 2 * margin
        total, count = np.zeros((side, side)), np.zeros((side, side))
        for scene, row, col in places:
            top, left = row - margin, col - margin
            seen = self._scenes[scene][max(0, top) : top + side, max(0, left) : left + side]
            window = np.s_[max(0, -top) :, max(0, -left) :]
            total[window][: seen.shape[0], : seen.shape[1]] += seen
            count[window][: seen.shape[0], : seen.shape[1]] += 1
        mean = total / np.maximum(count, 1)
        return np.where(count > 0, mean, np.median(mean[count > 0])).astype(np.float32)


def _is_among(place: _Place, corners: list[Pair], size: int) -> bool:
    return any(max(abs(place.row - row), abs(place.col - col)) <= size // 2 for row, col in corners)


def _window_sums(values: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    table = np.pad(values.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    return np.asarray(
        table[size:, size:] - table[size:, :-size] - table[:-size, size:] + table[:-size, :-size]
    )


def _is_endless(surroundings: Floats, size: int) -> bool:
    margin = size // 2
    middle = unit(surroundings[margin:, margin:][:size, :size])
    rim = (
        at
        for along in range(2 * margin + 1)
        for side in (0, 2 * margin)
        for at in ((side, along), (along, side))
    )
    return any(correlation(surroundings, middle, *at) > _ENDLESS for at in rim)


def _centre(surroundings: Floats, size: int) -> Pair:
    """The corner of the window that holds most of the object, with even margins. Backgrounds averaged out."""
    salience = np.abs(surroundings - np.median(surroundings))
    held = _window_sums((salience > 0.4 * salience.max()).astype(float), size)
    best = np.argwhere(held == held.max())
    row, col = best[np.abs(best - np.ceil(best.mean(axis=0))).sum(axis=1).argmin()]
    return int(row), int(col)
