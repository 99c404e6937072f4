"""Nothing of one collection shows in another, in either kind of store."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tests.collections.tenants import ELM, OAK, QUESTION, ask, asked, names, ranking
from tests.support.models import TINY

from evitrail.collection_names import check_collection
from evitrail.errors import InvalidInput, Unavailable
from evitrail_workers.backend.reindexing import Generations
from evitrail_workers.database import Database, StoreUnavailable
from evitrail_workers.store.resources import Resources


def test_ranking_and_scores_stay_when_other_collections_are_filled(replica, embedded, tmp_path):
    trail = replica()
    oak = trail.collection("oak")
    oak.ingest(OAK)
    before = ranking(oak)
    for other in (trail, trail.collection("elm"), trail.collection("Oak")):
        other.ingest(ELM)
        other.feedback({"query": QUESTION, "doc_id": "rota", "useful": True})
    assert ranking(oak) == before
    assert ranking(replica(collection="oak")) == before
    assert names(trail) == ["default", "Oak", "elm", "oak"]

    alone = embedded(home=tmp_path / "alone")
    alone.ingest(OAK)
    assert [(each.doc_id, each.relevance, each.found_by) for each in ranking(alone)[0]] == [
        (each.doc_id, each.relevance, each.found_by) for each in before[0]
    ]


def test_requests_totals_and_feedback_are_a_collections_own(replica):
    trail = replica()
    oak, elm = trail.collection("oak"), trail.collection("elm")
    oak.ingest(OAK)
    elm.ingest(ELM)
    ask(oak, "acorns", id="same")
    ask(elm, "zebulon", id="same")
    ask(elm, "memo", id="only-elm")
    assert (asked(oak), asked(elm), asked(trail)) == (["acorns"], ["memo", "zebulon"], [])
    assert oak.trace_of("same")[-1].outcome.query.text == "acorns"
    assert oak.totals()[0]["result"].runs == 1
    assert oak.totals(of_all=True)[0]["result"].runs == 3
    event = {"request": "only-elm", "doc_id": "rota", "useful": True}
    assert "has no request" in oak.feedback(event, check=False)[0].error
    assert elm.feedback(event)[0].status == "stored"


def test_reading_an_unknown_collection_makes_nothing(replica):
    trail = replica()
    trail.ingest(OAK)
    nowhere = trail.collection("nowhere")
    assert ask(nowhere).reason == "no_documents"
    assert list(nowhere.export()) == asked(nowhere) == []
    event = {"query": QUESTION, "doc_id": "rota", "useful": True}
    assert nowhere.feedback(event, check=False)[0].status == "rejected"
    assert nowhere.ingest([{"text": "no id"}], check=False)[0].status == "rejected"
    assert names(trail) == ["default"]
    nowhere.ingest(OAK)
    assert ask(nowhere).evidence and asked(nowhere) == [QUESTION]


def test_each_has_its_own_recipe_and_generations(replica):
    trail = replica()
    for name in ("oak", "elm"):
        trail.collection(name).ingest(OAK)
    narrow = replica({"corpus.chunk_tokens": 32}).collection("oak")
    Generations(narrow).build(None, lambda *_: None, rollback=False, fresh=False, promote=True)
    assert ask(trail.collection("oak")).evidence
    oak, elm = (trail.collection(name).store for name in ("oak", "elm"))
    assert (oak.state().generation, oak.recipe(2).chunk_tokens) == (2, 32)
    assert list(elm.generations()) == [1]


def test_first_writers_that_race_make_one_collection(replica):
    trails = [replica(collection="oak") for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda trail, document: trail.ingest([document]), trails, OAK))
    assert sorted(each.id for each in trails[0].export()) == ["keys", "pay", "rota"]


def test_collections_work_through_a_pooler(postgres, embedded):
    with postgres.pooled() as url, embedded(store_url=url) as trail:
        trail.collection("oak").ingest(OAK)
        trail.collection("elm").ingest(ELM)
        for _ in range(8):
            assert "Zebulon" not in ask(trail.collection("oak")).window
            assert "oak crew" not in ask(trail.collection("elm")).window
        trail.drop_collection("elm")
        assert names(trail) == ["default", "oak"]


def test_a_role_that_may_not_make_schemas_is_told_so_and_not_kept_waiting(postgres, embedded):
    url = postgres.new_database()
    with closing(Database(url)) as database, database.writing() as connection:
        schema = connection.exec_driver_sql("SELECT current_schema()").scalar()
        connection.exec_driver_sql("CREATE ROLE modest LOGIN")
        connection.exec_driver_sql(f"GRANT ALL ON SCHEMA {schema} TO modest")
    trail = embedded(store_url=url.replace("evitrail@", "modest@"))
    with pytest.raises(Unavailable, match=r"'oak' can't be made.*permission denied") as raised:
        trail.collection("oak").ingest(OAK)
    assert not isinstance(raised.value, StoreUnavailable)
    assert trail.ingest(OAK)[0].status == "stored" and names(trail) == ["default"]


def test_only_a_few_stay_open_and_the_others_answer_as_before(embedded):
    trail = embedded({"corpus.open_collections": 2})
    views = [trail.collection(f"tenant-{number}") for number in range(12)]
    files = []
    for view in views:
        view.ingest([{"id": "rota", "text": f"The night shift of {view.collection_name}."}])
        ask(view)
        files.append(len(os.listdir("/dev/fd")))
    assert len(trail.stores.open_stores()) == 2
    assert files[-1] < files[2] + 12
    with ThreadPoolExecutor(4) as pool:
        for view, result in zip(views * 3, pool.map(ask, views * 3), strict=True):
            assert [each.text for each in result.evidence] == [
                f"The night shift of {view.collection_name}."
            ]


def test_a_collection_that_is_closed_while_its_index_opens_still_answers(embedded, monkeypatch):
    trail = embedded()
    trail.collection("oak").ingest(OAK)
    trail.stores.release(trail.stores.store("oak"))
    store = trail.stores.store("oak")
    monkeypatch.setattr(Resources, "_start_following", lambda _: trail.stores.release(store))
    assert ask(trail.collection("oak")).evidence


class Knowing:
    """A user's retriever with an index of its own."""

    indexes = {}

    def __init__(self, resources):
        self.index = self.indexes.setdefault(resources.collection, {})

    def ingest(self, doc_id, chunks):
        self.index[doc_id] = chunks

    def search(self, text, depth, access):
        return [(id, 1.0) for id in self.index]


