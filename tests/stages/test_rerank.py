import random

import pytest
from msgspec import structs
from tests.support.models import OverlapReranker, SlowReranker, named

from evitrail.envelope import Passage, Shortlist
from evitrail.model_settings import Models
from evitrail.results import Hit
from evitrail_workers.models import Reranker
from evitrail_workers.stages.rerank import RerankStage, pairs_of


def shortlisted(envelope, *passages):
    return structs.replace(envelope, shortlist=Shortlist(passages=list(passages)))


def passage(id, text, score, **fields):
    return Passage(chunk_id=f"{id}#0", doc_id=id, text=text, score=score, **fields)


@pytest.fixture
def stage():
    return RerankStage(lambda: Reranker(OverlapReranker()), Models(reranker=named(OverlapReranker)))


@pytest.mark.parametrize(("weight", "places"), [(0, [0, 1, 2]), (0.3, [1, 0, 2]), (1, [2, 1, 0])])
def test_the_model_is_blended_with_the_retrievers(stage, planned, weight, places):
    envelope = shortlisted(
        planned("red fast canoe", {"rerank.weight": weight, "rerank.skip": False}),
        passage("a", "sled", 0.9),
        passage("b", "red canoe", 0.85),
        passage("c", "red fast canoe", 0.1),
    )
    assert stage.run(envelope).ordering.places == places


@pytest.mark.parametrize("words", range(1, 30))
def test_the_model_alone_decides_at_any_length_of_question(stage, planned, words):
    question = planned(" ".join(["canoe"] * words), {"rerank.weight": 1})
    passages = map(passage, "abcde", [*["sled"] * 4, "canoe"], [1, 0.9, 0.8, 0.2, 0.1])
    assert stage.run(shortlisted(question, *passages)).ordering.places[0] == 4


def test_a_clear_order_is_not_reranked_and_the_trace_says_so(stage, planned):
    settings = {"rerank.weight": 1, "rerank.skip_margin": 0.3}
    close, clear = (
        shortlisted(
            planned("canoe", settings), passage("a", "sled", 1.0), passage("b", "canoe", second)
        )
        for second in (0.9, 0.2)
    )
    reranked, skipped = stage.run_batch([close, clear])
    assert (reranked.ordering.places, reranked.spans[-1].notes) == ([1, 0], {"read": 2})
    assert skipped.ordering.places == [0, 1]
    assert "clear order" in skipped.spans[-1].notes["skipped"]


def falling(planned, settings, scores):
    """The last passage alone matches the question."""
    texts = [*["sled"] * (len(scores) - 1), "red canoe"]
    passages = map(passage, map(str, range(len(scores))), texts, scores)
    return shortlisted(planned("red canoe", settings), *passages)


@pytest.mark.parametrize(
    ("settings", "tail", "read", "first"),
    [
        ({}, 0.85, 8, 7),
        ({}, 0.3, 4, 0),
        ({"rerank.skip": False}, 0.3, 8, 0),
        ({"rerank.weight": 0.7}, 0.3, 8, 7),
        ({"rerank.weight": 1}, 0.001, 8, 7),
        ({"rerank.depth": 5}, 0.85, 5, 0),
    ],
)
def test_only_passages_that_could_reach_the_top_are_read(
    stage, planned, settings, tail, read, first
):
    reranked = stage.run(falling(planned, settings, [1.0, 0.95, 0.9, *[tail] * 5]))
    assert (reranked.spans[-1].notes["read"], reranked.ordering.places[0]) == (read, first)


def test_tiny_gaps_between_look_alikes_reorder_nothing(planned):
    class ByNumber:
        def score(self, pairs):
            return [float(text) for _, text in pairs]

    fused = [1.2, 1.1, 1.09, 1.08, *[0.03] * 16]
    model = ["3.8", "3.9", "3.6", "4.1", *["-11"] * 16]
    passages = map(passage, map(str, range(20)), model, fused)
    stage = RerankStage(lambda: Reranker(ByNumber()), Models(reranker=named(OverlapReranker)))
    reranked = stage.run(shortlisted(planned("pump 2500"), *passages))
    assert (reranked.ordering.places[0], reranked.spans[-1].notes["read"]) == (0, 6)


def test_unread_passages_keep_their_order_and_no_batch_changes_a_result(stage, planned):
    draw = random.Random(0)
    envelopes = [
        falling(
            planned,
            {"rerank.weight": draw.random(), "rerank.skip_margin": 1},
            sorted((draw.random() ** 3 for _ in range(draw.randint(2, 30))), reverse=True),
        )
        for _ in range(100)
    ]
    for envelope, together in zip(envelopes, stage.run_batch(envelopes), strict=True):
        assert together.ordering == stage.run(envelope).ordering
        places, read = together.ordering.places, together.spans[-1].notes["read"]
        assert min(3, len(places)) <= read <= 20
        assert places[read:] == list(range(read, len(places)))


def test_the_model_reads_the_sentences_that_matter_at_an_even_length(planned):
    filler = "Nothing of note happened on that day. "
    long, longer = (
        passage(
            "a", filler * n + "The otter census counted ninety. " + filler * n, 1, tokens=16 * n + 6
        )
        for n in (10, 50)
    )
    envelope = shortlisted(planned("otter census", {"rerank.passage_tokens": 30}), long, longer)
    texts = [text for _, text in pairs_of(envelope, [long, longer])]
    assert all("The otter census counted ninety." in text for text in texts)
    assert len(texts[0]) == pytest.approx(len(texts[1]), abs=5)
    assert len(texts[0]) < 160


def test_reranking_keeps_every_attribute(trail, planned):
    hits = [Hit("lexical", 2, 7.1), Hit("dense", 9, 0.4)]
    guide = passage(
        "guide", "bleed the brakes", 0.5, source="guide.pdf", page=4, acl=["ops"], found_by=hits
    )
    settings = {"rerank.weight": 1, "rerank.skip": False}
    envelope = shortlisted(planned("bleed brakes", settings), passage("other", "sled", 0.6), guide)
    for name in ("rerank", "selection", "assembly"):
        envelope = trail.pipeline.stages[name].run(envelope)
    best = envelope.chosen.evidence[0]
    assert (best.source, best.page, best.acl, best.found_by) == ("guide.pdf", 4, ["ops"], hits)
    assert envelope.window.text.startswith("[1] (guide.pdf, page 4)")


def test_a_slow_reranker_leaves_the_fused_order_marked_degraded(embedded):
    trail = embedded({"models.reranker": named(SlowReranker), "rerank.skip": False})
    trail.ingest([{"id": "a", "text": "red canoe"}, {"id": "b", "text": "blue canoe"}])
    fused = trail.ask("red canoe", profile="fast")
    # Past its deadline a request fails, so `degraded` also says that it came on time.
    result = trail.ask("red canoe", deadline_ms=300)
    assert (result.status, result.degraded) == ("degraded", ["rerank"])
    assert result.evidence == fused.evidence
