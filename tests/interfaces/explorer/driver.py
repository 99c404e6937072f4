"""Drives the explorer as a person would, on one server and collection."""

from typing import NamedTuple
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.interfaces.browser import PATIENCE_MS
from tests.interfaces.serving import Server, secret_of

PHONE = {"width": 390, "height": 844}


class Site(NamedTuple):
    server: Server
    collection: str | None = None
    needs_key: bool = False

    def post(self, route, body):
        inside = f"collections/{self.collection}/" if self.collection else ""
        response = self.server.post(f"/v1/{inside}{route}", body)
        assert response.status_code == 200, response.text
        return response.json()

    def store(self, *documents):
        self.post("documents", documents)
        return self

    def ask(self, text, **fields):
        return self.post("query", {"text": text, "deadline_ms": PATIENCE_MS, **fields})


class Explorer:
    def __init__(self, page):
        self.page = page
        self.titles = page.locator(".passage h3")
        self.verdict = page.locator(".verdict .pill")
        self.window = page.locator(".window")
        self.source = page.get_by_role("dialog")

    def open(self, site, view="explore", key="operator", **fields):
        fields = {"collection": site.collection, "deadline": PATIENCE_MS} | fields
        stated = urlencode({name: value for name, value in fields.items() if value}, doseq=True)
        self.page.goto(f"{site.server.url}/#{view}?{stated}")
        if site.needs_key and not self.page.evaluate("sessionStorage.length"):
            self.sign_in(secret_of(key))
        expect(self.page.locator("#tabs a").first).to_be_visible()

    def sign_in(self, secret):
        self.page.get_by_label("Key").fill(secret)
        with self.page.expect_navigation():
            self.press("Use key")

    def ask(self, text=""):
        """Gives the query event that the page sent."""
        self.page.get_by_label("Question").fill(text)
        return self.asking(lambda: self.page.get_by_label("Question").press("Enter"))

    def asking(self, act):
        with self.page.expect_response("**/query") as answer:
            act()
        self.settle()
        return answer.value.request.post_data_json

    def why(self, name, quote=""):
        self.page.get_by_label("Document", exact=True).fill(name)
        self.page.get_by_label("Quote").fill(quote)
        with self.page.expect_response("**/why"):
            self.press("Explain")
        self.settle()

    def settle(self):
        expect(self.page.locator(".progress")).to_have_count(0)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True).first

    def assert_nothing_ran(self):
        assert self.page.evaluate("window.ran") is None
        made = ":is(main, dialog) :is(img, script, b:empty), a[href^=javascript]"
        assert self.page.locator(made).count() == 0

    def assert_fits(self):
        """Nothing needs sideways scrolling."""
        too_wide = """[document.documentElement, ...document.querySelectorAll(".card, .reading")]
            .filter((each) => each.scrollWidth > each.clientWidth + 1)
            .map((each) => each.className || each.tagName)"""
        assert self.page.evaluate(too_wide) == []
