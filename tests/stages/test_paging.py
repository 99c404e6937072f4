"""Search results: `limit`, `offset` and highlights."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.commands import ROOT
from tests.support.models import TINY

from evitrail_workers import Embedded
from evitrail_workers.text.analyser import analyser_for
from evitrail_workers.text.highlights import highlights

WORDS = "dock bike chain brake saddle lamp bell tyre pump lock rack spoke".split()  # noqa: SIM905
NOTES = 260


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    draw = random.Random(0)

    def sentence(number):
        return f"The wheel, {' '.join(draw.choices(WORDS, k=8))} of bay {number}."

    documents = [{"id": f"note-{at}", "text": sentence(at)} for at in range(NOTES)]
    documents += [{"id": f"copy-{at}", "text": "The wheel and dock chain."} for at in range(130)]
    documents += [{"id": "manual", "chunks": [sentence(f"M{at}") for at in range(30)]}]
    documents += [{"id": "secret", "text": "The wheel dock chain.", "acl": ["board"]}]
    with Embedded(TINY, home=tmp_path_factory.mktemp("notes")) as trail:
        trail.ingest(documents)
        yield trail


def ask(trail, text="wheel dock chain", **fields):
    result = trail.ask(text, deadline_ms=60_000, record=False, **fields)
    assert result.status == "ok", result.error
    return result


def ids(result):
    return [id for item in result.evidence for id in item.chunk_ids]


def test_a_page_is_whole_whatever_the_budget_and_the_window_keeps_to_it(notes):
    small, large = (ask(notes, limit=20, budget_tokens=budget) for budget in (100, 50_000))
    assert small.evidence == large.evidence
    assert [item.rank for item in small.evidence] == list(range(1, 21))
    assert 0 < small.tokens <= 100
    assert small.evidence[0].text in small.window
    assert all(item.text in large.window for item in large.evidence)
    assert ids(small)[0] == ids(ask(notes))[0]


@settings(max_examples=12)
@given(
    st.integers(25, 150),
    st.sampled_from(["default", "lexical", "thorough"]),
    st.sampled_from([{}, {"selection.per_document": 1}, {"selection.mmr_lambda": 0.5}]),
)
def test_pages_neither_repeat_nor_skip(notes, limit, profile, changes):
    whole = ask(notes, limit=1000, profile=profile, settings=changes)
    paged = []
    offset = 0
    while offset is not None:
        page = ask(notes, limit=limit, offset=offset, profile=profile, settings=changes)
        assert len(page.evidence) == limit or page.next_offset is None
        assert page.support == whole.support
        paged += page.evidence
        offset = page.next_offset
    assert paged == whole.evidence
    # One of the copies is listed, and nothing that the caller may not read.
    of_the_manual = changes.get("selection.per_document", 30)
    assert len(set(ids(whole))) == len(paged) == NOTES + 1 + of_the_manual


def test_a_page_past_the_end_is_empty_and_blames_nothing(notes):
    result = ask(notes, limit=10, offset=900)
    assert (result.evidence, result.reason, result.next_offset) == ([], None, None)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"offset": 5}, "needs a `limit`"),
        ({"limit": 0}, "limit"),
        ({"limit": 20, "offset": 990}, "the limit is 1,000"),
    ],
)
def test_a_bad_page_is_refused(notes, fields, message):
    result = notes.ask("wheel", **fields)
    assert result.status == "rejected"
    assert message in result.error


def test_highlights_are_the_matching_words_of_the_evidence(notes):
    for item in ask(notes, "the wheels", limit=5).evidence:
        assert [item.text[start:end] for start, end in item.highlights] == ["wheel"]


@pytest.mark.parametrize(
    ("language", "query", "text", "marked"),
    [
        ("english", "returning the bike", "🚲 Bikes are (returned).", ["Bikes", "returned"]),
        ("english", "--dry-run", "Use `--dry-run`, or a dry cloth.", ["dry-run", "dry"]),
        ("english", "user", "Call getUserId().", ["User"]),
        ("english", "2500 Mueller", "Müller paid $2,500.", ["Müller", "2,500"]),
        ("english", "C++", "In C++, not Java.", ["C++"]),
        ("german", "die Räder", "Die Rader und die Räder", ["Rader", "Räder"]),
        ("mixed", "自行车", "请把自行车还到车站，v2", ["自行车"]),
        ("mixed", "จักรยาน", "คืนจักรยานที่สถานี", ["จักรยาน"]),
    ],
)
def test_words_are_marked_as_the_index_matches_them(language, query, text, marked):
    terms = set(analyser_for(language).terms(query))
    assert [text[start:end] for start, end in highlights(text, terms, language)] == marked


@given(st.text(max_size=60))
def test_highlights_lie_in_order_within_any_text(text):
    spans = highlights(text, set(analyser_for("english").terms(text)), "english")
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    assert edges == sorted(edges)
    assert all(start < end for start, end in spans)


def test_ask_lists_a_page(cli, trail):
    trail.ingest({"id": f"bay-{at}", "text": f"Bay {at} has a pump."} for at in range(5))
    printed = cli.run("ask", "pumps", "--limit", "2", "--offset", "2").stdout
    assert printed.startswith("3. ")
    assert printed.count("**pump**") == 2
    assert "more from --offset 4" in printed


def test_the_manuals_example(cli, capsys):
    page = (ROOT / "docs" / "search.md").read_text()
    names = {}
    exec(page.partition("```python\n")[2].partition("```")[0], names)
    assert capsys.readouterr().out.count("['pump']") == 20
    assert (len(names["rest"].evidence), names["rest"].next_offset) == (10, None)
