"""Stores document events. Embedding comes first, so a failure leaves the old version serving."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from evitrail.documents import Document, Receipt
from evitrail.errors import EvitrailError
from evitrail_workers.database import StoreUnavailable, pages
from evitrail_workers.ingest.file_rows import events_for_rows
from evitrail_workers.ingest.languages import start_store
from evitrail_workers.ingest.preparer import IngestHook, Preparer
from evitrail_workers.models import watchdog
from evitrail_workers.store.reads import load_folders, load_records
from evitrail_workers.store.records import Record, content_digest
from evitrail_workers.store.resources import Resources
from evitrail_workers.store.versions import stamps_in
from evitrail_workers.store.writes import NOT_STORED, StaleBatch, Write, commit

log = logging.getLogger(__name__)

# An event, and the microsecond at which it was accepted.
Accepted = tuple[Document, int]
# One event can reach all the rows of a large file, and other writers wait for each commit.
_WRITES_AT_ONCE = 2_000
_PAGE_SECONDS = 30
_WORST_FIRST = ("rejected", "superseded", "stored")


class Ingestor:
    def __init__(
        self,
        resources: Resources,
        hooks: Sequence[IngestHook],
        clock: Callable[[], float] = lambda: math.inf,
    ) -> None:
        """`clock` is the one that accepts a stream's events, which may wait or be resent."""
        self.resources = resources
        self.clock = clock
        self._preparer = Preparer(resources, hooks)
        self._stamping = threading.Lock()
        self._last_time = 0

    def warm(self) -> None:
        self.resources.ingest_embedder(self.resources.store.state().generation)

    def store(
        self, events: Sequence[Accepted], waiting: Callable[[], list[Document]] = list
    ) -> list[Receipt]:
        """Stores a stream's events. A bad one fails alone; only the store's trouble is raised.

        `waiting` gives the stream's other documents, which help to choose a new store's language.
        """
        groups = self._with_rows([Write(*event) for event in events])
        writes = [write for group in groups for write in group]
        stored = load_records(self.resources.store, [write.event.id for write in writes])
        receipts, choice = self._start_and_store(writes, stored, waiting)
        receipts = _one_each(groups, receipts)
        # The sender doesn't see this process's log.
        if choice:
            receipts[0].note = choice
        return receipts

    def store_now(self, documents: Sequence[Document]) -> list[Receipt]:
        """Like `store`, for events that were sent just now, and so follow all that is stored."""
        times = self._next_times(len(documents))
        groups = self._with_rows([Write(*event) for event in zip(documents, times, strict=True)])
        writes = [write for group in groups for write in group]
        stored = load_records(self.resources.store, [write.event.id for write in writes])
        receipts, _ = self._start_and_store(self._after(writes, stored), stored, list)
        return _one_each(groups, receipts)

    def announce(self, events: Sequence[Accepted]) -> None:
        """Remembers these events' permissions, so that a later text without any isn't public."""
        self._announce([Write(*event) for event in events])

    def _with_rows(self, writes: list[Write]) -> list[list[Write]]:
        """Each write comes after those that it means for rows, so that a resend finishes it."""
        rows = events_for_rows(self.resources.store, [write.event for write in writes])
        return [
            [*(Write(event, write.accepted) for event in events), write]
            for write, events in zip(writes, rows, strict=True)
        ]

    def _next_times(self, count: int) -> range:
        """The time in microseconds, rising from one event to the next."""
        with self._stamping:
            first = max(time.time_ns() // 1000, self._last_time + 1)
            self._last_time = first + count - 1
        return range(first, first + count)

    def _after(self, writes: list[Write], stored: dict[str, Record]) -> list[Write]:
        """Moves each event's time past what it replaces, whatever clock stamped that."""
        is_synced = any(write.event.synced_from for write in writes)
        folders = load_folders(self.resources.store) if is_synced else {}
        latest = dict.fromkeys(stored, 0)
        moved = []
        for write in writes:
            id = write.event.id
            origin = write.event.synced_from
            state = stored[id].state
            stamps = [*stamps_in(state), state.pending_stamp]
            if origin and origin.acls and origin.folder in folders:
                stamps += folders[origin.folder].stamps.values()
            earlier = max(latest[id], *(max(stamp.accepted, stamp.streamed) for stamp in stamps))
            latest[id] = max(write.accepted, earlier + 1)
            moved.append(write._replace(accepted=latest[id]))
        return moved

    def _start_and_store(
        self, writes: list[Write], stored: dict[str, Record], waiting: Callable[[], list[Document]]
    ) -> tuple[list[Receipt], str | None]:
        """A new store first gets its generation. Also gives what was chosen for it, in words."""
        changed = _with_new_text(writes, stored, skips_older=True)
        if not changed or self.resources.store.state().generation:
            return self._store(writes, stored), None
        try:
            choice = start_store(self.resources, [writes[at].event for at in changed] + waiting())
        except StoreUnavailable:
            raise
        except Exception as error:
            return self._store_each(writes, error), None
        if choice:
            log.warning("%s", choice)
        return self._store(writes, stored), choice

    def _store(self, writes: list[Write], stored: dict[str, Record]) -> list[Receipt]:
        receipts = []
        for page in pages(writes, _WRITES_AT_ONCE):
            receipts += self._store_page(list(page), stored)
            if len(receipts) < len(writes):
                watchdog.feed(_PAGE_SECONDS)
        return receipts

    def _store_page(self, writes: list[Write], stored: dict[str, Record]) -> list[Receipt]:
        try:
            return self._store_all(writes, stored)
        except StoreUnavailable:
            raise
        except Exception as error:
            if len(writes) > 1:
                return self._store_each(writes, self._outage())
            return [self._failure(writes[0], error)]

    def _store_each(self, writes: list[Write], outage: Exception | None) -> list[Receipt]:
        """Stores a failed batch one by one, without waiting each time for a model that is down."""
        receipts = []
        for write in writes:
            stored = load_records(self.resources.store, [write.event.id])
            if outage and _with_new_text([write], stored):
                receipts.append(self._failure(write, outage))
            else:
                receipts += self._store([write], stored)
        return receipts

    def _outage(self) -> EvitrailError | None:
        """What is wrong with the embedder, if it fails on a plain text too."""
        generation = self.resources.store.state().generation
        try:
            self.resources.ingest_embedder(generation).embed_passages(["A plain text."])
        except EvitrailError as error:
            return error
        except Exception:
            log.debug("the embedder failed", exc_info=True)
        return None

    def _store_all(self, writes: list[Write], stored: dict[str, Record]) -> list[Receipt]:
        store = self.resources.store
        changed = _with_new_text(writes, stored, skips_older=True)
        while True:
            generation = store.state().generation
            try:
                return self._commit(self._prepared(generation, writes, changed), generation)
            except StaleBatch:
                stored = load_records(store, [write.event.id for write in writes])
                changed = _with_new_text(writes, stored)

    def _commit(self, writes: list[Write], generation: int) -> list[Receipt]:
        receipts = commit(
            self.resources.store,
            writes,
            generation,
            require_acl=self.resources.topology.corpus.require_acl,
            clock=self.clock,
        )
        is_deleted = {
            event.id: event.deleted
            for (event, *_), receipt in zip(writes, receipts, strict=True)
            if receipt.status == "stored" and (event.deleted or event.body is not None)
        }
        self._preparer.note_deleted(generation, [id for id in is_deleted if is_deleted[id]])
        return receipts

    def _prepared(self, generation: int, writes: list[Write], changed: list[int]) -> list[Write]:
        prepared = self._preparer.prepare(generation, [writes[at].event for at in changed])
        writes = list(writes)
        for at, (chunks, embedded) in zip(changed, prepared, strict=True):
            writes[at] = writes[at]._replace(chunks=chunks, embedded=embedded)
        return writes

    def _announce(self, writes: list[Write]) -> None:
        stating = [
            write._replace(is_pending=True)
            for write in writes
            if write.event.acl is not None or write.event.synced_from
        ]
        while stating:
            with suppress(StaleBatch):
                self._commit(stating, self.resources.store.state().generation)
                return

    def _failure(self, write: Write, error: Exception) -> Receipt:
        log.debug("could not store %s", write.event.id, exc_info=error)
        self._announce([write])
        is_ours = isinstance(error, EvitrailError)
        cause = str(error) if is_ours else f"{type(error).__name__}: {error}"
        return Receipt(id=write.event.id, status="rejected", error=NOT_STORED + cause)


def _one_each(groups: list[list[Write]], receipts: list[Receipt]) -> list[Receipt]:
    """A file's receipt is that of the row which fared worst."""
    remaining = iter(receipts)
    kept = []
    for group in groups:
        own_first = reversed(list(islice(remaining, len(group))))
        worst = min(own_first, key=lambda each: _WORST_FIRST.index(each.status))
        worst.id = group[-1].event.id
        if rows := len(group) - 1:
            worst.note = f"with its {rows:,} {'row' if rows == 1 else 'rows'}"
        kept.append(worst)
    return kept


def _with_new_text(
    writes: list[Write], stored: dict[str, Record], *, skips_older: bool = False
) -> list[int]:
    """The places of the writes that may need chunks."""
    ids = Counter(write.event.id for write in writes)
    return [
        at
        for at, (event, *_) in enumerate(writes)
        if not event.deleted
        and event.body is not None
        and not (skips_older and _is_older(event, stored[event.id]))
        and (ids[event.id] > 1 or content_digest(event) != stored[event.id].digest)
    ]


def _is_older(event: Document, stored: Record) -> bool:
    return event.version is not None and event.version <= stored.state.text_stamp.counter
