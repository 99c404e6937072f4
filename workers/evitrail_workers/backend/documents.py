"""The operations on stored documents. They trust their caller: a server applies its key first."""

from typing import Any

from evitrail.corpus import (
    Deletion,
    DocumentPage,
    ExportPage,
    ReadingOptions,
    StoredDocument,
    Uploaded,
)
from evitrail.documents import Receipt
from evitrail_workers.backend import document_changes, document_reads
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.writer import Writer
from evitrail_workers.store.listing import Selection


def documents(
    backend: Backend,
    *,
    limit: int = 20,
    cursor: str | None = None,
    filter: dict[str, Any] | None = None,
    search: str = "",
    principals: list[str] | None = None,
) -> DocumentPage:
    """A page of the documents that meet `filter`, and whose id or title holds `search`.

    With `principals`, only of those that they may read.
    """
    selection = Selection(filter, principals, search)
    return document_reads.page_of(backend, selection, limit, cursor, warns=True)


def document(
    backend: Backend,
    *,
    id: str,
    start: int = 0,
    length: int | None = None,
    principals: list[str] | None = None,
) -> StoredDocument:
    """Raises `NotFound` alike for a document that is missing and for one that is unreadable."""
    return document_reads.text_of(backend, Selection(principals=principals), id, start, length)


def update(
    backend: Backend, *, id: str, metadata: dict[str, Any], version: int | None = None
) -> Receipt:
    """Sets these fields of a document's metadata, and removes those that are None."""
    return document_changes.update(backend, Writer(), id, metadata, version)


def delete_where(backend: Backend, *, filter: dict[str, Any], dry_run: bool = False) -> Deletion:
    """Deletes the documents that meet a filter."""
    return document_changes.delete_where(backend, Writer(), filter, dry_run=dry_run)


def upload(
    backend: Backend,
    *,
    id: str,
    data: bytes,
    acl: list[str] | None = None,
    metadata: dict[str, Any] | None = None,
    reading: ReadingOptions | None = None,
) -> Uploaded:
    """Stores a file, read by its id's extension. Raises `InvalidInput` if none of it is read."""
    from evitrail_workers.backend.upload_folders import upload_folder
    from evitrail_workers.backend.uploads import FileUpload

    with upload_folder() as folder:
        file = FileUpload(Writer(), folder, id, acl, metadata, reading)
        file.path.write_bytes(data)
        return file.store(backend)


def export_page(backend: Backend, *, cursor: str | None = None) -> ExportPage:
    """The next few megabytes of an export."""
    return document_reads.export_from(backend, cursor)
