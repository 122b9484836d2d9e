"""The docs' examples run, and their names exist."""

import doctest
import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer

from streamattn.cli import app
from streamattn.settings import Settings
from streamattn.wire import Decoder

ROOT = Path(__file__).parents[1]
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)


def blocks(page, language=r"\w*"):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@PAGES
def test_python_examples_give_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "(?:python|pycon)")), {}, page.name, None, 0
    )
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed == 0


@PAGES
def test_commands_have_the_flags_that_are_shown(page):
    commands = typer.main.get_command(app).commands
    for line in re.findall(
        r"^(?:\$ )?streamattn ([a-z].*)", "\n".join(blocks(page, "(?:sh|console)")), re.MULTILINE
    ):
        verb, *words = shlex.split(line.removesuffix("\\"), comments=True)
        flags = {flag for parameter in commands[verb].params for flag in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= flags, line


@PAGES
def test_toml_examples_are_valid_settings(page):
    for text in blocks(page, "toml"):
        table = {key: value for key, value in tomllib.loads(text).items() if not key.endswith("_file")}
        Decoder(prefix="streamattn/", rules=Settings(**table).rules)


@PAGES
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert [name for name in Settings.model_fields if f"`{name}`" not in page] == []


def test_every_metric_is_documented(service, tap):
    tap.send("streamattn/readings/s", "1")
    tap.on("streamattn/errors/s", 1)
    page = (ROOT / "docs/monitoring.md").read_text(encoding="utf-8")
    names = re.findall(r"# TYPE streamattn_(\w+)", service.get("/metrics")[1])
    assert len(names) > 20
    assert [name for name in names if f"`{name}" not in page and not name.endswith("_created")] == []


async def test_the_client_example_runs(service, mosquitto, monkeypatch, capsys):
    monkeypatch.setenv("STREAMATTN_BROKER", mosquitto.url)
    (example,) = (text for text in blocks(ROOT / "docs/python.md", "python") if "asyncio.run" in text)
    exec(example.replace("asyncio.run(main())", ""), scope := {})
    await scope["main"]()
    assert capsys.readouterr().out == "errors fridge 4.2\n1\n"
