"""The operations that need the store, by name. One process can run them for another.

Each is a function that takes a backend and typed keywords. It trusts its caller.
"""

import inspect
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, get_args, get_type_hints

import msgspec
from msgspec import UNSET, Struct, structs

from evitrail import wire
from evitrail.calls import CallEvent, answering, failing
from evitrail.errors import EvitrailError, NotFound

if TYPE_CHECKING:
    from evitrail_workers.backend.base import Backend

# The module of this folder that has each function. It is imported on the first call.
OPERATIONS = {
    "documents": "documents",
    "document": "documents",
    "upload": "documents",
    "update": "documents",
    "delete_where": "documents",
    "export_page": "documents",
    "why": "explaining",
    "explain": "explaining",
    "collections": "collections",
    "add_collection": "collections",
    "drop_collection": "collections",
    "keys": "keys",
    "add_key": "keys",
    "remove_key": "keys",
    "allow_keyless": "keys",
    "key_state": "keys",
    "find_keys": "keys",
    "look_up": "lookups",
    "chunks": "lookups",
}
# A progress bar stays in its own process.
_LOCAL = ("backend", "observer")


def run(backend: "Backend", name: str, arguments: dict[str, Any], **local: Any) -> Any:
    """Checks the arguments against the function's annotations, and calls it here."""
    function, kind = _operation(name)
    with wire.refusing(f"arguments of {name}"):
        stated = structs.asdict(msgspec.convert(arguments, kind))
    given = {key: value for key, value in stated.items() if value is not UNSET}
    return function(backend, **given, **local)


def decode(data: bytes) -> CallEvent:
    with wire.refusing("call"):
        return msgspec.msgpack.decode(data, type=CallEvent)


def reply_to(backend: "Backend", data: bytes, collection: str) -> bytes:
    """The answer to another process's call, or its error."""
    try:
        call = decode(data)
        return answering(run(backend.collection(collection), call.operation, call.arguments))
    except (EvitrailError, OSError) as error:
        return failing(error)


@cache
def _operation(name: str) -> tuple[Callable[..., Any], type[Struct]]:
    if name not in OPERATIONS:
        raise NotFound(f"there is no operation {name[:100]!r}")
    function = getattr(import_module(f"{__package__}.{OPERATIONS[name]}"), name)
    hints = get_type_hints(function, include_extras=True)
    fields: list[Any] = []
    for key, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            [unpacked] = get_args(hints[key])
            fields += [(each, hint, UNSET) for each, hint in get_type_hints(unpacked).items()]
        elif key not in _LOCAL:
            is_required = parameter.default is parameter.empty
            fields.append((key, hints[key]) if is_required else (key, hints[key], UNSET))
    return function, msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)
