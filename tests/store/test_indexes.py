"""Snapshots, deltas, clusters and shards."""

import logging
import shutil
import sqlite3
from contextlib import closing

import bm25s
import numpy as np
import pytest
from benchmarks import synthetic

from evitrail.documents import chunk_id
from evitrail.settings import RetrieverSettings
from evitrail_workers import Embedded
from evitrail_workers.retrievers.dense.search import DenseSearch
from evitrail_workers.retrievers.lexical.index import K1, B
from evitrail_workers.store.passages import Access
from evitrail_workers.store.records import indexed_text
from evitrail_workers.text.analyser import analyser_for
from tests.store.searching import ask, bm25, retrieved, store_of, texts, view_of
from tests.support.models import WordEmbedder
from tests.support.servers import eventually

KINDS = ("lexical", "dense")


def numbered(word, count):
    return [{"id": f"{word}{n}", "text": f"{word} {n}"} for n in range(count)]


def snapshots(tmp_path, pattern="*.arrays"):
    return sorted((tmp_path / ".evitrail" / "snapshots").rglob(pattern))


def everything(trail):
    """What each index holds."""
    return [retrieved(trail, "tram ferry otter", kind) for kind in KINDS]


def test_a_snapshot_with_deltas_scores_as_bm25s_does_on_what_is_left(trail):
    documents = {each["id"]: each for each in synthetic.documents(600)}
    trail.ingest(documents.values())
    replacements = synthetic.documents(1_100, start=1_000)
    for n, (id, new) in enumerate(zip(list(documents)[::3], replacements, strict=False)):
        view_of(trail, "lexical")
        documents[id] = {"id": id, "deleted": True} if n % 3 == 0 else new | {"id": id}
        trail.ingest(documents[id])
    assert len(view_of(trail, "lexical").layers) > 1
    terms = analyser_for("english").terms
    chunks = {
        chunk_id(id, n): terms(indexed_text(each["title"], text))
        for id, each in documents.items()
        for n, text in enumerate(each.get("chunks", ()))
    }
    reference = bm25s.BM25(k1=K1, b=B, method="lucene")
    reference.index(list(chunks.values()), show_progress=False)
    for query in synthetic.queries(30):
        scores = zip(chunks, reference.get_scores(list(set(terms(query)))), strict=True)
        expected = {id: score for id, score in scores if score}
        assert bm25(trail, query) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:200]),
        lambda path: path.write_bytes(b"\x01" + path.read_bytes()[1:]),
        lambda path: path.rename(path.with_name("copy of.arrays")),
    ],
    ids=["missing", "empty", "cut short", "one byte", "renamed"],
)
def test_a_damaged_or_missing_snapshot_is_rebuilt(embedded, tmp_path, damage):
    with embedded() as first:
        first.ingest(numbered("tram", 2))
    whole = {path: path.read_bytes() for path in snapshots(tmp_path)}
    assert len(whole) == 2
    for path in whole:
        damage(path)
    assert everything(embedded()) == [{"tram0", "tram1"}] * 2
    assert {path: path.read_bytes() for path in whole} == whole


def test_with_nowhere_to_save_snapshots_they_stay_in_memory(
    embedded, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("evitrail_workers"), "propagate", True)
    (tmp_path / ".evitrail").mkdir()
    # Even root can't make a folder here.
    (tmp_path / ".evitrail" / "snapshots").touch()
    with embedded() as trail:
        trail.ingest(numbered("tram", 1))
        assert everything(trail) == [{"tram0"}] * 2
        trail.ingest(numbered("ferry", 300))
        assert len(texts(trail, "ferry")) == 301
    assert "can't be saved" in caplog.text


def copy_store(source, target):
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
        one.backup(other)


@pytest.mark.parametrize("writes_after", [0, 2, 5], ids=["behind", "level", "past"])
@pytest.mark.parametrize("keeps_running", [False, True])
def test_a_restored_store_voids_what_was_indexed_after_its_backup(
    embedded, tmp_path, writes_after, keeps_running
):
    store, backup = tmp_path / ".evitrail" / "store.db", tmp_path / "backup.db"
    trail = embedded()
    trail.ingest(numbered("tram", 2))
    copy_store(store, backup)
    trail.ingest(numbered("otter", 1))
    trail.delete("tram0")
    assert everything(trail) == [{"tram1", "otter0"}] * 2
    if not keeps_running:
        trail.close()
    copy_store(backup, store)
    writer = embedded(home=tmp_path / "other host", store_url=f"sqlite:///{store}")
    for event in numbered("ferry", writes_after):
        writer.ingest(event)
    expected = {"tram0", "tram1", *(f"ferry{n}" for n in range(writes_after))}
    assert everything(trail if keeps_running else embedded()) == [expected] * 2


def test_a_new_store_in_an_old_data_folder_uses_none_of_its_snapshots(embedded, tmp_path):
    with embedded() as first:
        first.ingest(numbered("tram", 2))
    second = embedded(store_url=f"sqlite:///{tmp_path / 'new.db'}")
    second.ingest(numbered("ferry", 1))
    assert everything(second) == [{"ferry0"}] * 2


