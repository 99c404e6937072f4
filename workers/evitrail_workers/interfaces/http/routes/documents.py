"""The routes on documents."""

from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from evitrail.documents import Document, NotStored, Receipt
from evitrail_workers.interfaces import writing
from evitrail_workers.interfaces.http import bodies
from evitrail_workers.interfaces.http.messages import SOME_REJECTED, Name
from evitrail_workers.interfaces.http.refusals import json_response
from evitrail_workers.interfaces.http.routing import Context, Route


class Receipts(Struct):
    receipts: list[Receipt]
    # Set when any event was rejected. The others were stored.
    error: str | None = None


class Search(Struct, forbid_unknown_fields=True):
    search: Annotated[str, Meta(max_length=500, pattern=r"^[^\x00]*$")] = ""
    principal: Annotated[list[Name], Meta(max_length=100)] = []
    limit: Annotated[int, Meta(ge=1, le=200)] = 20


class Listed(Struct):
    id: str
    title: str


class Listing(Struct):
    documents: list[Listed]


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


@Route("GET", "/v1/documents", "read", Listing, "Find documents by id or title", parameters=Search)
def list_documents(context: Context) -> Listing:
    asked: Search = context.parameters
    principals = context.caller.stating(asked.principal)
    found = context.backend.documents(asked.search)
    visible = (record for record, _ in found if context.caller.may_see(record, principals))
    return Listing([Listed(record.id, record.title) for record in islice(visible, asked.limit)])
