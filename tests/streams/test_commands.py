"""`up`, `worker`, `scale`, `status`, `tail` and `stats`, as an operator runs them."""

import json
import os
import shutil
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest
from tests.streams.deployed import KEYS, PATIENT, deployed, is_running
from tests.streams.stand_ins import Obedient, everywhere
from tests.support.commands import HANDBOOK, Evitrail
from tests.support.models import TINY
from tests.support.servers import eventually

from evitrail import Client
from evitrail.results import STAGES
from evitrail_workers import Embedded
from evitrail_workers.streams.lane_monitor import LaneMonitor


def test_a_low_priority_worker_shares_the_stages_session(obedient):
    """Linux's autogroups weigh priorities only within a session."""
    [collector] = obedient.pids("collector")
    [rerank] = obedient.pids("rerank")
    assert os.getsid(collector) == os.getsid(rerank)
    assert os.getpriority(os.PRIO_PROCESS, collector) > os.getpriority(os.PRIO_PROCESS, rerank)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_up_leaves_nothing_behind(tmp_path, stop):
    with deployed(tmp_path, everywhere(Obedient)) as deployment:
        assert deployment.ask("a").status == "ok"
        settings = deployment.redis.config_get("*")
        pids = deployment.pids() | {deployment.redis.info()["process_id"]}
        socket = Path(settings["unixsocket"])
        assert (settings["port"], settings["appendonly"]) == ("0", "yes")
        assert stat.S_IMODE(socket.stat().st_mode) == 0o700
        deployment.supervisor.send_signal(stop)
        status = deployment.supervisor.wait(60)
    if stop == signal.SIGINT:
        assert (status, [pid for pid in pids if is_running(pid)]) == (0, [])
        assert deployment.cli.json("stats")["requests"] == 1
    eventually(lambda: not any(map(is_running, pids)))
    assert not socket.exists()
    assert "Traceback" not in deployment.log
    assert "nothing is running" in deployment.cli.run("status", status=1).stderr


def test_up_stops_with_one_message_when_a_worker_cannot_start(tmp_path):
    cli = Evitrail(tmp_path, everywhere(Obedient) | {"workers.fusion.use": "no_such:thing"})
    assert "can't import no_such:thing" in cli.run("up", status=1).stderr


def test_streams_give_the_evidence_that_one_process_gives(deploy):
    settings = {"workers.dense.replicas": 2, "workers.rerank.replicas": 2, "rerank.skip": False}
    deployment = deploy(TINY | settings, stages=None)
    deployment.cli.run("ingest", HANDBOOK)
    labels = map(json.loads, (HANDBOOK.parent / "labels.jsonl").read_text().splitlines())
    events = "\n".join(
        json.dumps({"text": label["text"], "profile": profile, **PATIENT})
        for label in labels
        for profile in ("default", "fast", "thorough")
    )
    on_streams = deployment.cli.lines("ask", "--batch", "-", input=events)

    with Embedded(TINY | settings, home=deployment.cli.home) as trail:
        in_process = list(trail.send_all(map(json.loads, events.splitlines())))
    assert {result["status"] for result in on_streams} == {"ok"}
    assert all(result.evidence for result in in_process)
    assert [(each["window"], each["evidence"]) for each in on_streams] == [
        (each.window, json.loads(msgspec.json.encode(each.evidence))) for each in in_process
    ]
    rows = deployment.cli.json("stats")["stages"]
    assert [row["stage"] for row in rows] == [*STAGES, "result"]
    pools = deployment.cli.json("status")["pools"]
    assert [pool["ready"] for pool in pools if pool["name"] in ("dense", "rerank")] == [2, 2]


def test_a_query_from_redis_cli_is_answered_and_tail_shows_its_spans(obedient):
    command = [shutil.which("redis-cli") or "valkey-cli", "-p", obedient.url.rpartition(":")[2]]
    event = json.dumps({"id": "by-hand", "text": "How do returns work?", **PATIENT})
    tail = ("tail", "--request", "by-hand")
    with obedient.cli.start(*tail, "--json", stdout=subprocess.PIPE) as following:
        subprocess.run([*command, "XADD", KEYS.queries, "*", "data", event], check=True)
        stages = [json.loads(following.stdout.readline())["stage"] for _ in range(8)]
        following.send_signal(signal.SIGINT)
    assert sorted(stages) == sorted([*STAGES, "result"])
    assert obedient.reply("by-hand")["window"] == "How do returns work?"
    [line] = obedient.cli.run(*tail, "--no-follow", "--status", "ok").stdout.splitlines()
    assert "by-hand result" in line


