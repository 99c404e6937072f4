import random
import time
from contextlib import closing

import msgspec
import numpy as np
import pytest

from evitrail.queries import Query
from evitrail.topology import Traces
from evitrail.traces import RESULT_STAGE, Outcome, TraceEntry
from evitrail_workers.traces.log import Position, TraceLog
from evitrail_workers.traces.totals import summarise


def request(id, text="otter", hours_ago=0.0, key=None, elapsed_ms=1.0):
    common = {
        "request": id,
        "key": key or f"key-{id}",
        "started_at": (time.time() - hours_ago * 3600) * 1000,
    }
    entries = [
        TraceEntry(stage="fusion", count_in=9, count_out=3, elapsed_ms=elapsed_ms, **common),
        TraceEntry(
            stage=RESULT_STAGE, outcome=Outcome(status="ok", query=Query(text=text)), **common
        ),
    ]
    return [msgspec.json.encode(entry) for entry in entries]


def ids(log, *conditions):
    return [found.last.request for found in log.requests(*conditions)]


@pytest.fixture
def log(tmp_path):
    retention = Traces(keep_hours=2, keep_requests=5)
    with closing(TraceLog(f"sqlite:///{tmp_path / 'log.db'}", retention)) as log:
        yield log


def test_the_log_is_bounded_by_age_and_size_and_the_totals_are_not(log):
    log.append([*request("old", hours_ago=3), *request("young", hours_ago=1)])
    assert (ids(log), log.entries("old")) == (["young"], [])
    for number in range(8):
        log.append(request(str(number)))
    log.prune()
    assert ids(log) == ["7", "6", "5", "4", "3"]
    assert log.totals()[RESULT_STAGE].runs == 10


def test_a_request_whose_entries_came_apart_counts_once_towards_the_size(log):
    for number in range(8):
        for entry in request(str(number)):
            log.append([entry])
    log.prune()
    assert ids(log) == ["7", "6", "5", "4", "3"]
    assert [entry.stage for entry in log.entries("3")] == ["fusion", RESULT_STAGE]


def test_the_log_is_bounded_in_bytes(tmp_path):
    with closing(TraceLog(f"sqlite:///{tmp_path / 'log.db'}", Traces(keep_megabytes=0.1))) as log:
        for number in range(8):
            log.append(request(str(number), "x" * 30_000))
        log.prune()
        assert ids(log) == ["7", "6", "5"]


def test_words_are_matched_as_text_in_any_case(log):
    log.append([*request("a", "Größe 100%"), *request("b", "100 sizes_\0")])
    assert [ids(log, text) for text in ("GRÖßE", "100%", "100", "_", "x")] == [
        ["a"],
        ["a"],
        ["b", "a"],
        ["b"],
        [],
    ]


def test_a_reused_id_gives_its_latest_request_and_a_key_gives_any(log):
    log.append([*request("same", "first", key="k1"), *request("same", "second", key="k2")])
    log.append(request("same", "third", key="k2"))
    assert [len(log.entries(name)) for name in ("same", "k1", "nothing")] == [2, 2, 0]
    assert [log.entries(name)[-1].outcome.query.text for name in ("same", "k1")] == [
        "third",
        "first",
    ]


def test_two_collectors_count_an_entry_once_and_junk_is_passed_over(log):
    move = (log.position(), Position("5-0", 2))
    assert log.append([*request("a"), b"junk"], move)
    assert not log.append(request("a"), move)
    assert (log.position(), log.totals()["fusion"].count_in) == (move[1], 9)


def test_percentiles_are_within_three_percent(log):
    draw = random.Random(0)
    times = [draw.lognormvariate(2, 1.5) for _ in range(2_000)]
    log.append([entry for at, ms in enumerate(times) for entry in request(str(at), elapsed_ms=ms)])
    measured = summarise(log.totals(), 0).stages[0].elapsed_ms
    exact = {f"p{p}": np.percentile(times, p, method="inverted_cdf") for p in (50, 95, 99)}
    assert measured == pytest.approx(exact, rel=0.03)


def test_in_process_requests_are_logged_without_passage_text(trail):
    trail.ingest([{"id": "a", "title": "Heading", "text": "The otter census is confidential."}])
    trail.ask("otter", id="kept", settings={"fusion.second_hop": True})
    trail.ask("otter", id="rerun", record=False)
    trail.close()
    with closing(TraceLog(trail.config.trace_url, Traces())) as log:
        assert ids(log) == ["kept"]
        stored = msgspec.json.encode(log.entries("kept"))
    assert b"a#0" in stored and b"census" not in stored
