"""`POST /mcp`: the MCP tools, for a key."""

from importlib import import_module
from typing import Annotated, Any

from msgspec import Meta, Struct, structs
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Message

from evitrail import limits
from evitrail.extras import MissingExtra
from evitrail.queries import parse_query
from evitrail_workers.interfaces.http import bodies
from evitrail_workers.interfaces.http.messages import Name
from evitrail_workers.interfaces.http.refusals import Refusal
from evitrail_workers.interfaces.http.routing import Context, Route


class McpOptions(Struct, forbid_unknown_fields=True):
    """They stand in the address, where no tool call can change them."""

    principal: Annotated[list[Name], Meta(max_length=limits.TAGS)] = []
    filter: dict[str, Any] | None = None
    profile: str | None = None
    budget_tokens: int | None = None
    deadline_ms: int | None = None


@Route(
    "POST",
    "/mcp",
    "read",
    "application/json",
    "MCP's Streamable HTTP transport, with the tools search, read_source and feedback",
    raw_body="application/json",
    parameters=McpOptions,
    statuses={
        202: "A notification was accepted.",
        404: "MCP has no such method.",
        406: "The client must accept JSON.",
        501: "The `mcp` extra is not installed.",
    },
    has_own_errors=True,
)
async def mcp(context: Context) -> Response:
    options = structs.asdict(context.parameters)
    options["principals"] = options.pop("principal")
    stated = {name: value for name, value in options.items() if value is not None}
    # Even an operator's agent reads only what these principals may.
    defaults = context.caller.scoped(parse_query({"text": "each search", **stated}))
    body = await bodies.read_body(context.request, limits.QUERY_EVENT_BYTES)
    tools = await run_in_threadpool(_tools)
    reader = tools.Reader(context.backend, defaults, context.caller.name)
    unread: list[Message] = [{"type": "http.request", "body": body}]
    sent: list[Message] = []

    async def receive() -> Message:
        return unread.pop() if unread else await context.request.receive()

    async def send(message: Message) -> None:
        sent.append(message)

    await tools.answer_request(reader, context.request.scope, receive, send)
    start, *parts = sent
    content = b"".join(part.get("body", b"") for part in parts)
    return Response(content, start["status"], Headers(raw=start["headers"]))


def _tools() -> Any:
    """The SDK is optional, and takes a second to load."""
    try:
        tools = import_module("evitrail_workers.interfaces.mcp_server")
    except MissingExtra as error:
        raise Refusal(501, str(error)) from None
    tools.mcp_server()
    return tools
