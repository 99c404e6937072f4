"""What `why` makes of a name: a document, a chunk, or suggestions."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tests.diagnosis.planting import event, passage, why

from evitrail.errors import InvalidInput
from evitrail_workers.diagnosis.why.lookup import similar_ids
from evitrail_workers.store.passages import Access

ACCIDENTS = "handbook/accidents.md"
PLAN = "handbook/internal/board-plan.md"


@pytest.fixture
def handbook(dials):
    dials.ingest(
        [
            {"id": ACCIDENTS, "title": "After a crash", "chunks": [passage(1), passage(9)]},
            {"id": PLAN, "text": passage(2), "acl": ["board"]},
            {"id": "handbook/refunds.md", "text": passage(3)},
            {"id": "c#1", "text": passage(4)},
        ]
    )
    return dials


@pytest.mark.parametrize(
    ("name", "suggested"),
    [
        ("examples/handbook/accidents.md", [ACCIDENTS]),
        ("acidents.md", [ACCIDENTS]),
        ("Accidents", [ACCIDENTS]),
        ("after a carsh", [ACCIDENTS]),
        ("plan.md", [PLAN]),
        ("zebra", []),
        ("%", []),
    ],
)
def test_a_name_that_is_nearly_right_gets_suggestions_and_no_other_verdict(
    handbook, name, suggested
):
    answer = why(handbook, name, event())
    assert (answer.verdict, answer.suggestions) == ("not_ingested", suggested)


def test_a_reader_is_suggested_only_what_they_may_read(handbook):
    for principals, suggested in (([], []), (["board"], [PLAN])):
        answer = why(handbook, "plan.md", event(principals=principals), as_reader=True)
        assert answer.suggestions == suggested


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(at=st.integers(0, 8), letter=st.sampled_from(["", "x", "_"]))
def test_one_slip_anywhere_still_suggests_the_document(handbook, at, letter):
    name = "accidents"[:at] + letter + "accidents"[at + 1 :]
    assert similar_ids(handbook.store, f"{name}.md", Access([]))[0] == ACCIDENTS


def test_a_chunk_gets_its_own_verdict(handbook):
    query = event(settings={"rerank.depth": 2, "selection.budget_tokens": 150})
    assert why(handbook, ACCIDENTS, query).verdict == "found"
    assert why(handbook, "accidents.md#0", query).verdict == "found"
    answer = why(handbook, f"{ACCIDENTS}#1", query)
    assert (answer.verdict, answer.chunk_id) == ("wrong_passage", f"{ACCIDENTS}#1")
    [(start, end)] = answer.places
    assert (start, end - start) == (len(passage(1)) + 2, len(passage(9)))


def test_a_hash_may_belong_to_an_id_or_to_a_link(handbook):
    for name, doc_id in (("c#1", "c#1"), (f"{ACCIDENTS}#first-aid", ACCIDENTS)):
        answer = why(handbook, name, event())
        assert (answer.verdict, answer.doc_id, answer.chunk_id) == ("found", doc_id, None)


@pytest.mark.parametrize(
    ("name", "quote", "message"),
    [
        (" ", None, "name is blank"),
        (f"{ACCIDENTS}#7", None, "its document has 2 chunks"),
        (f"{ACCIDENTS}#0", "Dial", "not both"),
    ],
)
def test_a_name_that_can_mean_nothing_is_refused(handbook, name, quote, message):
    with pytest.raises(InvalidInput, match=message):
        why(handbook, name, event(), quote=quote)
