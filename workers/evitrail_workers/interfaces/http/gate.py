"""The checks that every call passes before its handler runs. Every error becomes JSON."""

import inspect
import logging

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from evitrail.collection_names import DEFAULT_COLLECTION, check_collection
from evitrail.errors import EvitrailError, Forbidden, InvalidInput, NotFound
from evitrail_workers.interfaces.access import Caller
from evitrail_workers.interfaces.http import bodies
from evitrail_workers.interfaces.http.keys import Keyring
from evitrail_workers.interfaces.http.refusals import Problem, Refusal, json_response, retry_after
from evitrail_workers.interfaces.http.routing import Context, Route, ServerState

log = logging.getLogger(__name__)


class Gate:
    def __init__(self, server: ServerState, keyring: Keyring) -> None:
        self._server = server
        self._keyring = keyring
        self._room = server.settings.max_in_flight

    async def respond(self, route: Route, request: Request) -> Response:
        caller = Caller()
        try:
            if route.role:
                caller = self._keyring.caller(request.headers.get("authorization", ""))
                caller.require(route.role, f"{route.method} {route.path}")
            response = await self._admitted(route, self._context(route, request, caller))
        except Exception as error:
            response = _refused(error, caller)
        self._server.responses[route.name, response.status_code] += 1
        return response

    def _context(self, route: Route, request: Request, caller: Caller) -> Context:
        bodies.check_address(request)
        collection = request.path_params.get("collection", DEFAULT_COLLECTION)
        backend = self._server.backend
        if route.scope == "deployment":
            caller.require_deployment(f"{route.method} {route.path}")
        if route.scope == "collection":
            check_collection(collection)
            caller.require_collection(collection)
            if collection != DEFAULT_COLLECTION:
                backend = backend.collection(collection)  # type: ignore[attr-defined,unused-ignore]
        return Context(request, caller, collection, backend, self._server)

    async def _admitted(self, route: Route, context: Context) -> Response:
        if route.is_watching:
            return await _handled(route, context)
        if self._room <= 0:
            raise Refusal(503, "overloaded: too many requests are in flight", retry_after(1))
        self._room -= 1
        try:
            return await _handled(route, context)
        finally:
            self._room += 1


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
