"""No Docker engine is needed: the file is validated, and its commands run as plain processes."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest
import yaml
from tests.streams.deployed import PATIENT
from tests.support.commands import ROOT, Evitrail
from tests.support.models import TINY
from tests.support.servers import eventually

from evitrail import Client
from evitrail_workers.config.config import Config
from evitrail_workers.streams.parts import checked_parts

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
WORKERS = {
    name: service
    for name, service in SERVICES.items()
    if "build" in service and "profiles" not in service
}
STARTED = ["stages", "ingest"]


def configured(folder, env_file=None, **shell):
    """The services as Compose resolves them, away from the developer's own .env and variables."""
    if not shutil.which("docker-compose"):
        pytest.skip("needs docker-compose")
    shutil.copy(ROOT / "docker-compose.yml", folder)
    if env_file:
        (folder / ".env").write_text("".join(f"{k}={v}\n" for k, v in env_file.items()))
    command = shlex.split("docker-compose --profile gpu --profile http config --format json")
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)} | shell
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment))["services"]


def test_compose_accepts_the_file_and_publishes_on_loopback_only(tmp_path):
    services = configured(tmp_path)
    assert {
        port["host_ip"] for service in services.values() for port in service.get("ports", [])
    } == {"127.0.0.1"}
    assert services["rerank-gpu"]["deploy"]["resources"]["reservations"]["devices"]


def test_workers_get_keys_of_any_name_and_no_image_does(tmp_path):
    in_file = {
        "ANY_NAME_AT_ALL": "secret-1",
        "HF_TOKEN": "secret-2",
        "OTEL_BSP_EXPORT_TIMEOUT": "9",
    }
    in_shell = {"OTEL_EXPORTER_OTLP_HEADERS": "key=secret-3", "OTEL_TRACES_EXPORTER": "none"}
    services = configured(tmp_path, in_file, **in_shell)
    assert "secret" not in json.dumps(services.pop("redis"))
    for service in services.values():
        assert service.pop("environment").items() >= (in_file | in_shell).items()
        assert "secret" not in json.dumps(service)
    ignored, *exceptions = (ROOT / ".dockerignore").read_text().split()
    assert ignored == "*" and "!.env" not in exceptions
    assert ".env" in (ROOT / ".gitignore").read_text().split()


def test_the_shell_supplies_the_keys_that_the_manual_names(tmp_path):
    names = re.findall(r"key_env: (\w+)", (ROOT / "docs" / "models.md").read_text())
    keys = dict.fromkeys([*names, "HF_TOKEN"], "secret")
    assert configured(tmp_path, **keys)["dense"]["environment"].items() >= keys.items()


def test_a_hosts_folders_in_the_env_file_leave_the_data_in_its_volumes(tmp_path):
    in_image = dict(re.findall(r"(\w+)=(/\S+)", (ROOT / "Dockerfile").read_text()))
    assert "EVITRAIL_HOME" in in_image
    services = configured(tmp_path, dict.fromkeys(in_image, "/srv/elsewhere"))
    assert services["ingest"]["environment"].items() >= in_image.items()


def test_three_containers_run_every_worker_once_and_each_pool_can_be_scaled(tmp_path):
    topology = Config.load(ROOT / "topology.yaml").topology
    pools = [name for name, pool in topology.pools.items() if pool.replicas]
    services = configured(tmp_path)
    started = [name for name in WORKERS if services[name].get("scale", 1)]
    assert started == STARTED
    names = [name for service in started for name in WORKERS[service]["command"][2:]]
    assert sorted(checked_parts(topology, names)) == sorted(pools)
    assert all(name in WORKERS[name]["command"] for name in pools)
    for service in WORKERS.values():
        assert service["healthcheck"]["test"][4:] == service["command"][2:]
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


def test_the_service_commands_become_healthy_answer_and_drain(tmp_path, redis_server):
    settings = TINY | {"workers.dense.shards": 2, "streams.lanes": 2}
    cli = Evitrail(tmp_path, settings, EVITRAIL_REDIS_URL=redis_server.url)
    services = [WORKERS[name] for name in (*STARTED, "rerank")]
    with ExitStack() as running:
        processes = [running.enter_context(cli.start(*each["command"][1:])) for each in services]
        for process in processes:
            running.callback(process.send_signal, signal.SIGTERM)
        for service in services:
            check = service["healthcheck"]["test"][2:]
            eventually(lambda check=check: cli.run(*check, status=None).returncode == 0, 120)
        with Client(redis_server.url) as trail:
            trail.ingest([{"id": "a", "text": "otter census"}])
            for result in (trail.ask("otter", **PATIENT) for _ in range(2)):
                assert (result.status, result.evidence[0].doc_id) == ("ok", "a")
        status = cli.json("status")
        assert {beat["pid"] for beat in status["workers"]} == {each.pid for each in processes}
        assert cli.json("stats")["requests"] == 2
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert not redis_server.client.keys("*:workers")
