"""Commits a batch of document events. Versions are compared here, inside the transaction."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql
from msgspec import structs

from evitrail.documents import Document, Receipt, chunk_id
from evitrail.errors import InvalidInput
from evitrail_workers.database import pages
from evitrail_workers.store import records, tables
from evitrail_workers.store.events import Changeset
from evitrail_workers.store.feedback import follow_documents
from evitrail_workers.store.listing_tables import follow_records
from evitrail_workers.store.reads import folders_in, records_in
from evitrail_workers.store.records import Chunk, Folder, Record
from evitrail_workers.store.store import Store

# Starts the error of an event that is sound, and may be stored if it is sent again.
NOT_STORED = "not stored: "


class Write(NamedTuple):
    event: Document
    # Microseconds since 1970.
    accepted: int
    # None where the event has no text, or the store already held the same.
    chunks: list[Chunk] | None = None
    embedded: int = 0
    # Its text can't be stored now, so only what it says of permissions is remembered.
    is_pending: bool = False


class StaleBatch(Exception):
    """The store changed under a prepared batch. Nothing was written: prepare it again."""


def commit(
    store: Store,
    writes: Sequence[Write],
    generation: int,
    *,
    require_acl: bool,
    clock: Callable[[], float],
) -> list[Receipt]:
    """Stores the batch whole, or not at all. `clock` is the one that accepted its events."""
    with store.writing() as (connection, state):
        if state.generation != generation:
            raise StaleBatch
        before = records_in(connection, [write.event.id for write in writes])
        is_synced = any(write.event.synced_from for write in writes)
        folders = folders_in(connection) if is_synced else {}
        changes = Changeset(dict(before), dict(folders), require_acl, clock())
        latest = {}
        receipts = []
        for write in writes:
            id = write.event.id
            previous = changes.records[id]
            receipts.append(_apply(changes, write, state.revision))
            if changes.records[id].digest != previous.digest:
                latest[id] = write
        after = changes.records
        _write_folders(connection, folders, changes.folders)
        _write_records(connection, before, after, state.revision)
        rewritten = [write for id, write in latest.items() if after[id].digest != before[id].digest]
        _write_contents(connection, rewritten, generation)
        follow_documents(connection, after, [write.event for write in writes], state.revision)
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


def _apply(changes: Changeset, write: Write, revision: int) -> Receipt:
    event = write.event
    if write.is_pending:
        changes.announce(event, write.accepted)
        return Receipt(id=event.id, status="rejected")
    try:
        holds = changes.apply(event, write.accepted)
    except InvalidInput as error:
        return Receipt(id=event.id, status="rejected", error=str(error), revision=revision)
    record = changes.records[event.id]
    is_of_text = event.deleted or event.body is not None
    stamps = [record.state.text_stamp] if is_of_text else []
    if event.set_metadata and not is_of_text:
        edits = record.state.edits
        stamps += [
            edits[name].stamp if name in edits else record.state.text_stamp
            for name in event.set_metadata
        ]
    if event.acl is not None or not stamps:
        stamps.append(record.state.acl_stamp)
    version = stamps[0].version if holds else max(stamp.version for stamp in stamps)
    counter = max(stamp.counter for stamp in stamps)
    if not holds and event.version is not None and event.version <= counter:
        version = counter
    return Receipt(
        id=event.id,
        status="stored" if holds else "superseded",
        version=version,
        revision=revision,
        embedded=write.embedded,
    )


def _write_folders(
    connection: sql.Connection, before: dict[str, Folder], after: dict[str, Folder]
) -> None:
    changed = {name: folder for name, folder in after.items() if folder != before.get(name)}
    _delete(connection, tables.folders.c.name, list(changed))
    rows = [{"name": name, **structs.asdict(folder)} for name, folder in changed.items()]
    _insert(connection, tables.folders, rows)


def _write_records(
    connection: sql.Connection, before: dict[str, Record], after: dict[str, Record], revision: int
) -> None:
    changed = [record for id, record in after.items() if record is not before[id]]
    for record in changed:
        if not records.looks_the_same(before[record.id], record):
            record.revision = revision
    if any(record.revision == revision and not before[record.id].deleted for record in changed):
        connection.execute(tables.head.update().values(removed_at=revision))
    _delete(connection, tables.documents.c.id, [record.id for record in changed])
    _insert(connection, tables.documents, [structs.asdict(record) for record in changed])
    follow_records(connection, ((before[record.id], record) for record in changed))


def _write_contents(connection: sql.Connection, writes: list[Write], generation: int) -> None:
    """Replaces texts and chunks. Other generations lose theirs too, until they catch up."""
    stored = [write for write in writes if not write.event.deleted]
    if any(write.chunks is None for write in stored):
        raise StaleBatch
    ids = [write.event.id for write in writes]
    _delete(connection, tables.texts.c.id, ids)
    _delete(connection, tables.chunks.c.doc_id, ids)
    _insert(connection, tables.texts, [_text_row(write.event) for write in stored])
    insert_chunks(connection, generation, {write.event.id: write.chunks or [] for write in stored})


def _text_row(event: Document) -> dict[str, Any]:
    lengths = None if event.chunks is None else [len(chunk) for chunk in event.chunks]
    return {
        "id": event.id,
        "markup": event.markup,
        "chunk_lengths": lengths,
        "anchors": event.anchors or None,
        "first_line": event.starts_at_line,
        "text": event.body,
    }


def _delete(connection: sql.Connection, column: sql.Column[str], ids: list[str]) -> None:
    for page in pages(ids):
        connection.execute(column.table.delete().where(column.in_(page)))


def _insert(connection: sql.Connection, table: sql.Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), rows)
