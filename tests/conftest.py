import os

import hypothesis
import pytest
from harness import Mosquitto, Nats, Service, Tap, program

from streamattn.cluster.jetstream import JetStream
from streamattn.service.monitor import Monitor
from streamattn.settings import Settings

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def need():
    """`need("promtool")` gives a program's path. Without it the test is skipped, or fails in CI."""

    def find(name):
        path = program(name)
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch, tmp_path):
    for variable in [name for name in os.environ if name.startswith("STREAMATTN_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg-state"))


@pytest.fixture
def mosquitto(need, tmp_path):
    need("mosquitto")
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
async def jetstream(need, tmp_path):
    need("nats-server")
    with Nats(tmp_path) as server:
        settings = Settings(nats=server.url, partitions=1)
        connection = JetStream(settings, Monitor(settings))
        await connection.open()
        yield connection
        await connection.close()


@pytest.fixture
def service(mosquitto, tmp_path):
    with Service(tmp_path, mosquitto.url) as running:
        yield running


@pytest.fixture
def tap(mosquitto):
    """A client that hears all of the service's outputs."""
    outputs = ["errors/#", "alerts/#", "objects/#", "replies/#", "status"]
    with Tap(mosquitto.port, *(f"streamattn/{topic}" for topic in outputs)) as client:
        yield client
