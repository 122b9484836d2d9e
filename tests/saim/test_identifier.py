import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scenes import CHARACTERS, CONDITIONS, clutter, crop, degrade, glyph, paste, reshoot, somewhere

from streamattn import Identifier

PAPER = np.full((120, 200), 25, np.uint8)
LETTERS = {character: glyph(character, 24) for character in "AEFK"}


def landscape(seed, shape=(240, 320)):
    """Detail at every scale, as in a photograph."""
    rng = np.random.default_rng(seed)
    octaves = [
        cell**0.6
        * np.asarray(
            Image.fromarray(rng.normal(size=(shape[0] // cell + 2, shape[1] // cell + 2))).resize(
                shape[::-1], Image.Resampling.BICUBIC
            )
        )
        for cell in (2, 4, 8, 16, 32)
    ]
    total = sum(octaves)
    return np.clip(128 + 50 * total / total.std(), 0, 255).astype(np.uint8)


def written(**corners):
    page = PAPER
    for character, corner in corners.items():
        page = paste(page, LETTERS[character], *corner)
    return page


def places(matches):
    return [match[:3] for match in matches]


sides = st.integers(7, 128)


@settings(max_examples=60)
@given(sides, sides, st.sampled_from([0, 1, 37, -1]), st.sampled_from([0, 2, 91, -1]), st.booleans())
def test_a_copy_of_any_shape_is_found_exactly_wherever_it_is(height, width, row, col, smooth):
    image = landscape(0)
    grain = np.random.default_rng(0).integers(0, 256, (height, width))
    template = landscape(1)[:height, :width] if smooth else grain
    row, col = row % (241 - height), col % (321 - width)
    best = Identifier({"it": template}).identify(paste(image, template, row, col))[0]
    assert best[:5] == ("it", row, col, height, width)
    assert best.score == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("cell", [1, 2, 4])
def test_a_fine_chequerboard_is_found(cell):
    board = (np.indices((32, 32)) // cell).sum(axis=0) % 2 * 255
    assert places(Identifier({"it": board}).identify(paste(landscape(0), board, 51, 77))) == [("it", 51, 77)]


def test_64_templates_of_mixed_shapes_are_found_in_a_full_hd_colour_image():
    rng, source = np.random.default_rng(0), landscape(1)
    image = np.tile(landscape(0, (270, 480)), (4, 4))
    templates, expected = {}, []
    for index in range(64):
        shape = rng.integers(16, 129, 2)
        row, col = somewhere(source, shape, rng)
        templates[str(index)] = landscape(index + 2, (128, 128))[: shape[0], : shape[1]]
        expected.append((str(index), 135 * (index // 8) + row % 7, 240 * (index % 8) + col % 100))
        image = paste(image, templates[str(index)], *expected[-1][1:])
    found = Identifier(templates).identify(np.dstack([image] * 3), limit=100)
    assert sorted(places(found)) == sorted(expected)


@pytest.mark.parametrize("condition", CONDITIONS)
def test_textures_are_found_when_degraded_and_not_invented(condition):
    rng, source, other = np.random.default_rng(1), landscape(2), landscape(3)
    present, absent = degrade(source, condition, rng), degrade(other, condition, rng)
    for _ in range(25):
        template, corner = crop(source, 32, rng)
        identifier = Identifier({"it": template})
        [match] = identifier.identify(present)
        assert (match.row, match.col) == pytest.approx(corner, abs=1)
        assert identifier.identify(absent) == []


@pytest.mark.parametrize("condition", CONDITIONS[:-1])
def test_a_glyph_is_told_from_the_rest_of_its_alphabet(condition):
    rng, alphabet = np.random.default_rng(1), [glyph(character, 16) for character in CHARACTERS]
    for index, template in enumerate(alphabet):
        without = clutter(alphabet[:index] + alphabet[index + 1 :], rng, (160, 240), count=96)
        scene = degrade(paste(np.pad(without, (0, 20), "edge"), template, 162, 50), condition, rng)
        assert places(Identifier({"it": template}).identify(scene)) == [("it", 162, 50)], CHARACTERS[index]


@pytest.mark.parametrize("seed", range(5))
def test_a_dim_original_beats_a_bright_look_alike(seed):
    rng = np.random.default_rng(seed)
    template, blemish = landscape(1)[:32, :32], landscape(2)[:32, :32] - 128.0
    scene = paste(np.full((100, 100), 60.0), 0.6 * template, 10, 10)
    scene = paste(scene, template + 0.25 * blemish, 60, 50) + rng.normal(0, 10, scene.shape)
    original, look_alike = (
        np.corrcoef(template.ravel(), scene[row : row + 32, col : col + 32].ravel())[0, 1]
        for row, col in ((10, 10), (60, 50))
    )
    assert original < look_alike
    assert places(Identifier({"it": template}).identify(scene, limit=1)) == [("it", 10, 10)]


def test_another_shot_of_the_same_scene_still_matches():
    rng, image = np.random.default_rng(0), landscape(4)
    [match] = Identifier({"it": image[90:154, 100:164]}).identify(reshoot(image, (122, 132), rng))
    assert (match.row, match.col) == pytest.approx((90, 100), abs=1)


def test_night_mode_gives_the_same_object():
    day = np.dstack([landscape(seed) for seed in (5, 6, 7)])
    night = np.asarray(Image.fromarray((0.4 * day).astype(np.uint8)).convert("L"))
    identifier = Identifier({"gate": day[40:88, 60:108], "van": landscape(8)[:48, :48]})
    assert places(identifier.identify(day)) == places(identifier.identify(night)) == [("gate", 40, 60)]


def test_heavy_noise_does_not_hide_a_large_object():
    image = landscape(0)
    noisy = image + np.random.default_rng(0).normal(0, 30, image.shape)
    assert places(Identifier({"it": image[50:114, 60:124]}).identify(noisy)) == [("it", 50, 60)]


@pytest.mark.parametrize(
    "image",
    [
        PAPER,
        np.zeros((50, 50)),
        np.ones((1, 1)),
        np.ones((3, 500)),
        np.indices((100, 100))[1],
        np.random.default_rng(0).integers(0, 256, (240, 320)),
        255 - written(A=(10, 10)),
    ],
    ids=["grey", "black", "pixel", "strip", "ramp", "noise", "negative"],
)
def test_nothing_is_found_when_nothing_is_there_even_under_attention(image):
    assert Identifier(LETTERS).identify(image, attend="A") == []


def test_inhibition_of_return_finds_each_copy_once():
    page = np.tile(np.pad(LETTERS["K"], 2, "edge"), (5, 8))
    found = Identifier(LETTERS).identify(page, limit=100)
    assert sorted(places(found)) == [
        ("K", 2 + 28 * row, 2 + 28 * col) for row in range(5) for col in range(8)
    ]
    assert len(Identifier(LETTERS).identify(page)) == 8


@pytest.mark.parametrize("seed", range(5))
def test_matches_come_best_first_and_a_limit_only_cuts_the_list(seed):
    page = written(A=(5, 5), E=(50, 50), F=(90, 10), K=(20, 150))
    image, identifier = degrade(page, "noise", np.random.default_rng(seed)), Identifier(LETTERS)
    found = identifier.identify(image)
    assert sorted(match.name for match in found) == list("AEFK")
    assert [match.score for match in found] == sorted((match.score for match in found), reverse=True)
    assert all(identifier.identify(image, limit) == found[:limit] for limit in (1, 2, 3))


def test_an_attended_object_is_found_first_even_if_it_is_fainter():
    faint = 25 + 0.4 * (LETTERS["K"] - 25.0)
    image = degrade(paste(written(A=(5, 5)), faint, 60, 90), "noise", np.random.default_rng(0))
    identifier = Identifier(LETTERS)
    plain = identifier.identify(image)
    assert [match.name for match in plain] == ["A", "K"]
    assert [match[:6] for match in identifier.identify(image, attend="K")] == [plain[1][:6], plain[0][:6]]
    assert places(identifier.identify(image, limit=1, attend=["K", "E"])) == [("K", 60, 90)]


def test_attention_wins_a_close_contest_for_one_place():
    original = landscape(0)[100:132, 100:132]
    twin = original + np.random.default_rng(0).normal(0, 4, original.shape)
    identifier = Identifier({"twin": twin, "original": original})
    assert places(identifier.identify(landscape(0))) == [("original", 100, 100)]
    assert places(identifier.identify(landscape(0), attend="twin")) == [("twin", 100, 100)]


def test_attention_does_not_turn_an_e_into_an_f():
    assert places(Identifier(LETTERS).identify(written(E=(9, 9)), attend="F")) == [("E", 9, 9)]


def test_a_whole_explains_its_large_parts_but_not_its_details():
    image = landscape(0)
    templates = {"half": image[50:82, 60:124], "whole": image[50:114, 60:124], "detail": image[90:110, 70:90]}
    assert {match.name for match in Identifier(templates).identify(image)} == {"whole", "detail"}


def test_a_tie_takes_steps_to_settle_and_explain_shows_them():
    identifier, image = Identifier(LETTERS), written(A=(5, 5), K=(60, 90))
    first, second = identifier.explain(image)
    assert [first.match, second.match] == identifier.identify(image)
    assert first.selection[0] == pytest.approx([0.5, 0.5], abs=0.01)
    assert first.knowledge[-1].max() > 0.9
    assert first.match.steps == len(first.content) - 1 > second.match.steps == 0


def test_the_form_of_the_array_does_not_matter():
    identifier, image = Identifier(LETTERS), written(A=(5, 5))
    frozen = image.astype(np.float32)
    frozen.flags.writeable = False
    forms = [image.tolist(), np.asfortranarray(image), frozen, image[..., None], np.dstack([image] * 4)]
    assert all(places(identifier.identify(form)) == [("A", 5, 5)] for form in forms)


@pytest.mark.parametrize(
    ("templates", "message"),
    [
        ({}, "1 to 64 templates"),
        (dict.fromkeys(map(str, range(65)), LETTERS["A"]), "not 65"),
        ({"small": np.eye(6) * 255}, "'small' is 6x6"),
        ({"wide": landscape(0)[:20, :129]}, "'wide' is 129x20"),
        ({"flat": PAPER[:20, :20]}, "'flat' is nearly flat"),
        ({"fractions": LETTERS["A"] / 255}, "scale of 0 to 255"),
        ({"path": "door.png"}, "array of grey levels"),
    ],
)
def test_unusable_templates_are_refused(templates, message):
    with pytest.raises(ValueError, match=message):
        Identifier(templates)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": np.zeros((1081, 1920))}, "1920x1081"),
        ({"image": np.zeros(9)}, "shape"),
        ({"image": np.zeros((0, 9))}, "shape"),
        ({"image": np.full((9, 9), np.nan)}, "nan"),
        ({"image": np.full((9, 9), 60_000, np.uint16)}, "0 to 255"),
        ({"image": LETTERS["A"] / 255}, "scale of 0 to 255"),
        ({"limit": 0}, "limit"),
        ({"limit": 2.5}, "limit"),
        ({"attend": "Z"}, "named 'Z'"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Identifier(LETTERS).identify(**{"image": PAPER} | arguments)
