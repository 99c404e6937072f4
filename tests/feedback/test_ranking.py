"""What feedback lifts, and for how long."""

import json

import numpy as np
import pytest
from tests.feedback.giving import DOCUMENTS, QUESTION, lifted, mark
from tests.support.models import WordEmbedder, named

from evitrail import FeedbackNotStored, feedback_from_answer
from evitrail_workers.retrievers.feedback.index import Questions
from evitrail_workers.store.feedback import list_marks, remove_source


class OtherEmbedder(WordEmbedder):
    dimension = 200


def test_feedback_lives_and_goes_with_its_document_on_every_replica(replica):
    writer = replica()
    reader = replica()
    writer.ingest(DOCUMENTS)
    assert "feedback" not in [span.stage for span in reader.ask(QUESTION).trace]

    writer.feedback([mark(chunk_id="docks#1")] * 2)
    first = reader.ask(QUESTION).evidence[0]
    assert "docks#1" in first.chunk_ids and "feedback" in [hit.retriever for hit in first.found_by]
    assert lifted(reader, "where do I hand back my tandem") == ["docks#1"]
    assert lifted(reader, "filler3 text3") == []
    assert lifted(reader, filter={"shelf": 1}) == []
    assert lifted(reader, profile="dense") == lifted(reader, profile="lexical") == []

    writer.ingest({"id": "docks", "chunks": ["new words", "more of them"]})
    assert lifted(reader) == ["docks#0"]
    assert [each.chunk_id for each in list_marks(reader.store)] == [None]
    writer.delete("docks")
    writer.ingest(DOCUMENTS)
    assert lifted(reader) == list(list_marks(reader.store)) == []

    writer.feedback([mark(source="app"), mark("c")])
    assert remove_source(writer.store, "app") == 1
    assert lifted(reader) == ["c#0"]


@pytest.mark.parametrize("top", ["", "# Docks\n\n"])
def test_feedback_follows_a_renamed_file(replica, tmp_path, top):
    trail = replica()
    trail.ingest(DOCUMENTS)
    (folder := tmp_path / "kb").mkdir()
    text = f"{top}Stations are blue.\n\n{'## Leaving' if top else ''}\n\nPush it into any dock."
    (folder / "old.md").write_text(text)
    trail.sync(folder)
    trail.feedback([mark("kb/old.md", offset=text.index("Push"), source="app")])
    chunk = 1 if top else 0
    assert lifted(trail) == [f"kb/old.md#{chunk}"]

    (folder / "old.md").rename(folder / "new.md")
    trail.sync(folder)
    assert lifted(trail) == [f"kb/new.md#{chunk}"]
    [kept] = list_marks(trail.store)
    assert (kept.chunk_id, kept.source) == (f"kb/new.md#{chunk}", "app")


def test_a_later_mark_replaces_an_earlier_one_and_old_ones_fade(trail):
    trail.feedback([mark("c"), mark("b", timestamp="2020-01-01"), mark("docks")])
    trail.feedback([mark(useful=False), mark(timestamp="2021-01-01")])
    assert lifted(trail) == ["c#0", "b#0"]
    assert [item.doc_id for item in trail.ask(QUESTION).evidence[:2]] == ["c", "a"]


def test_a_question_can_be_kept_from_its_own_feedback(trail):
    trail.feedback([mark(query=f" {QUESTION.upper()}? "), mark("c", f"{QUESTION} today")])
    assert lifted(trail) == ["docks#0", "c#0"]
    assert lifted(trail, settings={"feedback.same_question": False}) == ["c#0"]


def test_an_old_edition_is_not_lifted_over_its_replacement(trail):
    text = "the deposit for a cargo bike is {} euros and is paid back after the ride"
    trail.ingest(
        {
            "id": f"fees-{year}",
            "title": "Fees",
            "timestamp": f"{year}-01-01",
            "text": text.format(n),
        }
        for year, n in ((2024, 50), (2026, 80))
    )
    trail.feedback(mark("fees-2024", "cargo bike deposit"))
    assert lifted(trail, "cargo bike deposit") == ["fees-2024#0"]
    assert trail.ask("cargo bike deposit").evidence[0].doc_id == "fees-2026"


