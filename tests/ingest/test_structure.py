"""Tables, fences and terms keep their meaning when cut, and evidence says where it stands."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.ingest.syncing import save
from tests.ingest.test_chunking import chunks_of
from tests.store.searching import store_of

from evitrail.documents import Document
from evitrail_workers.ingest.outline import sections
from evitrail_workers.models import load_tokens
from evitrail_workers.store.records import indexed_text

HEADER = "| Depot | Vans |\n|---|---|\n"
ROWS = "".join(f"| Yard | {number} |\n" for number in range(100, 160))
LINES = "".join(f"    call({number})\n" for number in range(60))
WORDS = "".join(f"It waits at stop{number}. " for number in range(60)).strip()


@pytest.fixture
def small(embedded):
    return embedded({"corpus.chunk_tokens": 48})


def best(trail, question, **fields):
    result = trail.ask(question, profile="lexical", deadline_ms=60_000, **fields)
    tokenizer = store_of(trail).recipe(1).tokenizer
    assert result.tokens == load_tokens(tokenizer).count(result.window)
    return result.evidence[0]


@pytest.mark.parametrize(
    ("path", "text", "head"),
    [
        ("a.md", HEADER + ROWS, "| Depot | Vans |"),
        ("a.adoc", f"|===\n| Depot | Vans\n\n{ROWS}|===\n", "| Depot | Vans"),
        ("a.rst", f"+---+---+\n| Depot | Vans |\n+===+===+\n{ROWS}+---+---+\n", "| Depot | Vans |"),
        ("a.md", f"--wait\n: {WORDS}\n", "--wait"),
        ("a.md", f"Options\n: These:\n\n  --wait\n  : {WORDS}\n", "--wait"),
        ("a.md", f"**--wait**\n\n{WORDS}\n", "--wait"),
        ("a.adoc", f"-w::\n--wait::\n\t{WORDS}\n", "--wait"),
        ("a.rst", f"--wait\n    {WORDS}\n", "--wait"),
    ],
)
def test_a_row_is_indexed_with_its_header_and_a_description_with_its_term(path, text, head):
    markup = "markdown" if path == "a.md" else "plain"
    document = Document(id=path, text=f"Before.\n\n{text}\n{'After all. ' * 60}", markup=markup)
    chunks = chunks_of(document, 48)
    for chunk in chunks:
        is_inside = "Yard" in chunk.text or "stop" in chunk.text
        assert not is_inside or head in indexed_text(chunk.context, chunk.text)
        assert chunk.text.count("Yard") == sum(row in chunk.text for row in ROWS.splitlines())
    assert not chunks[-1].structure.frames


def test_a_block_that_fits_is_not_cut():
    fence = "```\nfirst()\n\nsecond()\n\nthird()\n```"
    for sentences in range(4, 30):
        chunks = chunks_of(Document(id="a", text=f"{'Go on. ' * sentences}\n\n{fence}\n\nEnd."), 40)
        assert any(fence in chunk.text for chunk in chunks)


def test_a_row_is_shown_under_its_header(small):
    small.ingest({"id": "a", "text": f"# Fleet\n\n{HEADER}{ROWS}\nOtters live here."})
    assert best(small, "130").text.startswith(f"{HEADER} … \n| Yard")
    for budget in range(60, 100, 10):
        text = best(small, "130", budget_tokens=budget).text
        assert text.startswith(HEADER)
        assert "| Yard | 130 |" in text
    assert best(small, "otters", settings={"selection.compress": "sentences"}).text.endswith(
        "here."
    )


def test_a_fence_in_a_description_keeps_its_lines(small):
    small.ingest({"id": "a", "text": f"--wait\n: So:\n\n  ```\n{LINES}  ```\n"})
    text = best(small, "30").text
    assert text.startswith("--wait\n … \n  ```\n … \n    call(")
    assert text.endswith(")\n … \n  ```")


@pytest.mark.parametrize("budget", [45, 2_000])
@pytest.mark.parametrize("question", ["0", "30", "59", "short"])
def test_fences_are_balanced(small, question, budget):
    short = "".join(f"short({number})\n" for number in range(70, 78))
    small.ingest({"id": "a", "text": f"Run:\n\n```py\n{LINES}```\n\nOr:\n\n```\n{short}```\n"})
    lines = best(small, question, budget_tokens=budget).text.split("\n")
    assert sum(line.startswith("```") for line in lines) in (2, 4)
    assert all(line.startswith("    call") for line in lines if "call" in line)


PIECES = [
    HEADER,
    "| otter | 1 |\n",
    "```\n",
    "  otter()\n",
    "\n",
    "term\n: ",
    "An otter. ",
    "# A\n",
]


def test_evidence_is_verbatim_and_on_its_lines(embedded):
    trail = embedded({"corpus.chunk_tokens": 16})

    @settings(max_examples=40, deadline=None)
    @given(st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from([1, 1, 6])), max_size=14))
    def check(runs):
        text = "".join(piece * times for piece, times in runs) + "otter"
        trail.ingest({"id": "a", "text": text, "markup": "markdown", "starts_at_line": 3})
        evidence = trail.ask("otter", profile="lexical", budget_tokens=150).evidence
        assert evidence
        for item in evidence:
            assert item.text == " … ".join(text[start:end] for start, end in item.spans)
            offsets = [at for span in item.spans for at in span]
            assert offsets == sorted(offsets)
            assert item.lines == tuple(3 + text.count("\n", 0, offsets[at]) for at in (0, -1))

    check()


@pytest.mark.parametrize(
    ("syntax", "text"),
    [
        (
            "rst",
            "===\nTop\n===\nx\n\nSub\n===\n\nTwo::\n\n  No\n  --\n\n----\n\nEnd\n===\nx",
        ),
        (
            "asciidoc",
            "= Top\n:a: b\n\n== Sub\n\nAn example:\n----\n= No\n\nNo\n----\n\n== End ==\nx",
        ),
        ("markdown", "\nTop\n===\nx\n\n## Sub\n- ```\n  # No\n   ```\n<!--\n# No\n-->\n## End\nx"),
        ("markdown", "# Top\nx\n## Sub\n1. x\n\n    ```\n    ```sh\n   ```\n\n## End\nx"),
        ("asciidoc", "Top\n===\n\nOne.\n\nSub\n---\nTwo.\n\n////\n== No\n////\n\nEnd\n---\nx"),
    ],
)
def test_headings_of_other_markups(syntax, text):
    found = [section.headings for section in sections(text, syntax)]
    assert found == [["Top"], ["Top", "Sub"], ["Top", "End"]]


def test_links_and_lines_of_files(trail, tmp_path):
    guide = (
        "---\nsite: 1\n---\n\n# Guide\n\n## Set `up_it`!\n\nOtter.\n\n## Set *up_it*\n\nHeron.\n"
    )
    save(tmp_path / "kb/guide.md", guide)
    save(tmp_path / "kb/notes.rst", "Notes\n=====\n\nOne.\n\nMore\n----\n\nBadger.\n")
    trail.sync(tmp_path / "kb")
    found = [best(trail, word) for word in ("otter", "heron", "badger")]
    assert [(each.link, each.lines) for each in found] == [
        ("kb/guide.md#set-up_it", (5, 9)),
        ("kb/guide.md#set-up_it-1", (11, 13)),
        ("kb/notes.rst#L6-L9", (6, 9)),
    ]
    assert (found[2].title, found[2].headings) == ("Notes", ["Notes", "More"])


@pytest.mark.parametrize(
    ("fields", "link"),
    [
        ({"anchors": [[0, "top"], [7, "sheet=Q3 #1"], [99, "x"]]}, "a#sheet=Q3%20%231"),
        ({"markup": "paged", "text": "One\fOtter"}, "a#page=2"),
        ({"source": "https://example.org/a"}, "https://example.org/a#sub"),
        ({"source": "https://example.org/a#own"}, "https://example.org/a#own"),
        ({"id": "a.docx"}, "a.docx"),
        ({"text": "Otter"}, "a"),
    ],
)
def test_links_of_events(trail, fields, link):
    trail.ingest({"id": "a", "text": "# Top\n\n## Sub\n\nOtter."} | fields)
    found = best(trail, "otter")
    assert (found.link, found.lines) == (link, None)


def test_text_that_is_commented_out_is_shown_as_such(small):
    text = f"# Fees\n\n<!--\n## Old\n\n{WORDS} An otter is free. {WORDS}\n-->\n\nAll pay."
    small.ingest({"id": "a.md", "text": text, "markup": "markdown"})
    found = best(small, "otter")
    assert (found.text[:4], found.text[-3:], found.headings) == ("<!--", "-->", ["Fees"])


def test_a_fence_or_a_table_may_open_a_page(small):
    code = "```\ncall()\n```\n"
    pages = ["One.", code, "An otter.", HEADER + ROWS, "| Port | Boats |\n|---|---|\n" + ROWS, code]
    pages[4] += "| Quay | 7 |\n"
    small.ingest({"id": "a", "text": "\f".join(pages), "markup": "paged"})
    assert best(small, "otter").text == "An otter."
    assert best(small, "quay").text.startswith("| Port | Boats |\n")
    shown = small.ask("depot 159", profile="lexical").evidence
    assert {each.text.split("\n")[0] for each in shown if each.page == 4} == {"| Depot | Vans |"}


def test_places_are_exported_and_change_with_no_embedding(trail):
    event = {"id": "a", "text": "Otter."}
    trail.ingest(event)
    [receipt] = trail.ingest([event | {"anchors": [[0, "slide=3"]], "starts_at_line": 4}])
    assert receipt.embedded == 0
    assert best(trail, "otter").link == "a#slide=3"
    [exported] = trail.export()
    assert (exported.anchors, exported.starts_at_line) == ([(0, "slide=3")], 4)


def test_a_document_is_shown_with_its_cuts(small, cli):
    text = f"# Fleet\n\n{HEADER}{ROWS}\x1b[2J"
    small.ingest([{"id": id, "text": text, "starts_at_line": 1} for id in ("fleet-a", "fleet-b")])
    printed = cli.run("docs", "t-a", "--show").stdout
    assert all(row in printed for row in ROWS.splitlines())
    assert "── fleet-a#1 · " in printed
    assert "at #fleet\n── under: Fleet\n── continues: | Depot | Vans |\n| Yard" in printed
    assert "\x1b" not in printed
    rows = cli.run("docs", "fleet-a", "--show", "--json").stdout.splitlines()
    assert "".join(json.loads(row)["text"] for row in rows) == text
    assert "2 documents match" in cli.run("docs", "fleet", "--show", status=None).stderr
