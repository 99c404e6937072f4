"""Ends a request that outlives its key: a body that is still arriving, or a stream of events."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.types import Message

from evitrail_workers.interfaces.http.refusals import Problem, Refusal

# Raises a `Refusal` once the key no longer holds.
Confirm = Callable[[], object]

_CHECK_SECONDS = 0.1


def reading_while(confirm: Confirm, request: Request) -> Request:
    async def receive() -> Message:
        message = await request.receive()
        confirm()
        return message

    return Request(request.scope, receive)


async def events_while(confirm: Confirm, events: AsyncIterable[Any]) -> AsyncIterator[Any]:
    """Passes on server-sent events. The last is then `refused`, with the cause."""
    source = aiter(events)
    upcoming = asyncio.ensure_future(anext(source, None))
    try:
        while True:
            await asyncio.wait([upcoming], timeout=_CHECK_SECONDS)
            confirm()
            if not upcoming.done():
                continue
            if (event := upcoming.result()) is None:
                return
            yield event
            upcoming = asyncio.ensure_future(anext(source, None))
    except Refusal as refusal:
        yield b"event: refused\ndata: %s\n\n" % msgspec.json.encode(Problem(str(refusal)))
    finally:
        upcoming.cancel()
