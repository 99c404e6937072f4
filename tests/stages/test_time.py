import json
from datetime import UTC, date, datetime, timedelta

import pytest
from tests.support.models import TINY

from evitrail_workers import Embedded

FIRST_DAY = date(2020, 1, 1)
DAYS = 1_200
TOPICS = ["The roof was repaired.", "Stock was counted.", "A fire drill was held at noon."]
RULES = "Staff book trains in standard class, and keep receipts. Laptops are {} for contractors."


def dated(id, timestamp, text, title="", **more):
    return {"id": id, "timestamp": str(timestamp), "title": title, "text": text, **more}


def minutes(number):
    text = f"Minutes of the operations meeting. {TOPICS[number % 3]}"
    return dated(f"ops/{number:04}", FIRST_DAY + timedelta(number), text, "Operations meeting")


@pytest.fixture(scope="module", params=[1, 2], ids=["whole", "sharded"])
def archive(request, tmp_path_factory):
    """Far more look-alikes than a retriever returns, and newer documents on other subjects."""
    shards = {"workers.lexical.shards": request.param, "workers.dense.shards": request.param}
    others = [dated(f"menu/{at}", "2024-05-01", f"Canteen menu number {at}.") for at in range(150)]
    secret = minutes(DAYS + 1) | {"acl": ["board"]}
    with Embedded(TINY | shards, home=tmp_path_factory.mktemp("archive")) as trail:
        trail.ingest([*map(minutes, range(DAYS)), *others, secret])
        yield trail


def ranked(trail, text, settings=None, **options):
    settings = {"rerank.skip": False, "selection.drop_duplicates": False} | (settings or {})
    result = trail.ask(text, settings=settings, deadline_ms=600_000, **options)
    assert result.status == "ok"
    return [each.doc_id for each in sorted(result.evidence, key=lambda each: each.rank)]


@pytest.mark.parametrize("profile", ["default", "fast", "lexical"])
@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("What was discussed at the operations meeting on 27 September 2022?", 1_000),
        ("What was said at the latest operations meeting?", DAYS - 1),
        ("When was the roof last repaired, most recently?", DAYS - 3),
        ("the last operations meeting in September 2022", 1_003),
        ("operations meeting as of 27 Sep 2022", 1_000),
    ],
)
def test_time_finds_one_among_look_alikes(archive, profile, text, number):
    assert ranked(archive, text, profile=profile)[0] == f"ops/{number:04}"


@pytest.mark.parametrize(
    ("period", "first", "last"),
    [
        ("in September 2022", 974, 1_003),
        ("between 20 and 22 September 2022", 993, 995),
        ("from 20 September to 22 September 2022", 993, 995),
        ("since April 2023", 1_186, DAYS),
    ],
)
def test_a_period_comes_first(archive, period, first, last):
    found = ranked(archive, f"operations meeting {period}")[:3]
    assert all(first <= int(id.removeprefix("ops/")) <= last for id in found)


@pytest.mark.parametrize("text", ["What happened on 9/27/2022?", "2022-09-27"])
def test_a_date_alone_finds_its_document(archive, text):
    assert ranked(archive, text)[0] == "ops/1000"


def test_permissions_and_filters_hold(archive):
    text = "latest operations meeting"
    assert ranked(archive, text, principals=["board"])[0] == f"ops/{DAYS + 1}"
    assert ranked(archive, text, filter={"timestamp": {"$lt": "2022-09-28"}})[0] == "ops/1000"


def test_a_date_hides_nothing_and_lifts_no_other_subject(archive):
    assert ranked(archive, "operations meeting in May 2024")[0].startswith("ops/")
    assert len(ranked(archive, "operations meeting on 27 September 2022")) > 1


def test_a_days_document_is_found_in_other_words(archive):
    assert "ops/1000" in ranked(archive, "team gossip of 27 September 2022")[:3]


