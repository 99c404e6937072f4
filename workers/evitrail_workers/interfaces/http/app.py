"""Puts the routes, the page and the guards together."""

from collections import defaultdict
from collections.abc import Awaitable, Callable

from starlette import routing
from starlette.applications import Starlette
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from evitrail_workers.interfaces import web
from evitrail_workers.interfaces.http import openapi
from evitrail_workers.interfaces.http.gate import Gate
from evitrail_workers.interfaces.http.guard import Guard, origins_of
from evitrail_workers.interfaces.http.refusals import Problem, json_response
from evitrail_workers.interfaces.http.routing import Route, ServerState, all_routes

Endpoint = Callable[[Request], Awaitable[Response]]
_MCP_HEADERS = ("Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name")
_HEADERS = ("Authorization", "traceparent", "tracestate", *_MCP_HEADERS)


class _IdConvertor(PathConvertor):
    # Starlette's own stops at a line break, and would take `a%0A` for the id `a`.
    regex = "(?s:.+)"


register_url_convertor("id", _IdConvertor())


def build_app(server: ServerState) -> ASGIApp:
    routes = _api(Gate(server))
    description = json_response(openapi.document()).body
    fixed = web.page() | {"/openapi.json": (description, "application/json")}
    for path, (body, kind) in fixed.items():
        routes.append(routing.Route(path, _constant(bytes(body), kind)))
    starlette = Starlette(routes=routes, exception_handlers={HTTPException: _no_such_route})
    # A redirect would be built from the Host header, and name http behind a TLS proxy.
    starlette.router.redirect_slashes = False
    app: ASGIApp = starlette
    if server.settings.allowed_origins:
        app = CORSMiddleware(
            app,
            origins_of(server.settings),
            allow_methods=sorted({route.method for route in all_routes()}),
            allow_headers=_HEADERS,
            expose_headers=("Retry-After",),
        )
    return Guard(app, server.settings, server.keyring)


def _api(gate: Gate) -> list[routing.Route]:
    by_path: dict[str, dict[str, Route]] = defaultdict(dict)
    for route in all_routes():
        for path in route.paths:
            by_path[path.replace("{id}", "{id:id}")][route.method] = route
    return [
        routing.Route(path, _endpoint(gate, by_method), methods=list(by_method))
        for path, by_method in by_path.items()
    ]


def _endpoint(gate: Gate, by_method: dict[str, Route]) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        # Starlette lets HEAD in wherever there is a GET.
        return await gate.respond(by_method.get(request.method) or by_method["GET"], request)

    return endpoint


def _constant(body: bytes, media_type: str) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        return Response(body, media_type=media_type)

    return endpoint


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    problem = Problem(f"{error.detail}; the routes are in /openapi.json")
    return json_response(problem, error.status_code, error.headers)
