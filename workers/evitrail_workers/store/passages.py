"""Loads text for a query. This is the last word on what a caller may read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sql

from evitrail.documents import EVERYONE, Structure, may_read
from evitrail.envelope import Passage
from evitrail.filters import parse_filter
from evitrail.results import StoredAttributes
from evitrail_workers.store import tables
from evitrail_workers.store.filter_index import meets
from evitrail_workers.store.store import Store

_decode = msgspec.json.Decoder().decode
_decode_structure = msgspec.json.Decoder(Structure).decode
# Every piece of evidence repeats its document's tags, so a longer list is cut.
_TAGS_SHOWN = 100
# Each row starts with these columns of its document.
_DOCUMENT = ("id", "revision", *StoredAttributes.__struct_fields__)
_JSON = [name for name in _DOCUMENT if isinstance(tables.documents.c[name].type, sql.JSON)]


class Access(NamedTuple):
    """Who asks, and what they narrowed the search to."""

    principals: list[str]
    filter: dict[str, Any] | None = None


def load_passages(
    store: Store,
    generation: int,
    chunk_ids: Sequence[str],
    access: Access,
    *,
    filtered_at: int = 0,
    vectors: bool = False,
) -> dict[str, Passage]:
    """The chunks that exist and that the caller may read, as they are now.

    A document that hasn't changed since the revision `filtered_at` has already met the filter.
    """
    if not chunk_ids:
        return {}
    select = store.prepared(_statement, vectors)
    rows = select(generation=generation, ids=store.database.listed(chunk_ids))
    readable = {}
    for row in rows:
        doc_id, revision = row[:2]
        if doc_id is None:
            continue
        document = _attributes(row)
        if not may_read(access.principals, document.acl):
            continue
        unchecked = access.filter if revision > filtered_at else None
        if not unchecked or meets(parse_filter(unchecked), doc_id, document):
            document.acl = shown_tags(document.acl, access.principals)
            readable[doc_id] = document.attributes() | {"revision": revision}
    chunks = (row[len(_DOCUMENT) :] for row in rows)
    return {
        id: _passage(id, doc_id, columns, readable[doc_id])
        for id, doc_id, *columns in chunks
        if doc_id in readable
    }


def shown_tags(acl: list[str], principals: Sequence[str]) -> list[str]:
    if len(acl) <= _TAGS_SHOWN:
        return acl
    held = {EVERYONE, *principals}
    return [tag for tag in acl if tag in held][:_TAGS_SHOWN]


def _statement(store: Store, vectors: bool) -> sql.Select[*tuple[Any, ...]]:
    """Reads chunks and their documents from one state of the store, each document only once."""
    chunk = tables.chunks.c
    document = tables.documents.c
    other = tables.chunks.alias().c
    firsts = sql.select(sql.func.min(other.id)).where(*_wanted(store, other)).group_by(other.doc_id)
    is_its_document = sql.and_(chunk.doc_id == document.id, ~document.deleted, chunk.id.in_(firsts))
    return (
        sql.select(
            *(sql.cast(document[n], sql.Text) if n in _JSON else document[n] for n in _DOCUMENT),
            *chunk["id", "doc_id", "ordinal", "page", "start", "text", "tokens"],
            *chunk["parent_first", "parent_last"],
            sql.cast(chunk.headings, sql.Text),
            sql.cast(chunk.structure, sql.Text),
            *([chunk.vector] if vectors else []),
        )
        .outerjoin_from(tables.chunks, tables.documents, is_its_document)
        .where(*_wanted(store, chunk))
    )


def _wanted(store: Store, chunk: Any) -> list[sql.ColumnElement[bool]]:
    return [chunk.generation == sql.bindparam("generation"), store.database.among(chunk.id, "ids")]


def _attributes(row: Sequence[Any]) -> StoredAttributes:
    values = dict(zip(_DOCUMENT, row, strict=False))
    for name in _JSON:
        values[name] = _decode(values[name] or "null")
    # SQLite gives a boolean as a number.
    return msgspec.convert(values, StoredAttributes, strict=False)


def _passage(id: str, doc_id: str, columns: Sequence[Any], document: dict[str, Any]) -> Passage:
    ordinal, page, start, text, tokens, first, last, headings, structure, *vector = columns
    return Passage(
        **document,
        chunk_id=id,
        doc_id=doc_id,
        ordinal=ordinal,
        headings=_decode(headings),
        page=page,
        structure=_decode_structure(structure or "{}"),
        start=start,
        text=text,
        tokens=tokens,
        parent=(first, last),
        vector=vector[0] if vector else b"",
    )
