"""Past requests, gaps and Live, also while parts of the deployment are away."""

import os
import re
import signal
from contextlib import contextmanager

from playwright.sync_api import expect

from evitrail.streams import Keys
from tests.interfaces.explorer.driver import Site
from tests.interfaces.serving import SETTINGS, serving
from tests.support.commands import Evitrail
from tests.support.servers import eventually


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextmanager
def one_worker(cli, redis_server):
    with cli.start("worker", "assembly") as worker:
        try:
            eventually(lambda: redis_server.client.exists(Keys("evitrail").workers), 120)
            yield
        finally:
            worker.kill()


def test_a_past_request_shows_what_it_got_and_can_be_asked_again(site, explorer, page):
    history = [{"role": "assistant", "text": "Boats: all sorts."}]
    asked = {"history": history, "principals": ["cn=ann,ou=crew"], "budget_tokens": 60}
    given = site.ask("which ferry sails", **asked)["evidence"]
    explorer.open(site, "requests", text="sails")
    explorer.link("which ferry sails").click()
    expect(explorer.titles).to_have_text([item["doc_id"] for item in given])
    expect(page.locator(".journey").first).to_be_attached()
    explorer.why("ferry-9")
    expect(page.locator(".verdict")).to_contain_text("Then: over budget")
    assert explorer.asking(explorer.link("Ask again now").click).items() >= asked.items()
    assert explorer.ask().items() >= asked.items()


def test_gaps_lead_to_their_requests(site, explorer, page):
    site.ask("can I bring a parrot on the ferry", id="parrot")
    site.post("feedback", {"request": "parrot", "citation": 1, "useful": False})
    explorer.open(site, "gaps", text="parrot")
    expect(page.locator(".gaps .pill")).to_have_text("bad feedback: 1")
    explorer.link("can I bring a parrot on the ferry").click()
    expect(page.locator("main")).to_contain_text("request parrot")


def test_live_starts_with_what_came_before_and_times_only_work(site, explorer, page):
    site = site._replace(collection="quiet").store({"id": "raft", "text": "raft"})
    for n in range(4):
        site.ask(f"raft {n}")
    explorer.open(site, "live")
    for tab in ("Documents", "Live"):
        explorer.link(tab).click()
    expect(page.locator("td a")).to_have_text([f"raft {n}" for n in (3, 2, 1, 0)])
    expect(page.locator(".tile", has_text="Median")).to_contain_text(re.compile(r"\d m?s"))
    rerank = page.locator("tr", has_text="rerank")
    expect(rerank).to_contain_text("skipped: 4")
    expect(rerank.locator("[data-name='Work p50']")).to_have_text("–")
    site.ask("raft 4")
    expect(page.locator("td a").first).to_have_text("raft 4")


def test_a_worker_that_is_late_is_named_with_the_cause(streamed, explorer, page):
    workers = streamed.server.get("/v1/status").json()["status"]["workers"]
    [pid] = [beat["pid"] for beat in workers if beat["part"] == "rerank"]
    explorer.open(streamed, deadline=2_500)
    with frozen(pid):
        explorer.ask("ferry deck late")
    expect(explorer.window.locator(".notice")).to_contain_text("It ran without rerank: ")
    explorer.link("Live").click()
    row = page.locator("tr", has_text="ferry deck late")
    expect(row).to_contain_text(re.compile(r"ran without rerank: \w+.*degraded"))
    expect(page.locator("tr", has_text="passed over: 1")).to_contain_text(
        re.compile("rerank.*of 1")
    )


def test_live_says_when_its_figures_are_stale(tmp_path, redis_server, explorer, page):
    cli = Evitrail(tmp_path, SETTINGS, EVITRAIL_REDIS_URL=redis_server.url)
    alert = page.get_by_role("alert")
    with one_worker(cli, redis_server), serving(cli) as server:
        page.clock.install()
        explorer.open(Site(server), "live")
        expect(page.locator(".tile").first).to_be_visible()
        with frozen(server.process.pid):
            with page.expect_request("**/status"):
                page.clock.fast_forward(2_000)
            page.clock.fast_forward(5_000)
            expect(alert).to_contain_text(re.compile(r"not answering.*from \d\d:.*out of date"))
            expect(page.locator(".outdated .tile").first).to_be_visible()
        page.clock.fast_forward(2_000)
        expect(page.locator(".outdated")).to_have_count(0)
        redis_server.stop()
        page.clock.fast_forward(2_000)
        expect(alert).to_contain_text("can’t reach its workers")
        expect(page.locator(".outdated .tile").first).to_be_visible()
        assert str(redis_server.port) not in alert.inner_text()
