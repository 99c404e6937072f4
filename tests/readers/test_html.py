import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.readers.reading import event_of, refusal_of

from evitrail_workers.ingest.readers.html import as_markdown
from evitrail_workers.ingest.readers.html_tree import parse_html


def test_a_page_loses_its_furniture_and_nothing_else(tmp_path: Path) -> None:
    page = """<html><head><title>Site</title><style>p {}</style>
    <meta property="article:published_time" content="2026-03-01"></head><body>
    <nav><a href="/">Home</a></nav><div class="top-menu"><a href="/a">About</a></div>
    <header><h1>Canteen<a href="#top">¶</a></h1></header><script>track()</script>after script
    <form><div class="menu">Soup &amp; <a href="/b">bread</a> daily</div></form>
    <aside>Closed on Sundays.</aside><footer><a href="tel:1">Ring 555</a></footer>
    </body></html><p>Late note</p>"""
    event = event_of(tmp_path / "a.html", page)
    kept = ["# Canteen", "after script", "Soup & bread daily", "Closed on Sundays.", "Ring 555"]
    assert event["text"].split("\n\n") == [*kept, "Late note"]
    assert (event["title"], event["timestamp"]) == ("Canteen", "2026-03-01T00:00:00Z")


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p># of bikes<br>---<br>```</p>", "\\# of bikes\n\\---\n\\```"),
        ("<p>un<b>broken</b>\n 10<sup>3</sup> <img alt='a map'>", "unbroken 10^3 a map"),
        ("<pre># note\n  x = 1</pre>", "```\n# note\n  x = 1\n```"),
        ("<ol start=3><li>a<ul><li>b</ul><li>c</ol>", "3. a\n   - b\n4. c"),
        (f"<ol start={'9' * 4000}><li>a</ol>", "1. a"),
        ("<ul>loose<li>a</li></ul>", "loose\n\na"),
        (
            "<table><tr><th>a<th colspan=2>b<tr><td rowspan=2>1<td>x|y<td>p<tr><td>z<td>q</table>",
            "| a | b |  |\n| --- | --- | --- |\n| 1 | x\\|y | p |\n| 1 | z | q |",
        ),
        ("<table><tr><td><h2>Layout</h2><p>Body</td></tr></table>", "## Layout\n\nBody"),
        ("<table><tr><td>&nbsp;<td><p>Dear all,<ul><li>Lock up</table>", "Dear all,\n\n- Lock up"),
        ("<table><tr><td>News<tr><td>We have moved.</table>", "News\n\nWe have moved."),
        ("<nav><main>Unclosed</main>", "Unclosed"),
        ("<?xml version='1.0' encoding='utf-8'?><html><body>Café</body></html>", "Café"),
        ("<p>Refunds are <del>not</del> given. <s>40</s>55", "Refunds are given. 55"),
        ("<p>Fee <span style='text-decoration: line-through'>40</span>55", "Fee 55"),
        ("<p><input type=checkbox checked>Lock <input type=checkbox>Lamp", "[x] Lock [ ] Lamp"),
        ("<p>a_b *c* &lt;d&gt; &amp;amp; <code>e</code>", "a_b *c* <d> &amp; e"),
        (
            "<a href=x><h3>Linked</h3></a><h3><a class=toc-backref href=#t>Why?</a></h3>",
            "### Linked\n\n### Why?",
        ),
        ("<ul><li><h2>Step</h2>Do it</ul>", "## Step\n\nDo it"),
        (
            "<dl><dt>fob</dt><dt>key<dd><p>Opens doors.<p>Costs 5.<dt>pass<dd>For guests.</dl>",
            "fob, key\n: Opens doors.\n\n  Costs 5.\n\npass\n: For guests.",
        ),
        (
            "<table><tr><th>Plan<th>Extras<tr><td>Plus<td><table><tr><td>Lock<td>2<tr><td>Lamp"
            "<td>1</table></table>",
            "| Plan | Extras |\n| --- | --- |\n| Plus | Lock, 2; Lamp, 1 |",
        ),
        (
            "<table><tr><th rowspan=2>Site<th colspan=2>2026<tr><th>May<th>June"
            "<tr><td>North<td>1<td>2<td>late<tr><td>South</table>",
            "| Site | 2026 May | 2026 June |  |\n| --- | --- | --- | --- |\n"
            "| North | 1 | 2 | late |\n| South |  |  |  |",
        ),
        (
            "<nav><a href=/>Home</a><p>The depot is closed on Friday.</nav>",
            "The depot is closed on Friday.",
        ),
        ("<p>Press <a class=menu href=/m>File</a> first", "Press File first"),
        ("<div>" * 300 + "Deep", "Deep"),
        ("", ""),
    ],
    ids=lambda value: value[:30],
)
def test_structure(tmp_path: Path, html: str, text: str) -> None:
    assert event_of(tmp_path / "a.html", html)["text"] == text


