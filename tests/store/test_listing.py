"""Listings, which the store pages, against queries and deletes with the same filter."""

import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evitrail.errors import InvalidInput, NotFound
from evitrail.filters import parse_filter
from evitrail_workers.backend.documents import delete_where, document, documents
from evitrail_workers.store import listing, listing_windows
from evitrail_workers.store.filter_index import meets
from tests.store.searching import texts

# Two that differ only past the length of a stored key.
LONG = ["x" * 300 + "1", "x" * 300 + "2"]
TEXTS = ["", "a", "a\0", "a\1", "ab", "é", "😀", "\U0010ffff", "\ud7ff", "2026-03", *LONG]
DATES = ["2026-03-01", "2026-03-01T01:00:00+01:00", "2026-04-01"]
VALUES = [*TEXTS, *DATES, True, False, 0, 1, 1.5, -2, 2**53 + 1]
IDS = [
    start + end for start in TEXTS if "\0" not in start for end in ("", "/1", "b") if start + end
]
TAGS = ["a", "b", *LONG]
BOUNDS = ["$gt", "$gte", "$lt", "$lte"]


def corpus():
    dice = random.Random(1)

    def value(depth=0):
        kind = dice.random()
        if kind < 0.7 or depth > 1:
            return dice.choice(VALUES)
        if kind < 0.9:
            return [value(depth + 1) for _ in range(dice.randrange(4))]
        return {"b": value(depth + 1)}

    return [
        {
            "id": id,
            "text": f"tram {number}",
            "source": dice.choice(["", "a", "ab"]),
            "timestamp": dice.choice([None, *DATES]),
            "acl": dice.choice([["*"], ["*"], [], *([tag] for tag in TAGS)]),
            "metadata": {name: value() for name in "ab" if dice.random() < 0.8},
        }
        for number, id in enumerate(dict.fromkeys(IDS))
    ]


def conditions(values):
    return st.dictionaries(st.sampled_from([*BOUNDS, "$ne", "$eq"]), values, min_size=1, max_size=2)


values = st.sampled_from(VALUES)
on_any = (
    conditions(values)
    | st.dictionaries(st.sampled_from(["$in", "$nin"]), st.lists(values, max_size=7), min_size=1)
    | st.fixed_dictionaries({"$prefix": st.sampled_from([*TEXTS, "x"])})
    | st.fixed_dictionaries({"$exists": st.booleans()})
)
filters = st.recursive(
    st.dictionaries(
        st.sampled_from(["a", "b", "a.b", "id", "source"]), on_any, min_size=1, max_size=1
    )
    | st.fixed_dictionaries({"timestamp": conditions(st.sampled_from(DATES))}),
    lambda inner: (
        st.fixed_dictionaries({"$not": inner})
        | st.fixed_dictionaries({"$or": st.lists(inner, min_size=2, max_size=3)})
        | st.fixed_dictionaries({"$and": st.lists(inner, min_size=2, max_size=2)})
    ),
    max_leaves=4,
)


def listed(trail, limit=3, **conditions):
    page = documents(trail, limit=limit, **conditions)
    ids = [each.id for each in page.documents]
    while page.next:
        assert len(page.documents) == limit
        page = documents(trail, limit=limit, cursor=page.next, **conditions)
        assert page.documents
        ids += [each.id for each in page.documents]
    return ids


@pytest.fixture
def small_windows(monkeypatch):
    """So that thirty documents take the turns that a million would."""
    monkeypatch.setattr(listing, "_SMALLEST_WINDOW", 1)
    monkeypatch.setattr(listing, "_GROWTH", 2)
    monkeypatch.setattr(listing_windows, "_GATHERED", 2)


def test_listing_delete_and_query_agree(replica, small_windows):
    trail = replica()
    events = corpus()
    # Each document has had other keys, which must be gone.
    trail.ingest(
        each | {"id": other["id"]} for each, other in zip(events, events[::-1], strict=True)
    )
    trail.ingest(events)
    trail.delete(events.pop()["id"])
    everyone = {each["id"] for each in events if each["acl"]}

    @settings(max_examples=80, suppress_health_check=list(HealthCheck))
    @given(filters, st.lists(st.sampled_from(TAGS), max_size=2), st.booleans())
    def agree(filter, principals, deletes):
        found = texts(trail, "tram", filter=filter, principals=principals)
        assert listed(trail, filter=filter, principals=principals) == sorted(found)
        matching = listed(trail, 5, filter=filter)
        assert everyone & {*matching} == texts(trail, "tram", filter=filter, principals=TAGS).keys()
        assert delete_where(trail, filter=filter, dry_run=True).ids == matching
        if deletes and len(matching) < 10:
            assert delete_where(trail, filter=filter).ids == matching
            assert listed(trail, 100) == sorted({each["id"] for each in events} - {*matching})
            trail.ingest(each for each in events if each["id"] in matching)

    agree()


