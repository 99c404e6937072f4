"""A request log of format 1 becomes the default collection's. An export quotes only its own."""

import time
from contextlib import closing

import msgspec
import sqlalchemy as sql
from tests.collections.tenants import ELM, OAK, ask, asked
from tests.interfaces.otlp import attributes, receiving

from evitrail_workers.config.config import Config
from evitrail_workers.database import Database

FORMAT_1 = """
CREATE TABLE evitrail_trace_cursor (format INTEGER NOT NULL, entry_id TEXT NOT NULL,
    sequence BIGINT NOT NULL, missed BIGINT NOT NULL, next_row BIGINT NOT NULL,
    requests BIGINT NOT NULL, bytes BIGINT NOT NULL);
CREATE TABLE evitrail_trace_totals (stage TEXT PRIMARY KEY, totals BYTEA NOT NULL);
CREATE TABLE evitrail_trace_log ("row" INTEGER PRIMARY KEY, "key" TEXT NOT NULL,
    request TEXT NOT NULL, at DOUBLE PRECISION NOT NULL, requests BIGINT NOT NULL,
    bytes BIGINT NOT NULL, status TEXT, words TEXT, entries BYTEA NOT NULL);
INSERT INTO evitrail_trace_cursor VALUES (1, '5-0', 7, 2, 2, 1, 100);
INSERT INTO evitrail_trace_totals VALUES ('result', :totals);
INSERT INTO evitrail_trace_log VALUES (1, 'key', 'old', :at, 0, 0, 'ok', 'otters', :entries)
"""


def test_a_log_of_format_1_opens_whole_as_the_default_collections(replica, store_url):
    at = time.time() * 1000
    outcome = {"status": "ok", "query": {"text": "Otters"}}
    entry = {"request": "old", "key": "key", "stage": "result", "outcome": outcome}
    totals = msgspec.msgpack.encode({"runs": 1})
    values = {"at": at, "entries": msgspec.json.encode([entry]), "totals": totals}
    url = Config.load(store_url=store_url).trace_url
    with closing(Database(url)) as database, database.writing() as connection:
        for statement in FORMAT_1.split(";"):
            connection.execute(sql.text(statement), values)
    trail = replica()
    oak = trail.collection("oak")
    oak.ingest(OAK)
    ask(oak, "acorns")
    ask(trail, "Beavers")
    assert (asked(trail), asked(oak)) == (["Beavers", "Otters"], ["acorns"])
    assert trail.trace_of("old") and not oak.trace_of("old")
    totals, missed = trail.totals()
    assert (totals["result"].runs, missed) == (2, 2)
    assert trail.totals(of_all=True)[0]["result"].runs == 3


def test_exported_passages_come_from_the_requests_collection(embedded, monkeypatch):
    with receiving() as receiver:
        for name, value in (receiver.environment | {"EVITRAIL_OTEL_PASSAGES": "true"}).items():
            monkeypatch.setenv(name, value)
        with embedded() as trail:
            trail.ingest([ELM[0] | {"version": 1}])
            trail.collection("oak").ingest([OAK[0] | {"version": 1}])
            ask(trail.collection("oak"))
        [root] = [attributes(span) for span in receiver.spans if span.name == "evitrail.query"]
    assert root["evitrail.collection"] == "oak"
    assert root["retrieval.documents.0.document.content"] == OAK[0]["text"]
