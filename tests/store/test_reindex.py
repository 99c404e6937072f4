"""Generations: built, scored, promoted and rolled back while queries and writes go on."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from evitrail.errors import InvalidInput
from evitrail_workers import Embedded
from evitrail_workers.ingest import reindex
from evitrail_workers.ingest.reindex import Reindexer, drop_generation
from evitrail_workers.pipeline.local_loop import QueryRunner
from evitrail_workers.retrievers.registry import ingest_hooks
from evitrail_workers.store.live_index import LiveIndex
from evitrail_workers.store.recipe import Recipe
from evitrail_workers.store.resources import Resources
from evitrail_workers.store.warmup import warming_up
from tests.store.searching import (
    EVERYTHING,
    NarrowEmbedder,
    retrieved,
    store_of,
    texts,
    traffic,
    view_of,
)
from tests.support.models import named
from tests.support.servers import eventually

DOCUMENTS = [{"id": f"d{n}", "text": f"tram line {n}"} for n in range(5)]


@pytest.fixture
def serving(replica):
    trail = replica()
    trail.ingest(DOCUMENTS)
    assert len(texts(trail, "tram")) == 5
    return trail


@pytest.fixture
def reindexer(serving, embedded, tmp_path):
    """On another host, with generation 2 known and still empty."""
    narrow = embedded({"models.embedder": named(NarrowEmbedder)}, home=tmp_path / "narrow")
    resources = Resources(narrow.config.topology, tmp_path / "other host", serving.config.store_url)
    reindexer = Reindexer(resources, ingest_hooks(resources))
    assert reindexer.generation_for(Recipe.of(resources.topology)) == 2
    yield reindexer
    resources.close()


def test_promotion_and_rollback_under_traffic_lose_no_write(serving, reindexer):
    for generation, width in ((2, 64), (1, 256)):
        with traffic(serving):
            reindexer.promote(generation)
        view = view_of(serving, "dense")
        assert view.layers[0].segment.arrays["vectors"].shape[1] == width
        assert view.generation == generation
        assert len(texts(serving, "tram")) == len(retrieved(serving, "tram ferry", "lexical")) == 25


@pytest.mark.parametrize("late", [{"lexical.0"}, {"lexical.1"}, {"dense"}, {"lexical.0", "dense"}])
def test_a_query_across_the_switch_is_answered_by_a_whole_retriever(
    replica, reindexer, monkeypatch, late
):
    def one_by_one(runner, parts, envelope, due_at):
        outputs = {part: runner._attempt(part, envelope, 0) for part in set(parts) - late}
        reindexer.promote(2)
        return outputs | {part: runner._attempt(part, envelope, 0) for part in late}

    sharded = replica({"workers.lexical.shards": 2})
    monkeypatch.setattr(QueryRunner, "_side_by_side", one_by_one)
    result = sharded.ask("tram", profile="fast", deadline_ms=60_000, settings=EVERYTHING)
    assert result.degraded == ["reindex"]
    assert {item.doc_id for item in result.evidence} == {each["id"] for each in DOCUMENTS}


def test_a_replica_opens_the_new_generation_before_the_switch(serving, reindexer, monkeypatch):
    opened_while, store, new_index = [], store_of(serving), LiveIndex._new_index

    def recorded(live_index, generation):
        index = new_index(live_index, generation)
        opened_while.append(store.state().generation)
        return index

    monkeypatch.setattr(LiveIndex, "_new_index", recorded)
    with ThreadPoolExecutor() as pool, warming_up(store):
        promotion = pool.submit(reindexer.promote, 2)
        eventually(lambda: len(opened_while) == 2, 120)
        assert not promotion.done()
    promotion.result()
    assert (len(texts(serving, "tram")), store.state().generation, opened_while) == (5, 2, [1, 1])


@pytest.mark.parametrize("bulk", [0, 1_000])
def test_a_generation_that_is_being_scored_sees_what_is_built_later(
    serving, reindexer, monkeypatch, bulk
):
    monkeypatch.setattr(reindex, "_BULK", bulk)
    reindexer.catch_up(2)
    with Embedded.of(serving.config, 2) as scoring:
        serving.ingest([{"id": "d0", "text": "otter"}, {"id": "blank", "text": " "}])
        assert len(texts(scoring, "tram")) == 4
        reindexer.catch_up(2)
        assert retrieved(scoring, "otter", "lexical") == {"d0"}
    assert store_of(serving).state().generation == 1


def test_a_dropped_generation_is_built_again_when_promoted(serving, reindexer):
    reindexer.promote(2)
    with pytest.raises(InvalidInput, match="is serving"):
        drop_generation(store_of(serving), 2)
    drop_generation(store_of(serving), 1)
    reindexer.promote(1)
    assert len(texts(serving, "tram")) == 5


def test_the_command_builds_promotes_and_rolls_back(cli, trail):
    assert "empty" in cli.run("reindex", status=1).stderr
    trail.ingest([{"id": "long", "text": "Tram stop. " * 40}])
    cli.run("reindex", "--no-promote", "--set", "corpus.chunk_tokens=32")
    assert view_of(trail, "dense").layers[0].segment.size == 1
    assert "choose from 1, 2" in cli.run("reindex", "--promote", 7, status=1).stderr
    cli.run("reindex", "--promote", 2)
    assert texts(trail, "tram")["long"].split() == ["Tram", "stop."] * 40
    assert cli.lines("docs", "--json")[0]["chunks"] > 3
    assert "generation 1 is serving" in cli.run("reindex", "--rollback").stderr
    assert "generation 3 is serving" in cli.run("reindex", "--fresh").stderr
    assert cli.run("reindex", "--list").stdout.splitlines()[3].split()[:2] == ["3", "serving"]
