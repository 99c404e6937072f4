"""A loss is planted for each verdict. `why` must name it, and its fix must work."""

from typing import get_args

import pytest
import sqlalchemy as sql
from tests.diagnosis.planting import DIALS, SpitefulReranker, event, ladder, passage, shows, why
from tests.support.models import named

from evitrail.errors import InvalidInput
from evitrail.explanations import Verdict
from evitrail.model_settings import DEFAULT_EMBEDDER
from evitrail_workers.diagnosis.fixes import FIXES
from evitrail_workers.store import tables

RULES = [
    {"pattern": "coast", "filter": {"site": "coast"}},
    {"pattern": r"in (20\d\d)", "filter": {"year": "$1"}},
]
FERRIES = [{"id": f"f{n}", "text": passage(n, "ferry")} for n in range(1, 7)]
OTTER = {"id": "z", "text": passage(50, "otter")}
TWO_CHUNKS = {"id": "z", "chunks": [f"{passage(1)} The toll is", f"nine coins. {passage(90)}"]}
CHATTER = {"id": "z", "text": f"An otter dial1 lives here. The toll is nine coins. {passage(2)}"}
TOLL = "The toll is nine coins."
SHUNNING = {"rerank.enabled": True, "rerank.skip": False, "rerank.weight": 0.9}

# The verdict, stage and fix; then the documents, the query, the target and its quote.
PLANTED = {
    "found": ("found", None, [], ladder(3), event(), "d2", None),
    "found by its quote": ("found", None, [], [CHATTER], event(), "z", "the TOLL is\nnine"),
    "never sent": ("not_ingested", "ingest", [], ladder(2), event(), "z", None),
    "no such quote": ("not_ingested", "ingest", [], [CHATTER], event(), "z", "ten coins"),
    "deleted": ("deleted", "ingest", [], [OTTER, {"id": "z", "deleted": True}], event(), "z", None),
    "blank": (
        "not_indexed",
        "ingest",
        [],
        [*ladder(2), {"id": "z", "text": " "}],
        event(),
        "z",
        None,
    ),
    "private": (
        "not_permitted",
        "lexical",
        [],
        [OTTER | {"acl": ["board"]}],
        event(principals=["staff"]),
        "z",
        None,
    ),
    "filter": (
        "filtered",
        "lexical",
        [],
        [OTTER | {"year": 2024}],
        event(filter={"year": 2026}),
        "z",
        None,
    ),
    "filter rule": (
        "filtered",
        "understanding",
        ['understanding.filter_rules=[{"pattern":"coast","filter":{"site":"coast"}}]'],
        [OTTER | {"year": 2024}],
        event("otter in 2026", {"understanding.filter_rules": RULES}),
        "z",
        None,
    ),
    "synonym": (
        "bad_rewrite",
        "understanding",
        ["understanding.synonyms={}"],
        [*FERRIES, {"id": "z", "text": passage(0)}],
        event("otter", {"understanding.synonyms": {"otter": ["ferry"]}, "rerank.depth": 3}),
        "z",
        None,
    ),
    "history": (
        "bad_rewrite",
        "understanding",
        ["understanding.history=false"],
        [*FERRIES, {"id": "z", "text": passage(0)}],
        event("otter", {"rerank.depth": 3}, history=[{"role": "user", "text": "ferry"}]),
        "z",
        None,
    ),
    "too deep": (
        "not_recalled",
        "dense",
        ["dense.depth=8"],
        ladder(9),
        event(settings={"dense.depth": 5}),
        "d8",
        None,
    ),
    "retriever off": (
        "not_recalled",
        "lexical",
        ["lexical.enabled=true"],
        [*ladder(9), OTTER],
        event(settings={"dense.depth": 5, "lexical.enabled": False}),
        "z",
        None,
    ),
    "outside the best documents": (
        "not_recalled",
        "dense",
        ["dense.documents=0"],
        ladder(6),
        event(settings={"dense.documents": 2}),
        "d5",
        None,
    ),
    "shortlist": (
        "cut_at_fusion",
        "fusion",
        ["rerank.depth=7"],
        ladder(9),
        event(settings={"rerank.depth": 5}),
        "d7",
        None,
    ),
    "reranker": (
        "demoted",
        "rerank",
        ["rerank.enabled=false"],
        [{"id": "z", "text": passage(0, "shunned")}, *ladder(9)],
        event(settings=SHUNNING | {"selection.budget_tokens": 200}),
        "z",
        None,
    ),
    "budget": (
        "over_budget",
        "selection",
        None,
        ladder(9),
        event(settings={"selection.budget_tokens": 150}),
        "d6",
        None,
    ),
    "unread by the reranker": (
        "over_budget",
        "selection",
        ["rerank.skip=false"],
        [*ladder(9), {"id": "z", "text": passage(10, "pet")}, {"id": "y", "text": passage(11)}],
        event(settings={"rerank.enabled": True, "fusion.k": 6, "selection.budget_tokens": 300}),
        "z",
        None,
    ),
    "budget trims the chunk": (
        "over_budget",
        "selection",
        None,
        [CHATTER],
        event(settings={"selection.budget_tokens": 40}),
        "z",
        passage(2),
    ),
    "off topic": (
        "no_support",
        "selection",
        ["selection.abstain=false"],
        [{"id": "z", "text": TOLL}, CHATTER | {"id": "y"}],
        event("Who composed the Moonlight Sonata?"),
        "z",
        None,
    ),
    "far below the best": (
        "weak_evidence",
        "selection",
        ["selection.cutoff=0.3"],
        [*ladder(3), OTTER],
        event(settings={"selection.cutoff": 0.6}),
        "d2",
        None,
    ),
    "duplicate": (
        "redundant",
        "selection",
        ["selection.drop_duplicates=false"],
        [*ladder(2), {"id": "z", "text": passage(1)}],
        event(),
        "z",
        None,
    ),
    "cap": (
        "document_cap",
        "selection",
        ["selection.per_document=3"],
        [{"id": "z", "chunks": [passage(1), passage(2), passage(3), passage(4)]}],
        event(settings={"selection.per_document": 1}),
        "z",
        passage(3),
    ),
    "other passage": (
        "wrong_passage",
        "fusion",
        ["selection.expand=neighbours"],
        [*ladder(5), {"id": "z", "chunks": [passage(0), passage(9)]}],
        event(settings={"rerank.depth": 5}),
        "z",
        passage(9),
    ),
    "split": (
        "split_across_chunks",
        "fusion",
        ["selection.expand=neighbours"],
        [*ladder(9)[1:], TWO_CHUNKS],
        event(settings={"rerank.depth": 3}),
        "z",
        TOLL,
    ),
    "sentence compressed": (
        "compressed_away",
        "selection",
        ["selection.compress=none"],
        [CHATTER],
        event(settings={"selection.compress": "sentences"}),
        "z",
        TOLL,
    ),
    "passage compressed": (
        "compressed_away",
        "selection",
        ["selection.compress=none"],
        [CHATTER, *ladder(3)],
        event(settings={"selection.compress": "sentences"}),
        "d3",
        None,
    ),
    "middle": (
        "buried",
        "assembly",
        ["assembly.order=rank"],
        ladder(9),
        event(settings={"assembly.order": "ends"}),
        "d9",
        None,
    ),
}


