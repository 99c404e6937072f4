"""`POST /v1/query`."""

import time

from starlette.responses import Response

from evitrail import limits, wire
from evitrail.errors import InvalidInput
from evitrail.queries import DEFAULT_DEADLINE_MS, Query, parse_query
from evitrail.results import Result
from evitrail_workers.backend.base import RETRY_AFTER_MS
from evitrail_workers.interfaces.http import bodies
from evitrail_workers.interfaces.http.refusals import json_response, retry_after
from evitrail_workers.interfaces.http.routing import Context, Route


@Route("POST", "/v1/query", "read", Result, "Find the evidence for a question", raw_body=Query)
async def query(context: Context) -> Response:
    body = await bodies.read_body(context.request, limits.QUERY_EVENT_BYTES)
    started = time.monotonic()
    try:
        query = parse_query(wire.decode_event(body, limits.QUERY_EVENT_BYTES))
        header = context.request.headers.get("traceparent", "")[:200]
        query.traceparent = query.traceparent or header or None
        query = context.caller.admitted(query, context.backend.topology)
    except InvalidInput as error:
        id = wire.Address.of(body).id or ""
        return json_response(Result(id=id, status="rejected", error=str(error)), 400)
    result = await context.backend.send_async(query)
    status = _status_of(result, query, (time.monotonic() - started) * 1000)
    wait = retry_after((result.retry_after_ms or RETRY_AFTER_MS) / 1000)
    headers = wait if status in (429, 503) else None
    return json_response(context.caller.shown(result), status, headers)


def _status_of(result: Result, query: Query, elapsed_ms: float) -> int:
    if result.status == "rejected":
        return 429 if result.retry_after_ms else 400
    if result.status != "failed":
        return 200
    # A deadline that the caller shortened, and that ran out, is not the server's fault.
    ran_out = query.deadline_ms < DEFAULT_DEADLINE_MS and elapsed_ms + 1 >= query.deadline_ms / 2
    return 408 if ran_out else 503
