"""What a caller who is no operator may learn from `why`."""

import msgspec
import pytest
from tests.diagnosis.planting import event, why

from evitrail.errors import InvalidInput
from evitrail_workers.diagnosis.why.lookup import look_up
from evitrail_workers.store.passages import Access

SCOPE = {"set": "manuals"}
TWIN = "canteen opens at noon on every working day"


@pytest.fixture
def canteen(trail):
    trail.ingest(
        {"set": "manuals", "title": "Canteen"} | document
        for document in (
            {"id": "first", "text": "canteen hours", "acl": ["staff"], "title": "Hours"},
            {"id": "twin", "text": TWIN, "acl": ["staff"], "timestamp": "2026-03-01"},
            {"id": "kb/second.md", "text": TWIN, "acl": ["staff"]},
            {"id": "secret", "text": "canteen closure plan", "acl": ["board"]},
            {"id": "payroll", "text": "canteen wages", "set": "payroll"},
            {"id": "gone", "text": "canteen menu"},
        )
    )
    trail.delete("gone")
    return trail


def as_staff(trail, doc_id, **options):
    query = event("noon", principals=["staff"])
    return msgspec.json.encode(why(trail, doc_id, query, as_reader=True, scope=SCOPE, **options))


@pytest.mark.parametrize("doc_id", ["secret", "payroll", "gone"])
@pytest.mark.parametrize("quote", [None, "canteen", "absent"])
def test_a_hidden_document_gets_the_answer_for_one_that_does_not_exist(canteen, doc_id, quote):
    assert as_staff(canteen, doc_id, quote=quote) == as_staff(canteen, "never-sent", quote=quote)


def test_no_other_document_is_named(canteen):
    answer = as_staff(canteen, "kb/second.md")
    assert b'"redundant"' in answer
    assert not any(word in answer for word in (b"twin", b"secret", b"payroll", b"score"))


def test_a_document_is_found_by_id_title_or_file_name(canteen):
    store = canteen.pipeline.resources.store
    names = ("first", "hours", "second.md", "gone", "unknown", "%")
    expected = ["first", "first", "kb/second.md", "gone", "unknown", "%"]
    assert [look_up(store, name).doc_id for name in names] == expected
    with pytest.raises(InvalidInput, match="4 documents are called 'Canteen'"):
        look_up(store, "Canteen")
    second = Access(["staff"], SCOPE | {"timestamp": None})
    assert look_up(store, "Canteen", second).doc_id == "kb/second.md"
    assert look_up(store, "Hours", Access([])).doc_id == "Hours"
