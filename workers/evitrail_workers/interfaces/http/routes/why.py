"""`POST /v1/why`, for a caller who may not be allowed to know everything."""

import asyncio
from typing import Annotated

from msgspec import Meta, Struct, structs
from starlette.concurrency import run_in_threadpool

from evitrail.errors import InvalidInput, Unavailable
from evitrail.explanations import Explanation
from evitrail.queries import DEFAULT_DEADLINE_MS, Query
from evitrail.results import Result
from evitrail_workers.diagnosis.why.logged_requests import query_of
from evitrail_workers.interfaces.http.messages import Name, QueryOrText, as_query
from evitrail_workers.interfaces.http.routes.requests import recorded
from evitrail_workers.interfaces.http.routing import Context, Route

# Each holds a thread, and runs its query several times.
_AT_ONCE = 4


class Why(Struct, forbid_unknown_fields=True):
    doc_id: Annotated[Name, Meta(description="A document's id or title, or a chunk's id.")]
    query: QueryOrText | None = None
    request: Annotated[Name, Meta(description="A past request's id. For operators.")] | None = None
    quote: Name | None = None


@Route(
    "POST",
    "/v1/why",
    "read",
    Explanation,
    "Name the stage that lost a document",
    body=Why,
    statuses={404: "There is no such past request."},
)
async def why(context: Context) -> Explanation:
    async with context.turn("why", _AT_ONCE):
        return await run_in_threadpool(_answer, context, asyncio.get_running_loop())


def _answer(context: Context, loop: asyncio.AbstractEventLoop) -> Explanation:
    """Runs on a thread, and sends its queries through the server's loop."""
    backend = context.backend
    caller = context.caller
    asked: Why = context.body

    def ask(query: Query) -> Result:
        result = asyncio.run_coroutine_threadsafe(backend.send_async(query), loop).result()
        if result.error and not caller.is_operator:
            raise Unavailable(result.error)
        return result

    if (asked.query is None) == (asked.request is None):
        raise InvalidInput("give either 'query' or 'request'")
    past = None
    if asked.request:
        # The log holds everyone's questions, and callers choose their own ids.
        caller.require("operator", "'request'")
        past = recorded(context, asked.request)
        query = query_of(past)
    else:
        query = caller.admitted(as_query(asked.query or ""), backend.topology)
    if not caller.is_operator:
        # The reruns are not recorded, and a reader's question belongs in the request log.
        ask(structs.replace(query, deadline_ms=max(query.deadline_ms, DEFAULT_DEADLINE_MS)))
    return backend.explain(
        asked.doc_id,
        query,
        ask=ask,
        quote=asked.quote,
        past=past,
        as_reader=not caller.is_operator,
        scope=caller.filter,
    )
