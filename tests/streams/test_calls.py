"""Calls on Redis: a slow one holds nothing up, and none is begun twice."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.streams.deployed import KEYS, PATIENT, deployed
from tests.support.models import TINY
from tests.support.servers import eventually

from evitrail import InvalidInput, NotFound, Unavailable
from evitrail.calls import Call
from evitrail.streams import GROUP


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with deployed(tmp_path_factory.mktemp("calls"), TINY | {"streams.chain": False}) as deployment:
        deployment.client.ingest({"id": "otters", "text": "Ninety otters."})
        yield deployment
        deployment.assert_clean()


def add(running, data, tag, id="*"):
    """As a client does. Returns the reply."""
    running.redis.xadd(KEYS.calls, {"data": data, "reply_to": "by-hand", "tag": tag}, id)
    [(_, fields)] = eventually(lambda: running.redis.xrange(KEYS.results("by-hand")), 60)
    running.redis.delete(KEYS.results("by-hand"))
    return fields[b"data"]


def slow_call(running, pool):
    """It waits for a query, so it lasts while a stage is frozen."""
    started = pool.submit(running.client.why, "otters", "otters", **PATIENT)
    eventually(lambda: running.redis.xlen(KEYS.input_of("assembly")), 60)
    return started


def test_a_call_from_long_ago_is_not_begun(running):
    """It comes first, since only a new stream takes an old id."""
    call = Call("delete_where", object, filter={"id": "otters"})
    with pytest.raises(Unavailable, match="in time"):
        call.answer_in(add(running, call.encode(), "old", "1-1"))
    assert running.client.document("otters")


def test_a_slow_call_holds_up_no_write_query_or_other_call(running):
    with ThreadPoolExecutor() as pool:
        with running.frozen("assembly"):
            slow = slow_call(running, pool)
            running.client.ingest({"id": "voles", "text": "Two voles."})
            assert running.client.update("voles", {"seen": True}).status == "stored"
            assert running.ask("voles", until="selection").status == "ok"
            assert not slow.done()
        assert slow.result().verdict == "found"


def test_a_call_that_was_lost_with_a_read_does_not_wait_for_a_slow_one(running):
    call = Call("document", dict, id="otters")
    with ThreadPoolExecutor() as pool, running.frozen("assembly"):
        slow = slow_call(running, pool)
        [holder] = running.redis.xpending(KEYS.calls, GROUP)["consumers"]
        with running.redis.pipeline(transaction=True) as at_once:
            at_once.xadd(KEYS.calls, {"data": call.encode(), "reply_to": "lost"})
            at_once.xreadgroup(GROUP, holder["name"], {KEYS.calls: ">"}).execute()
        [(_, reply)] = eventually(lambda: running.redis.xrange(KEYS.results("lost")))
        assert (call.answer_in(reply[b"data"])["id"], slow.done()) == ("otters", False)


def test_a_call_that_is_sent_again_does_not_undo_a_later_write(running):
    call = Call("delete_where", dict, filter={"id": "herons"})
    running.client.ingest({"id": "herons", "text": "Four herons."})
    assert call.answer_in(add(running, call.encode(), "twice"))["count"] == 1
    running.client.ingest({"id": "herons", "text": "Five herons."})
    with pytest.raises(Unavailable, match="was made"):
        call.answer_in(add(running, call.encode(), "twice"))
    assert running.client.document("herons").text == "Five herons."


def test_a_caller_is_told_when_its_worker_dies(running):
    with ThreadPoolExecutor() as pool, running.frozen("assembly"):
        slow = slow_call(running, pool)
        [worker] = running.pids("ingest")
        os.kill(worker, signal.SIGKILL)
        with pytest.raises(Unavailable, match="stopped during this call"):
            slow.result()
    assert running.client.why("otters", "otters", **PATIENT).verdict == "found"


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (b"\xc1", InvalidInput),
        (Call("document", object, id=["a"]).encode(), InvalidInput),
        (Call("__import__", object).encode(), NotFound),
    ],
)
def test_a_bad_call_gets_its_error(running, data, error):
    with pytest.raises(error):
        Call("any", object).answer_in(add(running, data, data.hex()))
