"""No cluster is needed: the chart is validated, and its commands and probes run as processes."""

import json
import re
import signal
from contextlib import ExitStack
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml
from tests.deploy.chart import CHART, container_of, helm, rendered, topology_of
from tests.store.conftest import postgres  # noqa: F401
from tests.streams.deployed import PATIENT
from tests.support.commands import ROOT, Evitrail
from tests.support.models import TINY
from tests.support.servers import eventually, free_port

from evitrail import Client
from evitrail_workers.config.config import Config

EVERYTHING = {
    "sharedClaim": "shared",
    "serviceAccountName": "evitrail",
    "env": [{"name": "AWS_REGION", "value": "eu-west-1"}],
    "envFrom": [{"secretRef": {"name": "model-keys"}}],
    "topology": {
        "workers": {"dense": {"shards": 2}},
        "custom_retrievers": {"pinned_pages": {"use": "pins:Pinned", "shards": 2}},
        "http": {"allowed_hosts": ["search.example.com"]},
    },
    "pools": {"rerank-gpu": {"replicas": 1, "image": "evitrail:gpu"}},
    "monitoring": {"enabled": True, "labels": {"release": "prometheus"}},
    "autoscaling": {"prometheusUrl": "http://prometheus:9090"},
}
OTHERS_KINDS = {"ScaledObject", "PodMonitor", "PrometheusRule"}


def manuals_values():
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.S)
    return {key: value for each in examples for key, value in yaml.safe_load(each).items()}


@pytest.mark.parametrize(
    "values", [{}, EVERYTHING, manuals_values()], ids=["defaults", "everything", "manual"]
)
def test_the_chart_is_valid_and_runs_every_part_of_its_topology(values):
    assert helm("lint", "--strict", values=values).returncode == 0
    objects = rendered(values)
    for kind in objects.keys() - OTHERS_KINDS:
        for each in objects[kind].values():
            kubernetes_validate.validate(each, "1.37", strict=True)
    Path("topology.yaml").write_text(yaml.safe_dump(topology_of(objects)))
    topology = Config.load("topology.yaml").topology
    run = {container_of(each)["command"][2] for each in objects["Deployment"].values()}
    assert run == {part for name in topology.pools for part in topology.parts(name)}
    assert objects["PodDisruptionBudget"].keys() == objects["Deployment"].keys()


def test_pods_are_confined_and_only_the_server_gets_keys():
    [uid] = re.findall(r"--uid (\d+)", (ROOT / "Dockerfile").read_text())
    for name, deployment in rendered(EVERYTHING)["Deployment"].items():
        pod = deployment["spec"]["template"]["spec"]
        assert pod["securityContext"]["runAsUser"] == int(uid) != 0
        container = container_of(deployment)
        assert container["securityContext"]["readOnlyRootFilesystem"]
        secrets = {each["name"] for each in container["env"] if "valueFrom" in each}
        assert {"EVITRAIL_REDIS_URL", "EVITRAIL_STORE_URL"} <= secrets
        assert ("EVITRAIL_KEY" in secrets) == (name == "rag-http")


def test_keda_owns_the_replicas_of_the_pools_that_can_grow():
    objects = rendered(EVERYTHING)
    unstated = {
        name for name, each in objects["Deployment"].items() if "replicas" not in each["spec"]
    }
    scaled = {each["spec"]["scaleTargetRef"]["name"] for each in objects["ScaledObject"].values()}
    assert unstated == scaled >= {"rag-rerank", "rag-dense-0", "rag-dense-1"}
    gpu = container_of(objects["Deployment"]["rag-rerank-gpu"])
    assert gpu["command"][2:] == ["rerank", "--set=workers.rerank.device=cuda"]
    assert (gpu["image"], gpu["resources"]["limits"]) == ("evitrail:gpu", {"nvidia.com/gpu": 1})
    hosts = topology_of(objects)["http"]["allowed_hosts"]
    assert {"rag.search", "search.example.com"} <= set(hosts)
    [rules] = objects["PrometheusRule"].values()
    assert rules["spec"] == yaml.safe_load((CHART / "prometheus-alerts.yaml").read_text())
    assert json.loads(objects["ConfigMap"]["rag-dashboard"]["data"]["evitrail.json"])["panels"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"pools": {"rerank": {"replica": 3}}}, "replica"),
        ({"topology": {"workers.dense.shards": 2}}, "nested keys"),
        ({"topology": {"workers": {"dense.shards": 2}}}, "nested keys"),
    ],
)
def test_a_value_that_would_be_passed_over_is_refused(values, cause):
    done = helm("template", "rag", values=values)
    assert done.returncode and cause in done.stderr


def test_the_pods_commands_pass_their_probes_answer_and_drain(tmp_path, redis_server, postgres):  # noqa: F811
    port = free_port()
    topology = {
        "models": {key.removeprefix("models."): name for key, name in TINY.items()},
        "http": {"host": "127.0.0.1", "port": port},
    }
    objects = rendered({"topology": topology})
    secret = {
        "EVITRAIL_REDIS_URL": redis_server.url,
        "EVITRAIL_STORE_URL": postgres.new_database(),
        "EVITRAIL_KEY": "an-operators-own-key",
        "EVITRAIL_METRICS_KEY": "a-key-for-prometheus",
    }
    url = f"http://127.0.0.1:{port}"

    def pod_for(container):
        """Like a pod, it has a data folder of its own, and only its own part of the secret."""
        given = {each["name"]: secret[each["name"]] for each in container["env"][1:]}
        return Evitrail(tmp_path / container["command"][2], topology_of(objects), **given)

    def passes(pod, probe):
        if "exec" in probe:
            return pod.run(*probe["exec"]["command"][1:], status=None).returncode == 0
        try:
            return httpx.get(url + probe["httpGet"]["path"]).status_code == 200
        except httpx.ConnectError:
            return False

    containers = [container_of(each) for each in objects["Deployment"].values()]
    pods = [(pod_for(container), container) for container in containers]
    assert not passes(pods[0][0], pods[0][1]["startupProbe"])
    with ExitStack() as running:
        processes = [running.enter_context(pod.start(*each["command"][1:])) for pod, each in pods]
        for process in processes:
            running.callback(process.send_signal, signal.SIGTERM)
        for pod, container in pods:
            eventually(lambda pod=pod, each=container: passes(pod, each["startupProbe"]), 180)
            assert passes(pod, container["livenessProbe"])
        with Client(url, key=secret["EVITRAIL_KEY"]) as trail:
            trail.ingest([{"id": "a", "text": "otter census"}])
            result = trail.ask("otter", **PATIENT)
        assert (result.status, result.evidence[0].doc_id) == ("ok", "a")
        headers = {
            "Authorization": f"Bearer {secret['EVITRAIL_METRICS_KEY']}",
            "Host": "rag.search",
        }
        assert "evitrail_healthy 1.0" in httpx.get(f"{url}/metrics", headers=headers).text
    assert [process.returncode for process in processes] == [0] * len(pods)
    assert not redis_server.client.keys("*:workers")
