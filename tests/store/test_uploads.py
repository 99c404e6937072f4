"""An uploaded file is read as `ingest` reads it, and changes only what is its own."""

import json
import os
import shutil
import tempfile

import pytest

from evitrail import limits
from evitrail.corpus import ReadingOptions
from evitrail.errors import InvalidInput, Unavailable
from evitrail_workers.backend import child_process, uploads
from evitrail_workers.backend.collections import drop_collection
from evitrail_workers.backend.documents import delete_where, document, documents, update, upload
from evitrail_workers.backend.upkeep import compact
from evitrail_workers.backend.upload_folders import upload_folder
from evitrail_workers.backend.writer import Writer
from evitrail_workers.ingest import ingestor


def put(trail, id, content, **options):
    if not isinstance(content, str):
        content = "\n".join(json.dumps(row) for row in content)
    return upload(trail, id=id, data=content.encode(), **options)


def rows(*ids, **fields):
    return [{"id": id, "text": f"row {id}"} | fields for id in ids]


def stored(trail, field="acl"):
    return {each.id: getattr(each, field) for each in documents(trail).documents}


def test_a_file_is_stored_as_ingest_stores_it(embedded, tmp_path):
    file = tmp_path / "kb" / "rota.md"
    file.parent.mkdir()
    file.write_bytes("---\nsite: süd\ndate: 2026-03-01\n---\n# Rota\r\n\r\nTram.".encode("utf-16"))
    synced = embedded(home=tmp_path / "synced")
    synced.sync("kb")
    trail = embedded()
    result = upload(trail, id="kb/rota.md", data=file.read_bytes())
    assert [(each.id, each.status) for each in result.receipts] == [("kb/rota.md", "stored")]
    expected, found = (document(each, id="kb/rota.md") for each in (synced, trail))
    expected.version = found.version
    expected.file = "kb/rota.md"
    assert found == expected


def test_a_file_can_only_narrow_its_permissions(trail):
    put(
        trail,
        "a.md",
        "---\nacl: ['*']\nsite: north\n---\ntram",
        acl=["hr", "it"],
        metadata={"site": "south"},
    )
    assert (stored(trail), stored(trail, "metadata")) == (
        {"a.md": ["hr", "it"]},
        {"a.md": {"site": "south"}},
    )
    result = put(trail, "a.md", "---\nacl: [hr, all]\nsite: north\n---\nbus")
    assert result.warnings == ["a.md: its own 'acl' can only narrow, so it gets ['hr']"]
    assert "state 'acl' with the upload" in put(trail, "a.md", "---\nacl: [all]\n---\nferry").error
    assert document(trail, id="a.md").text == "bus"
    trail.delete("a.md")
    put(trail, "a.md", "ferry")
    assert stored(trail) == {"a.md": ["hr"]}


def test_uploading_records_again_replaces_them(replica):
    trail = replica()
    put(trail, "faq.jsonl", rows("1", "2"), acl=["hr"], metadata={"site": "south"})
    update(trail, id="2", metadata={"pinned": True})
    result = put(trail, "faq.jsonl", rows("2", "3", site="north"))
    assert (result.removed, [each.embedded for each in result.receipts]) == (["1"], [0, 1])
    assert stored(trail) == {"2": ["hr"], "3": ["hr"]}
    assert stored(trail, "metadata") == {
        "2": {"site": "south", "pinned": True},
        "3": {"site": "south"},
    }


