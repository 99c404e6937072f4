"""Collections on one set of real workers."""

import json

import pytest
from tests.collections.tenants import (
    ELM,
    OAK,
    QUESTION,
    GatedEmbedder,
    ask,
    asked,
    names,
    ranking,
)
from tests.erasure.searching import holding
from tests.streams.deployed import KEYS, PATIENT, deployed
from tests.support.models import TINY, named
from tests.support.servers import eventually

from evitrail_workers import connect


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    settings = TINY | {"models.embedder": named(GatedEmbedder), "streams.lease_ms": 10_000}
    with deployed(tmp_path_factory.mktemp("collections"), settings) as running:
        with connect(running.url, home=running.cli.home) as running.backend:
            yield running
        running.assert_clean()


def publish(deployment, collection, event, stream=KEYS.documents, **fields):
    deployment.redis.xadd(stream, {"collection": collection, "data": json.dumps(event), **fields})


def test_ranking_requests_and_feedback_are_a_collections_own(deployment):
    backend = deployment.backend
    oak, elm = backend.collection("oak"), backend.collection("elm")
    assert ask(oak).reason == "no_documents" and "oak" not in names(backend)
    oak.ingest(OAK)
    before = ranking(oak)
    backend.ingest(ELM)
    for document in ELM:
        publish(deployment, "elm", document)
    eventually(lambda: not deployment.redis.xlen(KEYS.documents), 60)
    result = ask(elm)
    event = {"request": result.id, "doc_id": "rota", "useful": True}
    assert "has no request" in oak.feedback(event, check=False)[0].error
    elm.feedback(event)
    eventually(lambda: "feedback" in [hit.retriever for hit in ask(elm).evidence[0].found_by])
    assert ranking(oak) == before
    ask(elm, "Zebulon")
    assert "Zebulon" in asked(elm) and "Zebulon" not in asked(oak) + asked(backend)


def test_a_bulk_load_holds_up_no_other_collection(deployment):
    gate = deployment.cli.folder / "gate"
    gate.touch()
    try:
        for number in range(200):
            publish(deployment, "bulk", {"id": str(number), "text": f"gate {number}"})
        eventually(gate.with_name("at the gate").exists, 60)
        publish(deployment, "small", {"id": "0", "text": "A secret.", "acl": ["staff"]})
        publish(deployment, "small", {"id": "0", "text": "The night shift."}, reply_to="small")
        assert deployment.reply("small")["status"] == "stored"
        small = deployment.client.collection("small")
        assert not ask(small).evidence
        assert ask(small, principals=["staff"]).evidence[0].text == "The night shift."
        assert deployment.redis.xlen(KEYS.documents) == 200
    finally:
        gate.unlink()
    eventually(lambda: not deployment.redis.xlen(KEYS.documents), 60)
    assert len(list(deployment.backend.collection("bulk").export())) == 200


def test_wider_permissions_wait_for_the_text_that_passed_a_bulk_load(deployment):
    ash = deployment.client.collection("ash")
    ash.ingest([{"id": "plan", "text": "A secret night shift.", "acl": ["board"]}])
    gates = {word: deployment.cli.folder / word for word in ("gate", "latch")}
    for gate in gates.values():
        gate.touch()
        gate.with_name(f"at the {gate.name}").unlink(missing_ok=True)
    try:
        publish(deployment, "bulk", {"id": "late", "text": "gate"})
        eventually(gate.with_name("at the gate").exists, 60)
        publish(deployment, "ash", {"id": "plan", "text": "The night shift's latch."})
        eventually(gate.with_name("at the latch").exists, 60)
        publish(deployment, "ash", {"id": "plan", "acl": ["*"]})
        gates["gate"].unlink()
        eventually(lambda: deployment.redis.xlen(KEYS.documents) <= 2, 60)
        for _ in range(10):
            assert not ask(ash).evidence
    finally:
        for gate in gates.values():
            gate.unlink(missing_ok=True)
    assert eventually(lambda: ask(ash).evidence, 60)[0].text == "The night shift's latch."


def test_events_that_wait_during_a_drop_bring_nothing_back(deployment):
    backend = deployment.backend
    yew = backend.collection("yewtree")
    yew.ingest([{"id": "rota", "text": "Quillon works the night shift."}])
    publish(deployment, "yewtree", {"text": "Quillon"}, KEYS.queries, reply_to="unread")
    assert deployment.reply("unread")["evidence"]
    publish(deployment, "yewtree", {"id": "bad", "text": "Quillon", "acl": 3})
    eventually(lambda: list(deployment.monitor.dead_letters()))
    with deployment.frozen("ingest"):
        publish(deployment, "yewtree", {"id": "a", "text": "Quillon again."}, reply_to="early")
        publish(deployment, "yewtree", {"id": "b", "text": "Quillon, unanswered."})
        mark = {"query": QUESTION, "doc_id": "rota", "useful": True}
        publish(deployment, "yewtree", mark, KEYS.feedback, reply_to="mark")
        backend.drop_collection("yewtree")
        assert ask(yew).reason == "no_documents"
        publish(deployment, "yewtree", {"id": "rota", "text": "A night shift."}, reply_to="late")
    for reply_to in ("early", "mark"):
        assert "dropped after this was sent" in deployment.reply(reply_to)["error"]
    assert deployment.reply("late")["status"] == "stored"
    assert [each.text for each in ask(yew).evidence] == ["A night shift."]
    assert set(asked(yew)) == {QUESTION}
    deployment.cli.run("compact")
    assert holding(deployment.cli.home, "Quillon", "quillon") == []


def test_a_bad_name_is_refused_and_nothing_is_stored(deployment):
    known = names(deployment.backend)
    for number, name in enumerate(("", "../oak")):
        publish(deployment, name, OAK[0], reply_to=f"bad{number}")
        assert "can't name a collection" in deployment.reply(f"bad{number}")["error"]
    assert names(deployment.backend) == known


def test_a_bulk_load_is_indexed_before_its_first_query(deployment):
    big = deployment.backend.collection("big")
    big.ingest([{"id": "long", "chunks": [f"Night shift {n}." for n in range(1_000)]}])
    snapshots = deployment.cli.home / "snapshots" / big.store.id
    eventually(lambda: len(list(snapshots.rglob("*.arrays"))) >= 2, 60)
    assert ask(big).evidence


def test_a_damaged_collection_holds_up_no_other(deployment):
    folder = deployment.cli.home / "store-collections"
    id = deployment.backend.add_collection("damaged").id
    (folder / f"{id}.db").write_bytes(b"not a database" * 1_000)
    publish(deployment, "damaged", OAK[0], reply_to="damaged")
    assert "not a database" in deployment.reply("damaged")["error"]
    assert deployment.backend.collection("damaged").ask(QUESTION, **PATIENT).status == "failed"
    deployment.backend.drop_collection("damaged")
    publish(deployment, "sound", OAK[0], reply_to="sound")
    assert deployment.reply("sound")["status"] == "stored"
