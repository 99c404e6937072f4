"""What format 1 stored opens whole, with no embedding, and means the same."""

import json
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sql

from evitrail_workers.backend.documents import documents
from evitrail_workers.database import Database
from evitrail_workers.store import tables
from evitrail_workers.store.reads import export
from evitrail_workers.store.store import Store
from tests.ingest.syncing import save
from tests.store.searching import ask, store_of, texts

HERE = Path(__file__).parent
KILLED_HALFWAY = """
import os, sys
from evitrail_workers.store import migrations, store
fill = migrations._fill_states
migrations._fill_states = lambda connection: (fill(connection), os.kill(os.getpid(), 9))
store.Store(sys.argv[1])
"""


def restore(dump, url):
    """Loads a dump of SQLite into either database. The folder `/srv/kb` becomes `./kb`."""
    script = (HERE / dump).read_text().replace("/srv/kb", str(Path("kb").resolve()))
    file = url.removeprefix("sqlite:///") if url.startswith("sqlite") else "dump.db"
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(script)
    if file != "dump.db":
        return
    engine, schema = sql.create_engine("sqlite:///dump.db"), sql.MetaData()
    schema.reflect(engine)
    with engine.connect() as source, closing(Database(url)) as target, target.writing() as into:
        for table in schema.tables.values():
            rows = source.execute(table.select()).mappings().all()
            for column in table.columns:
                same = tables.schema.tables[table.name].columns.get(column.name)
                json_type = sql.JSON(none_as_null=True)
                column.type = (
                    same.type
                    if same is not None
                    else json_type
                    if "synced" in column.name
                    else sql.BigInteger()
                )
            copy = table.to_metadata(sql.MetaData())
            copy.create(into)
            if rows:
                into.execute(copy.insert(), list(map(dict, rows)))
    engine.dispose()


def test_a_store_of_format_1_opens_whole(replica, store_url):
    restore("format_1.sql", store_url)
    trail = replica()
    assert texts(trail, "tram") == {"given": "Tram stops.\n\nTram fares."}
    [found] = ask(trail, "rota", principals=["staff"], filter={"year": 2026}).evidence
    assert (found.doc_id, found.title, found.headings) == ("kb/rota.md", "Rota", ["Rota"])
    assert (found.acl, found.timestamp) == (["staff"], "2026-03-01T00:00:00Z")
    assert found.version == 1798877649561210
    page = documents(trail, principals=["staff"], filter={"year": 2026}, search="ROTA")
    assert [each.id for each in page.documents] == ["kb/rota.md"]
    live = [event.id for event in trail.export() if event.body is not None]
    assert [each.id for each in documents(trail).documents] == live
    events = [
        {"id": "gone", "text": "back", "version": 4},
        {"id": "given", "text": "older", "version": 1798877654642334},
        {"id": "given", "chunks": ["Tram stops.", "Tram fares.", "Tram times."], "version": 1},
    ]
    statuses = [(receipt.status, receipt.embedded) for receipt in trail.ingest(events)]
    assert [status for status, _ in statuses] == ["superseded", "superseded", "stored"]
    assert statuses[-1] == ("stored", 1)


def test_a_migration_that_is_killed_halfway_loses_nothing(store_url):
    restore("format_1_permissions.sql", store_url)
    killed = subprocess.run([sys.executable, "-c", KILLED_HALFWAY, store_url])
    assert killed.returncode == -signal.SIGKILL
    with closing(Database(store_url)) as database:
        assert database.fetch(sql.select(tables.head.c.format)) == [(1,)]
    with ThreadPoolExecutor(3) as pool:
        stores = list(pool.map(Store, [store_url] * 3))
    names = ("id", "text", "acl", "version", "acl_version")
    exported = [tuple(getattr(event, name) for name in names) for event in export(stores[0])]
    before = map(json.loads, (HERE / "format_1_export.jsonl").read_text().splitlines())
    assert exported == [tuple(event.get(name) for name in names) for event in before]
    for store in stores:
        store.close()


@pytest.mark.parametrize("kept_as", ["store", "export"])
def test_where_permissions_came_from_is_remembered(replica, store_url, cli, kept_as):
    cli.environment["EVITRAIL_STORE_URL"] = store_url
    if kept_as == "store":
        restore("format_1_permissions.sql", store_url)
    else:
        lines = (HERE / "format_1_export.jsonl").read_text()
        cli.run("ingest", "-", input=lines.replace("/srv/kb", str(Path("kb").resolve())))
    save("kb/plain.md", "Bikes are returned at any dock.")
    save("kb/own.md", "Salaries rise in May.", acl=["hr"])
    save("kb/revoked.md", "The old tariff still applies.", acl=["staff"])
    save("kb/renamed/plan.md", "The north depot closes.")
    printed = cli.run("ingest", "kb", "--acl", "all", status=1).stderr
    assert "renamed/plan.md: is held back" in printed
    assert "0 chunks embedded" in printed
    assert {event.id: event.acl for event in export(store_of(replica())) if event.text} == {
        "kb/plain.md": ["all"],
        "kb/own.md": ["hr"],
        "kb/revoked.md": [],
        "kb/internal/plan.md": ["board"],
        "kb/renamed/plan.md": [],
        "counted": ["ops"],
    }
