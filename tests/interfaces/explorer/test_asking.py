"""Questions, their windows, and what can be said of a passage."""

import json
import re
from pathlib import Path

from playwright.sync_api import expect

from tests.interfaces.explorer.corpus import MARKED_UP, MARKUP
from tests.interfaces.serving import secret_of
from tests.support.commands import HANDBOOK, ROOT


def test_the_address_brings_a_view_back_and_holds_no_key(site, explorer, page):
    explorer.open(site, budget=60)
    explorer.ask("ferry")
    explorer.why("ferry-9")
    titles = explorer.titles.all_inner_texts()
    shared = page.url
    assert titles[0].startswith("Ferry")
    assert secret_of("operator") not in shared
    explorer.ask("gondola")
    expect(explorer.verdict).to_have_count(0)
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(explorer.titles).to_have_text(titles)
        expect(explorer.verdict).to_have_text("over budget")
        expect(page.get_by_label("Budget")).to_have_value("60")
    explorer.link("Documents").click()
    explorer.link("Explore").click()
    expect(explorer.titles).to_have_text(titles)
    assert page.url == shared


def test_the_manuals_address_opens_its_verdict(local, explorer, page):
    manual = (ROOT / "docs" / "explorer.md").read_text()
    [fragment] = re.findall(r":8400/(#explore\S+)", manual)
    local.server.cli.run("ingest", HANDBOOK, "--collection", "handbook")
    page.goto(f"{local.server.url}/{fragment}&collection=handbook&deadline=60000")
    expect(page.locator(".subject")).to_have_text("handbook/accidents.md")
    expect(page.locator(".passage").first).to_contain_text(re.compile(r"lines \d+–\d+"))


def test_a_follow_up_is_sent_with_its_conversation(local, explorer, page):
    explorer.open(local)
    assert explorer.ask("kayaks: a paddle licence?")["history"] == []
    history = [{"role": "user", "text": "kayaks: a paddle licence?"}]
    assert explorer.ask("who needs it?")["history"] == history
    expect(explorer.titles.first).to_have_text("Harbour rules")
    assert explorer.ask()["history"] == history
    alone = explorer.asking(explorer.link("Ask it alone").click)
    assert (alone["text"], alone["history"]) == ("who needs it?", [])
    explorer.link("New conversation").click()
    expect(explorer.window).to_have_count(0)
    assert explorer.ask("ferry")["history"] == []


def test_an_empty_window_is_not_green_and_gives_its_reason(site, explorer, page):
    for fields, reason in (
        ({"collection": "bare"}, "There are no documents"),
        ({"budget": 3}, "The budget is too small"),
        ({"filter": '{"stie": "south"}'}, "passes the filter"),
    ):
        explorer.open(site, q="ferry", **fields)
        expect(explorer.window).to_contain_text(reason)
        expect(explorer.window.locator(".pill.good")).to_have_count(0)
    expect(explorer.window).to_contain_text("did you mean 'site'")
    explorer.link("Ask without the filter").click()
    expect(explorer.window.locator(".pill").first).to_have_class("pill good")
    expect(explorer.window).to_contain_text(re.compile("support: (strong|weak)"))
    expect(page.locator(".relevance").first).to_have_text(re.compile(r"[01]\.\d\d"))


def test_options_that_are_not_applied_yet_are_said_to_be_so(local, explorer, page):
    explorer.open(local, q="ferry")
    page.get_by_label("Filter").fill("{site: south}")
    expect(page.locator(".unapplied")).to_contain_text("other options")
    explorer.press("Ask again")
    expect(page.locator(".notice.bad")).to_contain_text("The filter must be JSON")
    expect(explorer.window).to_have_count(0)
    expect(page.locator(".unapplied")).to_be_empty()


def test_a_mark_is_read_back_and_answered_beside_its_passage(site, explorer, page):
    explorer.open(site, q="ferry route3")
    passage = page.locator(".passage").nth(1)
    mark = passage.get_by_role("button", name="Correct")
    mark.click()
    expect(passage.locator(".said")).to_contain_text("Marked")
    expect(passage.locator(".said")).to_be_in_viewport()
    for again in (page.reload, explorer.ask):
        again()
        expect(mark).to_have_attribute("aria-pressed", "true")
        expect(page.locator(".mark[aria-pressed=true]")).to_have_count(1)
    labels = Path(site.post("labels", {"query": "any"})["file"])
    assert json.loads(labels.read_text())["text"] == "ferry route3"
    mark.click()
    expect(passage.locator(".said")).to_contain_text("Unmarked")
    assert labels.read_text() == ""


def test_feedback_on_a_passage_is_stored_with_its_question(local, explorer, page):
    site = local._replace(collection="liked").store({"id": "a", "text": "punt"})
    explorer.open(site, q="punt")
    explorer.press("Helpful")
    expect(page.locator(".said")).to_contain_text("Stored")
    expect(page.get_by_role("button", name="Helpful", pressed=True)).to_have_count(1)
    [exported] = site.server.get("/v1/collections/liked/export").json()["documents"]
    assert [(each["query"], each["useful"]) for each in exported["store_feedback"]] == [
        ("punt", True)
    ]


def test_a_degraded_window_says_what_it_lacks_and_why(local, explorer, page):
    explorer.open(local, q="ferry gremlin")
    expect(explorer.window.locator(".pill.warn").first).to_have_text("degraded")
    expect(explorer.window.locator(".notice")).to_have_text(re.compile("without rerank.*gremlin"))
    expect(page.locator(".bars li", has_text="rerank")).to_contain_text("passed over")
    explorer.why("ferry-1")
    expect(page.locator(".steps li", has_text="rerank")).to_contain_text("did not run")


def test_markup_stays_text_in_every_view(local, explorer, page):
    question = f"gondola {MARKUP}"
    explorer.open(local, q=question, turn=f"assistant:{MARKUP}", why=MARKED_UP["title"])
    expect(explorer.titles.first).to_have_text(MARKED_UP["title"])
    expect(page.locator(".passage .text").first).to_have_text(MARKED_UP["text"])
    expect(page.locator(".subject")).to_have_text(MARKED_UP["id"])
    explorer.link(MARKED_UP["title"]).click()
    expect(explorer.source.locator("mark")).to_have_text(MARKED_UP["text"])
    expect(explorer.source).to_contain_text(MARKED_UP["source"])
    explorer.assert_nothing_ran()
    explorer.press("Close")
    for tab, text in (
        ("Documents", MARKED_UP["title"]),
        ("Live", question),
        ("Requests", question),
    ):
        explorer.link(tab).click()
        expect(explorer.link(text)).to_be_visible()
        explorer.assert_nothing_ran()
    explorer.link(question).click()
    expect(explorer.titles.first).to_have_text(MARKED_UP["id"])
    explorer.assert_nothing_ran()