def test_replicas_share_a_snapshot_that_is_rebuilt_while_they_serve(replica, tmp_path):
    one, other = replica(), replica()
    one.ingest(numbered("tram", 1))
    assert everything(one) == everything(other)
    old = snapshots(tmp_path)
    one.ingest(numbered("ferry", 250))

    def has_switched():
        assert [len(found) for found in everything(one) + everything(other)] == [251] * 4
        return all(len(view_of(each, kind).layers) == 1 for each in (one, other) for kind in KINDS)

    eventually(has_switched, 120)
    eventually(lambda: len(snapshots(tmp_path)) == 2)
    assert not set(old) & set(snapshots(tmp_path))


def test_a_snapshot_that_is_far_behind_is_rebuilt_at_the_start(embedded, tmp_path):
    with embedded() as first:
        first.ingest(numbered("tram", 1))
    store_url = f"sqlite:///{tmp_path / '.evitrail' / 'store.db'}"
    embedded(home=tmp_path / "other host", store_url=store_url).ingest(numbered("ferry", 2_100))
    assert [layer.segment.size for layer in view_of(embedded(), "dense").layers] == [2_101]


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """A data folder that is large enough for only some of its clusters to be scanned."""
    home = tmp_path_factory.mktemp("generated")
    synthetic.build(home, 8_000, settings={"corpus.exact_up_to": 100})
    return home


@pytest.fixture(scope="module")
def whole_vectors(generated, tmp_path_factory):
    """The same store, with an index that is not large."""
    home = tmp_path_factory.mktemp("whole")
    shutil.copy(generated / "store.db", home)
    with Embedded(synthetic.SETTINGS, home=home) as trail:
        assert "vectors" in view_of(trail, "dense").layers[0].segment.arrays
        yield trail


@pytest.fixture
def large(generated, embedded, tmp_path):
    shutil.copytree(generated, tmp_path / ".evitrail")
    return lambda settings: embedded(synthetic.SETTINGS | settings)


def top_ten(trail, text, **fields):
    depths = {"rerank.depth": 10, "dense.depth": 50, "lexical.depth": 50}
    result = ask(trail, text, depths | {"selection.budget_tokens": 2_000}, **fields)
    return [id for found in result.evidence for id in found.chunk_ids]


def test_the_clusters_find_what_exact_search_does_at_any_selectivity(large):
    approximate, exact = large({"corpus.exact_up_to": 100}), large({"corpus.exact_up_to": 10**6})
    assert "vectors" not in view_of(approximate, "dense").layers[0].segment.arrays
    exact.delete(f"doc-{n}" for n in range(60))
    for buckets in (10_000, 8_000, 100, 10):
        fields, shared = {"filter": {"bucket": {"$lt": buckets}}, "profile": "dense"}, []
        for query in synthetic.queries(20):
            found, wanted = (top_ten(each, query, **fields) for each in (approximate, exact))
            assert len(found) == len(wanted)
            shared += [id in found for id in wanted]
        assert sum(shared) >= 0.97 * len(shared) > 0


def dense_scores(trail, text, settings):
    result = ask(trail, text, {"dense.depth": 30} | settings, profile="dense", explain=True)
    hits = ((found.chunk_ids, found.found_by) for found in result.evidence)
    return sorted((ids, [hit.score for hit in found_by]) for ids, found_by in hits)


@pytest.mark.parametrize(
    "settings", [{}, {"dense.document_weight": 0.6}, {"dense.documents": 5}], ids=str
)
def test_int8_codes_give_the_scores_that_whole_vectors_do(large, whole_vectors, settings):
    coded = large({"corpus.exact_up_to": 10**6})
    assert "vectors" not in view_of(coded, "dense").layers[0].segment.arrays
    for query in synthetic.queries(15):
        expected = dense_scores(whole_vectors, query, settings)
        assert dense_scores(coded, query, settings) == expected != []


def test_either_store_gives_a_large_index_its_vectors_and_may_lose_one_meanwhile(replica):
    trail = replica({"corpus.exact_up_to": 1})
    trail.ingest([{"id": "a", "text": "tram ferry otter"}, {"id": "b", "text": "tram bus"}])
    view = view_of(trail, "dense")
    [vector] = WordEmbedder().embed(["tram"])
    search = DenseSearch(store_of(trail), view, vector, Access([]), RetrieverSettings())
    [before] = search.outside([], exact_up_to=1)
    assert before.scores.tolist() == pytest.approx(np.float16([3**-0.5, 2**-0.5]), abs=1e-7)
    trail.delete("a")
    [after] = search.outside([], exact_up_to=1)
    assert after.scores == pytest.approx(before.scores, abs=0.01)


def test_four_shards_give_the_same_top_ten_as_one(large):
    one, four = large({}), large({"workers.lexical.shards": 4, "workers.dense.shards": 4})
    one.ingest(synthetic.documents(9_050, start=9_000))
    for query in synthetic.queries(30):
        assert top_ten(four, query) == top_ten(one, query)
