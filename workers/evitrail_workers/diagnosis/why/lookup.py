"""Finds the document or the chunk that a person means, or else those with a similar name."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice
from posixpath import basename, splitext
from typing import NamedTuple

import sqlalchemy as sql

from evitrail.documents import UNSTATED
from evitrail.errors import InvalidInput
from evitrail_workers.database import pages
from evitrail_workers.diagnosis.eligibility import is_visible
from evitrail_workers.store import tables
from evitrail_workers.store.passages import Access
from evitrail_workers.store.reads import load_records
from evitrail_workers.store.records import Record
from evitrail_workers.store.store import Store

_NAMED = 10
_SUGGESTED = 5
_CANDIDATES = 5_000
_COMPARED = 200
_COMPARED_CHARACTERS = 200
_LEAST_LIKENESS = 0.72
# A name with two slips still has one of its thirds right.
_PIECES = 3

_documents = tables.documents.c


class Named(NamedTuple):
    doc_id: str
    chunk_id: str | None = None


def look_up(store: Store, name: str, reader: Access | None = None) -> Named:
    """Takes an id, a title, the end of a path, or one of those with `#` and a chunk's number.

    Any other name comes back as it is. For a `reader`, documents that they may not read, or that
    fail their filter, don't exist.
    """
    if not name.strip():
        raise InvalidInput(
            "the document's name is blank; give its id, its title or its file's name"
        )
    if id := _id_of(store, name, reader):
        return Named(id)
    # After the `#` stands a chunk's number, or the place in an evidence's `link`.
    document, _, place = name.rpartition("#")
    if document.strip() and (id := _id_of(store, document, reader)):
        return Named(id, f"{id}#{place}" if place.isdecimal() else None)
    return Named(name)


def similar_ids(store: Store, name: str, reader: Access | None = None) -> list[str]:
    """The documents whose file name or title is most like `name`, best first."""
    wanted = _stem(name.replace("\0", " "))
    if not wanted:
        return []
    size = max(2, -(-len(wanted) // _PIECES))
    pieces = [wanted[at : at + size] for at in range(0, len(wanted), size)]
    names = sql.func.lower(_documents.id + " " + _documents.title)
    hits = sum(
        (sql.case((names.contains(each, autoescape=True), len(each)), else_=0) for each in pieces),
        sql.literal(0),
    )
    likely = sql.select(_documents.id).where(~_documents.deleted, hits > 1)
    rows = store.database.fetch(likely.order_by(hits.desc(), _documents.id).limit(_CANDIDATES))
    records = islice(_visible(store, [id for (id,) in rows], reader), _COMPARED)
    scores = {record.id: _likeness(wanted, record) for record in records}
    alike = [id for id, score in scores.items() if score >= _LEAST_LIKENESS]
    return sorted(alike, key=lambda id: (not name.endswith(f"/{id}"), -scores[id]))[:_SUGGESTED]


def _id_of(store: Store, name: str, reader: Access | None) -> str | None:
    if "\0" in name:
        return None
    exact = load_records(store, [name])[name]
    if is_visible(exact, reader) if reader else exact.version != UNSTATED:
        return name
    named = _documents.id.endswith(f"/{name}", autoescape=True) | (
        sql.func.lower(_documents.title) == sql.func.lower(name.strip())
    )
    rows = store.database.fetch(sql.select(_documents.id).where(~_documents.deleted, named))
    ids = [record.id for record in _visible(store, sorted(id for (id,) in rows), reader)]
    if len(ids) > 1:
        some = ", ".join(ids[:_NAMED])
        raise InvalidInput(f"{len(ids)} documents are called {name!r}; give an id, such as {some}")
    return ids[0] if ids else None


def _visible(store: Store, ids: Sequence[str], reader: Access | None) -> Iterator[Record]:
    for page in pages(ids):
        records = load_records(store, page).values()
        yield from (record for record in records if not reader or is_visible(record, reader))


def _stem(name: str) -> str:
    return splitext(basename(name.strip().rstrip("/")))[0].lower()[:_COMPARED_CHARACTERS]


def _likeness(wanted: str, record: Record) -> float:
    """From 0 to 1. A name that holds all of the wanted one is always alike enough."""
    return max(
        max(SequenceMatcher(None, wanted, own).ratio(), _LEAST_LIKENESS * (wanted in own))
        for own in (_stem(record.id), record.title.lower()[:_COMPARED_CHARACTERS])
    )
