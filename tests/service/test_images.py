import base64
import shutil

import pytest
from harness import Service, wait_for

from streamattn.demo.sensors import conveyor, write_templates


@pytest.fixture
def watching(mosquitto, tmp_path):
    write_templates(tmp_path / "templates")
    with Service(tmp_path, mosquitto.url, templates=tmp_path / "templates") as service:
        yield service


def look(tap, payload):
    count = len(tap.on("streamattn/errors/belt"))
    tap.send("streamattn/images/belt", payload)
    cells = tap.on("streamattn/errors/belt", count + 1)[-1]
    return {
        found["name"]: (found["row"], found["col"])
        for found in tap.on("streamattn/objects/belt")[-1]["objects"]
    }, cells


def test_objects_are_found_learned_and_attended(watching, tap, tmp_path):
    for step in range(16):
        found, cells = look(tap, conveyor(step, labelled=True))
    assert (found, cells["surprise"]) == ({"part": (20, 185), "label": (70, 185)}, 0)

    tap.send("streamattn/feedback/belt", {"name": "label"})
    assert tap.on("streamattn/replies/belt", 1)[0]["ok"]
    found, cells = look(tap, b"data:image/png;base64," + base64.b64encode(conveyor(16, labelled=True)))
    assert next(iter(found)) == "label"
    assert (cells["surprise"], len(cells["attended"])) == (0, 2)

    found, cells = look(tap, conveyor(17, labelled=False))
    assert list(found) == ["part"]
    assert cells["surprise"] > 0.5

    shutil.move(tmp_path / "templates/part.png", tmp_path / "templates/cross.png")
    wait_for(lambda: "cross" in look(tap, conveyor(0, labelled=False))[0])


def test_the_newest_image_wins_and_a_broken_one_is_counted(watching, tap):
    tap.send("streamattn/images/other", conveyor(0, labelled=True)[:-200])
    for image in [conveyor(0, labelled=True)] * 199 + [conveyor(1, labelled=False)]:
        tap.send("streamattn/images/belt", image)
    wait_for(lambda: watching.metric("frames_total") + watching.metric("images_dropped_total") == 200)
    results = tap.on("streamattn/objects/belt", int(watching.metric("frames_total")))
    assert len(results) < 200
    assert [found["col"] for found in results[-1]["objects"]] == [75]
    assert watching.metric("messages_rejected_total", reason="bad_image") == 1