def test_the_largest_filters(replica):
    trail = replica()
    trail.ingest({"id": f"d{n}", "text": "tram", "n": n, "m": n % 2} for n in range(6))
    deep = {"n": 1}
    for level in range(10):
        deep = {"$not": {"$or": [deep, {"n": level % 6, "m": 0}]}}
    for filter in (
        deep,
        {"$or": [{"n": n, "m": 1} for n in range(499, -1, -1)]},
        {"$and": [{"n": {"$ne": n}} for n in range(1_001, 1, -1)]},
        {"n": {"$in": list(range(3, 50_000))}},
    ):
        expected = [
            each.id
            for each in documents(trail).documents
            if meets(parse_filter(filter), each.id, each)
        ]
        assert 0 < len(expected) < 6
        assert listed(trail, 100, filter=filter) == expected


def test_the_longest_id_and_value_fit_an_index(replica):
    noise = "".join(random.Random(0).choices("абвгдежзийклмнопрстуфхцчшщ", k=1_000))
    trail = replica()
    trail.ingest({"id": noise, "text": "tram", "acl": [noise], "metadata": {noise: noise}})
    assert listed(trail, filter={noise: noise}, principals=[noise]) == [noise]
    assert documents(trail, filter={noise: noise}).warnings == []


def test_a_cursor_is_the_same_whatever_else_is_stored(trail):
    trail.ingest({"id": id, "text": "tram"} for id in "ace")
    before = [documents(trail, limit=limit, principals=[]) for limit in (1, 3)]
    trail.ingest({"id": id, "text": "tram", "acl": ["board"]} for id in "bdf")
    assert [documents(trail, limit=limit, principals=[]) for limit in (1, 3)] == before
    assert before[1].next is None


@pytest.mark.parametrize("cursor", ["a", "é", "AAAA", "kaEA", "!!!!"])
def test_a_cursor_that_no_page_gave_is_refused(trail, cursor):
    with pytest.raises(InvalidInput, match="not the 'next' of a page"):
        documents(trail, cursor=cursor)


def test_search_ignores_letter_case_and_stays_text(replica):
    trail = replica()
    trail.ingest(
        [
            {"id": "É/1", "text": "a"},
            {"id": "b", "title": "Straße 100%", "text": "a"},
            {"id": "c", "text": "a"},
        ]
    )
    found = [listed(trail, search=words) for words in ("é/", "STRASSE", "%", "_", "b\ns", "\0")]
    assert found == [["É/1"], ["b"], ["b"], [], [], []]


def test_a_part_of_a_text_comes_with_its_chunks(replica):
    trail = replica()
    trail.ingest({"id": "a/b", "chunks": ["😀 tram", "bus", "ferry"], "acl": ["staff"]})
    part = document(trail, id="a/b", start=4, length=6, principals=["staff"])
    assert (part.text, part.start, part.characters, part.chunk_count) == ("am\n\nbu", 4, 18, 3)
    assert [(each.id, each.start, each.end) for each in part.chunks] == [
        ("a/b#0", 0, 8),
        ("a/b#1", 8, 13),
    ]
    assert document(trail, id="a/b", start=99).text == ""
    with pytest.raises(NotFound) as unreadable:
        document(trail, id="a/b", principals=[])
    trail.delete("a/b")
    with pytest.raises(NotFound) as missing:
        document(trail, id="a/b")
    assert str(unreadable.value) == str(missing.value)


def test_an_unknown_field_is_named_with_the_nearest(replica):
    trail = replica()
    assert documents(trail, filter={"stie": 1}).warnings == []
    trail.ingest({"id": "a", "text": "tram", "site": "south", "sites": 2, "due": {"on": 1}})
    said = "no document has the field "
    for field, expected in {
        "site": [],
        "id": [],
        "stie": [said + "'stie'; did you mean 'site'?"],
        "SITES": [said + "'SITES'; did you mean 'sites'?"],
        "metadata.site": [said + "'metadata.site'; did you mean 'site'?"],
        "on": [said + "'on'; did you mean 'due.on'?"],
        "colour": [said + "'colour'"],
    }.items():
        assert documents(trail, filter={"$not": {field: "x"}}).warnings == expected


def test_a_slip_in_a_filter_does_not_delete_everything(trail):
    trail.ingest({"id": "a", "text": "tram", "site": "south"})
    for filter, cause in (
        ({}, "no condition"),
        ({"$and": [{}]}, "no condition"),
        ({"stie": {"$ne": "south"}}, "did you mean 'site'"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            delete_where(trail, filter=filter)
    assert delete_where(trail, filter={"pinned": {"$ne": True}}).ids == ["a"]


def test_a_document_that_stops_matching_during_a_delete_is_spared(trail, monkeypatch):
    trail.ingest({"id": id, "text": "tram", "state": "old"} for id in "abc")
    ingest = trail.ingest
    changes = [{"id": "a", "set_metadata": {"state": "new"}}, {"id": "b", "set_metadata": {"n": 1}}]

    def overtaken(events, **options):
        ingest(changes)
        changes.clear()
        return ingest(events, **options)

    monkeypatch.setattr(trail, "ingest", overtaken)
    assert sorted(delete_where(trail, filter={"state": "old"}).ids) == ["b", "c"]
    assert listed(trail) == ["a"]
