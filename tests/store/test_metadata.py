"""A change of metadata alone is ordered as every other event is, and embeds nothing."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evitrail.documents import parse_document
from evitrail.errors import InvalidInput, NotFound
from evitrail_workers.backend.documents import document, update
from evitrail_workers.store.events import Changeset
from evitrail_workers.store.records import Record
from tests.store.searching import texts

NOW = 10**6
fields = st.dictionaries(st.sampled_from("xy"), st.integers(0, 9))
histories = st.lists(
    st.fixed_dictionaries({"text": st.just("tram"), "metadata": fields})
    | st.fixed_dictionaries({"text": st.just("bus"), "set_metadata": fields})
    | st.fixed_dictionaries(
        {
            "set_metadata": st.dictionaries(
                st.sampled_from("xy"), st.none() | st.integers(0, 9), min_size=1
            )
        }
    )
    | st.just({"deleted": True}),
    min_size=1,
    max_size=6,
)


def in_order(history):
    metadata = None
    for event in history:
        if "text" in event:
            metadata = event.get("metadata", {})
        elif "deleted" in event:
            metadata = None
        if metadata is not None:
            both = metadata | event.get("set_metadata", {})
            metadata = {name: value for name, value in both.items() if value is not None}
    return metadata


@settings(max_examples=300)
@given(histories, st.booleans(), st.randoms())
def test_any_order_of_delivery_with_resends_gives_the_same_metadata(history, has_versions, dice):
    deliveries = list(enumerate(history, 1))
    deliveries += dice.choices(deliveries, k=3)
    dice.shuffle(deliveries)
    changes = Changeset({"a": Record(id="a")}, {}, now=NOW)
    for arrival, (place, event) in enumerate(deliveries, 1):
        version = {"version": place} if has_versions else {}
        changes.apply(parse_document({"id": "a"} | event | version), arrival if version else place)
    record = changes.records["a"]
    assert (None if record.deleted else record.metadata) == in_order(history)


def test_an_update_embeds_nothing_and_leaves_all_else(replica):
    trail = replica()
    trail.ingest({"id": "a", "title": "T", "text": "tram", "acl": ["hr"], "x": 1, "y": 2})
    before = document(trail, id="a")
    receipt = update(trail, id="a", metadata={"x": None, "z": [3]})
    assert (receipt.status, receipt.embedded) == ("stored", 0)
    after = document(trail, id="a")
    assert after.metadata == {"y": 2, "z": [3]}
    after.metadata = before.metadata
    assert after == before
    assert texts(trail, "tram", principals=["hr"], filter={"z": 3}) == {"a": "tram"}
    assert texts(trail, "tram", principals=["hr"], filter={"x": 1}) == {}
    assert texts(trail, "tram") == {}


def test_versions_order_updates_and_texts(trail):
    text = {"id": "a", "text": "tram", "x": 0, "version": 3}
    trail.ingest(text)
    sent = [update(trail, id="a", metadata={"x": n}, version=n) for n in (2, 5, 4, 5)]
    assert [(each.status, each.version) for each in sent] == [
        ("superseded", 3),
        ("stored", 5),
        ("superseded", 5),
        ("stored", 5),
    ]
    assert trail.ingest(text)[0].status == "stored"
    trail.ingest(text | {"version": 4})
    assert document(trail, id="a").metadata == {"x": 5}
    trail.ingest(text | {"version": 6})
    assert document(trail, id="a").metadata == {"x": 0}


def test_an_update_outlives_an_export_and_a_sync(embedded, tmp_path):
    file = tmp_path / "kb" / "a.md"
    file.parent.mkdir()
    file.write_text("---\nx: 1\ny: 1\n---\ntram")
    old = embedded()
    old.sync("kb")
    before = list(old.export())
    update(old, id="kb/a.md", metadata={"x": 2})
    old.ingest(before)
    new = embedded(home=tmp_path / "new")
    new.ingest(old.export())
    file.write_text("---\nx: 1\ny: 3\n---\nbus")
    for trail in (old, new):
        assert document(trail, id="kb/a.md").metadata == {"x": 2, "y": 1}
        trail.sync("kb")
        assert document(trail, id="kb/a.md").metadata == {"x": 2, "y": 3}


def test_a_delete_leaves_no_edit_behind(trail):
    trail.ingest({"id": "a", "text": "tram"})
    update(trail, id="a", metadata={"owner": "zugzwang"})
    trail.delete("a")
    assert "zugzwang" not in repr(list(trail.export()))
    with pytest.raises(NotFound):
        update(trail, id="a", metadata={"x": 1})


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({}, "names no field"),
        ({"acl": ["hr"]}, "protects nothing"),
        ({"sharing": {"acl": ["hr"]}}, "looks like a restriction"),
        ({"more": "x" * 100_000}, "the changed metadata has 300,0"),
    ],
)
def test_a_bad_update_changes_nothing(trail, metadata, cause):
    trail.ingest({"id": "a", "text": "tram", "much": "x" * 200_000})
    with pytest.raises(InvalidInput, match=cause):
        update(trail, id="a", metadata=metadata)
    assert list(document(trail, id="a").metadata) == ["much"]


def test_a_file_of_changes_gives_no_document_its_folders_permissions(trail, tmp_path):
    (tmp_path / "board").mkdir()
    (tmp_path / "board" / "plan.md").write_text("tram")
    trail.sync("board", acl=["board"])
    (tmp_path / "open").mkdir()
    (tmp_path / "open" / "changes.jsonl").write_text(
        '{"id": "board/plan.md", "set_metadata": {"x": 1}}'
    )
    assert trail.sync("open", acl=["*"]).ok
    found = document(trail, id="board/plan.md")
    assert (found.acl, found.metadata) == (["board"], {"x": 1})
