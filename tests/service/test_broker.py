"""Logins, transports, and brokers that misbehave."""

import subprocess
import time
from pathlib import Path

import pytest
from harness import ROOMY, Mosquitto, Relay, Service, Tap, free_port, wait_for

SECRET = "s3cret/@word"


def answers(tap, stream="s"):
    tap.send(f"streamattn/readings/{stream}", "1")
    return tap.on(f"streamattn/errors/{stream}", 1)


def complains(service, words):
    service.start(wait=False)
    try:
        wait_for(lambda: words in service.log, 200, words)
        assert not service.ready()
        assert SECRET not in service.log + service.get("/metrics")[1]
    finally:
        service.kill()


@pytest.fixture
def guarded(need, tmp_path):
    """A broker where `service` may not write errors/denied."""
    need("mosquitto")
    (tmp_path / "passwords").touch()
    subprocess.run([need("mosquitto_passwd"), "-b", tmp_path / "passwords", "service", SECRET], check=True)
    (tmp_path / "acl").write_text("user service\ntopic deny streamattn/errors/denied\ntopic readwrite #\n")
    config = f"password_file {tmp_path}/passwords\nacl_file {tmp_path}/acl\n"
    with Mosquitto(tmp_path, config, anonymous=False) as broker:
        yield broker


