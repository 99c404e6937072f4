"""Pages of documents, and one document's text, as far as a selection lets them be seen."""

from base64 import b64decode, urlsafe_b64encode
from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeVar

from msgspec import DecodeError, msgpack

from evitrail import limits, wire
from evitrail.corpus import ChunkPlace, DocumentPage, ExportPage, ListedDocument, StoredDocument
from evitrail.documents import chunk_id
from evitrail.errors import InvalidInput
from evitrail.filters import parse_filter
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.document_changes import not_found
from evitrail_workers.store.feedback import with_feedback
from evitrail_workers.store.field_names import unknown_fields
from evitrail_workers.store.listing import Selection, confirmed, listing
from evitrail_workers.store.passages import shown_tags
from evitrail_workers.store.reads import count_chunks, export_after, read_text, records_in
from evitrail_workers.store.records import Record

T = TypeVar("T")

# A page ends early once it is this large.
_PAGE_BYTES = 4_000_000
_RECORDS_AT_ONCE = 256


def page_of(
    backend: Backend, selection: Selection, limit: int, cursor: str | None, *, warns: bool
) -> DocumentPage:
    """`warns` names the filter's unknown fields, which tells of unselected documents too."""
    if not 1 <= limit <= limits.PAGE_DOCUMENTS:
        raise InvalidInput(f"'limit' is from 1 to {limits.PAGE_DOCUMENTS:,}, not {limit}")
    parse_filter(selection.filter or {})
    after = _id_in(cursor)
    if backend.missing_store:
        return DocumentPage([])
    store = backend.store
    found = listing(store, selection, after, min(limit + 1, _RECORDS_AT_ONCE))
    records, has_more = _first_of(found, limit)
    counts = count_chunks(store, [record.id for record in records])
    documents = [
        ListedDocument(**_fields(record, selection), chunk_count=counts.get(record.id, 0))
        for record in records
    ]
    warnings = unknown_fields(store, selection.filter) if warns else []
    return DocumentPage(documents, cursor_after(records[-1].id) if has_more else None, warnings)


def text_of(
    backend: Backend, selection: Selection, id: str, start: int, length: int | None
) -> StoredDocument:
    if start < 0 or (length or 0) < 0:
        raise InvalidInput("'start' and 'length' can't be negative")
    if backend.missing_store:
        raise not_found(id)
    # One state of the store, so that the permissions are those of this very text.
    with backend.store.database.reading() as connection:
        record = records_in(connection, [id])[id]
        if not confirmed([record], selection):
            raise not_found(id)
        text, markup, chunks = read_text(connection, id)
    start = min(start, len(text))
    end = len(text) if length is None else min(start + length, len(text))
    places = [
        ChunkPlace(chunk_id(id, ordinal), first, first + size, headings, page)
        for ordinal, first, size, headings, page in chunks
        if max(first, start) < min(first + size, end)
    ]
    return StoredDocument(
        **_fields(record, selection),
        chunk_count=len(chunks),
        text=text[start:end],
        start=start,
        characters=len(text),
        markup=markup,
        chunks=places,
    )


def export_from(backend: Backend, cursor: str | None) -> ExportPage:
    backend.require_store()
    store = backend.store
    documents, has_more = _first_of(export_after(store, _id_in(cursor)), limits.PAGE_DOCUMENTS)
    documents = list(with_feedback(store, documents, [each.id for each in documents]))
    return ExportPage(documents, cursor_after(documents[-1].id) if has_more else None)


def _fields(record: Record, selection: Selection) -> dict[str, Any]:
    acl = record.acl or []
    principals = selection.principals
    return record.attributes() | {
        "id": record.id,
        "version": record.version,
        "acl": acl if principals is None else shown_tags(acl, principals),
        "file": record.state.uploaded_as,
    }


def _first_of(items: Iterator[T], limit: int) -> tuple[list[T], bool]:
    """A page's worth, and whether any follow."""
    page = []
    size = 0
    for item in islice(items, limit):
        page.append(item)
        size += len(wire.encode(item))
        if size > _PAGE_BYTES:
            break
    return page, next(items, None) is not None


def cursor_after(id: str) -> str:
    """It holds only the last id of its page, so it tells nothing that the page doesn't."""
    return urlsafe_b64encode(wire.encode([id])).decode().rstrip("=")


def _id_in(cursor: str | None) -> str:
    if not cursor:
        return ""
    try:
        padded = cursor + "=" * (-len(cursor) % 4)
        [id] = msgpack.decode(b64decode(padded, b"-_", validate=True), type=tuple[str])
    except (ValueError, DecodeError):
        id = "\0"
    if "\0" in id:
        raise InvalidInput("'cursor' is not the 'next' of a page; leave it out for the first page")
    return id
