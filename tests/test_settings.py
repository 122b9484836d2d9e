import pytest

from streamattn.broker import Broker
from streamattn.mistakes import UserError
from streamattn.settings import load_settings


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    file = tmp_path / "settings.toml"
    file.write_text('\ufeffseed = 1\nmemory_mb = 1\nmax_streams = 1\nprotocol = 5\nprefix = "home"\n')
    monkeypatch.setenv("STREAMATTN_MEMORY_MB", "2")
    monkeypatch.setenv("STREAMATTN_MAX_STREAMS", "2")
    monkeypatch.setenv("STREAMATTN_SUBSCRIBE", "#")
    monkeypatch.setenv("STREAMATTN_SERVICE_PORT", "set by Kubernetes")
    settings = load_settings(file, max_streams=3, seed=None, subscribe=[])
    assert (settings.seed, settings.memory_mb, settings.max_streams) == (1, 2, 3)
    assert (settings.subscribe, settings.protocol, settings.prefix) == (["#"], "5", "home/")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('brokr = "x"', "no setting 'brokr'. Did you mean 'broker'"),
        ("memory_mb = 0", "memory_mb is wrong"),
        ('feeds = { a = "b", b = "a" }', "in a cycle"),
        ('http = "9474"', "HOST:PORT"),
        ('http = "https://127.0.0.1:9474"', "HOST:PORT"),
        ('prefix = "#"', "no wildcard"),
        ("seed = ", "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, cause):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(UserError, match=cause):
        load_settings(tmp_path / "settings.toml")


def test_the_http_address_may_be_written_as_a_url():
    assert load_settings(http="http://127.0.0.1:9474/").http == "127.0.0.1:9474"


def test_a_misspelt_variable_is_named(monkeypatch):
    monkeypatch.setenv("STREAMATTN_PASWORD", "x")
    with pytest.raises(UserError, match="Did you mean STREAMATTN_PASSWORD"):
        load_settings()


@pytest.mark.parametrize(
    "url",
    [
        "mqtt://me:s3cret@host",
        "http://me:s3cret@host",
        "mqtt://me:s3cret/x@host",
        "mqtt://me:1#s3cret@host",
        "me:s3cret",
    ],
)
def test_a_password_in_the_url_is_never_shown(url):
    settings = load_settings(broker=url)
    try:
        shown = str(Broker(settings))
    except UserError as error:
        shown = str(error)
    assert "s3cret" not in shown + repr(settings)
