"""Keeps a write key's document events within its scope.

The scope is first of all a prefix of ids. It is checked without the store, so the answer for an id
outside it is the same whether or not that id exists.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from evitrail.base_client import stated_id
from evitrail.documents import EVERYONE, Document, Receipt, parse_document
from evitrail.errors import Forbidden, InvalidInput
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.writer import OUT_OF_SCOPE, Writer, refusal
from evitrail_workers.ingest.file_rows import reaches_rows
from evitrail_workers.interfaces.access import Caller
from evitrail_workers.store.listing import rows_of
from evitrail_workers.store.metadata_edits import overlaid, surviving, values_of
from evitrail_workers.store.records import Record
from evitrail_workers.store.versions import stamp_of

# Words of the store's refusals that are about the event alone, so that any key may be told.
_OWN_FAULTS = ("corpus.require_acl", "looks like a restriction", "the changed metadata")


def writer_for(caller: Caller) -> Writer:
    return Writer() if caller.is_operator else KeyWriter(caller)


async def ingest(caller: Caller, backend: Backend, events: Sequence[Any]) -> list[Receipt]:
    writer = writer_for(caller)

    def admitted() -> list[Document | Receipt]:
        return writer.admitted(backend, [_parsed(caller, event) for event in events])

    async with backend.upload_turn:
        items = await asyncio.to_thread(admitted)
        stored = await backend.ingest_async([item for item in items if isinstance(item, Document)])
    return writer.in_order(items, stored)


def _parsed(caller: Caller, event: Any) -> Document | Receipt:
    if isinstance(event, Receipt):
        return event
    try:
        document = parse_document(event)
        if document.reply_to is not None:
            raise InvalidInput("'reply_to' can't be set here: the receipts are the response")
        if document.store_upload is not None:
            caller.require("operator", "'store_upload'")
    except (InvalidInput, Forbidden) as error:
        return refusal(stated_id(event, "id", "_id"), error)
    return document


class KeyWriter(Writer):
    sees_everything = False

    def __init__(self, caller: Caller) -> None:
        self.prefix = caller.prefix
        self.filter = caller.filter
        self._caller = caller
        # Only a key that has no principals at all publishes to everyone unasked.
        self._default_acl = caller.principals or ([] if caller.delegate else [EVERYONE])

    def check(self, event: Document) -> None:
        caller = self._caller
        if not event.id.startswith(self.prefix):
            raise Forbidden(f"this key writes only ids that start with {self.prefix!r}")
        if event.acl_version is not None or event.synced_from or event.store_state:
            caller.require("operator", "'acl_version', 'store_state' or 'synced_from'")
        if event.store_feedback:
            caller.require("operator", "'store_feedback'")
        # One key must not put a document's counter out of the reach of others.
        if event.version is not None and event.version > time.time_ns() // 1000:
            caller.require("operator", "a 'version' above the present time in microseconds")
        if event.acl is not None and not (event.acl and all(map(self._may_grant, event.acl))):
            raise Forbidden(
                "'acl' must name one or more of this key's own principals, and no others"
            )

    def may_change(self, record: Record) -> bool:
        caller = self._caller
        acl = record.stated_acl
        is_readable = acl is None or any(tag == EVERYONE or caller.may_state(tag) for tag in acl)
        is_covered = record.deleted or caller.covers(record)
        return record.id.startswith(self.prefix) and is_readable and is_covered

    def admitted(
        self, backend: Backend, events: Sequence[Document | Receipt]
    ) -> list[Document | Receipt]:
        checked = list(map(self._checked, events))
        sound = [item for item in checked if isinstance(item, Document)]
        stored = backend.records([event.id for event in sound])
        rows = defaultdict(list)
        if files := [event.id for event in sound if reaches_rows(event)]:
            for row in rows_of(backend.store, files):
                rows[row.state.uploaded_as].append(row)
        return [
            self._in_scope(item, stored[item.id], rows[item.id] if reaches_rows(item) else [])
            if isinstance(item, Document)
            else item
            for item in checked
        ]

    def shown(self, receipt: Receipt) -> Receipt:
        """How many chunks had to be embedded could tell what other documents hold."""
        error = receipt.error
        if error and not any(words in error for words in _OWN_FAULTS):
            error = self._caller.told(error)
        return structs.replace(receipt, embedded=0, error=error)

    def _may_grant(self, tag: str) -> bool:
        return self._caller.may_state(tag) or tag in self._default_acl

    def _checked(self, event: Document | Receipt) -> Document | Receipt:
        try:
            if isinstance(event, Document):
                self.check(event)
        except Forbidden as error:
            return refusal(event.id, error)
        return event

    def _in_scope(self, event: Document, stored: Record, rows: list[Record]) -> Document | Receipt:
        """The records take on the event, for later events of the same request."""
        is_own = all(map(self.may_change, (stored, *rows)))
        outcomes = (
            _outcomes(event, stored, rows) if is_own else _outcomes(event, Record(id=event.id), [])
        )
        if not all(self._caller.covers(outcome) for _, outcome in outcomes):
            return refusal(event.id, "the document must meet this key's filter")
        # Metadata that waited for a text could bring another key's document into this one's filter.
        if not is_own or (event.set_metadata and reaches_rows(event) and not outcomes):
            return refusal(event.id, OUT_OF_SCOPE)
        is_new = stored.stated_acl is None and not rows
        if is_new and event.acl is None and not event.deleted and self._default_acl != [EVERYONE]:
            if not self._default_acl:
                return refusal(event.id, "a new document from a delegate key needs an 'acl'")
            event = structs.replace(event, acl=self._default_acl)
        stored.acl = event.acl or stored.acl
        for record, outcome in outcomes:
            for name, value in (outcome.attributes() | {"deleted": False}).items():
                setattr(record, name, value)
        return event


def _outcomes(
    event: Document, stored: Record, rows: list[Record]
) -> list[tuple[Record, Document | Record]]:
    """Each record in which the event changes what a filter sees, and how it would leave that."""
    if event.body is not None and not event.deleted:
        stamp = stamp_of(event.version, time.time_ns() // 1000, stored.state, math.inf)
        edits = values_of(surviving(stored.state, event, stamp, math.inf)) | event.set_metadata
        return [(stored, structs.replace(event, metadata=overlaid(event.metadata, edits)))]
    changed = (stored, *rows) if event.set_metadata and reaches_rows(event) else ()
    return [
        (record, structs.replace(record, metadata=overlaid(record.metadata, event.set_metadata)))
        for record in changed
        if not record.deleted
    ]
