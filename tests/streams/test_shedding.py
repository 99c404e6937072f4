"""What is shed, refused and chained, on a clock that the tests move."""

from types import SimpleNamespace

import pytest
from tests.streams.stand_ins import Obedient

from evitrail import Query
from evitrail.overrides import override
from evitrail.streams import Beat
from evitrail.topology import Streams, Topology
from evitrail_workers.pipeline.admission import Admission
from evitrail_workers.streams import chaining, load_shedding, rerank_guard
from evitrail_workers.streams.chaining import Chain
from evitrail_workers.streams.load_shedding import LoadShedder


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=1_000.0, monotonic=lambda: clock.seconds)
    for module in (chaining, load_shedding, rerank_guard):
        monkeypatch.setattr(module, "time", clock)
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


def refusals(shedder, clock, seconds, rate=100, at_rerank=50, **fields):
    """The share of the queries that is refused. Rerank can take 20 a second."""
    request = admitted(**fields).request
    refused = 0
    for _ in range(rate * seconds):
        clock.seconds += 1 / rate
        count(shedder, at_rerank)
        refused += bool(shedder.refusal_ms(request, 0.0))
    return refused / (rate * seconds)


def test_lasting_overload_is_refused_for_as_long_as_a_starved_reranker_is_full(clock):
    [shedder] = shedders(starved=0.4)
    assert refusals(shedder, clock, 2) == 0
    assert refusals(shedder, clock, 1) > 0.8
    observe(shedder, 0.0)
    assert refusals(shedder, clock, 10) == pytest.approx(0.95, abs=0.01)
    assert refusals(shedder, clock, 1, profile="fast") == 0
    assert refusals(shedder, clock, 3, at_rerank=10) == 0
    assert refusals(shedder, clock, 10) == 0


def test_a_few_short_deadlines_beside_a_busy_reranker_are_not_refused(clock):
    [shedder] = shedders(starved=0.4)
    assert refusals(shedder, clock, 30, rate=4, at_rerank=8, deadline_ms=300) == 0


@pytest.mark.parametrize("case", [{"starved": 0.05}, {"starved": 0.4, "guard_rerank": False}])
def test_otherwise_it_is_degraded(clock, case):
    [shedder] = shedders(**case)
    assert refusals(shedder, clock, 10, at_rerank=60) == 0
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


@pytest.mark.parametrize("own", ["fusion", "selection", "assembly"])
def test_nothing_is_chained_with_a_users_own_stage(own):
    topology = override(Topology(), {f"workers.{own}.use": "mine:Stage"})
    assert Chain("fusion", topology, stand_in).run("selection", admitted(), 0.0, float) is None
