"""Stores what an uploaded file gave, in place of what it gave before.

A file changes only its own documents, and what it says of permissions can only narrow them. The
record at the file's id remembers the uploader's `acl` and metadata, for rows that come later.
"""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from msgspec import msgpack, structs

from evitrail.corpus import Uploaded
from evitrail.documents import Document, NotStored, Receipt
from evitrail.errors import Forbidden, InvalidInput, Unavailable
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.writer import OUT_OF_SCOPE, Writer, refusal
from evitrail_workers.database import pages
from evitrail_workers.ingest.upload_reading import Reading
from evitrail_workers.store.listing import rows_of
from evitrail_workers.store.metadata_edits import values_of
from evitrail_workers.store.permissions import in_both, is_same
from evitrail_workers.store.records import Record, content_digest

_MOST_WARNINGS = 100
_OVERLAPPED = "another write changed its rows during the upload; upload it again to replace them"


def store_reading(backend: Backend, writer: Writer, statement: Document, path: Path) -> Uploaded:
    """`statement` has the file's id, and the uploader's `acl` and metadata."""
    reading = msgpack.decode(path.read_bytes(), type=Reading)
    faults = [refusal(each.where, each.cause) for each in reading.problems if not each.skipped]
    if not reading.documents:
        causes = "; ".join(map(str, reading.problems[:5]))
        raise InvalidInput(causes or f"{statement.id}: holds no document")
    backend.open()
    file = _File(backend, writer, statement)
    file.warnings += [str(each) for each in reading.problems if each.skipped]
    receipts, removed = file.replace_with(reading.documents, is_whole=not faults)
    receipts += faults
    if file.is_mixed(reading.documents, receipts, removed):
        receipts.append(refusal(statement.id, _OVERLAPPED))
    is_stored = all(receipt.status != "rejected" for receipt in receipts)
    return Uploaded(
        id=statement.id,
        receipts=receipts,
        removed=removed,
        warnings=file.warnings[:_MOST_WARNINGS],
        error=None if is_stored else str(NotStored(receipts)),
    )


