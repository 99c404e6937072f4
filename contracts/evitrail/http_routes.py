"""How each call is put as an HTTP request."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import msgspec

from evitrail import wire
from evitrail.calls import Call
from evitrail.collection_names import DEFAULT_COLLECTION

READ_SECONDS = 60
WRITE_SECONDS = 600
# Lists, which travel as a repeated parameter.
_REPEATED = {"acl": "acl", "principals": "principal", "text_fields": "text_field"}

Arguments = dict[str, Any]


@dataclass(frozen=True)
class HttpRequest:
    method: str
    # After `/v1`, or after `/v1/collections/NAME`.
    path: str
    parameters: list[tuple[str, str]] = field(default_factory=list)
    body: bytes | None = None
    media_type: str = "application/json"
    # Whether sending it twice does what sending it once does, whatever others write in between.
    is_repeatable: bool = False
    # How long the server may be silent. None is no limit.
    seconds: float | None = WRITE_SECONDS
    is_per_collection: bool = True

    def path_in(self, collection: str) -> str:
        if collection == DEFAULT_COLLECTION or not self.is_per_collection:
            return f"/v1{self.path}"
        return f"/v1/collections/{segment(collection)}{self.path}"


def request_for(call: Call[Any]) -> HttpRequest:
    """An operation with no route of its own is for operators."""
    with wire.refusing(f"arguments of {call.name}"):
        if call.name in _ROUTES:
            return _ROUTES[call.name](dict(call.arguments))
        path = f"/operations/{segment(call.name)}"
        return HttpRequest("POST", path, body=_json(call.arguments), seconds=None)


def segment(text: str) -> str:
    """Text as one part of a path. Even its dots are escaped, so that `..` doesn't climb."""
    return quote(text, safe="").replace(".", "%2E")


def _get(path: str, arguments: Arguments, **options: Any) -> HttpRequest:
    parameters = _parameters(arguments)
    return HttpRequest("GET", path, parameters, is_repeatable=True, seconds=READ_SECONDS, **options)


def _upload(arguments: Arguments) -> HttpRequest:
    path = _naming("/files", arguments)
    data = arguments.pop("data")
    reading = arguments.pop("reading", {})
    parameters = _parameters(arguments | reading)
    return HttpRequest("PUT", path, parameters, data, "application/octet-stream", seconds=None)


def _naming(path: str, arguments: Arguments, name: str = "id") -> str:
    """Moves an argument into the path."""
    return f"{path}/{segment(arguments.pop(name))}"


def _parameters(arguments: Arguments) -> list[tuple[str, str]]:
    parameters = []
    for name, value in arguments.items():
        if name in _REPEATED:
            # An empty list must not read as one that was left out.
            items = msgspec.convert(value, list[str]) or [""]
            parameters += [(_REPEATED[name], item) for item in items]
        else:
            text = value.encode() if isinstance(value, str) else _json(value)
            parameters.append((name, text.decode()))
    return parameters


def _json(value: object) -> bytes:
    return wire.encode(value, "json")


_ROUTES: dict[str, Callable[[Arguments], HttpRequest]] = {
    "why": lambda stated: HttpRequest("POST", "/why", body=_json(stated), is_repeatable=True),
    "upload": _upload,
    "document": lambda stated: _get(_naming("/documents", stated), stated),
    "documents": lambda stated: _get("/documents", stated),
    "update": lambda stated: HttpRequest(
        "PATCH", _naming("/documents", stated), body=_json(stated)
    ),
    "delete_where": lambda stated: HttpRequest(
        "POST",
        "/deletions",
        body=_json(stated),
        is_repeatable=stated["dry_run"] is True,
        seconds=None,
    ),
    "export_page": lambda stated: _get("/export", stated),
    "collections": lambda stated: _get("/collections", stated, is_per_collection=False),
    "add_collection": lambda stated: HttpRequest(
        "PUT", _naming("/collections", stated, "name"), is_per_collection=False
    ),
    "drop_collection": lambda stated: HttpRequest(
        "DELETE", _naming("/collections", stated, "name"), is_per_collection=False
    ),
}
