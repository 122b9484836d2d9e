"""The shipped NATS config, with the variables that the Kubernetes manifests give to each process."""

import re
from contextlib import ExitStack

import nats
import pytest
import yaml
from harness import Process, free_port, listening, wait_for

PASSWORD = "1e5abc"  # Unquoted, NATS would read this as a number.


def environment(manifest, addresses, **secrets):
    """A container's variables as Kubernetes expands them, with `addresses` swapped for ours."""
    (pod,) = [
        each["spec"]["template"]
        for each in yaml.safe_load_all(manifest.read_text())
        if "template" in each["spec"]
    ]
    known = dict(secrets)
    for variable in pod["spec"]["containers"][0]["env"]:
        if "value" in variable:
            value = re.sub(r"\$\((\w+)\)", lambda found: known[found[1]], variable["value"])
            for theirs, ours in addresses.items():
                value = value.replace(theirs, str(ours))
            known[variable["name"]] = value
    return known


@pytest.fixture
def addresses():
    return {
        f"nats-{index}.nats:{port}": f"127.0.0.1:{free_port()}"
        for index in range(3)
        for port in (4222, 6222, 8222)
    }


@pytest.fixture
def servers(need, deploy, addresses, tmp_path):
    command = [need("nats-server"), "--config", str(deploy / "nats/nats.conf")]
    with ExitStack() as stack:
        started = []
        for name in ("nats-0", "nats-1", "nats-2"):
            own = {"0.0.0.0": f"{name}.nats", "/data": tmp_path / name} | addresses
            env = environment(deploy / "nats/servers.yaml", own, POD=name, PASSWORD=PASSWORD)
            started.append(stack.enter_context(Process(command, tmp_path / f"{name}.log", env)))
        for name, address in addresses.items():
            wait_for(lambda address=address: listening(int(address.split(":")[1])), what=name)
        yield started


async def test_a_login_is_needed_and_large_messages_fit(servers, addresses):
    url = f"nats://{addresses['nats-0.nats:4222']}"
    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        await nats.connect(url, allow_reconnect=False)
    async with await nats.connect(url, user="streamattn", password=PASSWORD) as connection:
        assert connection.max_payload == 8 << 20


def test_a_gateway_and_workers_carry_on_without_one_server(servers, addresses, broker, deploy, tmp_path):
    env = environment(deploy / "kubernetes/pod.yaml", addresses, NATS_PASSWORD=PASSWORD)
    settings = {
        "nats": env["STREAMATTN_NATS"],
        "config": deploy / "kubernetes/streamattn.toml",
        "partitions": 2,
    }
    with (
        broker.tap("operator", "streamattn/errors/#", "streamattn/status/#") as operator,
        broker.tap("sensor") as sensor,
        broker.service(tmp_path, verb="gateway", **settings),
        broker.service(tmp_path / "0", "--partition", "0/2", verb="worker", **settings),
        broker.service(tmp_path / "1", "--partition", "1/2", verb="worker", **settings),
    ):
        online = {("streamattn/status", b"online"), ("streamattn/status/1", b"online")}
        wait_for(lambda: online <= set(operator.heard))
        servers[0].kill()
        for index in range(10):
            sensor.send(f"sensors/{index}", index)
        assert {record["value"] for record in operator.on("streamattn/errors/#", 10, seconds=120)} == {
            *range(10)
        }
