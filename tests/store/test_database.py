"""The store behind a pooler, on an old SQLite, and with its file taken away."""

import json
import re
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sql

from evitrail.errors import EvitrailError, Unavailable
from evitrail_workers.store.store import Store
from evitrail_workers.traces.log import TraceLog
from tests.erasure.searching import holding
from tests.store.postgres import pgbouncer
from tests.store.searching import texts
from tests.streams.deployed import KEYS, deployed
from tests.support.commands import ROOT
from tests.support.models import TINY
from tests.support.servers import eventually

GONE = "was removed or replaced"


@pytest.mark.skipif(not pgbouncer(), reason="PgBouncer is not installed")
def test_pgbouncer_in_transaction_mode_serves_and_logs(postgres, embedded):
    with postgres.pooled() as url, embedded(store_url=url) as trail:

        def write_and_ask(n):
            trail.ingest({"id": f"d{n}", "text": f"tram {n}"})
            assert texts(trail, f"tram {n}")[f"d{n}"] == f"tram {n}"
            trail.pipeline.recorder.flush()

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write_and_ask, range(30)))
        with closing(TraceLog(url, trail.config.topology.traces)) as log:
            assert len(list(log.requests())) == 30


def test_a_direct_connection_still_prepares_its_statements(postgres):
    with closing(Store(postgres.new_database())) as store:
        for _ in range(10):
            store.state()
        counting = sql.select(sql.func.count()).select_from(sql.table("pg_prepared_statements"))
        assert store.database.prepare(counting)() == [(1,)]


def test_compact_and_the_manuals_statements_erase_from_postgresql(postgres, embedded, cli):
    url = cli.environment["EVITRAIL_STORE_URL"] = postgres.new_database()
    with embedded(store_url=url) as trail:
        trail.ingest([{"id": "a", "text": "qzxjvkwalrus"}, {"id": "b", "text": "tram"}])
        trail.ask("qzxjvkquestion", principals=["user:ann"])
        trail.ask("tram")
    cli.run("delete", "a")
    assert "PostgreSQL's own files" in cli.run("compact", "--principal", "user:ann").stderr
    assert holding(cli.home, "qzxjvk") == []
    [statements] = re.findall(r"```sql\n([^`]*)```", (ROOT / "docs/erasure.md").read_text())
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CHECKPOINT")
        assert holding(postgres.folder / "data/base", "qzxjvkwalrus")
        for statement in (*statements.splitlines(), "CHECKPOINT"):
            connection.execute(statement)
    assert holding(postgres.folder / "data/base", "qzxjvkwalrus", "qzxjvkquestion") == []


def test_an_old_sqlite_is_refused_by_name(embedded, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(Unavailable, match=r"SQLite 3\.34\.1.*needs 3\.35"):
        embedded()


def remove_all(home):
    for path in home.glob("store.db*"):
        path.unlink()


def move_another_in(home):
    (home / "other.db").touch()
    (home / "other.db").replace(home / "store.db")


@pytest.mark.parametrize(
    "mishap",
    [remove_all, move_another_in, shutil.rmtree, lambda home: (home / "store.db-wal").unlink()],
    ids=["removed", "replaced", "with its folder", "only its log"],
)
def test_a_store_that_left_its_path_takes_no_writes_and_answers_nothing(trail, mishap):
    trail.ingest({"id": "a", "text": "tram"})
    assert texts(trail, "tram") == {"a": "tram"}
    mishap(trail.config.home)
    for events in ([{"id": "b", "text": "bus"}], [{"id": id, "deleted": True} for id in "ab"]):
        with pytest.raises(EvitrailError, match=GONE):
            trail.ingest(events)
    for profile in ("default", "fast", "lexical", "dense"):
        result = trail.ask("tram", profile=profile)
        assert (result.status, result.evidence) == ("failed", [])
        assert GONE in result.error


def test_a_commit_to_a_file_that_went_meanwhile_is_not_acknowledged(tmp_path):
    store = Store(f"sqlite:///{tmp_path / 'store.db'}")
    with closing(store), pytest.raises(Unavailable, match=GONE), store.writing():
        remove_all(tmp_path)


def test_workers_refuse_writes_to_a_removed_store_and_status_says_why(tmp_path):
    with deployed(tmp_path, TINY) as running:
        running.client.ingest({"id": "a", "text": "tram"})
        remove_all(running.cli.home)
        receipts = running.client.ingest([{"id": id, "text": "bus"} for id in "bc"], check=False)
        assert [(each.status, GONE in each.error) for each in receipts] == [("rejected", True)] * 2
        # An event that nobody waits for is kept.
        running.redis.delete(KEYS.dead)
        running.redis.xadd(KEYS.documents, {"data": json.dumps({"id": "d", "text": "bus"})})
        [(_, letter)] = eventually(lambda: list(running.monitor.dead_letters()))
        assert GONE in letter.error
        assert running.ask("tram").status == "failed"
        eventually(lambda: GONE in running.cli.run("status", status=None).stdout)
        assert not running.cli.json("status", status=1)["healthy"]
