"""No Docker engine is needed: the file is validated, and its commands run as plain processes."""

import json
import shlex
import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest
import yaml
from tests.support.commands import ROOT, Evitrail
from tests.support.models import TINY
from tests.support.servers import eventually

from evitrail import Client
from evitrail_workers.app.config import Config

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
WORKERS = {
    name: service
    for name, service in SERVICES.items()
    if "build" in service and "profiles" not in service
}


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_compose_accepts_the_file_and_publishes_on_loopback_only():
    command = [
        "docker-compose",
        "--profile",
        "gpu",
        "--profile",
        "http",
        "config",
        "--format",
        "json",
    ]
    services = json.loads(subprocess.check_output(command, cwd=ROOT))["services"]
    assert {
        port["host_ip"] for service in services.values() for port in service.get("ports", [])
    } == {"127.0.0.1"}
    assert services["rerank-gpu"]["deploy"]["resources"]["reservations"]["devices"]


def test_there_is_one_scalable_service_per_worker_of_the_topology():
    topology = Config.load(ROOT / "topology.yaml").topology
    assert WORKERS.keys() == {name for name, pool in topology.pools.items() if pool.replicas}
    for name, service in WORKERS.items():
        assert service["command"] == ["evitrail", "worker", *topology.parts(name)]
        assert not {"ports", "container_name"} & service.keys()
    assert shlex.split(SERVICES["http"]["command"])[:3] == ["evitrail", "worker", "http"]


def test_the_image_copies_only_files_that_exist():
    copies = [
        line.split()[1:-1]
        for line in (ROOT / "Dockerfile").read_text().splitlines()
        if line.startswith("COPY")
    ]
    allowed = (ROOT / ".dockerignore").read_text().split()
    assert all(
        (ROOT / name).exists() and f"!{name}" in allowed for names in copies for name in names
    )


def test_the_service_commands_become_healthy_and_answer(tmp_path, redis_server):
    cli = Evitrail(tmp_path, TINY, EVITRAIL_REDIS_URL=redis_server.url)
    with ExitStack() as running:
        for service in (*WORKERS.values(), WORKERS["dense"]):
            process = running.enter_context(cli.start(*service["command"][1:]))
            running.callback(process.send_signal, signal.SIGTERM)
        for service in WORKERS.values():
            check = service["healthcheck"]["test"][2:]
            eventually(lambda check=check: cli.run(*check, status=None).returncode == 0, 120)
        with Client(redis_server.url) as trail:
            trail.ingest([{"id": "a", "text": "otter census"}])
            assert trail.ask("otter").evidence[0].doc_id == "a"
