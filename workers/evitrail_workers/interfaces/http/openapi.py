"""The OpenAPI document, generated from the contracts."""

import re
from typing import Any

from msgspec.structs import fields

from evitrail.collection_names import NAME_PATTERN
from evitrail.documents import Document
from evitrail.feedback import Feedback
from evitrail.queries import Query
from evitrail.traces import TraceEntry
from evitrail_workers.interfaces.http.bodies import parameter_schemas
from evitrail_workers.interfaces.http.refusals import Problem
from evitrail_workers.interfaces.http.routing import Route, all_routes
from evitrail_workers.interfaces.schemas import Schema, components, info, reference

_REFUSALS = {
    400: "The request is wrong, and `error` says how.",
    401: "The key is missing or unknown.",
    403: "The key may not do this, or the Host or Origin is not allowed.",
    404: "There is no such thing, or none that the key may see.",
    408: "The request's own short deadline ran out, or its body came too slowly.",
    413: "The body is too long.",
    429: "The key's rate, or the deployment's capacity, is used up.",
    503: "The server is overloaded, or something that it needs is down.",
}
# A body may hold many of these, in an array that may stand under this name.
_WRAPPERS: dict[Any, str] = {Document: "documents", Feedback: "feedback"}
_RETRY = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
_NAME = {"type": "string", "pattern": f"^{NAME_PATTERN}$"}
_IN_PATH: dict[str, Schema] = {
    "id": {"description": "It may hold slashes.", "example": "kb/returns"},
    "collection": {"schema": _NAME, "description": "A collection's name.", "example": "oak"},
    "name": {"schema": _NAME},
}


def document() -> Schema:
    routes = all_routes()
    kinds = [kind for each in routes for kind in (each.body, each.raw_body, each.gives)]
    schemas = components([Problem, TraceEntry, *(k for k in kinds if isinstance(k, type))])
    for name in ("Query", "Document", "Feedback"):
        del schemas[name]["properties"]["reply_to"]
    paths: dict[str, Schema] = {}
    for route in routes:
        if route.body and "query" in route.body.__struct_fields__:
            either = {"anyOf": [{"type": "string"}, reference(Query)]}
            schemas[route.body.__name__]["properties"]["query"] = either
        for path in route.paths:
            paths.setdefault(path, {})[route.method.lower()] = _operation(route, path)
    return {
        "openapi": "3.1.0",
        "info": info("Evitrail", "With no keys, the server is on loopback and needs none."),
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, path: str) -> Schema:
    described = {
        "operationId": route.name if path == route.path else f"{route.name}_in_collection",
        "summary": route.summary,
        "description": f"Needs the role `{route.role}`." if route.role else "Needs no key.",
        "security": [{"key": []}, {}] if route.role else [],
        "parameters": _path_parameters(path) + _query_parameters(route.parameters),
        "responses": _responses(route, path),
    }
    if body := route.body or route.raw_body:
        described["requestBody"] = {"required": True, "content": _body(body)}
    return described


def _body(kind: type | str) -> Schema:
    if kind == "application/json":
        return _json({"type": "object"})
    if isinstance(kind, str):
        return {kind: {"schema": {"type": "string", "format": "binary"}}}
    if kind not in _WRAPPERS:
        return _json(reference(kind))
    array = {"type": "array", "items": reference(kind)}
    wrapped = {
        "type": "object",
        "properties": {_WRAPPERS[kind]: array},
        "required": [_WRAPPERS[kind]],
        "additionalProperties": False,
    }
    lines = {"schema": {"type": "string", "description": "One event on each line."}}
    return _json({"anyOf": [reference(kind), array, wrapped]}) | {"application/x-ndjson": lines}


def _path_parameters(path: str) -> list[Schema]:
    text = {"in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
    names = re.findall(r"\{(\w+)\}", path)
    return [{"name": name} | text | _IN_PATH.get(name, {}) for name in names]


def _query_parameters(kind: Any) -> list[Schema]:
    if kind is None:
        return []
    required = {field.encode_name for field in fields(kind) if field.required}
    return [
        {"name": name, "in": "query", "required": name in required}
        | ({"content": _json(schema)} if schema.get("type") == "object" else {"schema": schema})
        for name, schema in parameter_schemas(kind).items()
    ]


def _responses(route: Route, path: str) -> Schema:
    gives = route.gives
    content: Any = {gives: {}} if isinstance(gives, str) else _json(reference(gives))
    responses = {"200": {"description": route.summary, "content": content}}
    if route.role is None:
        return responses | {
            "403": _refusal(403),
            "503": {"description": "Queries can't be answered.", "content": content},
        }
    possible = _REFUSALS.keys() - (set() if route.body or route.raw_body else {408, 413})
    possible -= set() if "{" in path else {404}
    responses |= {str(status): _refusal(status) for status in possible}
    for status, meaning in route.statuses.items():
        is_problem = status >= 400 and status != 422
        body = _json(reference(Problem)) if is_problem else content
        responses[str(status)] = {"description": meaning, "content": body}
    if route.has_own_errors:
        responses = {code: {"description": each["description"]} for code, each in responses.items()}
    return dict(sorted(responses.items()))


def _refusal(status: int) -> Schema:
    described: Schema = {"description": _REFUSALS[status], "content": _json(reference(Problem))}
    if status == 400:
        # The HTTP parser's own answer, as to a URL of over 64 kB.
        described["content"]["text/plain"] = {}
    return described | ({"headers": _RETRY} if status in (429, 503) else {})


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}
