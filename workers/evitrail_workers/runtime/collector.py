"""Reads the trace stream into the request log. Its place is committed with the counts."""

import logging
import time
from collections.abc import Callable, Sequence

from evitrail.streams import Beat
from evitrail_workers.database import StoreUnavailable
from evitrail_workers.runtime.context import Context
from evitrail_workers.runtime.job import Job
from evitrail_workers.runtime.moves import Entry
from evitrail_workers.runtime.session import Session
from evitrail_workers.telemetry import Exporter
from evitrail_workers.traces.log import Position, TraceLog

log = logging.getLogger(__name__)

# Polling, rather than waking for each entry, leaves the cores to the stages.
_POLL_SECONDS, _READ_AT_ONCE, _STORE_RETRY_SECONDS, _LAST_SECONDS = 0.25, 2_000, 2, 5


class Collector(Job):
    """Each entry is counted once, whoever else is collecting."""

    part = "collector"
    _log: TraceLog

    def __init__(
        self, context: Context, open_log: Callable[[], TraceLog], exporter: Exporter | None
    ) -> None:
        self._context, self._open_log, self._exporter = context, open_log, exporter
        self._position: Position | None = None

    def warm(self) -> None:
        self._log = self._open_log()

    def work(self, session: Session) -> None:
        while not (session.trouble or self._context.is_stopping):
            try:
                if not self._collect(session):
                    time.sleep(_POLL_SECONDS)
            except StoreUnavailable as error:
                log.warning("%s", error)
                time.sleep(_STORE_RETRY_SECONDS)
        give_up_at = time.monotonic() + _LAST_SECONDS
        while self._collect(session) and time.monotonic() < give_up_at:
            pass

    def describe(self, state: Beat) -> None:
        state.collected = self._position.sequence if self._position else None

    def _collect(self, session: Session) -> bool:
        """Says whether more entries are waiting."""
        before = self._position = self._position or self._log.position()
        entries = session.entries(session.keys.trace, before.entry_id, _READ_AT_ONCE)
        if not entries:
            self._log.prune(unless_recent=True)
            return False
        after, data = advanced(before, entries), [each.fields.get(b"data", b"") for each in entries]
        if not self._log.append(data, (before, after)):
            self._position = None
            return True
        self._position = after
        if self._exporter:
            self._exporter.export_finished(data, self._log)
        return len(entries) == _READ_AT_ONCE


def advanced(before: Position, entries: Sequence[Entry]) -> Position:
    sequence, missed = before.sequence, before.missed
    for entry in entries:
        if (stated := entry.fields.get(b"n", b"")).isdigit() and len(stated) < 18:
            # The numbers start again when Redis loses its data.
            number = int(stated)
            missed += max(0, number - 1 - (sequence if number > sequence else 0))
            sequence = number
    return Position(entries[-1].id, sequence, missed)
