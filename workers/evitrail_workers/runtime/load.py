"""How busy the deployment is, and what to shed for it: reranking first, new queries next."""

import time
from collections import defaultdict
from collections.abc import Iterable

from evitrail.envelope import Request
from evitrail.streams import Beat

# A pool with no worker for this long is gone around at once, instead of being waited for.
_ABSENT_SECONDS = 8.0
# Work is shed when the wait for it would take this share of the time that a request has left.
_SHED_AT, _SHED_UNDER_PRESSURE_AT, _REFUSE_AT = 0.5, 0.25, 0.5


class Load:
    def __init__(self, max_in_flight: int) -> None:
        self.in_flight = self.rerank_backlog = 0
        self._max_in_flight = max_in_flight
        self._pace_ms: dict[str, float] = {}
        self._slowest_ms = 0.0
        self._watching_since = time.monotonic()
        self._seen_at: dict[str, float] = {}

    def observe(self, beats: Iterable[Beat]) -> None:
        """A pool's pace is the time between its outputs when all its replicas are busy."""
        costs = defaultdict(list)
        for beat in beats:
            costs[beat.part].append(beat.cost_ms)
        self._seen_at |= dict.fromkeys(costs, time.monotonic())
        self._pace_ms = {part: sum(each) / len(each) ** 2 for part, each in costs.items()}
        others = (pace for part, pace in self._pace_ms.items() if part not in ("rerank", "ingest"))
        self._slowest_ms = max(others, default=0.0)

    def watch_afresh(self) -> None:
        """After a lost connection, others need time to come back too."""
        self._watching_since, self._seen_at = time.monotonic(), {}

    def is_absent(self, part: str) -> bool:
        return time.monotonic() - self._seen_at.get(part, self._watching_since) > _ABSENT_SECONDS

    def refusal_ms(self, request: Request, now: float) -> int | None:
        """When to try again, or None if the request is let in."""
        wait = self._wait_ms()
        if self.in_flight >= self._max_in_flight or wait > _REFUSE_AT * (request.deadline_at - now):
            return max(100, round(wait))
        self.in_flight += 1
        return None

    def reason_to_shed_rerank(self, request: Request, now: float) -> str | None:
        if self.is_absent("rerank"):
            return "no worker is running"
        left = request.deadline_at - now
        rerank_wait = self.rerank_backlog * self._pace_ms.get("rerank", 0.0)
        if rerank_wait > _SHED_AT * left or self._wait_ms() > _SHED_UNDER_PRESSURE_AT * left:
            return "shed under load"
        self.rerank_backlog += 1
        return None

    def _wait_ms(self) -> float:
        return max(0, self.in_flight - self.rerank_backlog) * self._slowest_ms
