"""What is shed, refused and chained, on a clock that the tests move."""

from types import SimpleNamespace

import pytest
from tests.streams.stand_ins import Obedient

from evitrail import Query
from evitrail.streams import Beat
from evitrail.topology import Streams, Topology
from evitrail_workers.pipeline.admission import Admission
from evitrail_workers.streams import chaining, load_shedding
from evitrail_workers.streams.chaining import Chain
from evitrail_workers.streams.load_shedding import LoadShedder


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=1_000.0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(load_shedding, "time", clock)
    monkeypatch.setattr(chaining, "time", clock)
    return clock


def admitted(text="a", **fields):
    return Admission(Topology()).admit(Query(text=text, **fields), "key", 0.0)


def shedders(lanes=1, starved=0.0, **limits):
    """Of one worker. Rerank takes 50 ms."""
    loads = {}
    found = [LoadShedder(Topology(streams=Streams(**limits)), loads, at) for at in range(lanes)]
    for shedder in found:
        observe(shedder, starved)
    return found


def observe(shedder, starved):
    shedder.observe([Beat(part="rerank", host="", pid=1, ready=True, cost_ms=50, starved=starved)])


def count(shedder, at_rerank):
    shedder.count(at_rerank, [at_rerank * (part == "rerank") for part in shedder.parts])


def refusals(shedder, clock, seconds, at_rerank=50, **fields):
    """Whether a query is refused, each half second."""
    found = []
    for _ in range(2 * seconds):
        clock.seconds += 0.5
        count(shedder, at_rerank)
        found.append(bool(shedder.refusal_ms(admitted(**fields).request, 0.0)))
    return found


def test_lasting_overload_is_refused_for_as_long_as_a_starved_reranker_is_full(clock):
    [shedder] = shedders(starved=0.4)
    assert refusals(shedder, clock, 3) == [False] * 5 + [True]
    observe(shedder, 0.0)
    assert all(refusals(shedder, clock, 10))
    assert not any(refusals(shedder, clock, 1, profile="fast"))
    assert not any(refusals(shedder, clock, 3, at_rerank=10))
    assert not any(refusals(shedder, clock, 10))


@pytest.mark.parametrize("case", [{"starved": 0.05}, {"starved": 0.4, "guard_rerank": False}])
def test_otherwise_it_is_degraded(clock, case):
    [shedder] = shedders(**case)
    assert not any(refusals(shedder, clock, 10, at_rerank=60))
    assert shedder.reason_to_shed_rerank(admitted().request, 0.0) == "shed under load"


def test_the_backlogs_of_all_lanes_count_until_a_lane_is_down(clock):
    first, second = shedders(lanes=2, max_in_flight=60)
    request = admitted().request
    count(first, 30)
    assert not first.reason_to_shed_rerank(request, 0.0)
    count(second, 30)
    assert first.reason_to_shed_rerank(request, 0.0)
    assert first.refusal_ms(request, 0.0)
    clock.seconds += 3
    count(first, 30)
    assert not first.reason_to_shed_rerank(request, 0.0)
    assert not first.refusal_ms(request, 0.0)


def stand_in(name):
    stage = Obedient(None)
    stage.name = name
    return stage


def test_a_chain_leaves_a_stage_to_its_pool_when_behind_late_or_after_an_error(clock):
    chain = Chain("fusion", Topology(), stand_in)

    def runs(text="a", part="selection", waited_ms=0.0, now=100.0):
        return chain.run(part, admitted(text), now - waited_ms, lambda: now) is not None

    assert runs() and runs(part="assembly")
    assert not runs(part="rerank")
    assert not runs(waited_ms=50)
    assert not runs(now=5_001.0)
    assert not runs("selection:raise")
    assert not runs()
    clock.seconds += 61
    assert runs()
