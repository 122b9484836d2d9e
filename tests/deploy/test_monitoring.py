"""A real Prometheus, with the shipped rules, scrapes the real service behind the shipped broker."""

import json
import math
import random
import re
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

import pytest
from harness import Process, free_port, wait_for

AWKWARD = r"""plant/"Ü" it's \d.(a|b)* [$x]{1}^?`"""
LOOKALIKE = AWKWARD.replace(".", "x")  # An unescaped dot would match this too.


class Prometheus(Process):
    def __init__(self, program, deploy, target):
        self.address, config = f"127.0.0.1:{free_port()}", deploy / "prometheus/prometheus.yml"
        config.write_text(config.read_text().replace("streamattn:9474", target).replace("15s", "500ms"))
        flags = {
            "config.file": config,
            "storage.tsdb.path": deploy / "tsdb",
            "web.listen-address": self.address,
        }
        super().__init__(
            [program, *(f"--{flag}={value}" for flag, value in flags.items())], deploy / "prometheus.log"
        )

    def ready(self):
        try:
            return self.query("up == 1")
        except urllib.error.URLError:
            return False

    def query(self, expression):
        """The labels of each series in the result."""
        url = f"http://{self.address}/api/v1/query?{urlencode({'query': expression})}"
        with urllib.request.urlopen(url, timeout=30) as response:
            return [series["metric"] for series in json.load(response)["data"]["result"]]


@pytest.fixture
def service(broker, deploy, tmp_path):
    with broker.service(
        tmp_path, config=deploy / "streamattn.toml", templates=deploy / "templates"
    ) as running:
        yield running


@pytest.fixture
def prometheus(need, deploy, service):
    with Prometheus(need("prometheus"), deploy, service.http) as running:
        yield running


def teach_a_rhythm(sensor, operator, *streams):
    noise, start = random.Random(0), time.time() - 3_600
    readings = [
        {"value": 20 + 5 * math.sin(step * math.tau / 50) + noise.gauss(0, 0.05), "ts": start + step}
        for step in range(3_000)
    ]
    for stream in streams:
        sensor.send(f"streamattn/readings/{stream}", readings)
    operator.on("streamattn/errors/#", len(streams))
    return start + len(readings)


def expressions(dashboard, stream):
    """Each query as Grafana sends it, given a multiple choice and prometheusSpecialCharsInLabelValues."""
    as_pattern = re.sub(r"""[\\"'$^*{}\[\]+?.()|]""", r"\\\g<0>", stream)
    variables = {
        "job": "streamattn",
        "stream": json.dumps(as_pattern, ensure_ascii=False)[1:-1],
        "__rate_interval": "1m",
        "__interval_ms": "15000",
        "__from": str(round(1000 * (time.time() - 3_600))),
    }
    sources = [target for panel in dashboard["panels"] for target in panel["targets"]]
    texts = [source["expr"] for source in sources + dashboard.get("annotations", {}).get("list", [])]
    texts += [
        re.fullmatch(r"label_values\((.*), \w+\)", variable["query"])[1]
        for variable in dashboard["templating"]["list"]
        if variable["type"] == "query"
    ]
    return {text: re.sub(r"\$(\w+)", lambda found: variables[found[1]], text) for text in texts}


def test_the_config_is_valid_and_the_rules_pass_their_tests(need, deploy):
    subprocess.run([need("promtool"), "check", "config", deploy / "prometheus/prometheus.yml"], check=True)
    subprocess.run(
        [need("promtool"), "test", "rules", Path(__file__).with_name("rules_test.yml")], check=True
    )


def test_faults_sent_over_mqtt_reach_the_rules_and_every_panel(broker, deploy, service, prometheus):
    def firing():
        alerts = prometheus.query('ALERTS{alertstate="firing"}')
        return {(alert["alertname"], alert.get("stream")) for alert in alerts}

    with broker.tap("sensor") as sensor, broker.tap("operator", "streamattn/#") as operator:
        ts = teach_a_rhythm(sensor, operator, AWKWARD, LOOKALIKE)
        wait_for(lambda: len(prometheus.query("streamattn_warmup_ratio == 1")) == 2)
        assert firing() == set()

        # The spike and the recovery are one message, so no scrape can see the incident open.
        values = [90] * 3 + [20 + 5 * math.sin(step * math.tau / 50) for step in range(3, 600)]
        sensor.send(
            f"streamattn/readings/{AWKWARD}",
            [{"value": value, "ts": ts + step} for step, value in enumerate(values)],
        )
        sensor.send("streamattn/frames/bad", "{")
        for seq in (0, 5):
            sensor.send("streamattn/readings/lossy", {"value": 1, "seq": seq})
        expected = {
            ("StreamattnIncident", AWKWARD),
            ("StreamattnMessagesRejected", None),
            ("StreamattnSequenceGaps", None),
        }
        wait_for(lambda: firing() == expected)
        assert not prometheus.query("last_over_time(streamattn_incident_open[1h])")

    for file in (deploy / "grafana/dashboards").iterdir():
        for text, expression in expressions(json.loads(file.read_text()), AWKWARD).items():
            found = prometheus.query(expression)
            assert found, f"No data for {text}"
            if "$stream" in text:
                assert {series["stream"] for series in found} == {AWKWARD}

    # promtool's tests make up their series, so they would not notice a metric that was renamed.
    used = set(
        re.findall(r"(?<![:\w])(?:streamattn|process)_\w+", (deploy / "prometheus/rules.yml").read_text())
    )
    assert used - set(re.findall(r"# TYPE (\w+)", service.get("/metrics")[1])) == {
        "streamattn_nats_connected"
    }

    broker.kill()
    wait_for(lambda: prometheus.query('ALERTS{alertname="StreamattnBrokerLost", alertstate="pending"}'))
