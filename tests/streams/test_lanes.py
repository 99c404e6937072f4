"""Lanes on a real Cluster of three primaries."""

import json
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from redis.crc import key_slot
from tests.streams import redis_setups
from tests.streams.deployed import PATIENT, deployed
from tests.streams.stand_ins import Obedient, everywhere
from tests.streams.test_recovery import noted
from tests.support.servers import eventually

from evitrail import Client
from evitrail.lanes import MOST_LANES, lane_keys, slot_of
from evitrail.streams import Keys

LANES = 6
KEYS = [lane_keys("evitrail", lane) for lane in range(LANES)]


@given(st.from_regex(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,20}", fullmatch=True))
def test_lanes_fall_evenly_on_equal_primaries(name):
    lanes = [lane_keys(name, lane) for lane in range(12)]
    assert lanes[0].queries == f"{{{name}}}:queries"
    assert [Keys(keys.tag).lane for keys in lanes] == [*range(12)]
    slots = [key_slot(keys.results("{x}").encode()) for keys in lanes]
    assert slots == [slot_of(keys.tag) for keys in lanes]
    for primaries, count in ((3, 3), (3, 6), (2, 6), (6, 6), (4, 12)):
        shares = Counter(slot * primaries // 16_384 for slot in slots[:count])
        assert set(shares.values()) == {count // primaries}


def test_the_names_of_lanes_never_change():
    assert [keys.tag for keys in KEYS[:3]] == ["evitrail", "evitrail/1/71", "evitrail/2/1"]
    assert len({lane_keys("evitrail", lane).tag for lane in range(MOST_LANES)}) == MOST_LANES


@pytest.fixture(scope="module")
def _cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lanes")
    with redis_setups.cluster(folder) as nodes:
        url = redis_setups.url_of(nodes)
        with deployed(folder, everywhere(Obedient), url) as deployment:
            deployment.nodes = nodes
            yield deployment


@pytest.fixture
def laned(_cluster):
    if _cluster.monitor.count < LANES:
        _cluster.monitor.raise_lanes(LANES)
    eventually(lambda: all_serve(_cluster), 60)
    yield _cluster
    eventually(lambda: all_serve(_cluster), 60)
    _cluster.assert_clean()


def all_serve(deployment):
    lanes = deployment.monitor.lanes.values()
    return [sum(beat.ready for beat in lane.workers()) for lane in lanes] == [8] * LANES


def publish(deployment, lane, text):
    """As a caller with a Cluster client does. Returns what reads the results."""
    found = deployment.monitor.lanes[lane]
    return partial(deployment.replies, deployment.publish(text, found), found)


def traced(deployment):
    """How many trace entries each lane that is up has had."""
    lanes = deployment.monitor.lanes.values()
    return [int(lane.redis.get(lane.keys.sequence) or 0) for lane in lanes]


def test_lanes_are_added_while_serving_and_each_request_runs_once(_cluster, tmp_path):
    notes, done = tmp_path / "notes", tmp_path / "done"
    text = f"fusion:note:{notes} fusion:sleep:0.02"
    events = ({"text": text, **PATIENT} for _ in iter(done.exists, True))
    workers = _cluster.pids()
    with ThreadPoolExecutor() as threads:
        results = threads.submit(lambda: list(_cluster.client.send_all(events)))
        try:
            listed = _cluster.cli.lines("lanes", LANES, "--json")
            eventually(lambda: all(traced(_cluster)))
        finally:
            done.touch()
    assert {result.status for result in results.result()} == {"ok"}
    assert len(noted(notes)) == len(results.result())
    assert _cluster.pids() == workers
    assert [lane["prefix"] for lane in listed] == [keys.prefix for keys in KEYS]
    assert set(Counter(lane["server"] for lane in listed).values()) == {2}
    stats = _cluster.cli.json("stats")
    assert (stats["requests"], stats["missed_spans"]) == (len(traced_results(_cluster)), 0)
    assert "can't fall" in _cluster.cli.run("lanes", 2, status=1).stderr


def traced_results(deployment):
    monitor = deployment.monitor
    return [each for each in monitor.traces_back_from(monitor.newest_trace_id()) if each.outcome]


def test_a_client_gives_each_primary_an_equal_share(laned):
    before = traced(laned)
    with Client(laned.url) as client:
        texts = [f"number {number}" for number in range(120)]
        results = client.send_all({"text": text, **PATIENT} for text in texts)
        assert [result.window for result in results] == texts
    added = [now - then for now, then in zip(traced(laned), before, strict=True)]
    assert all(15 * 8 <= entries <= 25 * 8 for entries in added), added


def test_a_backlog_in_one_lane_does_not_hold_up_another(laned):
    with laned.frozen("rerank"):
        backlog = [publish(laned, 1, "rerank:sleep:0.02") for _ in range(40)]
        alone = publish(laned, 4, "rerank:sleep:0.02")
        eventually(lambda: waiting(laned, "rerank") == 41)
    starts = [eventually(read)[0]["trace"][-3]["started_at"] for read in (alone, *backlog)]
    assert sum(start < starts[0] for start in starts) < 10


def waiting(deployment, part):
    status = deployment.monitor.status(None)
    return next(pool.backlog for pool in status.pools if pool.name == part)


def test_an_entry_that_kills_workers_takes_none_of_another_lane_with_it(laned, tmp_path):
    mended = tmp_path / "mended"
    with laned.frozen("fusion"):
        killer = publish(laned, 2, f"fusion:unless:{mended} fusion:sleep:0.1 fusion:die")
        others = [publish(laned, lane, "fusion:sleep:0.02") for lane in range(LANES)]
        eventually(lambda: waiting(laned, "fusion") == LANES + 1)
    assert "died 3 times" in eventually(killer, 60)[0]["error"]
    assert {eventually(read)[0]["status"] for read in others} == {"ok"}
    [letter] = laned.cli.lines("dead", "--json")
    assert letter["id"].startswith("2/")
    mended.touch()
    laned.cli.run("dead", "--requeue", letter["id"])
    assert eventually(lambda: killer()[1:])[0]["status"] == "ok"
    assert not list(laned.monitor.dead_letters())


def test_tail_shows_earlier_and_later_results_of_every_lane(laned):
    earlier = [eventually(publish(laned, lane, "a"))[0]["id"] for lane in reversed(range(LANES))]
    tail = ("tail", "--stage", "result", "--json", "-n", LANES)
    with laned.cli.start(*tail, stdout=subprocess.PIPE) as following:
        try:
            assert [json.loads(following.stdout.readline())["request"] for _ in earlier] == earlier
            later = {eventually(publish(laned, lane, "b"))[0]["id"] for lane in range(LANES)}
            assert {json.loads(following.stdout.readline())["request"] for _ in later} == later
        finally:
            following.send_signal(signal.SIGINT)


@pytest.mark.parametrize("lane, kind", [(1, "frozen"), (0, "killed")])
def test_queries_go_around_a_primary_that_is_down(laned, tmp_path, lane, kind):
    port = laned.monitor.lanes[lane].redis.info()["tcp_port"]
    [node] = [node for node in laned.nodes if node.port == port]
    go = tmp_path / "go"
    with Client(laned.url) as client:
        held = [client.submit({"text": f"dense:await:{go}", **PATIENT}) for _ in range(2 * LANES)]
        eventually(lambda: waiting(laned, "dense") == len(held))
        node.stop() if kind == "killed" else node.process.send_signal(signal.SIGSTOP)
        try:
            go.touch()
            assert {each.result().status for each in held} == {"ok"}
            assert {client.ask("new", **PATIENT).status for _ in range(LANES)} == {"ok"}
            if kind == "killed":
                _newcomers_do_without_the_first_lane(laned)
        finally:
            node.start() if kind == "killed" else node.process.send_signal(signal.SIGCONT)


def _newcomers_do_without_the_first_lane(deployment):
    deployment.signal("fusion", signal.SIGKILL)
    with Client(deployment.url) as client:
        assert client.ask("a new client, and a new worker", **PATIENT).status == "ok"
    status = deployment.cli.json("status", status=1)
    assert [lane["lane"] for lane in status["lanes"] if not lane["is_up"]] == [0, 5]
    assert status["problems"][0].startswith("lane 0 is down, and writes wait for it")
