"""A drop takes all of a collection, whoever is using it, and erasure reaches idle ones."""

import json

import pytest
from tests.collections.tenants import ELM, OAK, QUESTION, ask, asked, names, ranking
from tests.erasure.searching import holding
from tests.support.servers import eventually

from evitrail.errors import InvalidInput, NotFound, Unavailable
from evitrail_workers.backend.compaction import compact


def test_a_collection_that_is_made_again_shows_nothing_of_the_old(replica):
    serving, operator = replica(collection="elm"), replica()
    operator.collection("oak").ingest(OAK)
    before = ranking(operator.collection("oak"))
    serving.ingest(ELM)
    serving.feedback({"query": QUESTION, "doc_id": "rota", "useful": True})
    old = ask(serving, "Zebulon")
    operator.drop_collection("elm")
    assert ask(serving, "Zebulon").reason == "no_documents"
    assert asked(serving) == [] and names(serving) == ["default", "oak"]

    serving.ingest([{"id": "rota", "text": "A new night shift."}])
    result = ask(serving)
    assert [each.text for each in result.evidence] == ["A new night shift."]
    assert "feedback" not in [span.stage for span in result.trace]
    assert asked(serving) == [QUESTION] and serving.trace_of(old.id) == []
    assert serving.totals()[0]["result"].runs == 1
    assert ranking(operator.collection("oak")) == before


def test_an_upload_under_way_fails_and_does_not_undo_the_drop(replica):
    trail, operator = replica(collection="elm"), replica()

    def drop_once(receipt):
        if receipt.id == "0":
            operator.drop_collection("elm")

    documents = [{"id": str(number), "text": "Zebulon"} for number in range(140)]
    with pytest.raises(Unavailable, match="was dropped meanwhile"):
        trail.ingest(documents, on_receipt=drop_once)
    assert names(operator) == ["default"]


def test_another_process_lets_go_of_a_dropped_and_of_an_idle_collection(embedded, monkeypatch):
    monkeypatch.setattr("evitrail_workers.store.collections._SWEEP_SECONDS", 0.02)
    serving, operator = embedded(), embedded()
    for name in ("oak", "elm"):
        serving.collection(name).ingest(OAK)
    operator.drop_collection("elm")
    eventually(lambda: [store.collection for store in serving.stores.open_stores()] == ["oak"])
    monkeypatch.setattr("evitrail_workers.store.collections._IDLE_SECONDS", 0)
    eventually(lambda: not serving.stores.open_stores())
    assert ask(serving.collection("oak")).evidence


def test_what_cannot_be_dropped_is_refused(trail):
    with pytest.raises(InvalidInput, match="default collection can't be dropped"):
        trail.drop_collection("default")
    with pytest.raises(NotFound):
        trail.drop_collection("oak")


def test_a_lost_file_is_an_error_and_not_an_empty_collection(embedded):
    with embedded(collection="elm") as trail:
        trail.ingest(ELM)
        file = trail.store.database.file.path
    file.unlink()
    trail = embedded()
    result = trail.collection("elm").ask(QUESTION)
    assert result.status == "failed" and "its data is missing" in result.error
    assert "'elm'" in compact(trail, []).erased.failures[0]
    trail.drop_collection("elm")
    assert not compact(trail, []).erased.failures


def test_compact_leaves_no_byte_of_a_dropped_collection_or_an_idle_ones_deletions(embedded):
    with embedded() as trail:
        for name, documents in (("oak", OAK), ("elmwood", ELM)):
            trail.collection(name).ingest(documents)
            ask(trail.collection(name), f"night shift of {name}")
        trail.collection("oak").delete("keys")
    home = trail.config.home
    gone = ("Zebulon", "zebulon", "elmwood", "Acorncup", "acorncup")
    assert all(holding(home, word) for word in ("Zebulon", "elmwood", "acorncup"))
    trail = embedded()
    trail.drop_collection("elmwood")
    assert not holding(home, "Zebulon", "zebulon")
    assert not compact(trail, []).erased.failures
    assert holding(home, *gone) == []
    assert asked(trail.collection("oak")) == ["night shift of oak"]


def test_the_schedule_erases_in_an_idle_collection(embedded):
    with embedded(collection="oak") as trail:
        trail.ingest(OAK)
        ask(trail)
        trail.delete("keys")
    assert holding(trail.config.home, "acorncup")
    embedded({"corpus.erase_hours": 0.0001})
    eventually(lambda: not holding(trail.config.home, "Acorncup", "acorncup"), 60)


def test_a_principal_is_erased_in_one_collection_or_in_all(trail):
    views = [trail.collection(name) for name in ("oak", "elm", "ash")]
    for view in views:
        view.ingest(OAK)
        ask(view, principals=["user:1"])
    assert all(map(asked, views))
    compact(trail, ["user:1"], "oak")
    assert [bool(asked(view)) for view in views] == [False, True, True]
    compact(trail, ["user:1"])
    assert not any(map(asked, views))


def test_the_command_line_adds_lists_exports_and_drops(cli, trail):
    trail.collection("oak").ingest(OAK)
    cli.run("collections", "add", "elm")
    listed = cli.lines("collections", "--json")
    assert [each["name"] for each in listed] == ["default", "elm", "oak"]
    ask(trail.collection("oak"))
    assert asked(trail.collection("oak")) == [QUESTION]
    assert cli.json("replay", "--collection", "oak")["before"]["mean_tokens"] > 0
    assert "did you mean 'oak'?" in cli.run("docs", "--collection", "Oak").stderr
    exported = cli.run("export", "--collection", "oak").stdout
    trail.collection("elm").ingest(map(json.loads, exported.splitlines()))
    assert "did you mean 'oak'?" in cli.run("collections", "drop", "elm", "Oak", status=1).stderr
    cli.run("collections", "drop", "oak")
    assert names(trail) == ["default", "elm"]
    assert "oak crew" in ask(trail.collection("elm")).window
