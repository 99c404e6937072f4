"""The report of `eval --html`."""

import json

from playwright.sync_api import expect

from tests.interfaces.explorer.corpus import CANAL_RULE, HARBOUR, MARKED_UP, MARKUP
from tests.interfaces.explorer.driver import PHONE

KAYAKS = "kayaks paddle licence"
LABELS = [
    {"id": "markup", "text": f"gondola {MARKUP}", "expect": [MARKED_UP["id"]]},
    {"id": "second", "text": "ferry", "expect": ["ferry-2"]},
    # Its document ranks first, so only its verdict shows that it is a miss.
    {"id": "miss", "text": KAYAKS, "expect": [HARBOUR["id"]], "quotes": [CANAL_RULE]},
    {"id": "faulty", "text": "ferry", "expect": [MARKUP]},
]


def test_the_report_says_what_eval_found_and_loads_nothing(local, explorer, page, tmp_path):
    labels, baseline, report = (tmp_path / name for name in ("a.jsonl", "b.json", "c.html"))
    labels.write_text("\n".join(map(json.dumps, LABELS)))
    cli = local.server.cli
    baseline.write_text(json.dumps(cli.json("eval", labels, status=None)))
    options = ["--budget", 140, "--until", "selection", "--set", "rerank.depth=1", "--ablate"]
    scored = cli.json(
        "eval", labels, *options, "--baseline", baseline, "--html", report, status=None
    )
    [lost] = next(each for each in scored["per_query"] if each["id"] == "miss")["expected"]
    assert (lost["verdict"], lost["stage"]) == ("wrong_passage", "fusion")

    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    page.goto(report.as_uri())
    expect(page.locator("header .muted")).to_contain_text(["budget 140", "until selection"])
    expect(page.locator("summary .muted")).to_have_text(["second", "miss", "markup"])
    miss = page.locator("details", has_text=KAYAKS)
    miss.locator("summary").click()
    cross = miss.locator(".cross").bounding_box()
    fusion = miss.locator(".name", has_text="fusion").bounding_box()
    assert fusion["x"] < cross["x"] < fusion["x"] + fusion["width"]
    expect(page.locator(".bars li", has_text="rerank")).to_contain_text("never ran")
    expect(page.locator(".notice.bad")).to_contain_text("second")
    expect(
        page.locator("section", has_text="each layer adds").locator(".pill").first
    ).to_be_visible()
    expect(page.locator("section", has_text="Faults in the labels")).to_contain_text("faulty")
    page.locator("summary", has_text="gondola").click()
    expect(page.locator(".journey title").last).to_have_text(f"{MARKED_UP['id']}: found")
    assert loaded == [report.as_uri()]
    explorer.assert_nothing_ran()
    page.set_viewport_size(PHONE)
    explorer.assert_fits()
