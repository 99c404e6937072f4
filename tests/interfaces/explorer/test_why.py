"""Why not: on a document, a chunk or a quote, and its fix."""

from playwright.sync_api import expect

from tests.interfaces.explorer.corpus import CANAL_RULE, HARBOUR

# Leaves room for the first passage alone.
KAYAKS = {"q": "kayaks paddle licence", "set": "rerank.depth=1", "budget": 70}


def test_a_dropped_chunk_and_a_quote_get_their_own_verdicts(site, explorer, page):
    chunk = f"{HARBOUR['id']}#2"
    explorer.open(site, why=HARBOUR["id"], **KAYAKS)
    expect(explorer.verdict).to_have_text("found")
    page.locator(".journey.lost > text", has_text="rules.md#2").click()
    expect(page.locator(".subject")).to_have_text(chunk)
    expect(explorer.verdict).to_have_text("wrong passage")
    expect(page.locator(".journey.chosen title")).to_contain_text(chunk)
    explorer.why("Harbour rules", "paddle licence")
    expect(explorer.verdict).to_have_text("found")
    explorer.why("Harbour rules", "lower lock")
    expect(explorer.verdict).to_have_text("wrong passage")
    page.locator(".subject").click()
    expect(explorer.source.locator("mark")).to_have_text("lower lock")


def test_selected_text_becomes_the_quote(local, explorer, page):
    explorer.open(local, doc=HARBOUR["id"], **KAYAKS)
    explorer.source.locator("pre").last.select_text()
    explorer.link("Why not this quote?").click()
    expect(explorer.source).to_be_hidden()
    expect(page.get_by_label("Quote")).to_have_value(f"{CANAL_RULE} Kayaks go first.")
    expect(explorer.verdict).to_have_text("wrong passage")


def test_a_window_that_a_verdict_has_outrun_is_marked_as_stale(site, explorer, page):
    explorer.open(site, q="hovercraft ferry")
    explorer.why("hovercraft.md")
    expect(explorer.verdict).to_have_text("not ingested")
    expect(page.locator(".stale")).to_have_count(0)
    site.store({"id": "hovercraft.md", "title": "Hovercraft", "text": "hovercraft ferry"})
    explorer.why("hovercraft.md")
    expect(explorer.verdict).to_have_text("found")
    expect(page.locator(".stale")).to_contain_text("out of date")
    page.locator(".stale").get_by_role("button").click()
    expect(explorer.titles.first).to_have_text("Hovercraft")
    expect(explorer.verdict).to_have_text("found")
    expect(page.locator(".stale")).to_have_count(0)
    site.store({"id": "hovercraft.md", "deleted": True})


def test_a_fix_runs_on_its_own_question_and_comes_off_whole(site, explorer, page):
    explorer.open(site, q="ferry", budget=60, why="ferry-9")
    expect(explorer.verdict).to_have_text("over budget")
    page.get_by_label("Question").fill("another question")
    tried = explorer.asking(explorer.link("Try it").click)
    assert tried["text"] == "ferry"
    assert tried["budget_tokens"] > 60
    expect(explorer.verdict).to_have_text(["found", "buried"])
    expect(page.locator(".why .bad")).to_have_count(0)
    expect(explorer.titles.filter(has_text="Ferry 9")).to_be_visible()
    removed = explorer.asking(page.get_by_role("link", name="Remove selection.budget").click)
    assert (removed["budget_tokens"], removed["settings"]) == (60, {})


def test_a_near_name_is_offered_and_never_taken_silently(local, explorer, page):
    explorer.open(local, q="kayaks")
    for name in ("docs/harbour/rules.md", "rulez.md", "ules.md"):
        explorer.why(name)
        expect(explorer.verdict).to_have_text("not ingested")
        expect(page.locator(".why .chip")).to_have_text([HARBOUR["id"]])
    page.locator(".why .chip").click()
    expect(explorer.verdict).to_have_text("found")
    expect(page.locator(".subject")).to_have_text(HARBOUR["id"])
