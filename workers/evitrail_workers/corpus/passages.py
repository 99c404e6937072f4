"""Loads text for a query. This is the last word on what a caller may read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sql

from evitrail.documents import may_read
from evitrail.envelope import Passage
from evitrail.filters import parse_filter
from evitrail_workers.corpus import tables
from evitrail_workers.corpus.columns import passes
from evitrail_workers.corpus.store import Store

_decode = msgspec.json.Decoder().decode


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
    select = store.prepared(_statement, vectors)
    found = {}
    for row in select(generation=generation, ids=store.database.listed(chunk_ids)):
        passage = _passage(row)
        if may_read(access.principals, passage.acl) and (
            not access.filter or row[0] <= filtered_at or _meets(passage, access.filter)
        ):
            found[passage.chunk_id] = passage
    return found


def _meets(passage: Passage, filter: dict[str, Any]) -> bool:
    return passes(
        parse_filter(filter), passage.doc_id, passage.source, passage.timestamp, passage.metadata
    )


def _statement(store: Store, vectors: bool) -> sql.Select[*tuple[Any, ...]]:
    chunk, document = tables.chunks.c, tables.documents.c
    return (
        sql.select(
            *document["revision", "version", "title", "source", "timestamp"],
            *(sql.cast(json, sql.Text) for json in (*document["acl", "metadata"], chunk.headings)),
            *chunk["id", "doc_id", "ordinal", "page", "start", "text", "tokens"],
            *chunk["parent_first", "parent_last"],
            *([chunk.vector] if vectors else []),
        )
        .join_from(tables.chunks, tables.documents, chunk.doc_id == document.id)
        .where(chunk.generation == sql.bindparam("generation"))
        .where(store.database.among(chunk.id, "ids"), ~document.deleted)
    )


def _passage(row: Sequence[Any]) -> Passage:
    _, version, title, source, timestamp, acl, metadata, headings, *chunk = row
    id, doc_id, ordinal, page, start, text, tokens, first, last, *vector = chunk
    return Passage(
        chunk_id=id,
        doc_id=doc_id,
        ordinal=ordinal,
        version=version,
        title=title,
        source=source,
        timestamp=timestamp,
        acl=_decode(acl),
        metadata=_decode(metadata),
        headings=_decode(headings),
        page=page,
        start=start,
        text=text,
        tokens=tokens,
        parent=(first, last),
        vector=vector[0] if vector else b"",
    )
