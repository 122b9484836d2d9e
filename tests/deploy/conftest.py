import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import Process, Service, Tap, free_port, listening

DEPLOY = Path(__file__).parents[2] / "deploy"


class ShippedBroker(Process):
    """The compose stack's Mosquitto, through its own scripts. Only its folder and its listener differ."""

    def __init__(self, deploy, mosquitto):
        self.deploy, self.port, root = deploy, free_port(), deploy.parent / "mosquitto"
        self.url = f"mqtt://127.0.0.1:{self.port}"
        for name in ("config", "run", "data"):
            (root / name).mkdir(parents=True)
        (root / "logins").symlink_to(deploy / "secrets/mqtt")
        for file in (deploy / "mosquitto").iterdir():
            text = file.read_text().replace("/mosquitto/", f"{root}/")
            # Started as root, Mosquitto would otherwise become a user who can't read these files.
            text = text.replace("listener 1883", f"user root\nlistener {self.port} 127.0.0.1")
            (root / "config" / file.name).write_text(text)
        path = os.pathsep.join([str(Path(mosquitto).parent), os.environ["PATH"]])
        super().__init__(["sh", str(root / "config/start.sh")], root / "log", {"PATH": path})

    def ready(self):
        return listening(self.port)

    def password_file(self, login):
        return self.deploy / "secrets/mqtt" / login

    def tap(self, login, *filters):
        return Tap(self.port, *filters, login=(login, self.password_file(login).read_text()))

    def service(self, folder, *arguments, **settings):
        login = {"username": "streamattn", "password_file": self.password_file("streamattn")}
        return Service(folder, self.url, *arguments, **login, **settings)


@pytest.fixture
def deploy(tmp_path):
    """A copy of deploy/, with passwords made for it and for a device named boiler."""
    copy = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets"))
    subprocess.run([copy / "make-passwords.sh", "boiler"], check=True)
    return copy


@pytest.fixture
def broker(need, deploy):
    with ShippedBroker(deploy, need("mosquitto")) as running:
        yield running