@pytest.fixture(scope="module")
def certificate(need, tmp_path_factory):
    """One self-signed certificate serves as the authority, the server's and the client's."""
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", folder / "key.pem", "-out", folder / "cert.pem"]
    subprocess.run([need("openssl"), *request.split(), *files], check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_refused_login_is_reported(guarded, tmp_path, protocol):
    service = Service(tmp_path, guarded.url, username="nobody", password=SECRET, protocol=protocol)
    complains(service, "refused the login")


def test_a_password_file_works_and_a_refused_publish_is_reported(guarded, tmp_path):
    (tmp_path / "secret").write_text(SECRET + "\n")
    with (
        Service(tmp_path, guarded.url, username="service", password_file=tmp_path / "secret") as service,
        Tap(guarded.port, "streamattn/errors/#", login=("service", SECRET)) as tap,
    ):
        tap.send("streamattn/readings/denied", "1")
        assert answers(tap)
        wait_for(lambda: service.metric("publishes_refused_total") == 1)
        assert "refused a publish" in service.log
        assert SECRET not in service.log


def test_a_refused_subscription_is_reported(need, tmp_path):
    # Only the dynamic security plugin makes Mosquitto refuse one; an ACL file just withholds the messages.
    libraries = Path(need("mosquitto")).resolve().parents[1] / "lib"
    plugins = [
        *libraries.glob("mosquitto_dynamic_security.so"),
        *libraries.glob("*/mosquitto_dynamic_security.so"),
    ]
    plugin = plugins[0] if plugins else need("mosquitto_dynamic_security.so")
    (tmp_path / "rules.json").write_text(
        '{"defaultACLAccess": {"subscribe": false, "publishClientSend": true}}'
    )
    with Mosquitto(tmp_path, f"plugin {plugin}\nplugin_opt_config_file {tmp_path}/rules.json\n") as broker:
        complains(Service(tmp_path, broker.url), "refused the subscription to streamattn/")


@pytest.mark.parametrize("scheme", ["mqtts", "ws", "wss"])
def test_tls_client_certificates_and_websockets(need, certificate, tmp_path, scheme):
    need("mosquitto")
    (cert, key), port = certificate, free_port()
    config = f"{ROOMY}listener {port} 127.0.0.1\nsocket_domain ipv4\n"
    config += "protocol websockets\n" if scheme != "mqtts" else ""
    config += (
        f"cafile {cert}\ncertfile {cert}\nkeyfile {key}\nrequire_certificate true\n" if scheme != "ws" else ""
    )
    files = {"ca_file": cert, "cert_file": cert, "key_file": key} if scheme != "ws" else {}
    url = f"{scheme}://127.0.0.1:{port}"
    with Mosquitto(tmp_path, config) as broker, Tap(broker.port, "streamattn/errors/#") as tap:
        with Service(tmp_path, url, **files):
            for value in range(300):
                tap.send("streamattn/readings/s", str(value))
            assert [cells["value"] for cells in tap.on("streamattn/errors/s", 300)] == list(range(300))
        if scheme == "mqtts":
            complains(Service(tmp_path, url), "is not trusted")


def test_a_broker_that_starts_late_and_forgets_us(mosquitto, tmp_path):
    mosquitto.stop()
    service = Service(tmp_path, mosquitto.url)
    try:
        service.start(wait=False)
        wait_for(lambda: "No connection to the broker" in service.log, 200)
        assert (service.get("/healthz")[0], service.get("/readyz")[0]) == (200, 503)
        for stream in ("first", "second"):
            mosquitto.start()
            wait_for(service.ready)
            with Tap(mosquitto.port, "streamattn/errors/#") as tap:
                assert answers(tap, stream)
            mosquitto.stop()
            wait_for(lambda: service.metric("broker_connected") == 0)
        assert service.stop() == 0
    finally:
        service.kill()


def test_a_dead_link_is_noticed_and_is_not_the_sensors_silence(mosquitto, tap, tmp_path):
    with Relay(mosquitto.port) as relay, Service(tmp_path, relay.url, keepalive_seconds=6) as service:
        for step in range(30):
            tap.send("streamattn/readings/s", str(step % 2))
            time.sleep(0.05)
        tap.on("streamattn/errors/s", 30)
        relay.frozen = True  # The sensor's 10 s of patience run out before the keepalive does.
        wait_for(lambda: service.metric("broker_connected") == 0)
        relay.frozen = False
        wait_for(service.ready)
        reconnected = time.time()
        (alert,) = tap.on("streamattn/alerts/s", 1)
        assert alert["cause"] == "silent"
        assert alert["ts"] > reconnected + 5


def test_retained_messages_are_applied_only_when_live(service, tap):
    tap.send("streamattn/readings/s", "55", retain=True)
    tap.send("streamattn/control/s", {"op": "reset"}, retain=True)
    tap.send("streamattn/readings/s", "56")
    assert len(tap.on("streamattn/errors/s", 2)) == 2
    service.stop()
    service.start()
    tap.send("streamattn/readings/s", "57")
    assert [(cells["seq"], cells["value"]) for cells in tap.on("streamattn/errors/s", 3)] == [
        (0, 55),
        (0, 56),
        (1, 57),
    ]
    assert len(tap.on("streamattn/replies/s")) == 1


def test_two_instances_with_one_client_id_say_so(mosquitto, tmp_path):
    with Service(tmp_path / "a", mosquitto.url, client_id="twin") as first:
        second = Service(tmp_path / "b", mosquitto.url, client_id="twin").start(wait=False)
        try:
            wait_for(lambda: "same client id" in first.log + second.log, 60)
        finally:
            second.kill()


@pytest.mark.parametrize(
    ("limit", "protocol"),
    [("max_packet_size", "5"), ("max_packet_size", "3.1.1"), ("message_size_limit", "5")],
)
def test_an_output_too_large_for_the_broker_does_not_block_the_rest(need, tmp_path, limit, protocol):
    need("mosquitto")
    with (
        Mosquitto(tmp_path, f"{limit} 5000\n") as broker,
        Service(tmp_path, broker.url, protocol=protocol) as service,
        Tap(broker.port, "streamattn/errors/#") as tap,
    ):
        tap.send("streamattn/readings/large", [{"value": 1}] * 200)
        assert answers(tap)
        assert service.metric("publishes_refused_total") == 1
        assert protocol != "5" or service.log.count('"connected"') == 2


def test_what_was_queued_under_an_old_prefix_or_filter_makes_no_streams(mosquitto, tmp_path):
    with Service(tmp_path, mosquitto.url, subscribe=["gone/#", "kept/#"]) as service:
        service.stop()
    with Tap(mosquitto.port, "new/errors/#") as tap:
        tap.send("streamattn/frames/s", {"active": [1, 2], "size": 256})
        tap.send("gone/s", "1")
        tap.send("kept/s", "2")
        tap.flush()
        with Service(tmp_path, mosquitto.url, prefix="new", subscribe="$share/group/kept/#"):
            tap.on("new/errors/kept/s", 1)
        assert [topic for topic, _ in tap.heard] == ["new/errors/kept/s"]


@pytest.mark.parametrize("limit", ["max_qos 0", "retain_available false"])
def test_a_broker_that_lacks_what_we_need_is_told_from_one_that_is_down(need, tmp_path, limit):
    need("mosquitto")
    with Mosquitto(tmp_path, f"{limit}\n") as broker:
        complains(Service(tmp_path, broker.url), "must allow QoS 1 and retained messages")
