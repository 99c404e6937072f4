"""Stores document events. Embedding comes first, so a failure leaves the old version serving."""

import logging
from collections import Counter
from collections.abc import Sequence

from evitrail.documents import Document, Receipt
from evitrail.errors import EvitrailError
from evitrail_workers.corpus.reads import load_records
from evitrail_workers.corpus.records import content_digest
from evitrail_workers.corpus.resources import Resources
from evitrail_workers.corpus.writes import Outdated, Write, commit
from evitrail_workers.database import StoreUnavailable
from evitrail_workers.ingest.preparer import Preparer

log = logging.getLogger(__name__)


class Ingestor:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._preparer = Preparer(
            resources.store, resources.topology.models, resources.ingest_embedder
        )

    def warm(self) -> None:
        self._resources.ingest_embedder(self._resources.store.head().generation)

    def store(self, events: Sequence[tuple[Document, int]]) -> list[Receipt]:
        """Takes each event with the time it was accepted, its version unless it states one.

        One bad event fails alone. Only trouble with the store itself is raised.
        """
        try:
            return self._store_all(events)
        except StoreUnavailable:
            raise
        except Exception as error:
            if len(events) > 1:
                return [receipt for event in events for receipt in self.store([event])]
            cause = (
                str(error)
                if isinstance(error, EvitrailError)
                else f"{type(error).__name__}: {error}"
            )
            log.debug("could not store %s", events[0][0].id, exc_info=True)
            return [Receipt(id=events[0][0].id, status="rejected", error=f"not stored: {cause}")]

    def _store_all(self, events: Sequence[tuple[Document, int]]) -> list[Receipt]:
        store, require_acl = self._resources.store, self._resources.topology.corpus.require_acl
        while True:
            generation = store.head().generation or self._first_generation()
            try:
                return commit(
                    store, self._writes(generation, events), generation, require_acl=require_acl
                )
            except Outdated:
                continue

    def _first_generation(self) -> int:
        # A misspelt model must fail here, before the store remembers it.
        self.warm()
        return self._resources.store.add_generation(self._resources.recipe(0), only_first=True)

    def _writes(self, generation: int, events: Sequence[tuple[Document, int]]) -> list[Write]:
        ids = Counter(event.id for event, _ in events)
        stored = load_records(self._resources.store, list(ids))
        writes = [
            Write(event, accepted if event.version is None else event.version)
            for event, accepted in events
        ]
        changed = [
            at
            for at, (event, version, *_) in enumerate(writes)
            if not event.deleted
            and (event.text is not None or event.chunks is not None)
            and version > stored[event.id].version
            and (ids[event.id] > 1 or content_digest(event) != stored[event.id].digest)
        ]
        prepared = self._preparer.prepare(generation, [writes[at].event for at in changed])
        for at, (chunks, embedded) in zip(changed, prepared, strict=True):
            writes[at] = writes[at]._replace(chunks=chunks, embedded=embedded)
        return writes
