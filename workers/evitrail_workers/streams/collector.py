"""Reads a lane's trace stream into the request log. Its place is committed with the counts."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

import redis

from evitrail.streams import Beat
from evitrail.topology import Topology
from evitrail_workers.database import StoreUnavailable
from evitrail_workers.streams.consumer import Consumer
from evitrail_workers.streams.handoff import Entry
from evitrail_workers.streams.replica import Replica
from evitrail_workers.streams.worker_connection import RedisClock, WorkerConnection
from evitrail_workers.traces.log import TraceLog
from evitrail_workers.traces.positions import Position
from evitrail_workers.traces.telemetry import Exporter

log = logging.getLogger(__name__)

# Polling, rather than waking for each entry, leaves the cores to the stages.
_POLL_SECONDS = 0.25
_READ_AT_ONCE = 2_000
_STORE_RETRY_SECONDS = 2
_DRAIN_SECONDS = 5
_MEMORY_CHECK_SECONDS = 1


class Collector(Consumer):
    """Each entry is counted once, whoever else is collecting, and whatever crashes."""

    def __init__(
        self,
        topology: Topology,
        clock: RedisClock,
        open_log: Callable[[], TraceLog],
        exporter: Exporter | None,
        lane: int = 0,
        replica: Replica | None = None,
    ) -> None:
        super().__init__("collector", topology, clock, lane, replica)
        # It reads from the place in the log, so it joins no group and has nothing to hand off.
        self.stream = ""
        self._log = cache(open_log)
        self._exporter = exporter
        self._position: Position | None = None
        self._trouble: str | None = None
        self._memory_checked_at = 0.0

    def in_lane(self, lane: int) -> Consumer:
        return Collector(self.topology, RedisClock(), self._log, self._exporter, lane, self.replica)

    def warm(self) -> None:
        """A log that can't be opened must not keep the deployment from serving."""
        with suppress(StoreUnavailable):
            self._log()

    def consume(self, connection: WorkerConnection) -> None:
        self.connection = connection
        while self.can_read:
            try:
                has_more = self._collect(connection)
            except StoreUnavailable as error:
                self._report(f"requests are not being logged: {error}")
                time.sleep(_STORE_RETRY_SECONDS)
                continue
            self._trouble = None
            self._make_room(connection)
            if not has_more:
                time.sleep(_POLL_SECONDS)
        give_up_at = time.monotonic() + _DRAIN_SECONDS
        while not self._trouble and self._collect(connection) and time.monotonic() < give_up_at:
            pass

    def describe(self, beat: Beat) -> None:
        beat.collected = self._position.sequence if self._position else None
        beat.trouble = self._trouble

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("%s", trouble)
        self._trouble = trouble

    def _make_room(self, connection: WorkerConnection) -> None:
        """Drops logged entries from a Redis that is half full, so that they never keep work out."""
        if not self._position or time.monotonic() < self._memory_checked_at + _MEMORY_CHECK_SECONDS:
            return
        self._memory_checked_at = time.monotonic()
        with suppress(redis.ResponseError):  # INFO may be forbidden.
            lines = connection.call("INFO", "memory").decode().splitlines()
            memory = dict(line.split(":", 1) for line in lines if ":" in line)
            if 0 < int(memory.get("maxmemory", 0)) < 2 * int(memory.get("used_memory", 0)):
                connection.call("XTRIM", self.keys.trace, "MINID", self._position.entry_id)

    def _collect(self, connection: WorkerConnection) -> bool:
        """Says whether more entries are waiting."""
        lane = self.keys.lane
        with self.replica.turn():
            trace_log = self._log()
            before = self._position = self._position or trace_log.position(lane)
        entries = connection.entries_after(self.keys.trace, before.entry_id, _READ_AT_ONCE)
        after = _advanced(before, entries) if entries else before
        data = [entry.data for entry in entries]
        with self.replica.turn():
            if not entries:
                trace_log.prune(unless_recent=True)
                return False
            if not trace_log.append(data, (before, after), lane):
                self._position = None
                return True
            self._position = after
            if self._exporter:
                self._exporter.export_finished(data, trace_log)
        return len(entries) == _READ_AT_ONCE


def _advanced(before: Position, entries: Sequence[Entry]) -> Position:
    sequence = before.sequence
    missed = before.missed
    for entry in entries:
        if (stated := entry.fields.get(b"n", b"")).isdigit() and len(stated) < 18:
            # The numbers start again when Redis loses its data.
            number = int(stated)
            missed += max(0, number - 1 - (sequence if number > sequence else 0))
            sequence = number
    return Position(entries[-1].id, sequence, missed)
