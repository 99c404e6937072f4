"""The store's promises, on SQLite and on PostgreSQL."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from evitrail.documents import NotStored, parse_document
from evitrail.errors import InvalidInput, Unavailable
from evitrail_workers import database
from evitrail_workers.store import tables
from evitrail_workers.store.reads import load_records
from evitrail_workers.store.store import Store
from tests.store.searching import MoodyEmbedder, ask, bm25, ingestor_of, retrieved, store_of, texts
from tests.support.models import WordEmbedder, named


def test_filtered_documents_never_come_back_as_padding(replica):
    trail = replica()
    trail.ingest(
        [
            {"id": "a", "text": "tram timetable", "team": "red"},
            {"id": "b", "text": "tram budget", "team": "blue"},
            {"id": "c", "text": "ferry map", "team": "blue"},
        ]
    )
    assert texts(trail, "tram", filter={"team": "red"}) == {"a": "tram timetable"}


def test_no_cache_ignores_who_asks(replica):
    trail = replica()
    trail.ingest({"id": name, "text": f"{name} rota", "acl": [name]} for name in ("oak", "elm"))
    for name in ("oak", "elm", "oak"):
        assert texts(trail, "rota", principals=[name]) == {name: f"{name} rota"}
        for stage in ("lexical", "dense"):
            assert retrieved(trail, "rota", stage, principals=[name]) == {name}
    assert texts(trail, "rota") == {}


def test_a_delete_during_embedding_outlives_the_event_and_its_redelivery(replica):
    trail = replica({"models.embedder": named(MoodyEmbedder)})
    worker, other = (ingestor_of(trail, clock=lambda: 3) for _ in range(2))
    event = [(parse_document({"id": "d", "text": "otter census"}), 1)]
    MoodyEmbedder.waiting.clear()
    MoodyEmbedder.go_on.clear()
    with ThreadPoolExecutor() as pool:
        late = pool.submit(worker.store, event)
        assert MoodyEmbedder.waiting.wait(60)
        other.store([(parse_document({"id": "d", "deleted": True}), 2)])
        MoodyEmbedder.go_on.set()
    assert [late.result()[0].status, worker.store(event)[0].status] == ["superseded"] * 2
    assert texts(trail, "otter census") == {}


def test_a_failed_update_leaves_the_old_version_and_fails_alone(replica):
    trail = replica({"models.embedder": named(MoodyEmbedder)})
    trail.ingest({"id": "fee", "text": "fee is 10"})
    with pytest.raises(NotStored, match=r"fee: not stored: .*out of memory"):
        trail.ingest([{"id": "fee", "text": "fee is 12"}, {"id": "tax", "text": "tax is 3"}])
    assert texts(trail, "fee") == {"fee": "fee is 10", "tax": "tax is 3"}


def test_while_the_embedder_is_down_permissions_and_deletes_go_on(replica, monkeypatch):
    trail, calls = replica(), []
    trail.ingest({"id": id, "text": f"old {id}"} for id in "abc")

    def down(self, texts):
        calls.append(texts)
        raise Unavailable("the service is down")

    with monkeypatch.context() as patch:
        patch.setattr(WordEmbedder, "embed", down)
        new = [{"id": f"n{n}", "text": "new"} for n in range(20)]
        others = [{"id": "a", "deleted": True}, {"id": "b", "text": "old b", "acl": []}]
        receipts = trail.ingest(new + others, check=False)
    assert [receipt.status for receipt in receipts] == ["rejected"] * 20 + ["stored"] * 2
    assert len(calls) == 2
    assert texts(trail, "old") == {"c": "old c"}


def test_an_embedder_that_changed_its_width_is_refused(replica, monkeypatch):
    trail = replica()
    trail.ingest({"id": "a", "text": "tram"})
    with monkeypatch.context() as patch, pytest.raises(NotStored, match="reindex --fresh"):
        patch.setattr(WordEmbedder, "dimension", 32)
        trail.ingest({"id": "b", "text": "ferry"})
    assert texts(trail, "tram") == {"a": "tram"}


def test_updates_leave_no_old_terms(replica, embedded, tmp_path):
    trail, fresh = replica(), embedded(home=tmp_path / "fresh")
    others = [{"id": "y", "text": "hazel wood"}, {"id": "z", "text": "oak wood floor"}]
    trail.ingest(others)
    for n in range(5):
        trail.ingest({"id": "x", "text": "walnut " * (n + 1)})
        assert set(bm25(trail, "walnut")) == {"x#0"}
    trail.ingest({"id": "x", "text": "hazel"})
    fresh.ingest([*others, {"id": "x", "text": "hazel"}])
    for each in (trail, replica(home=tmp_path / "rebuilt")):
        assert retrieved(each, "walnut", "lexical") == set()
        assert bm25(each, "hazel wood") == pytest.approx(bm25(fresh, "hazel wood"))


@pytest.mark.parametrize("batched", [False, True])
def test_the_highest_version_wins_in_every_order(replica, batched):
    events = [
        {"text": "first", "acl": ["a"], "version": 1},
        {"deleted": True, "version": 2},
        {"acl": ["b"], "version": 3},
        {"text": "last", "version": 4},
    ]
    gone = [events[0], events[2], {"deleted": True, "version": 4}, events[3]]
    trail = replica()
    for kind, kept in (("kept", events), ("gone", gone)):
        orders = list(itertools.permutations(kept))
        steps = [
            [{"id": f"{kind}{n}", **order[at]} for n, order in enumerate(orders)] for at in range(4)
        ]
        for batch in [list(itertools.chain(*steps))] if batched else steps:
            trail.ingest(batch)
    assert texts(trail, "last", principals=["b"]) == {f"kept{n}": "last" for n in range(24)}
    assert texts(trail, "last", principals=["a"]) == {}


def test_a_version_sent_again_is_stored_only_if_it_is_the_same(replica):
    trail, event = replica(), {"id": "a", "text": "tram", "acl": ["x"], "version": 3}
    again = [event, event, event | {"text": "bus"}, event | {"acl": []}]
    statuses = [trail.ingest(each)[0].status for each in again]
    assert statuses == ["stored", "stored", "superseded", "superseded"]


def test_require_acl_refuses_only_new_documents_without_one(replica):
    trail = replica({"corpus.require_acl": True})
    events = [
        {"id": "a", "text": "1", "acl": ["x"]},
        {"id": "a", "text": "2"},
        {"id": "b", "text": "3"},
    ]
    receipts = trail.ingest(events, check=False)
    assert [receipt.status for receipt in receipts] == ["stored", "stored", "rejected"]
    assert texts(trail, "2", principals=["x"]) == {"a": "2"}


def test_concurrent_writers_lose_nothing_and_a_live_index_misses_nothing(replica):
    def write(number):
        writer = replica()
        for step in range(10):
            shared = {"id": "shared", "text": f"w{number} s{step}", "version": step * 4 + number}
            own = {"id": f"{number}-{step}", "text": "otter"}
            yield writer.ingest([own, shared])[0].revision
            assert own["id"] in retrieved(writer, "otter", "lexical")

    with ThreadPoolExecutor(4) as pool:
        revisions = list(itertools.chain(*pool.map(lambda n: list(write(n)), range(4))))
    found = texts(replica(), "otter")
    assert (len(set(revisions)), len(found), found["shared"]) == (40, 41, "w3 s9")


def test_odd_ids_and_values_survive(replica):
    ids = ["a#1", "a", "A", 'it\'s "%s" {x}\\', "é/😀", "NULL", " spaced ", "x" * 2000]
    metadata = {"nul": "a\0b", "large": 2**64 - 1, "tiny": 5e-324, "deep": {"list": [None, 1.0]}}
    trail = replica()
    trail.ingest({"id": id, "text": f"word {n}", "metadata": metadata} for n, id in enumerate(ids))
    found = {each.doc_id: each.metadata for each in ask(trail, "word").evidence}
    assert found == dict.fromkeys(ids, metadata)
    assert [record.id for record in trail.all_documents(search="É/")] == ["é/😀"]
    assert load_records(store_of(trail), ["\0"])["\0"].deleted


def test_a_newer_format_is_refused_by_name(store_url, cli):
    with closing(Store(store_url)) as store, store.database.writing() as connection:
        connection.execute(tables.head.update().values(format=tables.FORMAT + 1))
        connection.exec_driver_sql("ALTER TABLE evitrail_head DROP COLUMN stamp")
    cli.environment["EVITRAIL_STORE_URL"] = store_url
    assert f"the store has format {tables.FORMAT + 1}" in cli.run("docs", status=1).stderr


def test_a_restart_of_the_server_is_survived(postgres, embedded):
    trail = embedded(store_url=postgres.new_database())
    trail.ingest({"id": "a", "text": "tram"})
    assert texts(trail, "tram") == {"a": "tram"}
    postgres.stop()
    postgres.start()
    trail.ingest({"id": "b", "text": "bus"})
    assert texts(trail, "tram") == {"a": "tram", "b": "bus"}
    postgres.stop()
    try:
        assert trail.ask("tram", profile="fast").status == "failed"
        with pytest.raises(Unavailable, match="can't be used"):
            trail.ingest({"id": "c", "text": "ferry"})
    finally:
        postgres.start()
    trail.delete("a")
    assert texts(trail, "tram") == {"b": "bus"}


def test_a_store_that_cannot_be_used_says_why_and_hides_its_password(postgres, tmp_path):
    with pytest.raises(Unavailable, match="does not exist") as refusal:
        Store(f"postgresql://evitrail:hunter2@127.0.0.1:{postgres.port}/absent")
    assert "hunter2" not in str(refusal.value)
    (tmp_path / "notes.db").write_text("not a database" * 100)
    with pytest.raises(Unavailable, match="not a database"):
        Store(f"sqlite:///{tmp_path / 'notes.db'}")
    for url in ("mysql://localhost/a", "sqlite://", "store.db"):
        with pytest.raises(InvalidInput, match="use sqlite:///PATH or postgresql://"):
            Store(url)


def test_a_writer_that_falls_silent_stops_blocking_the_others(postgres, embedded, monkeypatch):
    trail = embedded(store_url=postgres.new_database())
    with monkeypatch.context() as patch:
        patch.setattr(database, "_POSTGRES_WRITE", database._POSTGRES_WRITE.replace("2min", "2s"))
        silent = store_of(trail).writing()
        silent.__enter__()
    trail.ingest({"id": "a", "text": "tram"})
    with pytest.raises(Unavailable):
        silent.__exit__(None, None, None)
    assert texts(trail, "tram") == {"a": "tram"}
