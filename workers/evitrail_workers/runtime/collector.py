"""Reads the trace stream into the request log. Its place is committed with the counts."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from evitrail.topology import Topology
from evitrail_workers.database import StoreUnavailable
from evitrail_workers.runtime.session import Session
from evitrail_workers.runtime.worker import Describe, Worker
from evitrail_workers.traces.log import Position, TraceLog

log = logging.getLogger(__name__)

# Polling, rather than waking for each entry, leaves the cores to the stages.
_POLL_SECONDS, _READ_AT_ONCE = 0.25, 4_000


class Collector(Worker):
    def __init__(
        self, url: str, topology: Topology, open_log: Callable[[], TraceLog], describe: Describe
    ) -> None:
        super().__init__(url, topology, "collector", None, describe)
        self._open_log = open_log

    def warm(self) -> None:
        self._open_log()

    async def work(self, session: Session, keeping: "asyncio.Future[None]") -> None:
        is_behind = False
        while not await self.until_over(keeping, 0 if is_behind else _POLL_SECONDS):
            try:
                is_behind = collect(session.redis, session.keys.trace, self._open_log())
            except StoreUnavailable as error:
                log.warning("%s", error)
                is_behind = await self.until_over(keeping, 2)


def collect(client: Any, stream: str, trace_log: TraceLog) -> bool:
    """Counts the next entries once, whoever else is collecting. Says whether more are waiting."""
    before = trace_log.position()
    entries = client.xrange(stream, f"({before.entry_id}", "+", _READ_AT_ONCE)
    if not entries:
        trace_log.prune(unless_recent=True)
        return False
    sequence, missed = before.sequence, before.missed
    for _, fields in entries:
        if fields.get(b"n", b"").isdigit():
            # The numbers start again when Redis loses its data.
            number = int(fields[b"n"])
            sequence, missed = number, missed + number - 1 - (sequence if number > sequence else 0)
    after = Position(entries[-1][0].decode(), sequence, missed)
    trace_log.append([fields.get(b"data", b"") for _, fields in entries], (before, after))
    return len(entries) == _READ_AT_ONCE