def test_an_event_for_a_file_of_records_reaches_its_rows(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr(ingestor, "_WRITES_AT_ONCE", 2)
    first = embedded(home=tmp_path / "first")
    put(first, "faq.jsonl", [*rows("1"), *rows("2", acl=["hr"])], acl=["hr", "it"])
    trail = embedded()
    trail.ingest([*first.export(), *rows("other")])
    trail.ingest({"id": "faq.jsonl", "acl": ["*"]})
    assert stored(trail) == {"1": ["*"], "2": ["hr"], "other": ["*"]}
    update(trail, id="faq.jsonl", metadata={"x": 1})
    assert stored(trail, "metadata") == {"1": {"x": 1}, "2": {"x": 1}, "other": {}}
    assert [(each.id, each.status) for each in trail.delete("faq.jsonl")] == [
        ("faq.jsonl", "stored")
    ]
    assert list(stored(trail)) == ["other"]


def test_a_file_changes_no_other_document_and_a_bad_row_loses_none(trail):
    trail.ingest(rows("policy", "pay"))
    put(trail, "a.jsonl", rows("1", "2"))
    others = [*rows("policy"), {"id": "pay", "deleted": True}, *rows("3", if_revision=1)]
    result = put(trail, "a.jsonl", [*rows("1"), *others])
    assert [each.status for each in result.receipts] == ["stored", *["rejected"] * 3]
    assert "another document has this id" in result.error
    assert "a.jsonl:4: has 'if_revision'" in result.error
    assert result.warnings[0].startswith("kept 1 of its earlier documents")
    assert stored(trail, "file") == {"1": "a.jsonl", "2": "a.jsonl", "pay": None, "policy": None}


def test_rows_that_outlast_a_faulty_upload_lose_readers_and_gain_none(trail):
    put(trail, "a.jsonl", rows("1", "2", "3"), acl=["staff", "guests"])
    put(trail, "a.jsonl", [*rows("1"), *rows("2", if_revision=1)], acl=["staff", "board"])
    assert stored(trail) == {"1": ["staff", "board"], "2": ["staff"], "3": ["staff"]}


def test_a_table_that_is_read_whole_keeps_its_rows_permissions(trail):
    table = "key,answer\n1,tram\n2,bus\n"
    put(trail, "a.csv", table, reading=ReadingOptions(id_field="key", text_fields=["answer"]))
    trail.ingest({"id": "2", "acl": ["board"]})
    assert put(trail, "a.csv", table).removed == ["1", "2"]
    assert stored(trail) == {"a.csv": ["board"]}


@pytest.mark.parametrize(
    ("id", "data", "cause"),
    [
        ("a.md", b"", "a.md: is empty"),
        ("a.md", b"caf\xe9", "a.md.*UTF-8"),
        ("a.jsonl", b'{"key": 1, "text": "tram"}', "a.jsonl:1: .* the right one with id_field"),
        ("../a.pdf", b"%PDF-1.4 cut", r"^\.\./a.pdf: "),
        ("a.doc", b"x", "save it as DOCX"),
        ("a.md/", b"x", "no extension"),
        (" ", b"x", "id is blank"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused(trail, tmp_path, monkeypatch, id, data, cause):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    trail.ingest(rows("a.md"))
    with pytest.raises(InvalidInput, match=cause) as refused:
        upload(trail, id=id, data=data)
    assert str(scratch) not in str(refused.value)
    assert document(trail, id="a.md").text == "row a.md"
    assert not list(scratch.iterdir())


def test_reading_stops_at_its_limits(trail, monkeypatch, tmp_path):
    with pytest.raises(child_process.TookTooLong):
        limited = child_process.Limits(seconds=1, memory=10**9)
        child_process.call("builtins:pow", (7, 10**9), int, tmp_path, bool, limited)
    monkeypatch.setattr(limits, "UPLOAD_MEMORY_BYTES", 200_000_000)
    with pytest.raises(InvalidInput, match="memory"):
        put(trail, "a.json", "[" + "{}," * 5_000_000 + "{}]")


def test_a_large_file_is_embedded_in_another_process(trail, monkeypatch):
    monkeypatch.setattr(uploads, "_STORED_IN_PLACE_BYTES", 0)
    monkeypatch.setattr(trail, "ingest", None)
    assert put(trail, "a.jsonl", rows("1", "2")).error is None
    assert trail.ask("row 2", profile="fast", deadline_ms=60_000).evidence[0].doc_id == "2"


def test_the_rest_of_an_upload_does_not_undo_a_drop(trail, monkeypatch):
    oak = trail.collection("oak")
    admitted = Writer.admitted

    def dropping(writer, backend, events):
        if events[0].id == "500":
            drop_collection(trail, name="oak")
        return admitted(writer, backend, events)

    monkeypatch.setattr(Writer, "admitted", dropping)
    with pytest.raises(Unavailable, match="dropped"):
        put(oak, "a.jsonl", rows(*map(str, range(501))))
    assert stored(oak) == {}


def test_a_files_metadata_goes_with_its_last_row(trail):
    put(trail, "a.jsonl", rows("1", "2"), metadata={"owner": "zugzwang"})
    delete_where(trail, filter={"id": "1"})
    put(trail, "a.jsonl", rows("1", "2"))
    assert delete_where(trail, filter={"owner": "zugzwang"}).ids == ["1", "2"]
    assert "zugzwang" not in repr(list(trail.export()))


@pytest.mark.parametrize("occasion", ["upload", "erasure"])
def test_what_a_killed_upload_left_is_removed_and_a_running_one_is_not(
    trail, tmp_path, monkeypatch, occasion
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    trail.ingest(rows("1"))
    with upload_folder() as running:
        (running / "a.md").write_text("tram")
        killed = shutil.copytree(running, f"{running}-killed")
        if occasion == "upload":
            put(trail, "b.md", "bus")
        else:
            compact(trail, principals=[])
        assert (os.path.exists(killed), (running / "a.md").exists()) == (False, True)


@pytest.mark.parametrize(
    "other", [rows("3"), rows("1"), rows("1", "2", "3"), rows("1", "2", text="another text")]
)
def test_uploads_that_overlap_never_report_a_mix_as_stored(trail, monkeypatch, other):
    put(trail, "a.jsonl", rows("1", "4"))
    write = Writer.write

    def overlapping(writer, backend, events):
        receipts = write(writer, backend, events)
        monkeypatch.setattr(Writer, "write", write)
        assert put(trail, "a.jsonl", other).error is None
        return receipts

    monkeypatch.setattr(Writer, "write", overlapping)
    assert "another write changed its rows" in put(trail, "a.jsonl", rows("1", "2")).error
    assert put(trail, "a.jsonl", rows("1", "2")).error is None
    assert list(stored(trail)) == ["1", "2"]


def test_a_log_that_repeats_ids_is_no_overlap(trail):
    put(trail, "a.jsonl", rows("1", "2", "3", version=5))
    log = [
        *rows("1", version=7, text="new"),
        *rows("1", "2", version=4, text="old"),
        *rows("4", "5"),
        {"id": "4", "deleted": True},
        {"id": "5", "acl": ["hr"]},
    ]
    assert put(trail, "a.jsonl", log).error is None
    assert list(stored(trail)) == ["1", "2", "5"]
