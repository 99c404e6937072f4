"""Reads requests. A body is refused as soon as it is too long or too slow."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import AsyncIterator
from functools import cache
from typing import Any, TypeVar
from urllib.parse import unquote_to_bytes

import msgspec
from starlette.requests import Request

from evitrail import limits, wire
from evitrail.documents import Receipt
from evitrail.errors import InvalidInput
from evitrail_workers.interfaces.http.refusals import Refusal

T = TypeVar("T")
# A body may take ten seconds, and one more for each 100 kB that has arrived.
_PATIENCE_SECONDS = 10
_SLOWEST_BYTES_A_SECOND = 100_000
_MOST_EVENTS = 100_000


async def read_body(request: Request, limit: int) -> bytes:
    """A body of text, without the byte order mark that some editors write."""
    return b"".join([chunk async for chunk in read_chunks(request, limit)]).removeprefix(BOM_UTF8)


async def read_chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    """A body exactly as it arrives, for one that is binary or needn't be held in memory."""
    too_long = f"the body has more than {limit:,} bytes"
    if int(request.headers.get("content-length", 0)) > limit:
        raise Refusal(413, too_long)
    chunks = request.stream()
    size = 0
    due = asyncio.get_running_loop().time() + _PATIENCE_SECONDS
    while True:
        try:
            async with asyncio.timeout_at(due + size / _SLOWEST_BYTES_A_SECOND):
                chunk = await anext(chunks, None)
        except TimeoutError:
            raise Refusal(408, "the body arrived too slowly") from None
        if chunk is None:
            return
        size += len(chunk)
        if size > limit:
            raise Refusal(413, too_long)
        yield chunk


async def read_json(request: Request, kind: type[T]) -> T:
    body = await read_body(request, limits.QUERY_EVENT_BYTES)
    with wire.refusing("body", kind):
        return msgspec.json.decode(body, type=kind)


def read_parameters(request: Request, kind: type) -> Any:
    shapes = parameter_shapes(kind)
    stated = request.query_params
    values = {name: _parameter(name, stated.getlist(name), shapes.get(name)) for name in stated}
    with wire.refusing("parameter", kind):
        return msgspec.convert(values, kind, strict=False)


@cache
def parameter_shapes(kind: type) -> dict[str, str]:
    """The JSON type of each field, such as `array` or `object`."""
    return {name: schema.get("type", "") for name, schema in parameter_schemas(kind).items()}


def parameter_schemas(kind: type) -> dict[str, Any]:
    """A parameter can be left out, but it can't be null."""
    fields = msgspec.json.schema(kind)["$defs"][kind.__name__]["properties"]
    return {name: schema.get("anyOf", [schema])[0] for name, schema in fields.items()}


def check_address(request: Request) -> None:
    """Decoding would replace what is not UTF-8, and two ids would become one."""
    try:
        unquote_to_bytes(request.scope["raw_path"] + b"?" + request.scope["query_string"]).decode()
    except UnicodeDecodeError:
        raise InvalidInput("the address is not UTF-8; percent-encode UTF-8 bytes") from None


def _parameter(name: str, values: list[str], shape: str | None) -> Any:
    if shape == "array":
        return values
    if shape and len(values) > 1:
        raise InvalidInput(
            f"the parameter {name!r} is given {len(values)} times; it takes one value"
        )
    if shape != "object":
        return values[0]
    with wire.refusing(f"parameter {name!r}"):
        return msgspec.json.decode(values[0], type=dict[str, Any])


def events_in(body: bytes, wrapper: str) -> list[Any]:
    """One event, an array, `{WRAPPER: […]}` or JSON Lines. A bad line gives a `Receipt`."""
    try:
        with wire.refusing("body"):
            value = msgspec.json.decode(body)
    except InvalidInput:
        events = _lines(body)
        if all(isinstance(event, Receipt) for event in events):
            raise
        return events
    if isinstance(value, dict) and wrapper in value and not value.keys() & {"id", "_id"}:
        value = _unwrapped(value, wrapper)
    if not isinstance(value, list | dict):
        raise InvalidInput("the body is an event, an array of them, or JSON Lines")
    return _few_enough(value if isinstance(value, list) else [value])


def _unwrapped(wrapper: dict[str, Any], name: str) -> list[Any]:
    # An `acl` beside the list would otherwise be passed over, and protect nothing.
    if len(wrapper) > 1 or not isinstance(wrapper[name], list):
        raise InvalidInput(f"{name!r} is an array, and has no other field beside it")
    return wrapper[name]


def _lines(body: bytes) -> list[Any]:
    lines = _few_enough(body.split(b"\n", 2 * _MOST_EVENTS), blank=(b"", b"\r"))
    return [_line(line, number) for number, line in enumerate(lines, 1) if line.strip()]


def _line(line: bytes, number: int) -> Any:
    try:
        with wire.refusing(f"line {number}"):
            return msgspec.json.decode(line, type=dict[str, Any])
    except InvalidInput as error:
        return Receipt(id="", status="rejected", error=str(error))


def _few_enough(events: list[T], blank: tuple[bytes, ...] = ()) -> list[T]:
    if sum(event not in blank for event in events) > _MOST_EVENTS:
        raise Refusal(413, f"the body has more than {_MOST_EVENTS:,} events")
    return events
