"""Erasure from Redis and its files, and the private Redis's bound on memory."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
import redis
from tests.erasure.searching import holding, kinds
from tests.streams.deployed import KEYS, PATIENT, deployed
from tests.support.commands import Evitrail
from tests.support.models import TINY
from tests.support.servers import RedisServer, eventually

from evitrail import Client
from evitrail.compression import uncompressed

DOCUMENTS = [
    {"id": "a", "title": "Qzxjvktitle", "text": "The tram hides qzxjvkwalruses."},
    {"id": "b", "text": "A ferry."},
]
ONLY_B = {"filter": {"id": "b"}}


def fill(running):
    """Leaves the document `a` in the store, a snapshot, an unread result and a dead letter."""
    refuse(running, {"id": "a", "text": "An earlier qzxjvkdraft.", "timestamp": "never"})
    running.client.ingest(DOCUMENTS)
    running.publish("tram", reply_to="inbox")
    assert "qzxjvkwalruses" in running.reply("inbox")["window"]


def refuse(running, event, stream=KEYS.documents):
    before = running.redis.xlen(KEYS.dead)
    running.redis.xadd(stream, {"data": json.dumps(event)})
    eventually(lambda: running.redis.xlen(KEYS.dead) > before)


def letters(cli):
    return [json.loads(each["event"])["text"] for each in cli.lines("dead", "--json")]


@pytest.fixture(params=[name for name in ("redis-server", "valkey-server") if shutil.which(name)])
def either_server(request, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / request.param).symlink_to(shutil.which(request.param))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def test_compact_while_serving_keeps_what_is_still_wanted(tmp_path, either_server):
    with deployed(tmp_path, TINY) as running:
        cli = running.cli
        fill(running)
        running.publish("ferry", reply_to="inbox", id="kept", **ONLY_B)
        refuse(running, {"id": "b", "text": "A newer ferry.", "timestamp": "never"})
        running.client.delete("a")
        assert kinds(holding(cli.home, "qzxjvk")) >= {"redis", "store.db"}
        with cli.start("compact") as compacting:
            while compacting.poll() is None:
                assert running.ask("ferry").window.count("A ferry.") == 1
        assert compacting.returncode == 0
        assert holding(cli.home, "qzxjvk", "Qzxjvk") == []
        assert [reply["id"] for reply in running.replies("inbox")] == ["kept"]
        assert letters(cli) == ["A newer ferry."]
        running.assert_clean()


def test_compact_covers_every_lane_and_compressed_results(tmp_path, redis_server):
    with deployed(tmp_path, TINY | {"streams.lanes": 3}, redis_server.url) as running:
        running.client.ingest(DOCUMENTS)
        server = redis_server.client
        lanes = [lane.keys for lane in running.monitor.lanes.values()]
        for keys in lanes:
            for asked in (
                {"id": "quotes", "text": "tram"},
                {"id": "asks", "text": "qzxjvk ferry", "principals": ["user:ann"], **ONLY_B},
                {"text": "qzxjvkletter", "principals": ["user:ann"]},
                {"id": "kept", "text": "ferry", **ONLY_B},
            ):
                server.xadd(keys.queries, {"accept": "zstd", "data": json.dumps(asked | PATIENT)})

        def lengths():
            replies = ("quotes", "asks", "kept")
            streams = [[keys.dead, *map(keys.results, replies)] for keys in lanes]
            return [list(map(server.xlen, each)) for each in streams]

        eventually(lambda: lengths() == [[1, 1, 1, 1]] * 3)
        [(_, fields)] = server.xrange(lanes[2].results("quotes"))
        assert b"qzxjvkwalruses" in uncompressed(fields[b"data"]) != fields[b"data"]
        running.client.delete("a")
        running.cli.configure(TINY)
        running.cli.run("compact", "--principal", "user:ann")
        assert lengths() == [[0, 0, 0, 1]] * 3
        assert "qzxjvk" not in str([server.xrange(keys.trace) for keys in lanes])
        assert holding(running.cli.home, "qzxjvk") == []


def test_compact_after_up_was_killed_with_work_in_flight(tmp_path):
    with deployed(tmp_path, TINY | {"streams.chain": False}) as running:
        cli = running.cli
        fill(running)
        refuse(running, {"id": "c", "text": "Never stored.", "timestamp": "never"})
        pids = running.signal("assembly", signal.SIGSTOP) | running.signal("ingest", signal.SIGSTOP)
        running.publish("tram")
        running.redis.xadd(
            KEYS.documents, {"data": json.dumps({"id": "a", "text": "qzxjvkwaiting"})}
        )
        eventually(lambda: running.redis.xlen(KEYS.input_of("assembly")))
        server = running.redis.info()["process_id"]
        for pid in (running.supervisor.pid, *pids):
            os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(server))
    (cli.home / "redis" / "temp-rewriteaof-1.aof").write_text("qzxjvkwalruses")
    cli.run("delete", "a")
    cli.run("compact")
    assert holding(cli.home, "qzxjvk", "Qzxjvk") == []
    with cli.up():
        assert letters(cli) == ["Never stored."]
        assert [each["doc_id"] for each in cli.json("ask", "tram ferry")["evidence"]] == ["b"]


def is_alive(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_up_erases_by_itself(tmp_path):
    with deployed(tmp_path, TINY | {"corpus.erase_hours": 0.001}) as running:
        fill(running)
        running.client.delete("a")
        eventually(lambda: not holding(running.cli.home, "qzxjvk", "Qzxjvk"), 60)
        running.assert_clean()


def test_a_plain_worker_erases_from_the_store_and_an_outside_redis(tmp_path, redis_server):
    settings = TINY | {"corpus.erase_hours": 0.001}
    cli = Evitrail(tmp_path, settings, EVITRAIL_REDIS_URL=redis_server.url)
    refused = {"id": "a", "text": "qzxjvkdraft", "timestamp": "never"}
    redis_server.client.xadd(KEYS.documents, {"data": json.dumps(refused)})
    with cli.start("worker", "ingest") as worker, Client(redis_server.url) as client:
        try:
            eventually(lambda: redis_server.client.xlen(KEYS.dead), 60)
            client.ingest(DOCUMENTS)
            client.delete("a")
            eventually(lambda: not redis_server.client.xlen(KEYS.dead), 60)
            eventually(lambda: not holding(cli.home, "qzxjvk"), 60)
        finally:
            worker.terminate()


def test_questions_are_erased_by_principal_from_the_log_the_streams_and_dead_letters(tmp_path):
    with deployed(tmp_path, TINY) as running:
        cli = running.cli
        running.client.ingest(DOCUMENTS[1])
        history = [{"role": "user", "text": "qzxjvkearlier ferries"}]
        for tag, text in (("user:ann", "qzxjvkquestion"), ("user:bob", "ferry")):
            asked = {"id": "same", "history": history if tag == "user:ann" else []}
            running.publish(f"And {text}?", principals=[tag], reply_to=tag[-3:], **asked)
            running.reply(tag[-3:])
            refuse(running, {"text": text, "principals": [tag]}, KEYS.queries)
        assert len(cli.lines("requests", "--principal", "user:ann", "--json")) == 1
        assert kinds(holding(cli.home, "qzxjvk")) == {"redis", "store-traces.db"}
        cli.run("compact", "--principal", "user:ann")
        assert holding(cli.home, "qzxjvk", "user:ann") == []
        assert (letters(cli), len(running.replies("bob"))) == (["ferry"], 1)
        assert len(cli.lines("requests", "--principal", "user:bob", "--json")) == 1
        assert cli.json("stats")["missed_spans"] == 0


def test_the_private_redis_has_a_bound_on_its_memory(tmp_path):
    with (
        deployed(tmp_path, TINY | {"streams.redis_megabytes": 16}) as running,
        pytest.raises(redis.OutOfMemoryError),
    ):
        for _ in range(20):
            running.redis.rpush("filling", bytes(1_000_000))


def test_logged_traces_do_not_keep_a_redis_full(tmp_path):
    entry = {"request": "r", "key": "k", "stage": "fusion", "top_ids": ["x" * 100_000]}
    with RedisServer(tmp_path / "redis", "--maxmemory", "16mb") as server:
        with pytest.raises(redis.OutOfMemoryError):
            while True:
                server.client.xadd(KEYS.trace, {"data": json.dumps(entry)})
        cli = Evitrail(tmp_path, TINY, EVITRAIL_REDIS_URL=server.url)
        with cli.start("worker", "collector") as worker:
            try:
                eventually(lambda: server.client.info("memory")["used_memory"] < 8e6, 60)
            finally:
                worker.terminate()
