"""The inverted index over values, against an evaluator that looks at one document at a time."""

import operator
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evitrail.documents import Attributes
from evitrail.filters import parse_filter
from evitrail_workers.store.filter_index import FilterIndex, FilterIndexBuilder, meets

COMPARE = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
strings = st.sampled_from(["", "1", "a", "a\0", "ab", "é", "\uffff", "😀"])
scalars = (
    st.sampled_from(
        [True, False, 0, -0.0, 1, 1.0, -1.5, 2, 2**53, 2**53 + 1, 2**64 - 1, -(2**63), 1e300]
    )
    | strings
)
values = st.recursive(
    scalars | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("b"), inner),
    max_leaves=4,
)
metadata = st.dictionaries(st.sampled_from(["a", "ab", "b"]), values)
tests = st.recursive(
    st.dictionaries(st.sampled_from(["$eq", "$ne", *COMPARE]), scalars, min_size=1, max_size=2)
    | st.dictionaries(st.sampled_from(["$in", "$nin"]), st.lists(scalars, max_size=3), min_size=1)
    | st.fixed_dictionaries({"$exists": st.booleans()})
    | st.fixed_dictionaries({"$prefix": strings})
    | scalars
    | st.none(),
    lambda inner: st.fixed_dictionaries({"$not": inner}),
    max_leaves=2,
)
filters = st.recursive(
    st.dictionaries(st.sampled_from(["a", "ab", "a.b", "b"]), tests, min_size=1, max_size=2),
    lambda inner: (
        st.fixed_dictionaries({"$not": inner})
        | st.dictionaries(st.sampled_from(["$and", "$or"]), st.lists(inner, min_size=1, max_size=2))
    ),
    max_leaves=3,
)


def reached(value, path):
    """Every value at a path. A list counts as itself and as each of its items."""
    if isinstance(value, list):
        return [*([] if path else [value]), *(v for item in value for v in reached(item, path))]
    if not path:
        return [] if value is None else [value]
    return reached(value.get(path[0]), path[1:]) if isinstance(value, dict) else []


def holds(found, test):
    if not isinstance(test, dict):
        return not found if test is None else compares(found, operator.eq, test)
    checks = {
        "$eq": lambda operand: holds(found, operand),
        "$ne": lambda operand: not holds(found, operand),
        "$not": lambda operand: not holds(found, operand),
        "$in": lambda operand: any(holds(found, each) for each in operand),
        "$nin": lambda operand: not any(holds(found, each) for each in operand),
        "$exists": lambda operand: bool(found) == operand,
        "$prefix": lambda operand: compares(found, str.startswith, operand),
    }
    return all(
        compares(found, COMPARE[name], operand) if name in COMPARE else checks[name](operand)
        for name, operand in test.items()
    )


def compares(found, compare, operand):
    alike = (int, float) if type(operand) in (int, float) else (type(operand),)
    return any(type(value) in alike and compare(value, operand) for value in found)


def simply_meets(document, filter):
    def entry(key, test):
        if key == "$not":
            return not simply_meets(document, test)
        if key in ("$and", "$or"):
            return (all if key == "$and" else any)(simply_meets(document, part) for part in test)
        return holds(reached(document, key.split(".")), test)

    return all(entry(key, test) for key, test in filter.items())


@settings(max_examples=300)
@given(st.lists(metadata, max_size=8), st.lists(filters, min_size=3, max_size=3))
def test_columns_agree_with_a_simple_evaluator(documents, filters):
    builder = FilterIndexBuilder()
    for number, document in enumerate(documents):
        builder.add(str(number), Attributes(metadata=document), ["a"])
    columns = FilterIndex(builder.arrays(), len(documents))
    for filter in filters:
        expected = [simply_meets(document, filter) for document in documents]
        assert columns.matching(parse_filter(filter)).tolist() == expected


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        ({"id": "kb/a"}, True),
        ({"id": "from the metadata"}, False),
        ({"source": {"$exists": True}}, False),
        ({"timestamp": "2026-03-01T10:00:00+01:00"}, True),
        ({"timestamp": {"$gte": "2026-03-01", "$lt": "2026-03-02"}}, True),
        ({"timestamp": {"$lt": "1960-01-01"}}, False),
    ],
)
def test_the_built_in_fields(filter, expected):
    document = Attributes(timestamp="2026-03-01T09:00:00Z", metadata={"id": "from the metadata"})
    assert meets(parse_filter(filter), "kb/a", document) == expected


zones = st.integers(-14 * 60, 14 * 60).map(lambda minutes: timezone(timedelta(minutes=minutes)))
moments = st.builds(
    lambda hours, zone: (datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=hours)).astimezone(
        zone
    ),
    st.integers(-3, 3) | st.floats(-30, 30),
    zones,
)


@given(moments, moments, st.sampled_from([*COMPARE, "$eq"]))
def test_dates_in_metadata_compare_as_instants(value, bound, name):
    filter = parse_filter({"due.on": {name: bound.isoformat()}})
    expected = COMPARE.get(name, operator.eq)(value, bound)
    assert meets(filter, "a", Attributes(metadata={"due": [{"on": value.isoformat()}]})) == expected


@pytest.mark.parametrize(
    ("value", "test", "expected"),
    [
        ("2026-03-01", {"$in": ["2026-03-01 01:00+01:00"]}, True),
        ("2026-03-01T00:00:00Z", {"$ne": "2026-03-01"}, False),
        ("2026-03-01", {"$gte": "2026-03", "$lt": "2026-04"}, True),
        ("2026-03", {"$gte": "2026-02-01"}, True),
        ("2026-03-01T23:00:00-05:00", {"$prefix": "2026-03-01"}, True),
        ("20260301", "2026-03-01", False),
        ("2026-13-45", "2026-13-45", True),
        ("0001-01-01T00:00+05:00", {"$exists": True}, True),
    ],
)
def test_only_two_dates_compare_as_instants(value, test, expected):
    assert meets(parse_filter({"due": test}), "a", Attributes(metadata={"due": value})) == expected


def test_an_id_that_looks_like_a_date_is_text():
    assert meets(parse_filter({"id": "2026-03-01"}), "2026-03-01", Attributes())
    assert not meets(parse_filter({"id": "2026-03-01"}), "2026-03-01T00:00", Attributes())