def test_time_on_streams(cli):
    events = "\n".join(json.dumps(minutes(number)) for number in range(150))
    with cli.up():
        cli.run("ingest", "-", input=events)
        for text in ("latest operations meeting", "operations meeting on 29 May 2020"):
            evidence = cli.json("ask", text, "--deadline", 60_000)["evidence"]
            assert min(evidence, key=lambda each: each["rank"])["doc_id"] == "ops/0149"


def test_yesterday(trail):
    today = datetime.now(UTC).date()
    trail.ingest(
        [dated(str(ago), today - timedelta(ago), f"Shift report {ago}") for ago in range(9)]
    )
    assert ranked(trail, "shift report from yesterday")[0] == "1"


def test_a_year_that_is_the_subject_keeps_its_document(trail):
    trail.ingest(
        [
            dated("plan", "2023-11-01", "The budget for 2024 is nine million."),
            dated("next", "2024-11-01", "The budget for 2025 is ten million."),
        ]
    )
    assert ranked(trail, "What is the budget for 2024?")[0] == "plan"


def test_a_day_in_a_files_name_counts(trail):
    trail.ingest([{"id": f"2026-03-0{day}.md", "text": "Shift report."} for day in range(1, 10)])
    assert ranked(trail, "shift report of March 7th, 2026")[0] == "2026-03-07.md"


@pytest.mark.parametrize(
    "text",
    [
        "What is the motor current?",
        "maximum current limit of the motor",
        "the current limit of the motor",
    ],
)
def test_electric_current_is_no_time(trail, text):
    sheet = dated("sheet", "2019-01-01", "The motor current has a maximum draw and limit of 3 A.")
    trail.ingest([sheet, dated("memo", "2026-01-01", "Motor paint: maximum draw, limit one coat.")])
    assert ranked(trail, text)[0] == "sheet"


@pytest.mark.parametrize(
    ("text", "old", "new", "first"),
    [
        (
            "fee for a current account",
            "A current account has no fee.",
            "Each account has a fee.",
            0,
        ),
        ("the last name field", "Last name field: 40 letters.", "The name field is gone.", 0),
        ("print the current directory", "Print the current directory.", "Print a directory.", 0),
        ("current gain of the stage", "Current gain of the stage: 40.", "The stage has gain.", 0),
        ("Who is the current chair?", "Our current chair is Ana.", "Bo is chair from today.", 1),
        ("current version", "Current version: 1.2 of the app.", "Current version: 2, at last.", 1),
    ],
)
def test_the_best_passage_shows_whether_current_and_last_mean_time(trail, text, old, new, first):
    trail.ingest([dated("0", "2019-01-01", old), dated("1", "2026-01-01", new)])
    assert ranked(trail, text)[0] == str(first)


@pytest.mark.parametrize("profile", ["default", "fast"])
@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("Are laptops allowed for contractors?", ["new", "old"]),
        ("Were laptops previously allowed for contractors?", ["old", "new"]),
        ("laptops for contractors in 2024", ["old", "new"]),
    ],
)
def test_editions(trail, profile, text, order):
    old = dated("old", "2024-02-01", RULES.format("allowed"), "Rules v1")
    others = [{"id": str(at), "text": f"Parking space {at} is allowed."} for at in range(5)]
    trail.ingest([old, dated("new", "2026-02-01", RULES.format("forbidden"), "Rules v2"), *others])
    assert ranked(trail, text, profile=profile)[:2] == order


def test_records_from_one_template_are_no_editions(trail):
    text = "The invoice was sent by email to {}, and is paid by bank transfer within a month."
    trail.ingest(
        [
            dated("a", "2024-01-01", text.format("Alder")),
            dated("b", "2025-01-01", text.format("Birch")),
        ]
    )
    assert ranked(trail, "How was the invoice sent to Alder?")[0] == "a"
    assert ranked(trail, "alder invoice")[0] == "a"
