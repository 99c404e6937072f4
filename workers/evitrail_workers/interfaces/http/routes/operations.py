"""The operations behind `evitrail --server`, for operators."""

from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from evitrail import wire
from evitrail_workers.backend import answering, operations
from evitrail_workers.interfaces.http import bodies
from evitrail_workers.interfaces.http.refusals import json_response
from evitrail_workers.interfaces.http.routing import Context, Route

# Each holds a thread.
_AT_ONCE = 8


@Route(
    "POST",
    "/v1/operations/{operation}",
    "operator",
    "application/json",
    "Do a command's work. Its arguments and answer follow the command line's version",
    raw_body="application/json",
    statuses={404: "There is no such operation, or it did not find what it was asked about."},
)
async def perform_operation(context: Context) -> Response:
    name = context.request.path_params["operation"]
    if not operations.named(name).is_confined:
        context.caller.require_deployment(name)
    body = await bodies.read_body(context.request, context.server.settings.max_upload_bytes)

    def respond() -> Response:
        with wire.refusing("body"):
            arguments = msgspec.json.decode(body, type=dict[str, Any])
        return json_response(answering.answer(context.backend, name, arguments))

    async with context.turn("operations", _AT_ONCE):
        return await run_in_threadpool(respond)
