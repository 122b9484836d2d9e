import signal
import subprocess
import sys

from paho.mqtt import publish


def start(mosquitto, *arguments):
    command = [sys.executable, "-m", "streamattn", "inspect", "--broker", mosquitto.url, *arguments]
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # Tests that a shell starts in the background ignore Ctrl-C, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def send(mosquitto, *messages, retain=False):
    batch = [(topic, payload, 1, retain) for topic, payload in messages]
    publish.multiple(batch, hostname="127.0.0.1", port=mosquitto.port)


def test_it_shows_what_is_read_skipped_and_missing(mosquitto, tmp_path):
    config = tmp_path / "streamattn.toml"
    config.write_text('[[rules]]\ntopic = "oven/#"\ntake = ["tmep"]\n[[rules]]\ntopic = "ovne/#"\n')
    with start(mosquitto, "#", "oven/+", "--config", str(config)) as child:
        assert "Listening" in child.stderr.readline()
        send(
            mosquitto,
            *[("oven/1", '{"temp": 180, "fan": 2}')] * 20,
            ("zigbee2mqtt/door", '{"contact": false, "battery": 90, "\\u001b[2J": null}'),
            ("streamattn/errors/x", "{}"),
            ("last", "{"),
        )
        head = []
        for line in child.stdout:
            head.append(line)
            if "reject" in line:
                break
        child.send_signal(signal.SIGINT)
        output = "".join(head) + child.stdout.read()
    assert child.returncode == 0
    assert "read    zigbee2mqtt/door/contact: state false" in output
    assert "skip    battery: a Zigbee device's setting or housekeeping" in output
    assert "\x1b" not in output
    assert output.count("oven/1\n") == 1
    assert "23 messages, 1 stream, 1 rejected." in output
    assert "oven/1: 20 messages, field tmep not found; seen: temp, fan. Did you mean 'temp'?" in output
    assert "Rule 2 matched none of these topics: ovne/#" in output


def test_a_retained_message_shows_what_it_would_give_live(mosquitto):
    send(mosquitto, ("attic/temp", "-2.4"), retain=True)
    output, _ = start(mosquitto, "attic/#", "--seconds", "1").communicate()
    assert "attic/temp  (retained" in output
    assert "attic/temp: number -2.4" in output


def test_a_bad_filter_is_one_line(mosquitto):
    child = start(mosquitto, "a/#/b")
    _, errors = child.communicate()
    assert child.returncode == 1
    assert errors.count("\n") == 1
    assert "Use + for one level" in errors
