"""Whole documents and their chunks, for ingest, export and diagnosis. No permission is checked."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import msgspec
import sqlalchemy as sql

from evitrail.documents import CHUNK_SEPARATOR, UNSTATED, Document, Origin, Structure
from evitrail_workers.database import PAGE, pages
from evitrail_workers.store import tables
from evitrail_workers.store.records import Chunk, Folder, Record
from evitrail_workers.store.store import Store

_documents = tables.documents.c
_chunks = tables.chunks.c
_COLUMNS = [str(column.name) for column in _documents]
_TEXTS_AT_ONCE = 50


def records_in(connection: sql.Connection, ids: Sequence[str]) -> dict[str, Record]:
    """A record for every id, even one that was never stored."""
    found = {id: Record(id=id) for id in ids}
    for page in pages([id for id in found if "\0" not in id]):
        for row in connection.execute(sql.select(tables.documents).where(_documents.id.in_(page))):
            found[row[0]] = record_of(_COLUMNS, row)
    return found


def record_of(columns: Sequence[str], row: Sequence[Any]) -> Record:
    return msgspec.convert(dict(zip(columns, row, strict=True)), Record)


def load_records(store: Store, ids: Sequence[str]) -> dict[str, Record]:
    with store.database.connection() as connection:
        return records_in(connection, ids)


def load_chunks(store: Store, generation: int, ids: Sequence[str]) -> dict[str, list[Chunk]]:
    fields = Chunk.__struct_fields__
    found = defaultdict(list)
    for page in pages(ids):
        statement = sql.select(_chunks.doc_id, *(_chunks[name] for name in fields))
        for id, *values in store.database.fetch(of_documents(statement, generation, page)):
            row = dict(zip(fields, values, strict=True))
            row["structure"] = msgspec.convert(row["structure"] or {}, Structure)
            found[id].append(Chunk(**row))
    return found


def vector_size(store: Store, generation: int) -> int | None:
    """The bytes in each of a generation's vectors, once it has any."""
    one = sql.select(_chunks.vector).where(_chunks.generation == generation).order_by(_chunks.id)
    return next((len(vector) for (vector,) in store.database.fetch(one.limit(1))), None)


def of_documents(statement: Any, generation: int, ids: Sequence[str]) -> Any:
    # The `+ 0` keeps SQLite from scanning the whole generation by its primary key.
    chosen = statement.where(_chunks.doc_id.in_(ids), _chunks.generation + 0 == generation)
    return chosen.order_by(_chunks.doc_id, _chunks.generation, _chunks.ordinal)


def load_documents(store: Store, ids: Sequence[str]) -> list[Document]:
    with store.database.reading() as connection:
        return list(_events(connection, ids))


def export(store: Store) -> Iterator[Document]:
    """Events that rebuild the corpus in another store, with its versions and tombstones."""
    with store.database.reading() as connection:
        yield from _events(connection, sorted(connection.scalars(sql.select(_documents.id))))


def export_after(store: Store, after: str) -> Iterator[Document]:
    """The rest of an export, from the first id that follows `after`, as each part is now."""
    following = sql.select(_documents.id).order_by(_documents.id).limit(PAGE)
    while ids := [id for (id,) in store.database.fetch(following.where(_documents.id > after))]:
        for page in pages(ids, _TEXTS_AT_ONCE):
            yield from load_documents(store, page)
        after = ids[-1]


def read_text(connection: sql.Connection, id: str) -> tuple[str, Any, Sequence[Any]]:
    """A live document's text and markup, and the places of its chunks."""
    texts = tables.texts.c
    text, markup = connection.execute(
        sql.select(texts.text, texts.markup).where(texts.id == id)
    ).one()
    generation = connection.execute(sql.select(tables.head.c.generation)).scalar_one()
    places = sql.select(
        *_chunks["ordinal", "start"], sql.func.length(_chunks.text), *_chunks["headings", "page"]
    )
    return text, markup, connection.execute(of_documents(places, generation, [id])).all()


def count_chunks(store: Store, ids: Sequence[str]) -> dict[str, int]:
    """In the generation that serves. A document that has none is left out."""
    generation = store.state().generation
    counting = sql.select(_chunks.doc_id, sql.func.count()).group_by(_chunks.doc_id)
    statements = (of_documents(counting, generation, page).order_by(None) for page in pages(ids))
    return {id: count for each in statements for id, count in store.database.fetch(each)}


def load_folders(store: Store) -> dict[str, Folder]:
    with store.database.connection() as connection:
        return folders_in(connection)


def folders_in(connection: sql.Connection) -> dict[str, Folder]:
    rows = connection.execute(sql.select(tables.folders))
    return {row.name: msgspec.convert(row, Folder, from_attributes=True) for row in rows}


def _events(connection: sql.Connection, ids: Sequence[str]) -> Iterator[Document]:
    folders = folders_in(connection)
    for page in pages(ids, _TEXTS_AT_ONCE):
        texts = connection.execute(sql.select(tables.texts).where(tables.texts.c.id.in_(page)))
        contents = {row.id: row for row in texts}
        for record in records_in(connection, page).values():
            yield _event(record, contents.get(record.id), folders)


def _event(record: Record, content: Any, folders: dict[str, Folder]) -> Document:
    event = Document(
        id=record.id,
        **record.attributes(),
        acl=record.acl,
        acl_version=None if record.acl is None else record.acl_version,
        store_state=record.state,
        store_upload=record.state.uploaded_as,
    )
    if record.version != UNSTATED:
        event.version = record.version
        event.deleted = record.deleted
    if record.folder is not None:
        folder = folders[record.folder]
        event.synced_from = Origin(
            record.folder, record.file or "", folder.path, folder.acls, folder.files_only
        )
    if content is not None:
        event.markup = content.markup
        event.anchors = [(start, fragment) for start, fragment in content.anchors or ()]
        event.starts_at_line = content.first_line
        if content.chunk_lengths is None:
            event.text = content.text
        else:
            event.chunks = _given_chunks(content.text, content.chunk_lengths)
    return event


def _given_chunks(text: str, lengths: list[int]) -> list[str]:
    starts = accumulate((length + len(CHUNK_SEPARATOR) for length in lengths), initial=0)
    return [text[start : start + length] for start, length in zip(starts, lengths, strict=False)]
