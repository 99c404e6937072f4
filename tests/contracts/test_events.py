import subprocess
import sys

import pytest

from evitrail import InvalidInput, limits
from evitrail.documents import may_read, parse_document
from evitrail.filters import parse_filter
from evitrail.queries import parse_query


def nested(levels, key="a"):
    value = 1
    for _ in range(levels):
        value = {key: value}
    return value


def test_importing_the_contracts_loads_nothing_heavy():
    code = "import sys, evitrail; evitrail.Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"evitrail_workers", "sqlalchemy", "faststream", "onnxruntime"} & set(loaded)


def test_other_fields_become_metadata():
    event = {"_id": 7, "text": "x", "site": "south", "metadata": {"year": 2026}}
    document = parse_document(event)
    assert (document.id, document.metadata) == ("7", {"site": "south", "year": 2026})


@pytest.mark.parametrize(
    "stated", ["2026-03-01T10:00:00+01:00", "2026-03-01 09:00", "20260301T090000Z"]
)
def test_timestamps_are_kept_in_utc(stated):
    document = parse_document({"id": "a", "text": "x", "timestamp": stated})
    assert document.timestamp == "2026-03-01T09:00:00Z"


@pytest.mark.parametrize(
    "field", ["acls", "ACL", "permissions", "allowed_groups", "Allowed Users", "readers"]
)
def test_a_misspelt_permission_field_publishes_nothing(field):
    with pytest.raises(InvalidInput, match="looks like permissions"):
        parse_document({"id": "a", "text": "x", field: ["board"]})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "needs 'text'"),
        ({"id": " ", "text": "x"}, "id is blank"),
        ({"text": "x", "chunks": ["x"]}, "not both"),
        ({"text": "x", "acl": "board"}, "`acl` must be a list"),
        ({"text": "x", "acl": None}, "'acl' is null"),
        ({"text": "x", "metadata": {"acl": ["board"]}}, "protects nothing"),
        ({"acl": [], "title": "new"}, "only 'acl'"),
        ({"text": "x\0"}, "NUL"),
        ({"text": "\ud800"}, "surrogate"),
        ({"text": "x", "timestamp": "01/02/2026"}, "ISO 8601"),
        ({"text": "x", "metadata": nested(40)}, "nested"),
        ({"text": "x", "metadata": nested(5000)}, "nested"),
        ({"text": "x", "big": 10**30}, "metadata"),
        ({"text": "x" * (limits.DOCUMENT_CHARACTERS + 1)}, "the limit is 20,000,000"),
    ],
)
def test_a_bad_document_is_refused_with_its_cause(fields, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_document({"id": "a"} | fields)


@pytest.mark.parametrize(
    ("principals", "acl", "allowed"),
    [
        ([], ["*"], True),
        ([], ["a"], False),
        (["a"], ["a", "b"], True),
        (["a"], [], False),
        (["*"], ["a"], False),
    ],
)
def test_who_may_read(principals, acl, allowed):
    assert may_read(principals, acl) is allowed


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"principal": ["a"]}, "unknown field `principal`; choose from text, id"),
        ({"principals": "board"}, "`principals` must be a list"),
        ({"text": " \n"}, "blank"),
        ({"text": "x" * 32_001}, "the limit is 32,000"),
        ({"budget_tokens": 0}, "at least 1"),
        ({"history": [{"role": "robot", "text": "x"}]}, "robot"),
        ({"history": [{"role": "user", "text": "x" * 1_000_000}]}, "the limit is 1,000,000"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(fields, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_query({"text": "tram"} | fields)


@pytest.mark.parametrize(
    ("filter", "cause"),
    [
        ({"year": {"$between": [1, 2]}}, r"choose from \$eq"),
        ({"site": ["north", "south"]}, r"use \$in"),
        ({"site": {"$in": "north"}}, "takes a list"),
        ({"site": {}}, "no condition"),
        ({"$or": []}, "one or more"),
        ({"$gt": 3}, "can't stand here"),
        ({"timestamp": {"$gte": "last week"}}, "ISO 8601"),
        ({"year": 10**30}, "out of range"),
        (nested(40, "$not"), "nested"),
        ({"$or": [{"n": n} for n in range(1_001)]}, "the limit is 1,000"),
    ],
)
def test_a_bad_filter_is_refused_with_its_cause(filter, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_filter(filter)
