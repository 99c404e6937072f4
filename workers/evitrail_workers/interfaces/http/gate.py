"""The checks that every call passes before its handler runs. Every error becomes JSON."""

import inspect
import logging
from collections import Counter
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from evitrail.collection_names import DEFAULT_COLLECTION, check_collection
from evitrail.errors import EvitrailError, Forbidden, InvalidInput, NotFound
from evitrail_workers.interfaces.access import Caller
from evitrail_workers.interfaces.http import bodies, revocation
from evitrail_workers.interfaces.http.refusals import Problem, Refusal, json_response, retry_after
from evitrail_workers.interfaces.http.routing import Context, Route, ServerState
from evitrail_workers.interfaces.http.stored_keys import Holder
from evitrail_workers.interfaces.http.usage import OTHER, Series

log = logging.getLogger(__name__)

# A stream is not counted as in flight, and each holds a thread and a connection to Redis.
_STREAMS_OF_A_KEY = 32


class Gate:
    def __init__(self, server: ServerState) -> None:
        self._server = server
        self._room = server.settings.max_in_flight
        # By the key's name.
        self._in_flight: Counter[str] = Counter()
        self._streams: Counter[str] = Counter()

    async def respond(self, route: Route, request: Request) -> Response:
        caller = Caller(collections=[])
        try:
            if route.role:
                authorization = request.headers.get("authorization", "")
                holder = await self._server.keyring.holder(authorization, route.is_monitoring)
                caller = holder.caller
                response = await self._for_holder(route, request, holder)
            else:
                response = await self._admitted(route, self._context(route, request, caller))
        except Exception as error:
            response = _refused(error, caller)
        self._count(route, request, caller, response.status_code)
        return response

    async def _for_holder(self, route: Route, request: Request, holder: Holder) -> Response:
        rate = holder.requests_per_second
        usual_rate = self._server.settings.requests_per_second
        await self._server.rates.spend(holder.caller.name, usual_rate if rate is None else rate)
        confirm = partial(self._server.keyring.confirmed, holder, route.is_monitoring)
        context = self._context(route, revocation.reading_while(confirm, request), holder.caller)
        response = await self._admitted(route, context)
        if isinstance(response, StreamingResponse):
            name = holder.caller.name
            if self._streams[name] >= _STREAMS_OF_A_KEY:
                message = f"this key has {_STREAMS_OF_A_KEY} streams open, which is the limit"
                raise Refusal(429, message, retry_after(1))
            events = revocation.events_while(confirm, response.body_iterator)
            response.body_iterator = self._counted(name, events)
        return response

    async def _counted(self, key: str, events: AsyncIterator[Any]) -> AsyncIterator[Any]:
        self._streams[key] += 1
        try:
            async for event in events:
                yield event
        finally:
            self._streams[key] -= 1

    def _context(self, route: Route, request: Request, caller: Caller) -> Context:
        what = f"{route.method} {route.path}"
        if route.role:
            caller.require(route.role, what)
        if route.scope == "deployment":
            caller.require_deployment(what)
        bodies.check_address(request)
        collection = DEFAULT_COLLECTION
        backend = self._server.backend
        if route.scope == "collection":
            collection = check_collection(_collection_of(request))
            caller.require_collection(collection)
        if collection != DEFAULT_COLLECTION:
            backend = backend.collection(collection)
        return Context(request, caller, collection, backend, self._server)

    def _count(self, route: Route, request: Request, caller: Caller, status: int) -> None:
        self._server.responses[route.name, status] += 1
        collection = _collection_of(request) if route.scope == "collection" else ""
        if collection and not caller.may_use(collection):
            collection = OTHER
        self._server.usage.count(Series(caller.name, collection[:200], route.name, str(status)))

    async def _admitted(self, route: Route, context: Context) -> Response:
        if route.is_watching and not (route.role and context.caller.is_bound):
            return await _handled(route, context)
        if self._room <= 0:
            raise Refusal(503, "overloaded: too many requests are in flight", retry_after(1))
        key = context.caller.name
        share = max(1, self._server.settings.max_in_flight // 2)
        # One tenant's slow requests must not shut the others out.
        is_tenant = context.caller.is_bound and context.collection != DEFAULT_COLLECTION
        if is_tenant and self._in_flight[key] >= share:
            message = f"this key has {share} requests in flight, which is the limit"
            raise Refusal(429, message, retry_after(1))
        self._room -= 1
        self._in_flight[key] += 1
        try:
            return await _handled(route, context)
        finally:
            self._room += 1
            self._in_flight[key] -= 1


def _collection_of(request: Request) -> str:
    return request.path_params.get("collection", DEFAULT_COLLECTION)


async def _handled(route: Route, context: Context) -> Response:
    if route.parameters:
        context.parameters = bodies.read_parameters(context.request, route.parameters)
    if route.body:
        context.body = await bodies.read_json(context.request, route.body)
    if inspect.iscoroutinefunction(route.handler):
        return _as_response(await route.handler(context))
    return await run_in_threadpool(lambda: _as_response(route.handler(context)))


def _as_response(answer: object) -> Response:
    return answer if isinstance(answer, Response) else json_response(answer)


def _refused(error: Exception, caller: Caller) -> Response:
    match error:
        case Refusal():
            return json_response(Problem(str(error)), error.status, error.headers)
        case Forbidden():
            return json_response(Problem(str(error)), 403)
        case NotFound():
            return json_response(Problem(str(error)), 404)
        case InvalidInput() | ClientDisconnect():
            return json_response(Problem(str(error)), 400)
        case EvitrailError() | OSError():
            return json_response(Problem(caller.told(str(error))), 503, retry_after(1))
    log.error("a request failed", exc_info=error)
    return json_response(Problem("internal error; the server's log has the cause"), 500)
