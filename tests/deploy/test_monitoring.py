"""The dashboard's, the alerts' and KEDA's queries, on a Prometheus that scrapes `evitrail up`."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager

import httpx
import pytest
import yaml
from tests.deploy.chart import CHART, JOB, rendered
from tests.streams.deployed import PATIENT
from tests.support.commands import Evitrail
from tests.support.models import TINY
from tests.support.servers import eventually, free_port

from evitrail import Client

KEYS = {"EVITRAIL_KEY": "an-operators-own-key", "EVITRAIL_METRICS_KEY": "a-key-for-prometheus"}
ALERTS = CHART / "prometheus-alerts.yaml"


@contextmanager
def prometheus(folder, target):
    """Yields a function that calls its API."""
    if not shutil.which("prometheus"):
        pytest.skip("needs Prometheus")
    scrape = {
        "job_name": JOB,
        "authorization": {"credentials": KEYS["EVITRAIL_METRICS_KEY"]},
        "static_configs": [{"targets": [target]}],
    }
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [scrape],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    address = f"127.0.0.1:{free_port()}"

    def call(path, **parameters):
        try:
            response = httpx.get(f"http://{address}/api/v1/{path}", params=parameters)
        except httpx.ConnectError:
            return None
        assert response.status_code in (200, 503), response.text
        return response.json()["data"] if response.is_success else None

    command = ["prometheus", f"--web.listen-address={address}", "--log.level=warn"]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            eventually(lambda: call("rules"), 60)
            yield call
        finally:
            process.terminate()


def queries():
    panels = json.loads((CHART / "grafana-dashboard.json").read_text())["panels"]
    for target in (target for panel in panels for target in panel["targets"]):
        yield target["expr"].replace("$job", JOB).replace("$__rate_interval", "5m")
    scaled = rendered({"autoscaling": {"prometheusUrl": "http://prometheus"}})["ScaledObject"]
    yield from (each["spec"]["triggers"][0]["metadata"]["query"] for each in scaled.values())
    # Without its threshold, an alert's query must find figures too.
    for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]:
        yield re.split(r" (?:>|==|unless) ", rule["expr"])[0]


def test_every_query_has_figures_and_alerts_follow_an_outage(tmp_path):
    port = free_port()
    keys = {
        "operator": {"role": "operator", "env": "EVITRAIL_KEY"},
        "prometheus": {"role": "metrics", "env": "EVITRAIL_METRICS_KEY"},
    }
    settings = TINY | {"workers.http.replicas": 1, "http": {"port": port, "keys": keys}}
    cli = Evitrail(tmp_path / "deployment", settings, **KEYS)

    with prometheus(tmp_path, f"127.0.0.1:{port}") as call:

        def alerts():
            return {each["labels"]["alertname"] for each in call("alerts")["alerts"]}

        with cli.up(), Client(f"http://127.0.0.1:{port}", key=KEYS["EVITRAIL_KEY"]) as trail:
            trail.ingest([{"id": "a", "text": "otter census"}])
            for query in queries():

                def has_figures(query=query):
                    assert trail.ask("otter", **PATIENT).status == "ok"
                    found = call("query", query=query)["result"]
                    return any(each["value"][1] != "NaN" for each in found)

                eventually(has_figures, 60)
            eventually(lambda: not alerts())

            cli.run("scale", "fusion=0")
            assert trail.ask("otter", deadline_ms=2_500).status == "failed"
            expected = {"EvitrailPoolIsDown", "EvitrailIsUnhealthy", "EvitrailQueriesFail"}
            eventually(lambda: alerts() >= expected)
        eventually(lambda: "EvitrailIsSilent" in alerts())
        assert {rule["health"] for rule in call("rules")["groups"][0]["rules"]} == {"ok"}