def test_a_request_and_a_citation_name_the_question_and_the_passage(trail):
    history = [{"role": "user", "text": "tell me of the stations in town"}]
    result = trail.ask("any dock", history=history)
    [receipt] = trail.feedback({"request": result.id, "citation": 1, "useful": True})
    assert receipt.doc_id == result.evidence[0].doc_id == "docks"
    assert lifted(trail, "any dock", history=history)[0] in result.evidence[0].chunk_ids
    assert (
        lifted(trail, "any dock", history=[{"role": "user", "text": "can ships use ports"}]) == []
    )


@pytest.mark.parametrize(
    ("answer", "cited"),
    [("so [2], and [2]", [2]), ("[1, 3]", [1, 3]), ("[1-3]", [1, 2, 3]), ("[0] [1-999] [x] 2", [])],
)
def test_an_answer_becomes_feedback_on_what_it_cites(trail, answer, cited):
    result = trail.ask(QUESTION, settings={"selection.cutoff": 0})
    receipts = trail.feedback(feedback_from_answer(answer, result))
    assert [each.doc_id for each in receipts] == [result.evidence[n - 1].doc_id for n in cited]


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({"doc_id": "a", "useful": True}, "needs 'query'"),
        ({"query": "q", "doc_id": "a"}, "useful"),
        (mark(usefull=True), "usefull"),
        (mark("missing"), "no document 'missing'"),
        (mark("secret", principals=["staff"]), "no document 'secret'"),
        (mark(chunk_id="docks#9"), "no passage"),
        (mark(query="a\0"), "NUL"),
        (mark(timestamp="soon"), "ISO 8601"),
        ({"request": "r", "citation": 1, "useful": True}, "no request 'r'"),
    ],
)
def test_a_bad_event_is_rejected_alone(trail, event, cause):
    with pytest.raises(FeedbackNotStored, match=cause) as raised:
        trail.feedback([event, mark()])
    assert [each.status for each in raised.value.receipts] == ["rejected", "stored"]


def test_feedback_survives_export_and_reindex_and_is_erased(trail, embedded, cli, tmp_path):
    events = [mark(chunk_id="docks#2"), mark("c", "zanzibar trip", principals=["user:1"])]
    cli.run("feedback", "-", input="\n".join(map(json.dumps, events)))
    (tmp_path / "export.jsonl").write_text(cli.run("export").stdout)
    other = embedded(home=tmp_path / "other")
    other.sync(tmp_path / "export.jsonl")
    assert list(list_marks(other.store)) == list(list_marks(trail.store))
    assert lifted(other) == ["docks#2"]

    cli.run("reindex", "--set", f"models.embedder={named(OtherEmbedder)}")
    assert trail.store.state().generation == 2 and lifted(trail) == ["docks#2"]
    cli.run("compact", "--principal", "user:1")
    assert not any(b"zanzibar" in file.read_bytes() for file in cli.home.glob("*.db*"))
    assert lifted(trail) == ["docks#2"]


def test_the_nearest_questions_are_found_among_many():
    draw = np.random.default_rng(0)
    vectors = draw.normal(size=(5_000, 200)).astype("<f2")
    questions = Questions(np.zeros(200, np.float32))
    for start in range(0, 5_000, 700):
        questions.add({str(at): vectors[at].tobytes() for at in range(start, 5_000)[:700]})
    questions.remove(["7", "4998"])
    for at in (0, 7, 2_500, 4_998, 4_999):
        near = questions.nearest((vectors[at] + draw.normal(size=200)).astype(np.float32), 0.45)
        assert [id for id, _ in near] == ([] if at in (7, 4_998) else [str(at)])
