"""Who writes documents. The backend trusts its caller, and a server narrows that to a key."""

from collections.abc import Sequence
from typing import Any

from evitrail.documents import Document, Receipt
from evitrail_workers.backend.base import Backend
from evitrail_workers.store.records import Record

OUT_OF_SCOPE = "this id is outside this key's scope"


class Writer:
    """May change everything."""

    # Of the ids that it may write.
    prefix = ""
    # What its documents must meet.
    filter: dict[str, Any] | None = None
    # Whether it may learn of documents that it can't read.
    sees_everything = True

    def check(self, event: Document) -> None:
        """Raises `Forbidden` for an event that it may not send, whatever is stored."""

    def may_change(self, record: Record) -> bool:
        return True

    def admitted(
        self, backend: Backend, events: Sequence[Document | Receipt]
    ) -> list[Document | Receipt]:
        """Each event as it will be stored, or the receipt that refuses it."""
        return list(events)

    def shown(self, receipt: Receipt) -> Receipt:
        return receipt

    def write(self, backend: Backend, events: Sequence[Document | Receipt]) -> list[Receipt]:
        """Stores admitted events. A receipt passes through."""
        sound = [event for event in events if isinstance(event, Document)]
        return self.in_order(events, backend.ingest(sound, check=False) if sound else [])

    def in_order(
        self, events: Sequence[Document | Receipt], stored: list[Receipt]
    ) -> list[Receipt]:
        receipts = map(self.shown, stored)
        return [next(receipts) if isinstance(event, Document) else event for event in events]


def refusal(id: str, cause: object) -> Receipt:
    return Receipt(id=id, status="rejected", error=str(cause))
