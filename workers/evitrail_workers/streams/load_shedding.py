"""How busy the deployment is, and what to shed for it: reranking first, new queries next."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evitrail.envelope import Request
from evitrail.streams import Beat
from evitrail.topology import Topology
from evitrail_workers.pipeline import routing
from evitrail_workers.streams.handoff import stage_parts
from evitrail_workers.streams.rerank_guard import RerankGuard

# A pool with no worker for this long is gone around at once, instead of being waited for.
_ABSENT_SECONDS = 8.0
# Work is shed when the wait for it would take this share of the time that a request has left.
_SHED_AT = 0.5
_SHED_UNDER_PRESSURE_AT = 0.25
_REFUSE_AT = 0.5
# A retriever that takes this share of a deadline over one entry is slow, not overloaded. Requests
# go on without it, so its backlog is no reason to refuse them.
_SLOW_RETRIEVER_AT = 0.1
_AFTER_RETRIEVAL = ("fusion", "selection", "assembly")
_SOONEST_RETRY_MS = 100
_RECOUNT_SECONDS = 0.1
# A lane that has not been counted for this long is down, and its backlog holds nobody up.
_STALE_SECONDS = 2.0
# Rerank is full a little before it is shed, so that what is let in does get reranked.
_RERANK_FULL_AT = 0.35


@dataclass
class LaneLoad:
    """Redis's last counts of a lane, and what this worker has let through there since."""

    in_flight: int
    backlogs: dict[str, int]
    counted_at: float
    admitted: int = 0
    sent_to_rerank: int = 0


class LoadShedder:
    """Decides for one lane. All lanes wait for the same workers, so all their backlogs count."""

    def __init__(self, topology: Topology, loads: dict[int, LaneLoad], lane: int) -> None:
        """`loads` is shared with the worker's shedders for the other lanes."""
        self.parts = stage_parts(topology)
        self._retrievers = list(filter(routing.is_retriever, self.parts))
        self._limits = topology.streams
        self._loads = loads
        self._lane = lane
        self._pace_ms: dict[str, float] = {}
        self._cost_ms: dict[str, float] = {}
        self._wanted: set[str] = set()
        self._guard = RerankGuard()
        self.count(0, [0] * len(self.parts))
        self.forget_absences()

    def count(self, in_flight: int, backlogs: Sequence[int]) -> None:
        """Takes in Redis's counts of the requests under way, and of each part's entries."""
        by_part = dict(zip(self.parts, backlogs, strict=True))
        self.load = self._loads[self._lane] = LaneLoad(in_flight, by_part, time.monotonic())

    def needs_count(self) -> bool:
        """Counting costs Redis about as much as a hand-off, so a recent count will mostly do."""
        is_near_limit = 2 * _in_flight(self._live_loads()) >= self._limits.max_in_flight
        return is_near_limit or time.monotonic() > self.load.counted_at + _RECOUNT_SECONDS

    def observe(self, beats: Iterable[Beat]) -> None:
        """A pool's pace is the time between its outputs when all its replicas are busy."""
        pools = defaultdict(list)
        now = time.monotonic()
        for beat in beats:
            self._seen_at[beat.part] = now
            if beat.ready:
                pools[beat.part].append(beat)
        self._pace_ms = {
            part: sum(beat.cost_ms for beat in pool) / len(pool) ** 2
            for part, pool in pools.items()
        }
        self._cost_ms = {
            part: min(max(beat.cost_ms, beat.busy_ms) for beat in pool)
            for part, pool in pools.items()
        }
        self._wanted = {part for part, pool in pools.items() if any(b.is_wanted for b in pool)}
        self._absent = {part for part, at in self._seen_at.items() if now - at > _ABSENT_SECONDS}
        admitters = len(pools["understanding"]) * len(self._live_loads())
        self._guard.observe(pools["rerank"], self._pace_ms.get("rerank", 0.0), admitters)

    def forget_absences(self) -> None:
        """After a lost connection, others need time to come back too."""
        self._seen_at = dict.fromkeys(self.parts, time.monotonic())
        self._absent = set()

    def is_absent(self, part: str) -> bool:
        return part in self._absent

    def is_wanted(self, part: str) -> bool:
        """Whether a supplementary retriever has a worker, and something to add."""
        return part in self._wanted

    def refusal_ms(self, request: Request, now: float) -> int | None:
        """When to try again, or None if the request is let in."""
        loads = self._live_loads()
        wait = self._wait_ms(request, loads)
        waited = now - request.accepted_at
        are_queries_piling_up = self.load.backlogs["understanding"] > self._limits.batch
        if (
            _in_flight(loads) >= self._limits.max_in_flight
            or wait > _REFUSE_AT * (request.deadline_at - now)
            or (are_queries_piling_up and waited > _REFUSE_AT * _allowed_ms(request))
        ):
            return max(_SOONEST_RETRY_MS, round(wait), round(waited))
        if self._limits.guard_rerank and routing.is_reranked(request):
            wait = _in_flight(loads) * self._pace_ms.get("rerank", 0.0)
            if wait > _RERANK_FULL_AT * (request.deadline_at - now) and self._guard.refuses():
                return max(_SOONEST_RETRY_MS, round(wait))
        self.load.admitted += 1
        return None

    def reason_to_shed_rerank(self, request: Request, now: float) -> str | None:
        if self.is_absent("rerank"):
            return "no worker is running"
        left = request.deadline_at - now
        loads = self._live_loads()
        if (
            self._rerank_wait_ms(loads) > _SHED_AT * left
            or self._wait_ms(request, loads) > _SHED_UNDER_PRESSURE_AT * left
        ):
            return "shed under load"
        self.load.sent_to_rerank += 1
        return None

    def _live_loads(self) -> list[LaneLoad]:
        oldest = min(time.monotonic() - _STALE_SECONDS, self.load.counted_at)
        return [load for load in self._loads.copy().values() if load.counted_at >= oldest]

    def _rerank_wait_ms(self, loads: list[LaneLoad]) -> float:
        pace = self._pace_ms.get("rerank", 0.0)
        now = time.monotonic()
        wait = 0.0
        for load in loads:
            # Since the count, the lane has had its share of the pool's time.
            drained_ms = (now - load.counted_at) * 1000 / len(loads)
            wait += max(0.0, load.backlogs["rerank"] * pace - drained_ms)
            wait += load.sent_to_rerank * pace
        return wait

    def _wait_ms(self, request: Request, loads: list[LaneLoad]) -> float:
        """For the requests ahead of this one to pass the slowest stage, reranking aside."""
        allowed = _allowed_ms(request)
        retrievers = [
            part
            for part in self._retrievers
            if self._cost_ms.get(part, allowed) <= _SLOW_RETRIEVER_AT * allowed
        ]
        ahead = 0
        for load in loads:
            ahead += load.admitted
            ahead += max((load.backlogs[part] for part in retrievers), default=0)
            ahead += sum(load.backlogs[part] for part in _AFTER_RETRIEVAL)
        pace = max(self._pace_ms.get(part, 0.0) for part in (*retrievers, *_AFTER_RETRIEVAL))
        return ahead * pace


def _in_flight(loads: list[LaneLoad]) -> int:
    return sum(load.in_flight + load.admitted for load in loads)


def _allowed_ms(request: Request) -> float:
    return round(request.deadline_at - request.accepted_at)
