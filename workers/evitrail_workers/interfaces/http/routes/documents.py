"""The routes that read, store, change and delete documents."""

from typing import Annotated, Any

from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from evitrail import limits
from evitrail.corpus import Deletion, DocumentPage, ExportPage, StoredDocument
from evitrail.documents import Document, NotStored, Receipt, Version
from evitrail.filters import narrowed
from evitrail_workers.backend import document_changes, document_reads
from evitrail_workers.interfaces import writing
from evitrail_workers.interfaces.access import Caller
from evitrail_workers.interfaces.http import bodies
from evitrail_workers.interfaces.http.messages import SOME_REJECTED
from evitrail_workers.interfaces.http.refusals import json_response
from evitrail_workers.interfaces.http.routing import Context, Route
from evitrail_workers.store.listing import Selection

# Each holds a thread until its documents are deleted, which may take minutes.
_DELETIONS_AT_ONCE = 2
# Each may hold a text of many megabytes.
_TEXTS_AT_ONCE = 4
_NO_DOCUMENT = {404: "There is no such document, or the key may not read it."}

Principals = Annotated[
    list[Annotated[str, Meta(max_length=limits.TAG_CHARACTERS)]],
    Meta(max_length=limits.TAGS, description="Who reads. An empty one states nobody."),
]
Cursor = Annotated[str, Meta(max_length=4_000, description="The `next` of the page before.")]
Offset = Annotated[int, Meta(ge=0, le=2**62)]


class Receipts(Struct):
    receipts: list[Receipt]
    # Set when any event was rejected. The others were stored.
    error: str | None = None


class Listing(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=limits.PAGE_DOCUMENTS)] = 20
    cursor: Cursor | None = None
    filter: dict[str, Any] | None = None
    search: Annotated[str, Meta(max_length=500, pattern=r"^[^\x00]*$")] = ""
    principal: Principals = []


class TextPart(Struct, forbid_unknown_fields=True):
    start: Offset = 0
    length: Offset | None = None
    principal: Principals = []


class MetadataChange(Struct, forbid_unknown_fields=True):
    metadata: Annotated[
        dict[str, Any], Meta(min_length=1, description="The fields to set. Null removes one.")
    ]
    version: Version | None = None


class DeleteWhere(Struct, forbid_unknown_fields=True):
    filter: Annotated[dict[str, Any], Meta(min_length=1)]
    dry_run: bool = False


class ExportCursor(Struct, forbid_unknown_fields=True):
    cursor: Cursor | None = None


@Route(
    "POST",
    "/v1/documents",
    "write",
    Receipts,
    "Store, delete or re-permission documents",
    raw_body=Document,
    statuses=SOME_REJECTED,
)
async def store_documents(context: Context) -> Response:
    body = await bodies.read_body(context.request, context.server.settings.max_upload_bytes)
    events = await run_in_threadpool(bodies.events_in, body, "documents")
    receipts = await writing.ingest(context.caller, context.backend, events)
    if any(receipt.status == "rejected" for receipt in receipts):
        return json_response(Receipts(receipts, str(NotStored(receipts))), 422)
    return json_response(Receipts(receipts))


@Route("GET", "/v1/documents", "read", DocumentPage, "List documents", parameters=Listing)
def list_documents(context: Context) -> DocumentPage:
    asked: Listing = context.parameters
    caller = context.caller
    selection = _selection(caller, asked.principal, asked.filter)._replace(search=asked.search)
    return document_reads.page_of(
        context.backend, selection, asked.limit, asked.cursor, warns=caller.is_operator
    )


@Route(
    "GET",
    "/v1/documents/{id}",
    "read",
    StoredDocument,
    "Get a document, or a part of its text",
    parameters=TextPart,
    statuses=_NO_DOCUMENT,
)
async def get_document(context: Context) -> StoredDocument:
    part: TextPart = context.parameters
    selection = _selection(context.caller, part.principal)
    async with context.turn("text", _TEXTS_AT_ONCE):
        return await run_in_threadpool(
            document_reads.text_of, context.backend, selection, context.id, part.start, part.length
        )


@Route(
    "PATCH",
    "/v1/documents/{id}",
    "write",
    Receipt,
    "Change a document's metadata",
    body=MetadataChange,
    statuses=_NO_DOCUMENT,
)
def update_document(context: Context) -> Receipt:
    change: MetadataChange = context.body
    writer = writing.writer_for(context.caller)
    return document_changes.update(
        context.backend, writer, context.id, change.metadata, change.version
    )


@Route(
    "POST",
    "/v1/deletions",
    "write",
    Deletion,
    "Delete the documents that meet a filter",
    body=DeleteWhere,
)
async def delete_documents(context: Context) -> Deletion:
    asked: DeleteWhere = context.body
    writer = writing.writer_for(context.caller)
    async with context.turn("deletion", _DELETIONS_AT_ONCE):
        return await run_in_threadpool(
            document_changes.delete_where,
            context.backend,
            writer,
            asked.filter,
            dry_run=asked.dry_run,
        )


@Route("GET", "/v1/export", "operator", ExportPage, "Export, by pages", parameters=ExportCursor)
def export_documents(context: Context) -> ExportPage:
    return document_reads.export_from(context.backend, context.parameters.cursor)


def _selection(
    caller: Caller, stated: list[str], filter: dict[str, Any] | None = None
) -> Selection:
    """An operator sees every document, unless it says who reads."""
    named = [principal for principal in stated if principal]
    if caller.is_operator:
        return Selection(filter, named if stated else None)
    return Selection(narrowed(caller.filter, filter), caller.stating(named))
