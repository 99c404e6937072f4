"""Consumes the documents stream. An event is acknowledged only once the store has committed it."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec import structs

from evitrail import wire
from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.documents import Document, Receipt
from evitrail.errors import InvalidInput, Unavailable
from evitrail.streams import Beat, DeadLetter
from evitrail.topology import Topology
from evitrail_workers.database import StoreUnavailable
from evitrail_workers.ingest.ingestor import Accepted, Ingestor
from evitrail_workers.models import watchdog
from evitrail_workers.retrievers.registry import ingest_hooks
from evitrail_workers.store.bulk_loads import BulkLoads
from evitrail_workers.store.collection_registry import Listed
from evitrail_workers.store.collections import SENT_BEFORE_DROP, is_one_collections_fault
from evitrail_workers.store.resources import Resources
from evitrail_workers.streams.consumer import Consumer
from evitrail_workers.streams.handoff import Entry, Handoff
from evitrail_workers.streams.priority_events import PriorityEvents
from evitrail_workers.streams.process import return_freed_memory
from evitrail_workers.streams.store_wait import StoreWait
from evitrail_workers.streams.waiting_collections import Turns, stated_collection
from evitrail_workers.streams.worker_connection import RedisClock

log = logging.getLogger(__name__)

T = TypeVar("T")
_STORE_RETRY_SECONDS = 1.0
_STORE_WAIT_SECONDS = 60
_UPLOAD_SECONDS = 0.1


class DocumentConsumer(Consumer):
    batch_limit = 64

    def __init__(self, topology: Topology, clock: RedisClock, resources: Resources) -> None:
        super().__init__("ingest", topology, clock)
        self._resources = resources
        # Settings that can't be followed are refused now, not at the first event.
        self._default_ingestor = resources.kept(Ingestor, self._new_ingestor)
        self._priority_events = PriorityEvents(resources.collections, self.answers)
        self._bulk_loads = BulkLoads(resources.collections)
        self._store_wait = StoreWait()
        self._revision: int | None = None
        self._trouble: str | None = None
        self._has_worked = False
        # The stream's entries before the batch in hand.
        self._held_by_others: list[Entry] = []
        self.turns = Turns()
        self._began_at: float | None = None

    def warm(self) -> None:
        self._default_ingestor.warm()
        # Reading makes their tables, which a worker that may not write to the store can't.
        self._resources.collections.registry.names(self._bulk_loads.new())

    def busy_seconds(self) -> float:
        """How long the stream has had work for it, without a pause."""
        began_at = self._began_at
        return time.monotonic() - began_at if began_at else 0.0

    def describe(self, beat: Beat) -> None:
        super().describe(beat)
        beat.stored_revision = self._revision
        beat.trouble = self._trouble or self._store_wait.trouble()

    def on_idle(self) -> None:
        if self._has_worked:
            self._has_worked = False
            self._began_at = None
            self._held_by_others = []
            return_freed_memory()

    def process(self, entries: Sequence[Entry], attempts: int = 0) -> None:
        """A collection at a time, the one with the fewest events first."""
        self._has_worked = True
        self._began_at = self._began_at or time.monotonic()
        groups = _by_collection(entry for entry in entries if entry.id not in self.turns.passing)
        earlier = self.connection.entries(self.stream, "-", f"({entries[0].id}")
        for name, group in sorted(groups.items(), key=lambda each: len(each[1])):
            self.turns.lead(name)
            passed = [entry for entry in entries if entry.position < group[-1].position]
            own = {entry.id for entry in group}
            self._held_by_others = [each for each in (*earlier, *passed) if each.id not in own]
            super().process(group, attempts)

    def handle(self, entries: Sequence[Entry]) -> list[Handoff]:
        unfinished = sorted([*self._held_by_others, *entries], key=lambda entry: entry.position)
        with self._priority_events.running(self.connection, unfinished):
            return self.answers(entries, self._held_by_others)

    def give_up(self, entry: Entry, error: str) -> Handoff:
        with suppress(InvalidInput, Unavailable):
            self._patiently(entry.collection, partial(self._announce, entry))
        handoff = self._refuse(entry, error)
        handoff.dead = self._dead_letter(entry, error)
        return handoff

    def answers(self, entries: Sequence[Entry], overtaken: Sequence[Entry] = ()) -> list[Handoff]:
        """Any thread may call it. `overtaken` are earlier entries that are not finished."""
        handoffs = []
        valid: dict[str, list[tuple[Entry, Document]]] = defaultdict(list)
        for entry in entries:
            try:
                document = entry.document()
                valid[entry.collection].append((entry, document))
            except InvalidInput as error:
                handoffs.append(self._refuse(entry, str(error)))
        for name, events in valid.items():
            handoffs += self._patiently(name, partial(self._store, name, events, overtaken)) or ()
        return handoffs

    def _claim_abandoned(self) -> None:
        """Between the turns of `WaitingCollections`, whose entries would look abandoned."""
        with self.turns.pause:
            super()._claim_abandoned()

    def _store(
        self, name: str, events: list[tuple[Entry, Document]], overtaken: Sequence[Entry]
    ) -> list[Handoff]:
        ingestor, listed = self._ingestor_for(name, [entry for entry, _ in events])
        handoffs = []
        current = []
        for entry, document in events:
            if ingestor and _is_for(listed, entry):
                current.append((entry, document))
            else:
                # No dead letter, since that would keep text which is to be erased.
                handoffs.append(structs.replace(self._refuse(entry, SENT_BEFORE_DROP), dead=None))
        if not ingestor or not current:
            return handoffs
        # A text with no `acl` would be public if it overtook the event that states one.
        unstated = {each.id for _, each in current if each.acl is None and each.body is not None}
        if unstated:
            earlier = [entry for entry in overtaken if wire.Address.of(entry.data).id in unstated]
            ingestor.announce(_events(listed, earlier))
        accepted = [(document, entry.accepted_at) for entry, document in current]
        receipts = ingestor.store(accepted, partial(self._waiting, listed))
        if (
            any(each.error for each in receipts)
            and self._resources.collections.find(name) != listed
        ):
            # It was dropped meanwhile, and that is what the events are to be told.
            return self._store(name, events, overtaken)
        if name == DEFAULT_COLLECTION:
            revisions = (receipt.revision or 0 for receipt in receipts)
            self._revision = max(self._revision or 0, *revisions) or None
        else:
            self._bulk_loads.note(ingestor.resources.store.id, receipts)
        for (entry, document), receipt in zip(current, receipts, strict=True):
            handoffs.append(self._answer(entry, document.reply_to, receipt))
        return handoffs

    def _announce(self, entry: Entry) -> None:
        ingestor, listed = self._ingestor_for(entry.collection, [entry])
        if ingestor:
            ingestor.announce(_events(listed, [entry]))

    def _ingestor_for(self, name: str, entries: Sequence[Entry]) -> tuple[Ingestor | None, Listed]:
        """Makes the collection, unless all of these entries were sent before it was dropped."""
        collections = self._resources.collections
        listed = collections.find(name)
        if name == DEFAULT_COLLECTION:
            return self._default_ingestor, listed
        while any(_is_for(listed, entry) for entry in entries):
            if listed.id:
                resources = self._resources.on(collections.store_of(listed))
                return resources.kept(Ingestor, self._new_ingestor), listed
            collections.add(name)
            listed = collections.find(name)
        return None, listed

    def _new_ingestor(self, resources: Resources) -> Ingestor:
        return Ingestor(resources, ingest_hooks(resources), self.clock.latest_microseconds)

    def _waiting(self, listed: Listed) -> list[Document]:
        """The collection's first documents, once the rest of an upload has had time to arrive."""
        time.sleep(_UPLOAD_SECONDS)
        entries = self.connection.entries(self.stream, "-", "+", "COUNT", self.batch_limit)
        return [document for document, _ in _events(listed, entries)]

    def _patiently(self, collection: str, write: Callable[[], T]) -> T | None:
        """Waits for a store that is down: that is no fault of these events."""
        while True:
            try:
                written = write()
                self._trouble = None
                return written
            except StoreUnavailable as error:
                if is_one_collections_fault(error, collection):
                    raise
                self._trouble = str(error)
                watchdog.feed(_STORE_WAIT_SECONDS)
                log.warning("%s", error)
                if self.is_stopping:
                    return None
                time.sleep(_STORE_RETRY_SECONDS)

    def _refuse(self, entry: Entry, error: str) -> Handoff:
        address = wire.Address.of(entry.data)
        return self._answer(
            entry, address.reply_to, Receipt(id=address.id or "", status="rejected", error=error)
        )

    def _answer(self, entry: Entry, reply_to: str | None, receipt: Receipt) -> Handoff:
        """A rejected event that nobody is waiting for becomes a dead letter, so it isn't lost."""
        handoff = Handoff(
            entry=entry,
            reply_to=entry.text(b"reply_to") or reply_to,
            tag=entry.text(b"tag"),
            payload=wire.encode(receipt, wire.encoding_of(entry.data)),
        )
        if receipt.error and not handoff.reply_to:
            handoff.dead = self._dead_letter(entry, receipt.error)
        return handoff

    def _dead_letter(self, entry: Entry, error: str) -> DeadLetter:
        return entry.dead_letter(self.part, error, accepted=b"%d" % entry.accepted_at)


def _by_collection(entries: Iterable[Entry]) -> dict[bytes, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[stated_collection(entry)].append(entry)
    return groups


def _is_for(listed: Listed, entry: Entry) -> bool:
    """Whether the entry names this collection, and was sent after its last drop."""
    is_named = stated_collection(entry) == listed.name.encode()
    return is_named and not listed.was_dropped_after(entry.accepted_at / 1000)


def _events(listed: Listed, entries: Sequence[Entry]) -> list[Accepted]:
    events = []
    for entry in entries:
        with suppress(InvalidInput):
            if _is_for(listed, entry):
                events.append((entry.document(), entry.accepted_at))
    return events
