"""Loads text for a query. This is the last word on what a caller may read."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sql

from evitrail.documents import may_read
from evitrail.envelope import Passage
from evitrail.filters import parse_filter
from evitrail_workers.corpus import tables
from evitrail_workers.corpus.columns import passes
from evitrail_workers.corpus.store import Store
from evitrail_workers.database import pages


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
    found = {}
    for page in pages(chunk_ids):
        values = {"generation": generation, "ids": page}
        for row in store.database.fetch(_statement(vectors), values):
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


@cache
def _statement(vectors: bool) -> sql.Select[Any]:
    chunk, document = tables.chunks.c, tables.documents.c
    return (
        sql.select(
            *document["revision", "version", "title", "source", "timestamp", "acl", "metadata"],
            *chunk["id", "doc_id", "ordinal", "headings", "page", "start", "text", "tokens"],
            *chunk["parent_first", "parent_last"],
            *([chunk.vector] if vectors else []),
        )
        .join_from(tables.chunks, tables.documents, chunk.doc_id == document.id)
        .where(chunk.generation == sql.bindparam("generation"))
        .where(chunk.id.in_(sql.bindparam("ids", expanding=True)), ~document.deleted)
    )


def _passage(row: Sequence[Any]) -> Passage:
    _, version, title, source, timestamp, acl, metadata, *chunk = row
    id, doc_id, ordinal, headings, page, start, text, tokens, first, last, *vector = chunk
    return Passage(
        chunk_id=id,
        doc_id=doc_id,
        ordinal=ordinal,
        version=version,
        title=title,
        source=source,
        timestamp=timestamp,
        acl=acl,
        metadata=metadata,
        headings=headings,
        page=page,
        start=start,
        text=text,
        tokens=tokens,
        parent=(first, last),
        vector=vector[0] if vector else b"",
    )
