"""Hands finished requests to a thread, so that export never slows a query or the collector."""

import atexit
import logging
import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from evitrail import wire
from evitrail.documents import Document
from evitrail.results import STAGES
from evitrail.traces import TraceEntry
from evitrail_workers.traces.log import TraceLog

log = logging.getLogger(__name__)

_MOST_WAITING = 2_000

# Takes a request's last entry, and gives the documents of its evidence.
LoadDocuments = Callable[[TraceEntry], list[Document]]


class Exporter:
    """Best effort: when it falls behind, requests are left out of the export, not delayed."""

    def __init__(
        self, write: Callable[[list[TraceEntry]], None], shutdown: Callable[[], object]
    ) -> None:
        self._write = write
        self._shutdown = shutdown
        self._waiting: queue.Queue[list[TraceEntry] | None] = queue.Queue(_MOST_WAITING)
        self._thread = threading.Thread(target=self._work, daemon=True, name="telemetry")
        self._thread.start()
        atexit.register(self.close)

    def export(self, entries: list[TraceEntry]) -> None:
        """Takes one request's entries, its result last."""
        with suppress(queue.Full):
            self._waiting.put_nowait(entries)

    def export_finished(self, batch: Sequence[bytes], trace_log: TraceLog) -> None:
        """Takes entries that were just logged. The log has those of earlier batches."""
        by_key: dict[str, list[TraceEntry]] = defaultdict(list)
        for entry in filter(None, (wire.try_decode(data, TraceEntry) for data in batch)):
            by_key[entry.key].append(entry)
            if entry.outcome:
                entries = by_key.pop(entry.key)
                if entries[0].stage != STAGES[0]:
                    entries = trace_log.of(entry.collection).entries(entry.key) or entries
                self.export(entries)

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._thread.is_alive():
            self._waiting.put(None)
            self._thread.join()
            self._shutdown()

    def _work(self) -> None:
        while (entries := self._waiting.get()) is not None:
            try:
                self._write(entries)
            except Exception as error:
                log.warning("request %s was not exported: %s", entries[-1].request, error)
