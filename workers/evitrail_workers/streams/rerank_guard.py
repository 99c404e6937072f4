"""Keeps a flood of degraded answers from taking the cores of a reranker that is full."""

import time
from collections.abc import Sequence
from statistics import fmean

from evitrail.streams import Beat

# The share of its time that rerank must lose to other work, for that work to be held back.
_STARVED_AT = 0.15
# Rerank must be full for this long, since a burst is better degraded than refused.
_SUSTAINED_SECONDS = 2.0
# For each query that rerank has room for, this many more are let in. They cost it a few percent.
_EXTRAS_PER_RERANKED = 0.25


class RerankGuard:
    def __init__(self) -> None:
        self._is_starved = False
        self._is_on = False
        # When rerank's present spell of being full began, and when it was last found so.
        self._full_since = self._full_at = -_SUSTAINED_SECONDS
        self._seconds_per_extra = 0.0
        self._extras_paid_until = 0.0

    def observe(self, rerankers: Sequence[Beat], pace_ms: float, admitters: int) -> None:
        """`admitters` is how many guards share the allowance: one per worker and lane."""
        self._is_starved = fmean([beat.starved for beat in rerankers] or [0]) > _STARVED_AT
        self._seconds_per_extra = pace_ms / 1000 / _EXTRAS_PER_RERANKED * max(1, admitters)

    def refuses(self) -> bool:
        """For a query that rerank has no room for.

        Refusals end the starvation, so the guard stays on for as long as rerank is full.
        """
        now = time.monotonic()
        if now - self._full_at > _SUSTAINED_SECONDS:
            self._full_since = now
            self._is_on = False
        self._full_at = now
        self._is_on |= self._is_starved and now - self._full_since > _SUSTAINED_SECONDS
        if not self._is_on:
            return False
        if self._extras_paid_until > now + _SUSTAINED_SECONDS:
            return True
        self._extras_paid_until = max(now, self._extras_paid_until) + self._seconds_per_extra
        return False