class _File:
    def __init__(self, backend: Backend, writer: Writer, statement: Document) -> None:
        self.warnings: list[str] = []
        self._backend = backend
        self._writer = writer
        self._statement = statement
        self._id = statement.id
        self._store_id: str | None = None
        self._record = backend.records([self._id])[self._id]
        self._rows = {row.id: row for row in rows_of(backend.store, [self._id])}
        if not all(map(writer.may_change, (self._record, *self._rows.values()))):
            raise Forbidden(OUT_OF_SCOPE)

    def replace_with(
        self, documents: list[Document], *, is_whole: bool
    ) -> tuple[list[Receipt], list[str]]:
        """Gives the receipts, and the ids that it deleted."""
        ids = {document.id for document in documents}
        has_rows = self._id not in ids
        # Early, so that an interrupted upload has it. But wider permissions aren't for an old text.
        remembers_early = has_rows and self._record.deleted
        receipts = []
        for events in map(self._admitted, pages(documents)):
            if remembers_early and any(isinstance(event, Document) for event in events):
                self._remember()
                remembers_early = False
            receipts += self._write(events)
        earlier = [*self._rows, *([] if self._record.deleted else [self._id])]
        gone = [id for id in earlier if id not in ids]
        stored = {each.id for each in receipts if each.status == "stored"}
        keeps_all = not is_whole or all(each.status == "rejected" for each in receipts)
        self._narrow([id for id in earlier if id not in stored and (keeps_all or id in ids)])
        if gone and keeps_all:
            kept = f"kept {len(gone):,} of its earlier documents"
            self.warnings.insert(0, f"{kept}: they may be in what was rejected")
            return receipts, []
        deletes = [Document(id=id, deleted=True, store_upload=self._id) for id in gone]
        deleted = self._write(deletes)
        if has_rows and not self._record.deleted:
            self._remember()
        receipts += [each for each in deleted if each.status == "rejected"]
        return receipts, [each.id for each in deleted if each.status == "stored"]

    def is_mixed(
        self, documents: list[Document], receipts: list[Receipt], removed: list[str]
    ) -> bool:
        """Whether its rows are not as it left them. Of two uploads at once, the later sees that."""
        found = {(row.id, row.digest) for row in rows_of(self._backend.store, [self._id])}
        kept = {(id, self._rows[id].digest) for id in self._rows.keys() - set(removed)}
        sent = [(each.id, content_digest(each)) for each in documents]
        last = {
            row[0]: row if receipt.status == "stored" and each.body is not None else None
            for each, row, receipt in zip(documents, sent, receipts, strict=False)
            if each.id != self._id
        }
        return not set(filter(None, last.values())) <= found <= kept.union(sent)

    def _write(self, events: Sequence[Document | Receipt]) -> list[Receipt]:
        """A write makes its collection, so the rest of an upload would undo a drop."""
        if self._store_id not in (None, self._backend.store.id):
            raise Unavailable("the collection was dropped during the upload")
        receipts = self._writer.write(self._backend, events)
        if (store := self._backend.store).collection:
            self._store_id = store.id
        return receipts

    def _narrow(self, ids: list[str]) -> None:
        """Earlier texts that stay lose the readers whom the upload leaves out, and gain none."""
        if (wanted := self._statement.acl) is None:
            return
        records = (each for each in self._backend.records(ids).values() if each.acl)
        narrowed = ((each, in_both(each.acl or [], wanted)) for each in records)
        self._write(
            [
                Document(id=each.id, acl=acl, store_upload=self._id)
                for each, acl in narrowed
                if not is_same(acl, each.acl)
            ]
        )

    def _remember(self) -> None:
        statement = structs.replace(self._statement, set_metadata=self._metadata())
        [event] = self._writer.admitted(self._backend, [statement])
        if isinstance(event, Document) and (event.acl is not None or event.set_metadata):
            [receipt] = self._write([event])
            if receipt.error:
                raise InvalidInput(receipt.error)

    def _admitted(self, documents: Sequence[Document]) -> list[Document | Receipt]:
        ids = [document.id for document in documents]
        stored = self._backend.records(ids)
        others = [id for id in ids if id != self._id]
        files = {row.state.uploaded_as for row in rows_of(self._backend.store, others)}
        items = [self._event(each, stored[each.id], each.id in files) for each in documents]
        return self._writer.admitted(self._backend, items)

    def _event(self, document: Document, stored: Record, is_file: bool) -> Document | Receipt:
        id = document.id
        is_taken = is_file or not (stored.deleted or stored.state.uploaded_as == self._id)
        if is_taken and id != self._id:
            if not self._writer.may_change(stored):
                return refusal(id, OUT_OF_SCOPE)
            return refusal(
                id, "another document has this id; delete it, or change this record's id"
            )
        if document.deleted:
            return structs.replace(document, acl=None)
        acl = self._acl(document, stored)
        if acl == [] and [] not in (document.acl, stored.acl):
            return refusal(id, self._nobody(document))
        if document.acl is not None and not is_same(acl, document.acl):
            self.warnings.append(f"{id}: its own 'acl' can only narrow, so it gets {acl}")
        if self._statement.acl is None and not stored.deleted and is_same(acl, stored.acl):
            # Repeated, it would undo a revocation that comes meanwhile.
            acl = None
        metadata = self._metadata() if stored.deleted else self._statement.set_metadata
        return structs.replace(
            document,
            acl=acl,
            set_metadata=metadata,
            acl_lookalike=document.acl_lookalike or self._statement.acl_lookalike,
        )

    def _acl(self, document: Document, stored: Record) -> list[str] | None:
        """None leaves a new document to the default."""
        if self._statement.acl is not None:
            bounds = [self._statement.acl]
        else:
            # A table that is now read as one document holds the text of its earlier rows.
            around = self._rows.values() if document.id == self._id else [self._record]
            records = [stored, *(around if stored.deleted else ())]
            bounds = [each.stated_acl for each in records if each.stated_acl is not None]
        bounds += [] if document.acl is None else [document.acl]
        return reduce(in_both, bounds) if bounds else None

    def _nobody(self, document: Document) -> str:
        if self._statement.acl is not None:
            return f"its own 'acl' {document.acl} and the upload's have no reader in common"
        return "no reader would be left of those that it had; state 'acl' with the upload"

    def _metadata(self) -> dict[str, object]:
        return values_of(self._record.state.edits) | self._statement.set_metadata
