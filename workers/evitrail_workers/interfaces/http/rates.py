"""Limits each key's requests a second, over all replicas, with a token bucket."""

import time
from contextlib import suppress

from evitrail.errors import Unavailable
from evitrail_workers.interfaces.http.refusals import Refusal, retry_after
from evitrail_workers.interfaces.http.shared_redis import SharedRedis

_BURST_SECONDS = 2
_LONGEST_WAIT_SECONDS = 365 * 86_400
# `Rates._take_here`, on Redis's clock. A bucket that has filled up again is not kept.
_TAKE = """
local rate, burst, kept_ms = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local last = redis.call('HMGET', KEYS[1], 'tokens', 'at')
local tokens = math.min(burst, (last[1] or burst) + math.max(0, now - (last[2] or now)) * rate)
local left = tokens >= 1 and tokens - 1 or tokens
redis.call('HSET', KEYS[1], 'tokens', left, 'at', string.format('%.6f', now))
redis.call('PEXPIRE', KEYS[1], kept_ms)
return tostring(tokens)
"""


class Rates:
    def __init__(self, shared: SharedRedis | None) -> None:
        self._shared = shared
        # Each bucket's tokens, and when they were counted.
        self._buckets: dict[str, tuple[float, float]] = {}

    async def spend(self, key: str, per_second: float) -> None:
        """Refuses a request that is over the limit. 0 is no limit."""
        if not per_second:
            return
        burst = max(1.0, per_second * _BURST_SECONDS)
        tokens = await self._take(f"http:rate:{per_second}:{key}", per_second, burst)
        if tokens < 1:
            wait = min((1 - tokens) / per_second, _LONGEST_WAIT_SECONDS)
            message = f"this key's limit is {per_second:g} requests a second"
            raise Refusal(429, message, retry_after(wait))

    async def _take(self, bucket: str, rate: float, burst: float) -> float:
        """Takes a token if there is one. Gives how many there were."""
        if self._shared:
            kept_ms = int(min(burst / rate, _LONGEST_WAIT_SECONDS) * 1000) + 1
            with suppress(Unavailable):
                tokens = await self._shared.evaluate(
                    _TAKE, [bucket], str(rate), str(burst), kept_ms
                )
                return float(tokens)
        return self._take_here(bucket, rate, burst)

    def _take_here(self, bucket: str, rate: float, burst: float) -> float:
        now = time.monotonic()
        tokens, counted_at = self._buckets.get(bucket, (burst, now))
        tokens = min(burst, tokens + (now - counted_at) * rate)
        self._buckets[bucket] = (tokens - 1 if tokens >= 1 else tokens, now)
        return tokens
