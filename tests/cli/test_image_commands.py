import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scenes import thesis_scenes, to_bytes
from typer.testing import CliRunner

from streamattn.cli import app
from streamattn.mistakes import UserError
from streamattn.saim.published import PLUS, TWO, scene


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


def save(path, picture):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(to_bytes(picture.astype(np.uint8)))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("known/two.png", 255 * TWO)
    save("known/plus.png", 255 * PLUS)
    save("both.png", 255 * scene("both"))
    save("blank.png", 0 * scene("both"))


def test_identify_prints_a_table():
    lines = run("identify both.png --templates known --attend two").splitlines()
    assert [line.split() for line in lines] == [
        ["name", "row", "col", "size", "score", "steps"],
        ["two", "11", "13", "7x7", "1.000", "0"],
        ["plus", "5", "5", "7x7", "1.000", "0"],
    ]


def test_identify_prints_json():
    assert json.loads(run("identify both.png --templates known --json --attend plus --limit 1")) == [
        {"name": "plus", "row": 5, "col": 5, "height": 7, "width": 7, "score": 1.0, "steps": 0}
    ]
    assert json.loads(run("identify blank.png --templates known --json")) == []


@pytest.mark.parametrize("image", ["both.png", "blank.png"])
def test_identify_plots_whatever_the_names(image):
    Path("known/two.png").rename(r"known/_$\x$.png")
    run(f"identify {image} --templates known --plot out.png")
    assert np.asarray(Image.open("out.png")).std() > 10


def test_learned_templates_identify_their_objects_and_are_never_overwritten():
    for number, picture in enumerate(thesis_scenes(40, 0.1, np.random.default_rng(0))):
        save(f"scenes/{number}.png", picture)
    assert "of 40 scenes" in run("learn-templates scenes --size 7 --out learned")
    found = json.loads(run("identify both.png --templates learned --json"))
    assert sorted((match["row"], match["col"]) for match in found) == [(5, 5), (11, 13)]
    with pytest.raises(UserError, match="exists"):
        run("learn-templates scenes --size 7 --out learned")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("identify gone.png --templates known", "Cannot read gone.png"),
        ("identify both.png --templates gone", "Cannot list gone"),
        ("identify both.png --templates known --attend plsu", "Did you mean 'plus'"),
        ("identify both.png --templates known --limit 0", "limit must be"),
        ("identify both.png --templates known --plot both.png", "would be overwritten"),
        ("identify both.png --templates known --plot absent/out.png", "no folder absent"),
        ("identify both.png --templates known --plot known/two.png", "taken for a template"),
        ("learn-templates known --size 7 --out learned", "at least 3 scenes"),
        ("learn-templates known --size 7 --out known", "another folder"),
    ],
)
def test_mistakes_name_their_cause(command, message):
    with pytest.raises(UserError, match=message):
        run(command)
