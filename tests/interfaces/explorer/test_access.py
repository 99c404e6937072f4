"""The page by keyboard, on a phone, with a bad connection, and with each kind of key."""

import re

from playwright.sync_api import expect

from tests.interfaces.explorer.corpus import HARBOUR
from tests.interfaces.explorer.driver import PHONE, Site


def tab_to(page, target, most):
    for _ in range(most):
        page.keyboard.press("Tab")
        if target.evaluate("(element) => element === document.activeElement"):
            return
    raise AssertionError(f"{target} is more than {most} tabs away")


def test_everything_is_in_reach_of_the_keyboard(local, explorer, page):
    keys = page.keyboard
    explorer.open(local)
    keys.type("tide table")
    keys.press("Enter")
    tab_to(page, page.get_by_label("Document", exact=True), 8)
    keys.type("tides")
    keys.press("Enter")
    expect(explorer.verdict).to_have_text("found")
    title = explorer.titles.first.get_by_role("link")
    tab_to(page, title, 6)
    keys.press("Enter")
    expect(explorer.source.locator("mark")).to_be_visible()
    keys.press("Escape")
    expect(page).not_to_have_url(re.compile("doc="))
    expect(title).to_be_focused()
    text = page.locator(".passage .text").first
    folded = text.bounding_box()["height"]
    tab_to(page, page.get_by_role("button", name="Show all"), 1)
    keys.press("Space")
    assert text.bounding_box()["height"] > 2 * folded
    keys.press("/")
    expect(page.get_by_label("Question")).to_be_focused()
    expect(page.get_by_label("Question")).to_be_empty()


def test_every_view_fits_a_phone(local, explorer, page):
    page.set_viewport_size(PHONE)
    explorer.open(local, q=f"ferry {'x' * 200}", budget=60, why="ferry-9")
    expect(explorer.verdict).to_be_visible()
    expect(page.locator(".chart")).to_be_visible()
    explorer.assert_fits()
    explorer.open(local, q="ferry", budget=60)
    box = page.get_by_label("Document", exact=True)
    expect(page.get_by_role("heading", name="ferry", exact=True)).to_be_visible()
    explorer.settle()
    expect(box).to_be_in_viewport()
    assert box.bounding_box()["width"] > 200
    page.get_by_text("as a list").click()
    page.locator(".dropped a").last.click()
    expect(explorer.verdict).to_be_in_viewport()
    for view, fields, part in (
        ("documents", {}, "tbody"),
        ("documents", {"doc": HARBOUR["id"]}, ".chunks"),
        ("requests", {}, "tbody"),
        ("live", {}, ".tile"),
    ):
        explorer.open(local, view, **fields)
        expect(page.locator(part).first).to_be_visible()
        explorer.assert_fits()


def test_a_slow_or_lost_answer_is_said_in_plain_words(local, explorer, page):
    held = []
    explorer.open(local, q="ferry")
    expect(explorer.titles.first).to_be_visible()
    page.get_by_label("Document", exact=True).fill(" ")
    explorer.press("Explain")
    expect(page.locator(".why input:invalid")).to_be_focused()
    page.route("**/query", lambda route: held.append(route))
    explorer.press("Ask again")
    expect(page.locator(".progress")).to_contain_text(re.compile(r"Asking…\d+ s"))
    held[0].abort("internetdisconnected")
    expect(page.locator(".notice.bad")).to_contain_text("The server can’t be reached")
    expect(explorer.window).to_have_count(0)
    page.unroute("**/query")
    explorer.press("Try again")
    expect(explorer.titles.first).to_be_visible()


def test_a_key_is_refused_accepted_and_dropped(in_process, explorer, page):
    page.goto(f"{in_process.url}/#explore?q=canteen&deadline=60000")
    explorer.sign_in("not-a-key")
    expect(page.locator(".notice.bad")).to_contain_text("doesn’t know that key")
    explorer.sign_in("the-test-key-of-staff")
    expect(explorer.titles.first).to_have_text("Canteen hours")
    explorer.press("Sign out")
    expect(page.get_by_label("Key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
    assert "canteen" not in (page.content() + page.url).lower()


def test_a_read_key_gets_all_that_it_may_have_and_no_more(server, explorer, page):
    site = Site(server, needs_key=True)
    refused = []
    page.on("response", lambda response: response.status == 403 and refused.append(response.url))
    explorer.open(site, key="staff", q="canteen", budget=3, why="p")
    explorer.link("Try it").click()
    expect(explorer.titles.first).to_have_text("Canteen hours")
    expect(page.locator("#tabs a")).to_have_text(["Explore", "Documents"])
    expect(page.locator(".chart, .bars, .mark")).to_have_count(0)
    explorer.press("Not helpful")
    expect(page.locator(".said").first).to_contain_text("Stored")
    explorer.why("Zugzwan")
    expect(explorer.verdict).to_have_text("not ingested")
    explorer.link("Documents").click()
    explorer.link("Canteen hours").click()
    expect(explorer.source).to_contain_text("canteen opens at noon")
    expect(page.get_by_label("Files")).to_have_count(0)
    assert not re.search("sealed|Zugzwang", page.content())
    explorer.open(site, "gaps")
    expect(page.locator("main")).to_contain_text("needs an operator’s key")
    assert refused == []
    explorer.open(site, q="canteen", principal="board")
    expect(page.locator(".notice.bad")).to_contain_text("may not state the principal 'board'")


def test_a_key_that_is_bound_to_a_collection_starts_there(streamed, explorer, page):
    refused = []
    page.on("response", lambda response: response.status == 403 and refused.append(response.url))
    with streamed.server.new_key("tenant", role="operator", collections=["ferr*"]) as key:
        page.goto(f"{streamed.server.url}/#explore?q=ferry&deadline=60000")
        explorer.sign_in(key)
        expect(explorer.titles.first).to_contain_text("Ferry")
        expect(page.locator("#collection option")).to_have_text(["ferries"])
        explorer.link("Live").click()
        expect(explorer.link("ferry")).to_be_visible()
        assert refused == []
    expect(page.locator(".notice.bad")).to_contain_text("may have been revoked")
    expect(page.locator("table")).to_have_count(0)
