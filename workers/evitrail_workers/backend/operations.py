"""The operations that need the store, by name. One process can run them for another.

Each is a function that takes a backend and typed keywords. It trusts its caller.
"""

import inspect
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, get_args, get_type_hints

import msgspec
from msgspec import UNSET, Struct, structs

from evitrail import wire
from evitrail.calls import CallEvent
from evitrail.errors import NotFound

if TYPE_CHECKING:
    from evitrail_workers.backend.base import Backend


class Operation(NamedTuple):
    # The module of this folder that has its function. It is imported on the first call.
    module: str
    # A key that is bound to its collection may run it by name: it shows nothing of the
    # deployment, takes no settings, and has no route of its own with further checks.
    is_confined: bool = False
    # It may take minutes, or load a model.
    is_slow: bool = False


def _each(names: str, module: str, **traits: bool) -> dict[str, Operation]:
    return dict.fromkeys(names.split(), Operation(module, **traits))


OPERATIONS = (
    _each("documents document upload update delete_where export_page", "documents")
    | _each("why explain", "explaining")
    | _each("look_up chunks requests trace_of totals requires_acl", "lookups", is_confined=True)
    | _each("all_totals topology status", "lookups")
    | _each("list_feedback feedback_sources remove_feedback", "upkeep", is_confined=True)
    | _each("recipes drop_generation", "upkeep")
    | _each("reindex compact", "upkeep", is_slow=True)
    | _each("gaps labels", "usage", is_confined=True, is_slow=True)
    | _each("replay", "replaying", is_slow=True)
    | _each("evaluate tune", "experiments", is_slow=True)
    | _each("collections add_collection drop_collection", "collections")
    | _each("keys add_key remove_key allow_keyless key_state find_keys", "keys")
)
# What tells of progress stays in its own process.
_LOCAL = ("backend", "observer", "on_progress")


def named(name: str) -> Operation:
    if name not in OPERATIONS:
        raise NotFound(f"there is no operation {name[:100]!r}")
    return OPERATIONS[name]


def run(backend: "Backend", name: str, arguments: dict[str, Any], **local: Any) -> Any:
    function, _ = _signature(name)
    return function(backend, **checked(name, arguments), **local)


def checked(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, as the types that the function's annotations name."""
    _, kind = _signature(name)
    with wire.refusing(f"arguments of {name}"):
        stated = structs.asdict(msgspec.convert(arguments, kind))
    return {key: value for key, value in stated.items() if value is not UNSET}


def decode(data: bytes) -> CallEvent:
    with wire.refusing("call"):
        return msgspec.msgpack.decode(data, type=CallEvent)


@cache
def _signature(name: str) -> tuple[Callable[..., Any], type[Struct]]:
    function = getattr(import_module(f"{__package__}.{named(name).module}"), name)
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
