"""The inverted index over values, against an evaluator that looks at one document at a time."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evitrail.filters import parse_filter
from evitrail_workers.corpus.columns import Columns, ColumnsBuilder, passes

COMPARE = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
scalars = st.sampled_from(
    [True, False, 0, -0.0, 1, 1.0, -1.5, 2, 2**53, 2**53 + 1, 2**64 - 1, -(2**63), 1e300]
) | st.sampled_from(["", "1", "a", "a\0", "ab", "é", "\uffff", "😀"])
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
    }
    return all(
        compares(found, COMPARE[name], operand) if name in COMPARE else checks[name](operand)
        for name, operand in test.items()
    )


def compares(found, compare, operand):
    alike = (int, float) if type(operand) in (int, float) else (type(operand),)
    return any(type(value) in alike and compare(value, operand) for value in found)


def meets(document, filter):
    def entry(key, test):
        if key == "$not":
            return not meets(document, test)
        if key in ("$and", "$or"):
            return (all if key == "$and" else any)(meets(document, part) for part in test)
        return holds(reached(document, key.split(".")), test)

    return all(entry(key, test) for key, test in filter.items())


@settings(max_examples=300)
@given(st.lists(metadata, max_size=8), st.lists(filters, min_size=3, max_size=3))
def test_columns_agree_with_a_simple_evaluator(documents, filters):
    builder = ColumnsBuilder()
    for number, document in enumerate(documents):
        builder.add(str(number), "", None, document, ["a"])
    columns = Columns(builder.arrays(), len(documents))
    for filter in filters:
        expected = [meets(document, filter) for document in documents]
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
    document = ("kb/a", "", "2026-03-01T09:00:00Z", {"id": "from the metadata"})
    assert passes(parse_filter(filter), *document) == expected
