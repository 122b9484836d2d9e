import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from streamattn.settings import Settings, load_settings

DEPLOY = Path(__file__).parents[2] / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())


def test_the_compose_file_fits_its_schema():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    subprocess.run([*check, DEPLOY / "compose.yaml"], check=True)


def test_the_stack_listens_on_loopback_unless_told_otherwise():
    ports = [port for service in COMPOSE["services"].values() for port in service.get("ports", [])]
    assert {port.rsplit(":", 2)[0] for port in ports} == {"127.0.0.1", "${MQTT_ADDRESS:-127.0.0.1}"}


def test_everything_that_the_stack_mounts_exists_once_passwords_are_made(deploy):
    volumes = [volume for service in COMPOSE["services"].values() for volume in service.get("volumes", [])]
    sources = {volume.split(":")[0] if isinstance(volume, str) else volume["source"] for volume in volumes}
    sources |= {secret["file"] for secret in COMPOSE["secrets"].values()}
    assert {source for source in sources if not (deploy / source).exists()} <= set(COMPOSE["volumes"])


def test_the_stack_sets_only_settings_that_exist():
    variables = {
        name for service in ("streamattn", "cli") for name in COMPOSE["services"][service]["environment"]
    }
    assert variables <= {f"STREAMATTN_{name.upper()}" for name in [*Settings.model_fields, "config"]}
    assert load_settings(DEPLOY / "streamattn.toml").subscribe == ["sensors/#"]


@pytest.mark.parametrize(
    "file",
    ["nats/servers.yaml", "kubernetes/gateway.yaml", "kubernetes/workers.yaml", "kubernetes/service.yaml"],
)
def test_kubernetes_manifests_fit_their_schemas(file):
    for resource in yaml.safe_load_all((DEPLOY / file).read_text()):
        kubernetes_validate.validate(resource, "1.34", strict=True)


def test_the_shared_part_of_the_pods_fits_its_schema():
    patch = yaml.safe_load((DEPLOY / "kubernetes/pod.yaml").read_text())
    pod = {"apiVersion": "v1", "kind": "Pod", **patch["spec"]["template"]}
    kubernetes_validate.validate(pod, "1.34", strict=True)