def test_scale_adds_and_drains_replicas_under_load(deploy, tmp_path):
    deployment, notes, done = deploy(), tmp_path / "notes", tmp_path / "done"
    text = f"fusion:note:{notes} fusion:sleep:0.01"
    events = ({"text": text, **PATIENT} for _ in iter(done.exists, True))
    with ThreadPoolExecutor() as threads:
        results = threads.submit(lambda: list(deployment.client.send_all(events)))
        try:
            deployment.cli.run("scale", "fusion=3")
            eventually(lambda: len(set(notes.read_text().split())) == 3)
            deployment.cli.run("scale", "fusion=1")
            assert len(deployment.pids("fusion")) == 1
        finally:
            done.touch()
    assert {result.status for result in results.result()} == {"ok"}
    assert len(notes.read_text().split()) == len(results.result())
    assert "fusion" in deployment.cli.run("scale", "fuson=2", status=1).stderr
    assert "from 0 to 1000" in deployment.cli.run("scale", "fusion=-1", status=1).stderr
    assert "already running" in deployment.cli.run("up", status=1).stderr


def test_status_names_the_bottleneck_and_a_missing_pool(obedient):
    assert obedient.cli.run("status").stdout.endswith("bottleneck: none\nhealthy\n")
    with obedient.frozen("selection"):
        ids = [obedient.publish("waiting") for _ in range(10)]
        eventually(lambda: not obedient.pids("selection"))
        status = obedient.cli.json("status", status=1)
    [pool] = [pool for pool in status["pools"] if pool["name"] == "selection"]
    assert (status["bottleneck"], status["in_flight"], pool["backlog"]) == ("selection", 10, 10)
    assert pool["oldest_wait_ms"] > 0
    assert status["problems"][0] == "selection has no worker"
    assert all("has been silent" in problem for problem in status["problems"][1:])
    assert {obedient.reply(id)["status"] for id in ids} == {"ok"}


def test_a_stuck_stage_fails_its_probe_while_others_in_its_process_work(tmp_path, redis_server):
    settings = everywhere(Obedient) | {"streams.stuck_ms": 1_000}
    cli = Evitrail(tmp_path, settings, EVITRAIL_REDIS_URL=redis_server.url)
    go = tmp_path / "go"
    assert "dense has no lease" in cli.run("status", "--alive", "dense", status=1).stderr
    assert "of its own" in cli.run("worker", "stages", "http", status=1).stderr
    with cli.start("worker", "stages") as worker, Client(redis_server.url) as client:
        try:
            assert client.ask("a", **PATIENT).status == "ok"
            stuck = client.submit({"text": f"rerank:await:{go}", **PATIENT})

            def is_seen():
                assert client.ask("others go on", profile="fast", **PATIENT).status == "ok"
                beats = LaneMonitor(redis_server.client, "evitrail").workers()
                return [beat.part for beat in beats if beat.stalled_ms > 1_000] == ["rerank"]

            eventually(is_seen)
            problem = cli.run("status", "--alive", "stages", status=1).stderr
            assert problem.startswith(f"rerank (pid {worker.pid}")
            go.touch()
            assert stuck.result().status == "ok"
            redis_server.stop()
            assert "can't tell" in cli.run("status", "--alive", "stages").stderr
        finally:
            go.touch()
            worker.terminate()
    assert worker.returncode == 0


def test_status_flags_a_worker_whose_settings_differ(obedient):
    with obedient.cli.start("worker", "rerank", "--set", "rerank.depth=7") as worker:
        try:
            eventually(lambda: sum(beat.ready for beat in obedient.monitor.workers()) == 9, 60)
            [problem] = obedient.cli.json("status", status=1)["problems"]
        finally:
            os.kill(worker.pid, signal.SIGTERM)
    assert f"pid {worker.pid}" in problem
    assert problem.endswith("differ: rerank.depth")
    assert worker.returncode == 0
