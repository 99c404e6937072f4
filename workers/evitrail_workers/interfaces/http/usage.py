"""Counts requests by key, collection, route and status, over all replicas.

Callers choose the collection's name, so the series are bounded three ways. A name is a label only
if the key may use it and it exists. There are at most `MOST_SERIES`. An idle one is forgotten.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.errors import EvitrailError, Unavailable
from evitrail_workers.database import pages
from evitrail_workers.interfaces.http.shared_redis import SharedRedis

# No key or collection can have this name.
OTHER = "(other)"
MOST_SERIES = 10_000
_IDLE_SECONDS = 86_400
_FLUSH_SECONDS = 1.0
_KEYS = ["http:usage", "http:usage:seen"]
# `Usage._add_here`. After the two limits come triples: a series, its overflow and a count.
_ADD = """
local now, most, idle = redis.call('TIME')[1], tonumber(ARGV[1]), ARGV[2]
for _, series in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', now - idle)) do
  redis.call('HDEL', KEYS[1], series)
  redis.call('ZREM', KEYS[2], series)
end
for at = 3, #ARGV, 3 do
  local fits = redis.call('HEXISTS', KEYS[1], ARGV[at]) == 1 or redis.call('HLEN', KEYS[1]) < most
  local series = fits and ARGV[at] or ARGV[at + 1]
  redis.call('HINCRBY', KEYS[1], series, ARGV[at + 2])
  redis.call('ZADD', KEYS[2], now, series)
end
redis.call('EXPIRE', KEYS[1], idle)
redis.call('EXPIRE', KEYS[2], idle)
"""
_READ = "return redis.call('HGETALL', KEYS[1])"


class Series(NamedTuple):
    key: str
    # Empty for a route that is on no collection.
    collection: str
    route: str
    code: str

    @property
    def overflow(self) -> "Series":
        return self._replace(key=OTHER, collection=OTHER)


class Usage:
    def __init__(
        self, shared: SharedRedis | None, list_collections: Callable[[], Iterable[str]]
    ) -> None:
        self._shared = shared
        self._list_collections = list_collections
        self._existing = {"", OTHER, DEFAULT_COLLECTION}
        # Not yet checked, and not yet added up.
        self._new: Counter[Series] = Counter()
        # In process, the totals. On streams, what Redis has yet to take.
        self._counts: dict[Series, tuple[int, float]] = {}
        self._flushing = asyncio.Lock()

    def count(self, series: Series) -> None:
        fits = series in self._new or len(self._new) < MOST_SERIES
        self._new[series if fits else series.overflow] += 1

    async def totals(self) -> dict[Series, int]:
        """Other replicas' latest second is still missing. Raises `Unavailable` without Redis."""
        await self.flush()
        if not self._shared:
            return {series: count for series, (count, _) in self._counts.items()}
        flat = await self._shared.evaluate(_READ, _KEYS)
        pairs = zip(flat[::2], flat[1::2], strict=True)
        return {msgspec.json.decode(name, type=Series): int(count) for name, count in pairs}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            await self.flush()

    async def flush(self) -> None:
        async with self._flushing:
            new = self._new
            self._new = Counter()
            if any(series.collection not in self._existing for series in new):
                with suppress(EvitrailError, OSError):
                    names = await asyncio.to_thread(self._list_collections)
                    self._existing = {"", OTHER, DEFAULT_COLLECTION, *names}
            self._add_here(new)
            if self._shared:
                with suppress(Unavailable):
                    await self._hand_over(self._shared)

    def _add_here(self, new: Counter[Series]) -> None:
        now = time.monotonic()
        for series in [each for each, (_, at) in self._counts.items() if now - at > _IDLE_SECONDS]:
            del self._counts[series]
        for series, count in new.items():
            if series.collection not in self._existing:
                series = series._replace(collection=OTHER)
            if series not in self._counts and len(self._counts) >= MOST_SERIES:
                series = series.overflow
            self._counts[series] = (self._counts.get(series, (0, now))[0] + count, now)

    async def _hand_over(self, shared: SharedRedis) -> None:
        for page in pages(list(self._counts)):
            triples = [part for series in page for part in self._triple(series)]
            await shared.evaluate(_ADD, _KEYS, MOST_SERIES, _IDLE_SECONDS, *triples)
            for series in page:
                del self._counts[series]

    def _triple(self, series: Series) -> tuple[str, str, int]:
        name, overflow = (msgspec.json.encode(each).decode() for each in (series, series.overflow))
        return name, overflow, self._counts[series][0]
