"""One lane as Redis shows it: workers, backlogs, traces and dead letters."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from evitrail.streams import Beat, DeadLetter, Keys, live_workers, milliseconds
from evitrail.topology import Topology
from evitrail.traces import TraceEntry


class Backlog(NamedTuple):
    entries: int
    oldest_wait_ms: float


class LaneMonitor:
    def __init__(self, client: Any, tag: str) -> None:
        """The first lane's tag is the deployment's name."""
        self.redis = client
        self.keys = Keys(tag)

    def now(self) -> float:
        return milliseconds(self.redis.time())

    def workers_by_name(self) -> dict[str, Beat]:
        return live_workers(self.redis.hgetall(self.keys.workers), self.now())

    def workers(self) -> list[Beat]:
        return list(self.workers_by_name().values())

    def topology(self, workers: list[Beat]) -> Topology | None:
        """The topology that most workers run."""
        return self.published(commonest_topology(workers)) if workers else None

    def published(self, fingerprint: str) -> Topology | None:
        """None also for a newer version's, which holds a value that we don't know."""
        with suppress(msgspec.DecodeError):
            data = self.redis.get(self.keys.topology(fingerprint)) or b""
            return msgspec.json.decode(data, type=Topology)
        return None

    def backlogs(self, parts: Sequence[str]) -> dict[str, Backlog]:
        now = self.now()
        reads = self.redis.pipeline(transaction=False)
        for stream in map(self.keys.input_of, parts):
            reads.xlen(stream).xrange(stream, count=1)
        found = reads.execute()
        backlogs = {}
        for part, entries, oldest in zip(parts, found[::2], found[1::2], strict=True):
            waiting_since = int(oldest[0][0].partition(b"-")[0]) if oldest else now
            backlogs[part] = Backlog(entries, round(max(0.0, now - waiting_since), 1))
        if "collector" in backlogs:
            backlogs["collector"] = Backlog(self._uncollected(), 0.0)
        return backlogs

    def newest_trace_id(self) -> str:
        return next(
            (id.decode() for id, _ in self.redis.xrevrange(self.keys.trace, count=1)), "0-0"
        )

    def traces_back_from(self, newest: str) -> Iterator[TraceEntry]:
        while entries := self.redis.xrevrange(self.keys.trace, newest, "-", 500):
            yield from _traces(entries)
            newest = f"({entries[-1][0].decode()}"

    def traces_after(self, after: str, wait_ms: int | None) -> tuple[str, list[TraceEntry]]:
        """Also gives the id to go on from."""
        for _, entries in self.redis.xread({self.keys.trace: after}, count=1_000, block=wait_ms):
            return entries[-1][0].decode(), list(_traces(entries))
        return after, []

    def dead_letters(self) -> Iterator[tuple[str, DeadLetter]]:
        after = "-"
        while entries := self.redis.xrange(self.keys.dead, after, "+", 20):
            for id, fields in entries:
                yield id.decode(), _letter(fields.get(b"data", b""))
            after = f"({entries[-1][0].decode()}"

    def discard(self, id: str) -> None:
        self.redis.xdel(self.keys.dead, id)

    def _uncollected(self) -> int:
        places = [beat.collected for beat in self.workers() if beat.collected is not None]
        return max(0, int(self.redis.get(self.keys.sequence) or 0) - max(places)) if places else 0


def commonest_topology(workers: list[Beat]) -> str:
    fingerprints = [beat.topology for beat in workers]
    return max(sorted(fingerprints), key=fingerprints.count, default="")


def _letter(data: bytes) -> DeadLetter:
    try:
        return msgspec.msgpack.decode(data, type=DeadLetter)
    except msgspec.DecodeError:
        return DeadLetter("", "no worker wrote this letter", "", "", {"data": data})


def _traces(entries: list[tuple[bytes, dict[bytes, bytes]]]) -> Iterator[TraceEntry]:
    for _, fields in entries:
        with suppress(msgspec.DecodeError):
            yield msgspec.json.decode(fields.get(b"data", b""), type=TraceEntry)
