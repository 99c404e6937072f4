"""Lexical shards against one index, and the compact arrays against plain ones."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evitrail.documents import document_of
from evitrail_workers.retrievers.dense.clusters import Clusters, clustered
from evitrail_workers.retrievers.dense.codes import Codes
from evitrail_workers.retrievers.lexical.term_postings import TermPostings, packed
from evitrail_workers.retrievers.lexical.terms import Terms, term_arrays, term_hashes
from evitrail_workers.retrievers.registry import settle
from evitrail_workers.store.array_files import ArrayFile, write_arrays
from evitrail_workers.store.postings import offsets
from evitrail_workers.store.segment import shard_hash
from tests.store.searching import ask, view_of

WORDS = ["timetable", "harbour", "refund", "warranty", "lantern", "otter", "ferry", "tram", "fee"]
PARTIES = ["Quillfeather", "Brandywine", "Oakhollow", "Marlstone", "Fenwicke", "Tarnbrook"]
THREE_SHARDS = {"workers.lexical.shards": 3, "workers.dense.shards": 3}


def contract(chance, number):
    chunks = [" ".join(chance.choices(WORDS, k=chance.randint(2, 9))) for _ in range(4)]
    document = {"id": f"d{number}", "chunks": chunks[: chance.randint(1, 4)]}
    if number < len(PARTIES):
        document |= {"title": f"{PARTIES[number]} agreement", "chunks": chunks}
    return document | {"acl": [chance.choice(["*", "*", "staff"])]}


def lexical(trail, text, principals):
    result = ask(trail, text, {"dense.enabled": False}, principals=principals, explain=True)
    scores = {found.chunk_ids[0]: found.found_by[0].score for found in result.evidence}
    notes = [span.notes for span in result.trace if span.stage == "lexical"]
    return scores, notes


@pytest.mark.parametrize("seed", range(2))
def test_shards_score_and_read_a_query_as_one_index_does_through_any_changes(embedded, seed):
    chance = random.Random(seed)
    one, three = embedded(), embedded(THREE_SHARDS)
    one.ingest(contract(chance, number) for number in range(30))
    settle(three.pipeline.resources)
    noted = set()
    for _ in range(12):
        number = chance.randrange(40)
        is_deleted = chance.random() < 0.3
        one.ingest(
            {"id": f"d{number}", "deleted": True} if is_deleted else contract(chance, number)
        )
        words = " ".join(chance.sample(WORDS, 2))
        named = f"{words} in the {chance.choice(PARTIES)} agreement"
        for text in (words, f"{words} waranty", named):
            principals = chance.choice([[], ["staff"]])
            scores, [notes] = lexical(one, text, principals)
            assert lexical(three, text, principals) == (scores, [notes] * 3)
            noted |= notes.keys()
    assert noted >= {"corrected", "names_documents"}


def test_a_lexical_shard_holds_only_its_own_documents(embedded):
    trail = embedded(THREE_SHARDS)
    trail.ingest(contract(random.Random(0), number) for number in range(30))
    for shard in range(3):
        [(segment, *_)] = view_of(trail, f"lexical.{shard}").layers
        held = set(map(document_of, segment.chunk_ids(np.arange(segment.size))))
        assert held == {f"d{n}" for n in range(30) if shard_hash(f"d{n}") % 3 == shard}


EDGES = st.sampled_from([0, 1, 65_535, 65_536, 65_537, 131_071, 131_072, 199_999])


@given(st.lists(st.lists(EDGES | st.integers(0, 199_999), min_size=1).map(sorted), min_size=1))
def test_packed_postings_give_back_their_rows_from_memory_and_from_disk(tmp_path_factory, terms):
    bounds = offsets(np.array([len(rows) for rows in terms]))
    arrays = packed(bounds, np.concatenate(terms, dtype=np.int32), np.arange(200_000) // 3)
    write_arrays(arrays, path := tmp_path_factory.mktemp("postings") / "file")
    for lists in (ArrayFile(path).mapped(), ArrayFile(path).on_disk()):
        postings = TermPostings(lists)
        for column, rows in enumerate(terms):
            assert postings.occurrences(column).tolist() == rows
            first = postings.first_few(column).tolist()
            assert first == rows[: len(first)] != []
            assert postings.holders(column) == (len(set(rows)), len({row // 3 for row in rows}))


def test_terms_with_one_hash_are_told_apart():
    assert len(set(term_hashes(["plumless", "buckeroo"]))) == 1
    arrays = term_arrays(["a", "buckeroo", "plumless"])
    assert list(map(Terms(arrays, arrays).column, ["plumless", "buckeroo", "b"])) == [2, 1, None]
    arrays = term_arrays(["buckeroo"])
    assert Terms(arrays, arrays).column("plumless") is None


def test_a_filter_that_lies_far_away_from_the_query_loses_nothing():
    vectors = np.random.default_rng(0).normal(scale=0.2, size=(40_000, 16))
    # Two subjects, of which the filter allows the one that the query is not about.
    allowed = np.arange(len(vectors)) % 2 == 1
    vectors[:, 0] += np.where(allowed, -1, 1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    clusters = Clusters(clustered(vectors))
    found = clusters.neighbours(Codes.quantised(vectors[:1]), allowed, 100, least_scanned=1)
    best = np.flatnonzero(allowed)[np.argsort(-(vectors[allowed] @ vectors[0]))[:10]]
    assert allowed[found].all()
    assert set(best) <= set(found)


@pytest.mark.parametrize("vectors", [np.zeros((5, 4)), np.ones((300, 4)) / 2, np.eye(2)], ids=len)
def test_vectors_that_are_all_alike_or_few_are_clustered(vectors):
    allowed = np.ones(len(vectors), bool)
    found = Clusters(clustered(vectors)).neighbours(Codes.quantised(vectors[:1]), allowed, 256, 1)
    assert sorted(found) == list(range(len(vectors)))
