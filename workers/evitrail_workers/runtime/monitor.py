"""A deployment as Redis shows it: workers, backlogs, and dead letters."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from evitrail.streams import Beat, DeadLetter, Keys, live_workers, milliseconds
from evitrail.topology import Topology
from evitrail.traces import TraceEntry


class PoolStatus(Struct, kw_only=True):
    name: str
    replicas: int
    ready: int
    backlog: int
    oldest_wait_ms: float
    cost_ms: float
    # How many of the store's revisions its slowest index is behind.
    index_lag: int | None = None


class Status(Struct, kw_only=True):
    healthy: bool
    pools: list[PoolStatus]
    workers: list[Beat]
    in_flight: int
    dead_letters: int
    bottleneck: str | None
    problems: list[str]


class Monitor:
    def __init__(self, client: Any, name: str) -> None:
        self.redis, self.keys = client, Keys(name)

    def now(self) -> float:
        return milliseconds(self.redis.time())

    def workers(self) -> list[Beat]:
        return list(live_workers(self.redis.hgetall(self.keys.workers), self.now()).values())

    def topology(self, workers: list[Beat]) -> Topology | None:
        """The topology that most workers run."""
        data = self.redis.get(self.keys.topology(_commonest(workers))) if workers else None
        return msgspec.json.decode(data, type=Topology) if data else None

    def status(self, fallback: Topology, revision: int | None = None) -> Status:
        workers, now = self.workers(), self.now()
        topology = self.topology(workers) or fallback
        revision = max([revision or 0, *(beat.revision or 0 for beat in workers)])
        parts = [part for name in topology.pools if name != "http" for part in topology.parts(name)]
        pools = [
            self._pool(part, [beat for beat in workers if beat.part == part], now, revision)
            for part in parts
        ]
        problems = [*_missing(pools, topology), *_disagreements(workers)]
        waiting = [
            pool for pool in pools if pool.backlog > pool.replicas and pool.name != "collector"
        ]
        slowest = max(waiting, key=lambda pool: pool.oldest_wait_ms, default=None)
        return Status(
            healthy=not problems,
            pools=pools,
            workers=workers,
            in_flight=self.redis.zcard(self.keys.due),
            dead_letters=self.redis.xlen(self.keys.dead),
            bottleneck=slowest.name if slowest else None,
            problems=problems,
        )

    def newest_trace_id(self) -> str:
        return next(
            (id.decode() for id, _ in self.redis.xrevrange(self.keys.trace, count=1)), "0-0"
        )

    def traces_back_from(self, newest: str) -> Iterator[TraceEntry]:
        while entries := self.redis.xrevrange(self.keys.trace, newest, "-", 500):
            yield from _traces(entries)
            newest = f"({entries[-1][0].decode()}"

    def traces_after(self, after: str) -> tuple[str, list[TraceEntry]]:
        """Waits up to a second for more entries. Also gives the id to go on from."""
        for _, entries in self.redis.xread({self.keys.trace: after}, count=1_000, block=1_000):
            return entries[-1][0].decode(), list(_traces(entries))
        return after, []

    def dead_letters(self) -> Iterator[tuple[str, DeadLetter]]:
        after = "-"
        while entries := self.redis.xrange(self.keys.dead, after, "+", 20):
            for id, fields in entries:
                yield id.decode(), msgspec.msgpack.decode(fields[b"data"], type=DeadLetter)
            after = f"({entries[-1][0].decode()}"

    def requeue(self, id: str, letter: DeadLetter) -> None:
        """Adds before it deletes, so that a failure between them loses nothing."""
        self.redis.xadd(letter.stream, letter.fields)
        self.discard(id)

    def discard(self, id: str) -> None:
        self.redis.xdel(self.keys.dead, id)

    def _pool(self, part: str, beats: list[Beat], now: float, revision: int) -> PoolStatus:
        stream = self.keys.input_of(part)
        oldest = self.redis.xrange(stream, count=1)
        revisions = [beat.revision for beat in beats if beat.revision is not None]
        return PoolStatus(
            name=part,
            replicas=len(beats),
            ready=sum(beat.ready for beat in beats),
            backlog=self.redis.xlen(stream),
            oldest_wait_ms=round(max(0.0, now - int(oldest[0][0].partition(b"-")[0])), 1)
            if oldest
            else 0.0,
            cost_ms=max((beat.cost_ms for beat in beats), default=0.0),
            index_lag=revision - min(revisions) if revisions else None,
        )


def _traces(entries: list[tuple[bytes, dict[bytes, bytes]]]) -> Iterator[TraceEntry]:
    for _, fields in entries:
        with suppress(msgspec.DecodeError):
            yield msgspec.json.decode(fields.get(b"data", b""), type=TraceEntry)


def _commonest(workers: list[Beat]) -> str:
    fingerprints = [beat.topology for beat in workers]
    return max(sorted(fingerprints), key=fingerprints.count)


def _missing(pools: list[PoolStatus], topology: Topology) -> Iterator[str]:
    for pool in pools:
        if not pool.ready and topology.pools[pool.name.partition(".")[0]].replicas:
            yield (
                f"{pool.name} is still starting" if pool.replicas else f"{pool.name} has no worker"
            )


def _disagreements(workers: list[Beat]) -> Iterator[str]:
    for beat in workers:
        if beat.topology != _commonest(workers):
            yield f"{beat.part} (pid {beat.pid} on {beat.host}) has settings that differ"
    if len({beat.store for beat in workers if beat.store}) > 1:
        yield "the workers use different stores; give them all one EVITRAIL_STORE_URL"
