import numpy as np
import pytest
from reproduce_saim import recovers_both
from scenes import clutter, glyph, thesis_scenes

from streamattn.saim import Identifier, learn_templates


@pytest.mark.parametrize("noise", [0, 0.1, 0.25])
@pytest.mark.parametrize("seed", [50, 51, 52])
def test_both_glyphs_are_learned_and_nothing_else(seed, noise):
    assert recovers_both(seed, noise)


def test_similar_letters_are_learned_apart_and_can_then_be_identified():
    rng, letters = np.random.default_rng(0), [glyph(character, 16) for character in "EFA"]
    scenes = [clutter(letters, rng, (80, 80), count=3) + rng.normal(0, 10, (80, 80)) for _ in range(30)]
    identifier = Identifier({str(n): each.pixels for n, each in enumerate(learn_templates(scenes, size=16))})
    found = [match.name for letter in letters for match in identifier.identify(np.pad(letter, 8, "edge"))]
    assert sorted(found) == sorted(identifier.names) == ["0", "1", "2"]


def test_a_size_larger_than_the_objects_learns_each_once():
    assert len(learn_templates(thesis_scenes(100, 0.1, np.random.default_rng(0)), size=9)) == 2


def test_limit_caps_the_templates():
    assert len(learn_templates(thesis_scenes(30, 0.1, np.random.default_rng(0)), size=7, limit=1)) == 1


@pytest.mark.parametrize("deviation", [0, 25])
def test_nothing_is_learned_from_empty_scenes(deviation):
    scenes = np.random.default_rng(0).normal(0, deviation, (30, 64, 64)).clip(0, 255)
    assert learn_templates(scenes, size=7) == []


@pytest.mark.parametrize(
    ("count", "arguments", "message"),
    [
        (2, {"size": 7}, "at least 3 scenes"),
        (5, {"size": 6}, "size must be"),
        (5, {"size": 21}, "Scene 1 is 20x20"),
        (5, {"size": 7, "limit": 0}, "limit must be"),
    ],
)
def test_bad_arguments_are_refused(count, arguments, message):
    with pytest.raises(ValueError, match=message):
        learn_templates(np.zeros((count, 20, 20)), **arguments)
