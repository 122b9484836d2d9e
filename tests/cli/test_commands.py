import json
import subprocess
import sys

import pytest
from harness import free_port, wait_for

from streamattn.client import Heard
from streamattn.view import Board

LOOP = [{"active": list(range(start, start + 6)), "ts": 1_000 + start} for start in range(0, 60, 6)]
COMMAND = [sys.executable, "-m", "streamattn"]


def run(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True)


def test_help_and_the_client_load_nothing_heavy():
    code = "import sys, streamattn.cli; assert not {'numpy', 'pydantic', 'rich'} & set(sys.modules); "
    code += "from streamattn import Client; assert not {'numpy', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_operators_round(service, mosquitto, tap, monkeypatch):
    monkeypatch.setenv("STREAMATTN_BROKER", mosquitto.url)
    name = "[bold]line"
    tap.send(f"streamattn/frames/{name}", LOOP)
    tap.on("streamattn/errors/#", 1)
    taught = run("teach", name, "end", "--from", "1970-01-01T00:17:16Z", "--to", "1054")
    assert json.loads(taught.stdout)["steps"] == 4
    assert run("attend", name, "end", "--seconds", "600").returncode == 0
    assert run("control", name, "set", "--sensitivity", "high", "--low", "0").returncode == 0
    assert json.loads(run("control", name, "set", "--clear", "low").stdout)["settings"] == {
        "sensitivity": "high"
    }
    row = run("streams", "--http", f"http://{service.http}").stdout.splitlines()[1].split()
    assert (row[:3], row[-1]) == ([name, "frames", "10"], "end")
    assert run("release", name, "end").returncode == run("forget", name, "end").returncode == 0
    assert "has not been taught" in run("attend", name, "end").stderr


def test_watch_prints_lines_and_outlasts_strangers(mosquitto, tap):
    watching = subprocess.Popen(
        [*COMMAND, "watch", "--broker", mosquitto.url], stdout=subprocess.PIPE, text=True
    )
    alert = {"ts": 0, "state": "open", "cause": "range", "summary": "too \x1b[2Jhot"}
    try:
        wait_for(lambda: mosquitto.log.count("New client connected") == 2)
        for junk in ("{", '{"ts": "soon"}', "[1]"):
            tap.send("streamattn/errors/oven", junk, retain=True)
        tap.send("streamattn/alerts/oven", alert, retain=True)
        assert watching.stdout.readline().endswith(" oven OPEN range: too \\x1b[2Jhot\n")
    finally:
        watching.kill()
        watching.communicate()


def test_the_live_view_leaves_out_a_record_that_it_could_not_draw():
    board, good = Board(rows=9, alerts=1), {"active": [3], "attended": [], "surprise": 1.0, "size": 256}
    for name, change in {"good": {}, "wide": {"active": [300]}, "odd": {"surprise": -9}}.items():
        board.update(Heard("errors", name, good | change))
    board.render()
    assert list(board.rows) == ["good"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("watch --broker mqtt://127.0.0.1:{port}", "No connection to the broker"),
        ("serve --broker localhost", "must be a URL"),
        ("serve --config missing.toml", "missing.toml"),
        ("serve --http 127.0.0.1:{port} --broker mqtt://127.0.0.1:{port} --subscribe a/#/b", "a/#/b"),
        ("streams --http 127.0.0.1:{port}", "No service answers"),
        ("teach s name --from yesterday", "is not a time"),
        ("control s set --clear op --broker mqtt://127.0.0.1:{port}", "--clear takes"),
        ("worker --partition 2/2", "K from 0"),
    ],
)
def test_a_mistake_gives_one_line(arguments, cause):
    result = run(*arguments.format(port=free_port()).split())
    assert result.returncode == 1
    (line,) = (line for line in result.stderr.splitlines() if not line.startswith("{"))
    assert cause in line
