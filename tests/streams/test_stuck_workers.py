"""`up` replaces a worker that is frozen or stuck, and no other, and `status` says what is so."""

import os
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sql
from tests.streams.deployed import KEYS, deployed
from tests.streams.stand_ins import Obedient, everywhere
from tests.streams.test_recovery import noted
from tests.support.models import TINY, WordEmbedder, named
from tests.support.servers import eventually

from evitrail.topology import Topology
from evitrail_workers.models import watchdog

STUCK_SECONDS = 3


class MoodyEmbedder(WordEmbedder):
    """Hangs on the word `hang`. A file named `freeze` stops its process inside the next write."""

    def __init__(self):
        sql.event.listen(sql.Engine, "after_cursor_execute", self._freeze)

    def embed(self, texts):
        if any("hang" in text for text in texts):
            time.sleep(600)
        return super().embed(texts)

    def _freeze(self, connection, cursor, statement, *_):
        if statement == "BEGIN IMMEDIATE" and Path("freeze").exists():
            Path("freeze").unlink()
            os.kill(os.getpid(), signal.SIGSTOP)


@pytest.fixture(scope="module")
def _watched(tmp_path_factory):
    settings = TINY | everywhere(Obedient)
    settings |= {
        "models.embedder": named(MoodyEmbedder),
        "workers.ingest.replicas": 2,
        "streams.lanes": 2,
        "streams.stuck_ms": STUCK_SECONDS * 1000,
    }
    with deployed(tmp_path_factory.mktemp("watched"), settings) as deployment:
        deployment.client.ingest([{"id": "first", "text": "makes the first generation"}])
        yield deployment


@pytest.fixture
def watched(_watched):
    yield _watched
    eventually(lambda: not problems(_watched) and len(_watched.pids("ingest")) == 2, 60)
    _watched.assert_clean()
    _watched.redis.delete(*(lane.keys.dead for lane in _watched.monitor.lanes.values()))


def problems(deployment):
    return " ".join(deployment.monitor.status(Topology()).problems)


def letters(deployment):
    return [letter for _, letter in deployment.monitor.dead_letters()]


@pytest.mark.parametrize(
    ("order", "deadline_ms", "status", "lane"),
    [
        ("fusion:sleep:600", 60_000, "failed", 0),
        ("dense:block:600", 60_000, "degraded", 1),
        ("understanding:block:600", 1_500, "failed", 1),
    ],
)
def test_a_stuck_worker_is_replaced_once_and_its_query_is_a_dead_letter(
    watched, tmp_path, order, deadline_ms, status, lane
):
    part = order.partition(":")[0]
    notes = tmp_path / "notes"
    lane = watched.monitor.lanes[lane]
    id = watched.publish(f"{part}:note:{notes} {order}", lane, deadline_ms=deadline_ms)
    [letter] = eventually(lambda: letters(watched), 30)
    assert letter.worker == part
    assert "got no further" in letter.error
    assert order.encode() in letter.fields["data"]
    assert watched.reply(id, lane)["status"] == status
    assert watched.ask("served again").status == "ok"
    [stuck] = noted(notes)
    assert f"{part} (pid {stuck}) is stuck" in watched.log


def test_a_document_that_hangs_its_worker_is_rejected_and_kept(watched):
    watched.redis.xadd(KEYS.documents, {"data": '{"id": "bad", "text": "hang"}', "reply_to": "r"})
    [letter] = eventually(lambda: letters(watched), 30)
    assert watched.reply("r")["status"] == "rejected"
    assert letter.worker == "ingest"
    assert b"hang" in letter.fields["data"]
    assert watched.log.count("is stuck; replacing it") == watched.log.count("`evitrail dead`")
    assert watched.client.ingest([{"id": "good", "text": "fine"}])[0].status == "stored"


def test_a_replica_frozen_in_a_commit_is_named_and_replaced_and_no_write_is_lost(watched):
    before = watched.pids("ingest")
    (watched.cli.folder / "freeze").touch()
    with ThreadPoolExecutor() as pool:
        storing = pool.submit(watched.client.ingest, [{"id": "held", "text": "innocent"}])
        eventually(lambda: "has been silent" in problems(watched))
        assert storing.result(60)[0].status == "stored"
    eventually(lambda: len(watched.pids("ingest") - before) == 1)
    assert "is frozen; replacing it" in watched.log
    assert not letters(watched)


def test_writes_that_wait_for_an_outside_lock_show_in_status_and_kill_no_worker(watched):
    before = watched.pids("ingest")
    with ThreadPoolExecutor() as pool:
        with closing(sqlite3.connect(watched.cli.home / "store.db")) as outsider:
            outsider.execute("BEGIN IMMEDIATE")
            storing = pool.submit(watched.client.ingest, [{"id": "late", "text": "waits"}])
            eventually(lambda: "for the store" in problems(watched))
            assert "may hold its lock" in watched.cli.run("status", status=1).stdout
        assert storing.result(60)[0].status == "stored"
    assert watched.pids("ingest") == before
    assert not letters(watched)


def test_work_is_not_stalled_during_a_wait_or_a_step_that_it_announced():
    with watchdog.watching():
        eventually(watchdog.stalled_seconds)
        with watchdog.waiting():
            assert watchdog.stalled_seconds() == 0
        eventually(watchdog.stalled_seconds)
        watchdog.feed(next_seconds=600)
        watchdog.feed()
        assert watchdog.stalled_seconds() == 0
    with watchdog.watching():
        eventually(watchdog.stalled_seconds)
    assert watchdog.stalled_seconds() == 0


def test_no_worker_is_blamed_for_a_pause_of_the_whole_deployment(watched):
    before = watched.pids()
    paused = [watched.supervisor.pid, *before]
    for pid in paused:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(STUCK_SECONDS + 0.5)
    for pid in paused:
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.05)
    eventually(lambda: watched.pids() == before)


def test_status_names_a_stuck_worker_that_no_supervisor_replaces(watched, tmp_path):
    go = tmp_path / "go"
    os.kill(watched.supervisor.pid, signal.SIGSTOP)
    try:
        id = watched.publish(f"assembly:await:{go}")
        eventually(lambda: "has been at one entry" in problems(watched))
        go.touch()
        assert watched.reply(id)["status"] == "ok"
    finally:
        os.kill(watched.supervisor.pid, signal.SIGCONT)
