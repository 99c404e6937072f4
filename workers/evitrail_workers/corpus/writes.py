"""Commits a batch of document events. Versions are compared here, inside the transaction."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql
from msgspec import structs

from evitrail.documents import Document, Receipt, chunk_id
from evitrail.errors import InvalidInput
from evitrail_workers.corpus import records, tables
from evitrail_workers.corpus.reads import Folder, folders_in, records_in
from evitrail_workers.corpus.records import Chunk, Record
from evitrail_workers.corpus.store import Store
from evitrail_workers.corpus.versions import Acls, applied
from evitrail_workers.database import pages

# Starts the error of an event that is sound, and may be stored if it is sent again.
NOT_STORED = "not stored: "


class Write(NamedTuple):
    event: Document
    version: int
    # None where the event has no text, or the store already held the same.
    chunks: list[Chunk] | None = None
    embedded: int = 0


class Outdated(Exception):
    """The store changed under a prepared batch. Nothing was written: prepare it again."""


def commit(
    store: Store, writes: Sequence[Write], generation: int, *, require_acl: bool
) -> list[Receipt]:
    with store.writing() as (connection, head):
        if head.generation != generation:
            raise Outdated
        before = records_in(connection, [write.event.id for write in writes])
        folders = _remember_folders(connection, [write.event for write in writes])
        after, latest, receipts = dict(before), {}, []
        for write in writes:
            id, origin = write.event.id, write.event.synced_from
            acls = folders[origin.folder].acls if origin else {}
            previous = after[id]
            after[id], receipt = _apply(previous, write, acls, require_acl)
            if after[id].digest != previous.digest:
                latest[id] = write
            receipt.revision = head.revision
            receipts.append(receipt)
        _write_records(connection, before, after, head.revision)
        rewritten = [write for id, write in latest.items() if after[id].digest != before[id].digest]
        _write_contents(connection, rewritten, generation)
    return receipts


def insert_chunks(
    connection: sql.Connection, generation: int, by_document: Mapping[str, list[Chunk]]
) -> None:
    rows = [
        structs.asdict(chunk)
        | {"generation": generation, "doc_id": id, "id": chunk_id(id, chunk.ordinal)}
        for id, chunks in by_document.items()
        for chunk in chunks
    ]
    _insert(connection, tables.chunks, rows)


def with_origins(known: Mapping[str, Folder], events: Sequence[Document]) -> dict[str, Folder]:
    """The folders, once they have remembered what these events say of them."""
    folders = dict(known)
    for origin in filter(None, (event.synced_from for event in events)):
        _, acls, files_only = folders.get(origin.folder) or Folder("", {}, True)
        folders[origin.folder] = Folder(
            origin.path, acls | origin.acls, files_only and origin.files_only
        )
    return folders


def _apply(stored: Record, write: Write, acls: Acls, require_acl: bool) -> tuple[Record, Receipt]:
    try:
        record, won = applied(stored, write.event, write.version, acls, require_acl=require_acl)
    except InvalidInput as error:
        return stored, Receipt(id=stored.id, status="rejected", error=str(error))
    return record, Receipt(
        id=stored.id,
        status="stored" if won else "superseded",
        version=max(record.version, record.acl_version),
        embedded=write.embedded,
    )


def _remember_folders(connection: sql.Connection, events: list[Document]) -> dict[str, Folder]:
    stored = folders_in(connection) if any(event.synced_from for event in events) else {}
    folders = with_origins(stored, events)
    changed = {name: folder for name, folder in folders.items() if folder != stored.get(name)}
    _delete(connection, tables.folders.c.name, list(changed))
    _insert(
        connection,
        tables.folders,
        [{"name": name, **folder._asdict()} for name, folder in changed.items()],
    )
    return folders


def _write_records(
    connection: sql.Connection, before: dict[str, Record], after: dict[str, Record], revision: int
) -> None:
    changed = [record for id, record in after.items() if record is not before[id]]
    for record in changed:
        if not records.looks_the_same(before[record.id], record):
            record.revision = revision
    _delete(connection, tables.documents.c.id, [record.id for record in changed])
    _insert(connection, tables.documents, [structs.asdict(record) for record in changed])


def _write_contents(connection: sql.Connection, writes: list[Write], generation: int) -> None:
    """Replaces texts and chunks. Other generations lose theirs too, until they catch up."""
    stored = [write for write in writes if not write.event.deleted]
    if any(write.chunks is None for write in stored):
        raise Outdated
    ids = [write.event.id for write in writes]
    _delete(connection, tables.texts.c.id, ids)
    _delete(connection, tables.chunks.c.doc_id, ids)
    _insert(connection, tables.texts, [_text_row(write.event) for write in stored])
    insert_chunks(connection, generation, {write.event.id: write.chunks or [] for write in stored})


def _text_row(event: Document) -> dict[str, Any]:
    lengths = None if event.chunks is None else [len(chunk) for chunk in event.chunks]
    return {"id": event.id, "markup": event.markup, "chunk_lengths": lengths, "text": event.body}


def _delete(connection: sql.Connection, column: sql.Column[str], ids: list[str]) -> None:
    for page in pages(ids):
        connection.execute(column.table.delete().where(column.in_(page)))


def _insert(connection: sql.Connection, table: sql.Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), rows)
