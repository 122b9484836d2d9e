import stat
import subprocess

import pytest
from harness import wait_for

from streamattn import Client
from streamattn.mistakes import UserError

DATA = {f"streamattn/{kind}/" for kind in ("frames", "readings", "images")}
COMMANDS = {f"streamattn/{kind}/" for kind in ("feedback", "control")}
OUTPUTS = {f"streamattn/{kind}/" for kind in ("errors", "alerts", "objects", "replies", "status")}


def topics(roots, names=("boiler", "boiler/flow", "oven")):
    return {root + name for root in roots for name in names}


def test_passwords_are_random_private_and_kept(deploy):
    def passwords():
        return [file.read_text() for file in sorted((deploy / "secrets").rglob("*")) if file.is_file()]

    first = passwords()
    subprocess.run([deploy / "make-passwords.sh"], check=True)
    assert passwords() == first
    assert len(set(first)) == 5 and min(map(len, first)) >= 32
    assert stat.S_IMODE((deploy / "secrets").stat().st_mode) == 0o700


@pytest.mark.parametrize("name", ["", "../x", "a:b", "a+", ".hidden", "two words"])
def test_a_device_name_that_would_break_a_file_or_topic_is_refused(deploy, name):
    result = subprocess.run([deploy / "make-passwords.sh", name], capture_output=True, text=True)
    assert result.returncode == 1 and "must start with" in result.stderr


@pytest.mark.parametrize("login", [{}, {"username": "sensor", "password": "sensor"}])
async def test_strangers_are_refused(broker, login):
    with pytest.raises(UserError, match="refused the login"):
        async with Client(broker.url, **login):
            pass


@pytest.mark.parametrize(
    ("login", "allowed", "may_listen"),
    [
        ("boiler", topics({*DATA, "sensors/"}, ["boiler", "boiler/flow"]), False),
        ("sensor", topics({*DATA, "sensors/"}), False),
        ("operator", topics(DATA | COMMANDS), True),
        ("streamattn", topics(OUTPUTS) | {"streamattn/status"}, True),
    ],
)
def test_each_login_reaches_only_its_own_topics(broker, login, allowed, may_listen):
    everything = topics({*DATA, *COMMANDS, *OUTPUTS, "sensors/", "other/"}) | {"streamattn/status"}
    last = f"sensors/{login}/last"
    with broker.tap("operator", "#") as witness, broker.tap(login, "#") as client:
        for topic in [*everything, last]:
            client.send(topic, 1)
        client.flush()
        witness.on(last, 1)
        assert {topic for topic, _ in witness.heard} == allowed | {last}
        client.send(last, 2)  # Its acknowledgement follows whatever the broker had for this client.
        client.flush()
        assert bool(client.heard) == may_listen


def test_readings_wait_out_restarts_of_the_service_and_the_broker(broker, tmp_path):
    count = 1_200  # Mosquitto's default queue holds 1,000.
    with broker.service(tmp_path) as service, broker.tap("operator", "streamattn/errors/#") as operator:
        service.stop()
        with broker.tap("sensor") as sensor:
            for qos in (0, 1):
                for seq in range(count):
                    sensor.send(f"streamattn/readings/qos{qos}", {"value": seq % 7, "seq": seq}, qos)
            sensor.flush()
        broker.stop()
        broker.start()
        service.start()
        for qos in (0, 1):
            records = operator.on(f"streamattn/errors/qos{qos}", count, seconds=30)
            assert [record["seq"] for record in records] == [*range(count)]
        wait_for(lambda: service.metric("outbox_messages") == 0)
        assert service.metric("publishes_refused_total") == 0
