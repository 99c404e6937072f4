"""Stores document events. Embedding comes first, so a failure leaves the old version serving."""

import logging
from collections import Counter
from collections.abc import Sequence

from evitrail.documents import Document, Receipt
from evitrail.errors import EvitrailError
from evitrail_workers.corpus.reads import load_records
from evitrail_workers.corpus.records import content_digest
from evitrail_workers.corpus.resources import Resources
from evitrail_workers.corpus.writes import NOT_STORED, Outdated, Write, commit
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
                return self._store_each(events)
            return [_failure(events[0][0], error)]

    def _store_each(self, events: Sequence[tuple[Document, int]]) -> list[Receipt]:
        """A model that is down isn't waited for once per text. Deletes and revocations go on."""
        outage, receipts = self._outage(), []
        for event in events:
            if outage and self._with_new_text(_writes([event])):
                receipts.append(_failure(event[0], outage))
            else:
                receipts += self.store([event])
        return receipts

    def _outage(self) -> EvitrailError | None:
        """What is wrong with the embedder, if it fails on a plain text too."""
        generation = self._resources.store.head().generation
        try:
            self._resources.ingest_embedder(generation).embed_passages(["A plain text."])
        except EvitrailError as error:
            return error
        except Exception:
            log.debug("the embedder failed", exc_info=True)
        return None

    def _store_all(self, events: Sequence[tuple[Document, int]]) -> list[Receipt]:
        store, require_acl = self._resources.store, self._resources.topology.corpus.require_acl
        while True:
            generation = store.head().generation or self._first_generation()
            try:
                return commit(
                    store, self._prepared(generation, events), generation, require_acl=require_acl
                )
            except Outdated:
                continue

    def _first_generation(self) -> int:
        # A misspelt model must fail here, before the store remembers it.
        self.warm()
        return self._resources.store.add_generation(self._resources.recipe(0), only_first=True)

    def _prepared(self, generation: int, events: Sequence[tuple[Document, int]]) -> list[Write]:
        writes = _writes(events)
        changed = self._with_new_text(writes)
        prepared = self._preparer.prepare(generation, [writes[at].event for at in changed])
        for at, (chunks, embedded) in zip(changed, prepared, strict=True):
            writes[at] = writes[at]._replace(chunks=chunks, embedded=embedded)
        return writes

    def _with_new_text(self, writes: list[Write]) -> list[int]:
        """The places of the writes that may need chunks."""
        ids = Counter(write.event.id for write in writes)
        stored = load_records(self._resources.store, list(ids))
        return [
            at
            for at, (event, version, *_) in enumerate(writes)
            if _has_text(event)
            and version > stored[event.id].version
            and (ids[event.id] > 1 or content_digest(event) != stored[event.id].digest)
        ]


def _writes(events: Sequence[tuple[Document, int]]) -> list[Write]:
    return [Write(event, at if event.version is None else event.version) for event, at in events]


def _has_text(event: Document) -> bool:
    return not event.deleted and (event.text is not None or event.chunks is not None)


def _failure(event: Document, error: Exception) -> Receipt:
    log.debug("could not store %s", event.id, exc_info=error)
    cause = str(error) if isinstance(error, EvitrailError) else f"{type(error).__name__}: {error}"
    return Receipt(id=event.id, status="rejected", error=NOT_STORED + cause)
