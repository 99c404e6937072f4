"""Changes stored documents without their text, within what a writer may change."""

from collections.abc import Iterator
from itertools import compress, islice
from typing import Any

from msgspec import structs

from evitrail.corpus import Deletion
from evitrail.documents import Document, Receipt, parse_document
from evitrail.errors import Forbidden, InvalidInput, NotFound, Unavailable
from evitrail.filters import fields_of, narrowed, negated_fields, parse_filter
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.writer import Writer
from evitrail_workers.database import PAGE, pages
from evitrail_workers.store.field_names import misspelt_field, unknown_fields
from evitrail_workers.store.listing import Selection, listing, rows_of
from evitrail_workers.store.records import Record

_IDS_SHOWN = 1_000
# How often a change is checked and sent again, while others change the same documents.
_ATTEMPTS = 5
_KEEPS_CHANGING = "other writes keep changing the same documents; try again"


def not_found(id: str) -> NotFound:
    return NotFound(f"there is no document {id[:200]!r}")


def update(
    backend: Backend, writer: Writer, id: str, metadata: dict[str, Any], version: int | None
) -> Receipt:
    if not metadata:
        raise InvalidInput("'metadata' names no field to change")
    event = parse_document({"id": id, "set_metadata": metadata, "version": version})
    writer.check(event)
    if backend.missing_store:
        raise not_found(id)
    for _ in range(_ATTEMPTS):
        revision = backend.store.state().revision
        changed = _with_rows(backend, id)
        if not changed or not all(map(writer.may_change, changed)):
            raise not_found(id)
        # Only a check that was made of the document's metadata can go out of date.
        guard = None if writer.sees_everything else revision
        [admitted] = writer.admitted(backend, [structs.replace(event, if_revision=guard)])
        if isinstance(admitted, Receipt):
            raise Forbidden(admitted.error)
        [receipt] = writer.write(backend, [admitted])
        if receipt.error:
            raise InvalidInput(receipt.error)
        is_stale = any(record.revision > revision for record in _with_rows(backend, id))
        if receipt.status == "stored" or not is_stale:
            return receipt
    raise Unavailable(_KEEPS_CHANGING)


def delete_where(
    backend: Backend, writer: Writer, filter: dict[str, Any], *, dry_run: bool
) -> Deletion:
    tree = parse_filter(filter)
    if not any(True for _ in fields_of(tree)):
        raise InvalidInput(
            'the filter has no condition; for every document, give {"id": {"$prefix": ""}}'
        )
    deletion = Deletion(count=0, ids=[], dry_run=dry_run)
    if backend.missing_store:
        return deletion
    if writer.sees_everything:
        deletion.warnings = unknown_fields(backend.store, filter)
        if not dry_run and (warning := misspelt_field(backend.store, negated_fields(tree))):
            raise InvalidInput(f"{warning} Nothing was deleted, as its negation passes everything")
    own_ids = {"id": {"$prefix": writer.prefix}} if writer.prefix else None
    selection = Selection(narrowed(filter, writer.filter, own_ids))
    found = _changeable if dry_run else _deleted
    files = set()
    for record in found(backend, writer, selection):
        deletion.count += 1
        if deletion.count <= _IDS_SHOWN:
            deletion.ids.append(record.id)
        if not dry_run and record.state.uploaded_as not in (None, record.id):
            files.add(str(record.state.uploaded_as))
    _forget_emptied(backend, writer, sorted(files))
    return deletion


def _with_rows(backend: Backend, id: str) -> list[Record]:
    record = backend.records([id])[id]
    return [*([] if record.deleted else [record]), *rows_of(backend.store, [id])]


def _changeable(
    backend: Backend, writer: Writer, selection: Selection, after: str = ""
) -> Iterator[Record]:
    return filter(writer.may_change, listing(backend.store, selection, after))


def _deleted(backend: Backend, writer: Writer, selection: Selection) -> Iterator[Record]:
    """A document that changes after it was found is spared, until it is found again."""
    after = ""
    attempts = 0
    while attempts < _ATTEMPTS:
        revision = backend.store.state().revision
        if not (found := list(islice(_changeable(backend, writer, selection, after), PAGE))):
            return
        receipts = writer.write(backend, [_delete(record.id, revision) for record in found])
        is_gone = [receipt.status == "stored" for receipt in receipts]
        yield from compress(found, is_gone)
        if failed := next((receipt for receipt in receipts if receipt.error), None):
            raise Unavailable(f"the deletion stopped at {failed.id!r}: {failed.error}")
        if all(is_gone):
            after = found[-1].id
            attempts = 0
        else:
            attempts += 1
    raise Unavailable(_KEEPS_CHANGING)


def _forget_emptied(backend: Backend, writer: Writer, files: list[str]) -> None:
    """The metadata that a file was uploaded with goes with its last row."""
    for page in pages(files):
        revision = backend.store.state().revision
        in_use = {row.state.uploaded_as for row in rows_of(backend.store, page)}
        records = backend.records([id for id in page if id not in in_use]).values()
        emptied = [each.id for each in records if each.deleted and writer.may_change(each)]
        writer.write(backend, [_delete(id, revision) for id in emptied])


def _delete(id: str, revision: int) -> Document:
    """With `store_upload`, it is of this very id, and reaches no rows."""
    return Document(id=id, deleted=True, if_revision=revision, store_upload=id)