@pytest.mark.parametrize(
    "page",
    [
        "<meta charset='windows-1252'><p>Café".encode("cp1252"),
        "<?xml version='1.0' encoding='iso-8859-1'?><p>Café".encode("latin-1"),
        "<meta charset='windows-1252'><p>Café".encode("utf-16"),
    ],
)
def test_a_page_declares_its_encoding(tmp_path: Path, page: bytes) -> None:
    assert event_of(tmp_path / "a.html", page)["text"] == "Café"


def test_each_heading_has_the_id_that_lands_on_it(tmp_path: Path) -> None:
    page = """<div id=page><p>Intro</p><h1>Top</h1><h2 id=own>Own</h2><h3>Under</h3>
    <section id=part><span id=alias></span><div><h2>Section</h2></div>
    <div class=note><h2>Note</h2></div></section>
    <h2><a name=inside></a>Inside</h2><p>Text</p><a name=before></a><h2>Before</h2><h2>None</h2>"""
    event = event_of(tmp_path / "a.html", page)
    found = {event["text"][at:].split()[1]: name for at, name in event["anchors"]}
    assert found == {
        "Top": "",
        "Own": "own",
        "Under": "own",
        "Section": "part",
        "Note": "part",
        "Inside": "inside",
        "Before": "before",
        "None": "",
    }


TAGS = "p div b a ul ol li dl dt dd table tr td th caption pre h2 h3 br blockquote"
MARKUP = st.sampled_from([f"<{slash}{tag}>" for tag in TAGS.split() for slash in ("", "", "/")])


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(MARKUP | st.none(), max_size=40))
def test_no_markup_loses_a_word(pieces: list[str | None]) -> None:
    page = "".join(piece or f" w{at}w " for at, piece in enumerate(pieces))
    text = as_markdown(parse_html(page))
    assert sorted(re.findall(r"w\d+w", text)) == sorted(re.findall(r"w\d+w", page))
    assert text.isascii()


def test_title_and_front_matter(tmp_path: Path) -> None:
    event = event_of(tmp_path / "a.html", "---\nacl: board\n---\n<title>The\nplan</title><p>Body")
    assert (event["title"], event["acl"], event["text"]) == ("The plan", ["board"], "Body")


@pytest.mark.parametrize("opening", ["<dl><dt>a</dt><dd>", "<dd><div>", "<ul><li>", "<font>" * 8])
def test_text_at_the_deepest_level_is_kept(tmp_path: Path, opening: str) -> None:
    assert event_of(tmp_path / "a.html", opening * 248 + "Deep")["text"].endswith("Deep")


def test_endless_nesting_is_refused(tmp_path: Path) -> None:
    assert "nested too deeply" in refusal_of(tmp_path / "a.html", "<div>" * 100_000 + "Deep")


def test_spans_that_multiply_a_table_past_the_limit_are_refused(tmp_path: Path) -> None:
    page = "<table><tr>" + "<td rowspan=100 colspan=100>a" * 1000
    assert "characters of text" in refusal_of(tmp_path / "a.html", page)
