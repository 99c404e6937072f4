"""Erasure from the store and the snapshots, with no Redis."""

import json
import random
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from tests.erasure.searching import holding, kinds, vector
from tests.store.searching import texts, traffic
from tests.support.models import TINY
from tests.support.servers import eventually

from evitrail_workers import Embedded
from evitrail_workers.retrievers.registry import settle

SECRET = {
    "id": "a",
    "title": "Qzxjvktitle",
    "text": "The qzxjvkwalruses are hiding.",
    "metadata": {"owner": "qzxjvkowner"},
}
PLAIN = {"id": "b", "text": "tram"}
SOON = {"corpus.erase_hours": 0.0001}


def arrays(home):
    return {path: path.stat().st_ino for path in home.rglob("*.arrays")}


@pytest.mark.parametrize(
    "event", [{"id": "a", "deleted": True}, {"id": "a", "text": "bus"}], ids=["deleted", "replaced"]
)
def test_compact_leaves_no_text_title_metadata_term_or_vector(embedded, cli, event):
    embedding = vector(f"{SECRET['title']} {SECRET['text']}")
    with embedded({"workers.dense.shards": 3}) as sharded:
        sharded.ingest([SECRET, PLAIN])
    cli.run("reindex", "--set", "corpus.chunk_tokens=64")
    trail = embedded()
    assert len(texts(trail, "tram")) == 2
    assert len(holding(cli.home, embedding)) >= 3
    trail.ingest(event)
    assert kinds(holding(cli.home, "qzxjvkwalrus")) == {"snapshots", "store.db"}
    with traffic(trail):
        cli.run("compact")
    assert holding(cli.home, "qzxjvk", "Qzxjvk", embedding) == []
    assert texts(trail, "tram")["b"] == "tram"


def test_a_long_history_leaves_nothing_of_any_earlier_version(trail, cli):
    chance = random.Random(1)
    live = {}
    for step in range(400):
        id = f"d{chance.randrange(60)}"
        live[id] = f"qzxjvk{step:03}w" if chance.random() < 0.8 else None
        text = f"{live[id]} " * chance.choice([1, 20, 600])
        trail.ingest({"id": id, "text": text} if live[id] else {"id": id, "deleted": True})
    settle(trail.pipeline.resources)
    cli.run("compact")
    gone = {f"qzxjvk{step:03}w" for step in range(400)} - set(live.values())
    assert holding(cli.home, *gone) == []
    assert texts(trail, "tram").keys() == {id for id in live if live[id]}


def test_an_old_store_loses_its_free_pages_and_old_snapshots_at_its_next_use(embedded, cli):
    cli.home.mkdir()
    with closing(sqlite3.connect(cli.home / "store.db")) as connection:
        connection.executescript((Path(__file__).parents[1] / "store/format_1.sql").read_text())
        connection.executescript(
            "PRAGMA secure_delete = OFF;"
            f"INSERT INTO evitrail_texts (id, text) VALUES ('old', '{'qzxjvkwalrus ' * 20_000}');"
            "DELETE FROM evitrail_texts WHERE id = 'old';"
        )
        [[store_id]] = connection.execute("SELECT store_id FROM evitrail_head")
    for folder in (f"{store_id}/1-0/lexical-0of1-v1.1", "another/1-0/lexical-0of1-v1.1"):
        (cli.home / "snapshots" / folder).mkdir(parents=True)
        (cli.home / "snapshots" / folder / "arrays.partial").write_text("qzxjvkwalrus")
    assert kinds(holding(cli.home, "qzxjvkwalrus")) == {"snapshots", "store.db"}
    embedded().close()
    assert holding(cli.home, "qzxjvkwalrus") == []


def test_snapshots_of_the_first_layout_are_rebuilt_and_removed(embedded, cli):
    with embedded() as trail:
        trail.ingest(PLAIN)
    for path in arrays(cli.home):
        name, _, version = path.parent.name.partition("-v")
        old = path.parent.with_name(f"{name}-v1.{version.partition('.')[2]}")
        shutil.move(path.parent, old)
    assert texts(embedded(), "tram") == {"b": "tram"}
    assert ["-v1." in str(path) for path in arrays(cli.home)] == [False, False]


def test_in_process_the_next_use_erases_once_the_time_is_up(embedded, cli):
    with embedded() as trail:
        trail.ingest([SECRET, PLAIN])
    with embedded() as trail:
        trail.delete("a")
    embedded().close()
    assert holding(cli.home, "qzxjvk")
    time.sleep(0.2)
    cli.run("ask", "tram", "--set", f"corpus.erase_hours={SOON['corpus.erase_hours']}")
    assert holding(cli.home, "qzxjvk") == []


def test_a_process_that_keeps_running_erases_too(embedded, cli):
    trail = embedded(SOON)
    trail.ingest([SECRET, PLAIN])
    assert len(texts(trail, "tram")) == 2
    trail.delete("a")
    eventually(lambda: not holding(cli.home, "qzxjvk"), 60)
    assert texts(trail, "tram") == {"b": "tram"}


def test_with_nothing_removed_snapshots_stay_and_no_process_starts(embedded, cli, monkeypatch):
    with embedded() as trail:
        trail.ingest(SECRET)
    before = arrays(cli.home)
    cli.run("ingest", "-", input=json.dumps(PLAIN))
    cli.run("compact")
    assert arrays(cli.home) == before
    cli.run("ingest", "-", input=json.dumps({"id": "c", "text": "bus"}))
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: pytest.fail("a process was started"))
    time.sleep(0.2)
    with Embedded(TINY | SOON, home=cli.home) as trail:
        assert len(texts(trail, "tram")) == 3


def test_questions_are_erased_by_principal_from_a_log_and_one_that_was_set_aside(embedded, cli):
    with embedded() as trail:
        trail.ingest(PLAIN)
        for n in range(30):
            trail.ask(f"qzxjvkquestion {n}", principals=["staff", "user:ann"])
            trail.ask(f"tram {n}", principals=["staff", "user:anna"])
    (cli.home / "store-traces.db.damaged").write_text("qzxjvkquestion")
    assert "logged requests erased: 30" in cli.run("compact", "--principal", "user:ann").stderr
    assert holding(cli.home, "qzxjvk", '"user:ann"') == []
    assert len(cli.lines("requests", "--json")) == 30


def test_what_is_out_of_reach_is_named_and_the_rest_is_erased(embedded, cli):
    with embedded() as trail:
        trail.ingest([SECRET, PLAIN])
    with embedded() as trail:
        trail.delete("a")
    cli.environment["EVITRAIL_REDIS_URL"] = f"unix://{cli.folder}/absent.sock"
    assert "not erased from Redis" in cli.run("compact", status=1).stderr
    assert holding(cli.home, "qzxjvk") == []