def test_a_users_retriever_is_built_for_each_collection_and_told_of_a_drop(embedded, monkeypatch):
    monkeypatch.setattr(Knowing, "indexes", {})
    own = {"use": f"{__name__}:Knowing", "ingest": True}
    trail = embedded(TINY | {"custom_retrievers": {"knowing": own}})
    oak = trail.collection("oak")
    oak.ingest(OAK)
    assert "knowing" in {hit.retriever for each in ask(oak).evidence for hit in each.found_by}
    ask(trail.collection("nowhere"))
    assert Knowing.indexes.keys() == {"default", "oak"} and not Knowing.indexes["default"]
    trail.drop_collection("oak")
    assert Knowing.indexes["oak"] == {"rota": {}, "pay": {}, "keys": {}}


@pytest.mark.parametrize("name", ["", "..", "a/b", "a b", "-a", "é", "a\n", "a'", "x" * 129, None])
def test_a_bad_name_is_refused(trail, name):
    with pytest.raises(InvalidInput, match="can't name a collection"):
        trail.collection(name)


def test_other_systems_ids_are_names():
    for name in ("org_2aBcD", "7", "ann+1@example.com", "acme:eu-1", "_x", "x" * 128):
        assert check_collection(name) == name


_STEPS = st.tuples(
    st.sampled_from(["write", "write", "delete", "drop"]),
    st.sampled_from("aAb"),
    st.sampled_from("xy"),
)


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(_STEPS, min_size=4, max_size=8))
def test_any_history_leaves_each_collection_with_its_own_documents(embedded, steps):
    with embedded({"corpus.open_collections": 2}) as trail:
        for name in names(trail)[1:]:
            trail.drop_collection(name)
        expected = {}
        for number, (action, name, id) in enumerate(steps):
            if action == "write":
                text = expected.setdefault(name, {})[id] = f"Night shift {number} of {name}."
                trail.collection(name).ingest([{"id": id, "text": text}])
            elif action == "delete":
                expected.setdefault(name, {}).pop(id, None)
                trail.collection(name).ingest([{"id": id, "deleted": True}])
            elif expected.pop(name, None) is not None:
                trail.drop_collection(name)
            for each in "aAb":
                found = ask(trail.collection(each), limit=5).evidence
                assert {item.doc_id: item.text for item in found} == expected.get(each, {})
        assert names(trail) == ["default", *sorted(expected)]