def test_every_verdict_is_planted():
    assert {case[0] for case in PLANTED.values()} == set(get_args(Verdict)) == set(FIXES)


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_loss_is_named_and_its_fix_works(name, embedded):
    verdict, stage, fix, documents, query, doc_id, quote = PLANTED[name]
    # Only the default embedder abstains.
    embedder = {"models.embedder": DEFAULT_EMBEDDER} if verdict == "no_support" else DIALS
    trail = embedded(embedder | {"models.reranker": named(SpitefulReranker)})
    trail.ingest(documents)
    answer = why(trail, doc_id, query, quote=quote)
    assert (answer.verdict, answer.stage) == (verdict, stage), answer.sentence
    if fix is None:
        assert [each.partition("=")[0] for each in answer.fix] == ["selection.budget_tokens"]
    else:
        assert answer.fix == fix
    if answer.fix:
        assert shows(trail, query, doc_id, quote, answer.fix)
        assert shows(trail, query, doc_id, quote) == (verdict == "buried")
        assert answer.remedy.startswith("Confirmed by a run")


def test_the_shortlist_cut_is_named_with_its_rank_and_limit(dials):
    """z is dense rank 12 and fused rank 31, and the shortlist is 30."""
    also_lexical = [{"id": f"both{n}", "text": passage(n, "otter")} for n in range(13, 32)]
    dials.ingest([*ladder(11), {"id": "z", "text": passage(12)}, *also_lexical])
    answer = why(dials, "z", event(settings={"rerank.depth": 5}, budget_tokens=4_500))
    assert (answer.verdict, answer.stage) == ("cut_at_fusion", "fusion")
    assert (answer.ranks["lexical"], answer.ranks["dense"], answer.ranks["fusion"]) == (
        None,
        12,
        31,
    )
    assert (answer.rank, answer.setting, answer.limit) == (31, "rerank.depth", 30)
    assert "ranked it 31" in answer.sentence and "cut at 30" in answer.sentence
    assert "25 more for the budget" in answer.sentence
    assert answer.fix == ["rerank.depth=6"]


