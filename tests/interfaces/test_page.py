"""The explorer and the HTML report, in a real browser."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.interfaces.browser import PATIENCE_MS, chromium
from tests.interfaces.serving import SETTINGS, secret_of, serving, workplace

MARKUP = "</script><img src=x onerror=window.ran=1><script>window.ran=1</script><!--<b>"
FERRIES = [
    {"id": f"ferry-{n}", "title": f"Ferry {n}", "text": f"ferry {'deck ' * n}route{n}"}
    for n in range(1, 7)
]
MARKED_UP = {
    "id": f"id {MARKUP}",
    "title": f"title {MARKUP}",
    "source": "javascript:window.ran=1",
    "text": f"gondola {MARKUP}",
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def keyless(tmp_path_factory):
    with serving(workplace(tmp_path_factory, SETTINGS | {"rerank.depth": 4})) as server:
        yield server.store([*FERRIES, MARKED_UP])


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, or on anything that the page's policy had to block."""
    page, errors = browser.new_page(), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda line: "status of 40" in line.text or errors.append(line.text))
    yield page
    page.close()
    assert errors == []


def ask(page, text):
    expect(page.locator("#profile option").first).to_be_attached()
    page.get_by_label("Question").fill(text)
    page.get_by_role("button", name="Ask", exact=True).click()
    expect(page.locator(".passage").first).to_be_visible()


def ask_why(page, name):
    page.locator("#wanted").fill(name)
    page.get_by_role("button", name="Explain").click()


def sign_in(page, url, key):
    page.goto(url)
    page.get_by_label("Key").fill(secret_of(key))
    page.get_by_role("button", name="Use key").click()
    expect(page.locator("#identity")).to_contain_text(key)


def assert_nothing_ran(page):
    assert page.evaluate("window.ran") is None
    assert page.locator("main img, main script, main b:empty, a[href^=javascript]").count() == 0


def test_a_miss_is_drawn_explained_and_fixed(keyless, page):
    page.goto(keyless.url)
    ask(page, "ferry")
    expect(page.locator(".passage h3")).to_have_text([f"Ferry {n}" for n in range(1, 5)])
    expect(page.locator("#timeline .work")).to_have_count(7)
    expect(page.locator("#timeline .queued")).to_have_count(7)
    dropped = page.locator(".journey.lost > text", has_text="ferry-5#0")
    expect(dropped).to_have_text("ferry-5#0 · rank 5, shortlist 4")
    dropped.click()
    expect(page.locator("#explanation .pill")).to_have_text("cut at fusion")
    expect(page.locator(".journey.chosen")).to_have_count(1)
    page.get_by_role("button", name="Try it").click()
    expect(page.locator("#explanation .pill")).to_have_text("found")
    expect(page.locator(".passage h3", has_text="Ferry 5")).to_be_visible()


def test_why_takes_a_title_or_part_of_one(keyless, page):
    page.goto(keyless.url)
    ask(page, "ferry")
    for name, verdict in (
        ("Ferry 6", "cut at fusion"),
        ("rry 1", "found"),
        ("tram", "not ingested"),
    ):
        ask_why(page, name)
        expect(page.locator("#explanation .pill")).to_have_text(verdict)


def test_markup_stays_text_from_the_page_to_the_report(keyless, page, tmp_path):
    question = f"gondola {MARKUP}"
    page.goto(keyless.url)
    ask(page, question)
    expect(page.locator(".passage h3").first).to_have_text(MARKED_UP["title"])
    expect(page.locator(".passage .text").first).to_have_text(MARKED_UP["text"])
    ask_why(page, MARKED_UP["title"])
    expect(page.locator("#explanation .pill")).to_have_text("found")
    page.locator(".mark").first.click()
    expect(page.locator(".mark").first).to_have_attribute("aria-pressed", "true")
    assert_nothing_ran(page)

    labels, report = keyless.cli.home / "labels.jsonl", tmp_path / "report.html"
    assert json.loads(labels.read_text())["expect"] == [MARKED_UP["id"]]
    assert keyless.cli.json("eval", labels, "--html", report)["metrics"]["nDCG@10"] == 1
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    page.goto(report.as_uri())
    expect(page.locator("summary")).to_contain_text(question)
    expect(page.locator(".journey title")).to_have_text(f"{MARKED_UP['id']}: found")
    expect(page.locator(".tile", has_text="nDCG@10").locator("strong")).to_have_text("1.000")
    assert loaded == [report.as_uri()]
    assert_nothing_ran(page)


def test_the_report_shows_losses_a_baseline_and_an_ablation(keyless, page, tmp_path):
    labels, baseline, report = (tmp_path / name for name in ("a.jsonl", "b.json", "c.html"))
    expected = ("ferry-1", "ferry-6", MARKUP)
    events = ({"id": f"q{at}", "text": "ferry", "expect": [id]} for at, id in enumerate(expected))
    labels.write_text("\n".join(map(json.dumps, events)))
    baseline.write_text(
        json.dumps(keyless.cli.json("eval", labels, "--set", "rerank.depth=10", status=None))
    )
    keyless.cli.run(
        "eval", labels, "--baseline", baseline, "--ablate", "--html", report, status=None
    )
    page.goto(report.as_uri())
    expect(page.locator(".journey.lost > text")).to_have_text("ferry-6 · cut at fusion")
    expect(page.locator(".notice.bad")).to_contain_text("q1")
    expect(
        page.locator("section", has_text="What each layer adds").locator(".pill").first
    ).to_be_visible()
    expect(page.locator("section", has_text="Faults in the labels")).to_contain_text("q2")
    assert_nothing_ran(page)


def test_a_reader_gets_its_evidence_and_no_charts(in_process, page):
    sign_in(page, in_process.url, "staff")
    ask(page, "canteen")
    expect(page.locator(".passage h3").first).to_have_text("Canteen hours")
    for part in ("#ranks", "#timeline", "#live-tab", ".mark >> nth=0"):
        expect(page.locator(part)).to_be_hidden()
    ask_why(page, "sealed-7")
    expect(page.locator("#explanation .pill")).to_have_text("not ingested")
    page.locator("#principals").fill("board")
    page.get_by_role("button", name="Ask", exact=True).click()
    expect(page.locator("#problem")).to_contain_text("may not state the principal 'board'")


def test_the_live_view_follows_the_workers(on_streams, page):
    sign_in(page, on_streams.url, "operator")
    with page.expect_response("**/v1/trace"):
        page.get_by_role("link", name="Live").click()
    on_streams.ask(f"rota {MARKUP}")
    expect(page.locator("#recent button")).to_have_text(f"rota {MARKUP}")
    expect(page.locator("#stages th", has_text="Backlog")).to_be_visible()
    expect(page.locator("#stages tr", has_text="rerank")).to_contain_text(
        re.compile(r"\d m?s.*1 of 1")
    )
    assert_nothing_ran(page)
    page.locator("#recent button").click()
    expect(page.locator(".journey").first).to_be_attached()