def test_a_fix_also_lowers_the_cutoff_that_would_stop_it_next(dials):
    dials.ingest([*ladder(6), OTTER])
    query = event(settings={"selection.cutoff": 0.6, "rerank.depth": 4})
    answer = why(dials, "d5", query)
    assert (answer.verdict, answer.fix) == (
        "cut_at_fusion",
        ["rerank.depth=6", "selection.cutoff=0.3"],
    )
    assert shows(dials, query, "d5", fix=answer.fix)


def test_mmr_is_blamed_only_for_what_it_moved(dials):
    far = [{"id": f"far{n}", "text": passage(n)} for n in (200, 260)]
    dials.ingest([*ladder(6), *far])
    query = event(settings={"selection.mmr_lambda": 0, "selection.budget_tokens": 200})
    moved, too_low = why(dials, "d2", query), why(dials, "d6", query)
    assert (moved.verdict, moved.setting) == ("redundant", "selection.mmr_lambda")
    assert shows(dials, query, "d2", fix=moved.fix)
    assert too_low.verdict == "over_budget"


def test_losses_in_a_row_get_one_fix_for_all(dials):
    dials.ingest(ladder(12))
    query = event(settings={"dense.depth": 4, "rerank.depth": 3, "selection.budget_tokens": 150})
    answer = why(dials, "d9", query)
    assert answer.verdict == "not_recalled"
    assert answer.fix[:2] == ["dense.depth=9", "rerank.depth=9"] and len(answer.fix) == 3
    assert shows(dials, query, "d9", fix=answer.fix)


def test_one_weight_is_preferred_to_a_longer_shortlist_and_budget(dials):
    dials.ingest([*ladder(30), OTTER])
    tight = {"dense.depth": 30, "lexical.weight": 0.7, "selection.budget_tokens": 200}
    answer = why(dials, "z", event(settings=tight))
    assert (answer.verdict, answer.fix) == ("cut_at_fusion", ["lexical.weight=1.05"])


def test_a_budget_fix_is_no_larger_than_it_must_be(dials):
    dials.ingest(ladder(9))
    [fix] = why(dials, "d6", event(budget_tokens=100)).fix
    needed = dials.send(event(settings={"rerank.depth": 6})).tokens
    assert 0 <= int(fix.removeprefix("selection.budget_tokens=")) - needed <= 10


def test_recall_is_probed_far_beyond_the_retrievers_depth(dials):
    dials.ingest(ladder(260))
    answer = why(dials, "d250", event(settings={"understanding.synonyms": {"otter": ["mink"]}}))
    assert (answer.verdict, answer.rank, answer.limit) == ("not_recalled", 250, 100)
    assert [(r.retriever, r.rank, r.original_rank) for r in answer.recall] == [
        ("lexical", None, None),
        ("dense", 250, 250),
    ]
    assert answer.fix == [] and "No practical setting" in answer.remedy


def test_the_failing_condition_and_the_duplicate_are_named(dials):
    dials.ingest([*ladder(1), {"id": "z", "text": passage(1), "site": "south", "year": 2024}])
    filtered = why(dials, "z", event(filter={"site": "south", "year": {"$gte": 2025}}))
    assert filtered.condition == {"year": {"$gte": 2025}}
    assert "its year is 2024" in filtered.sentence
    assert "citation [1], from d1" in why(dials, "z", event()).sentence


def test_a_document_without_chunks_in_the_serving_generation_is_not_indexed(dials):
    dials.ingest(ladder(2))
    with dials.pipeline.resources.store.database.writing() as connection:
        connection.execute(sql.delete(tables.chunks).where(tables.chunks.c.doc_id == "d2"))
    assert why(dials, "d2", event()).verdict == "not_indexed"


def test_ranks_are_of_the_whole_corpus_when_it_is_sharded(embedded):
    trail = embedded(DIALS | {"workers.dense.shards": 3})
    trail.ingest(ladder(30))
    assert why(trail, "d25", event()).ranks["dense"] == 25


def test_bad_input_is_refused_by_name(dials):
    dials.ingest(ladder(1))
    with pytest.raises(InvalidInput, match="quote is blank"):
        why(dials, "d1", event(), quote=" ")
    with pytest.raises(InvalidInput, match="unknown profile 'quick'"):
        why(dials, "nothing", event(profile="quick"))
