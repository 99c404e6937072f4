"""Builds settings from what users state. An error names the key and the valid choices."""

import difflib
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Struct

from evitrail.errors import InvalidInput
from evitrail.settings import PROFILES, Section, Settings, retriever_key
from evitrail.topology import Topology
from evitrail.wording import fault_in

S = TypeVar("S", bound=Struct)
_SWITCH_WORDS = {"yes": True, "on": True, "no": False, "off": False}


def build(kind: type[S], stated: object, path: str = "") -> S:
    if not isinstance(stated, Mapping | None):
        raise InvalidInput(f"{path or 'the topology'}: expected keys: {', '.join(_fields(kind))}")
    values = {}
    for key, value in (stated or {}).items():
        name = spelling(key)
        if name not in _fields(kind):
            raise unknown("setting", _join(path, key), _fields(kind))
        values[name] = _value(_fields(kind)[name], value, _join(path, name))
    try:
        return kind(**values)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{path}: {error}" if path else str(error)) from None


def override(base: S, changes: Mapping[str, Any]) -> S:
    """Applies changes with dotted keys, such as {"rerank.depth": 30}."""
    if not changes:
        return base
    tree = msgspec.to_builtins(base)
    for key, value in flatten(changes):
        *parents, last = _segments(type(base), key)
        branch = tree
        for parent in parents:
            if not isinstance(branch.get(parent), dict):
                branch[parent] = {}
            branch = branch[parent]
        # A section with nothing under it changes nothing.
        if not (
            value in (None, {})
            and isinstance(branch.get(last), dict)
            and _is_section(base, parents, last)
        ):
            branch[last] = value
    return build(type(base), tree)


def flatten(tree: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys and their values. Users' own maps, whose keys may hold dots, stay whole."""
    for key, value in tree.items():
        dotted = _join(path, key)
        if (
            isinstance(value, Mapping)
            and value
            and not dotted.endswith(("synonyms", "profiles", ".filter"))
        ):
            yield from flatten(value, dotted)
        else:
            yield dotted, value


def differences(ours: Struct, theirs: Struct) -> dict[str, Any]:
    """Our value of each setting that differs."""
    their_values = dict(flatten(msgspec.to_builtins(theirs)))
    our_values = flatten(msgspec.to_builtins(ours))
    return {key: value for key, value in our_values if their_values.get(key) != value}


def is_query_time(key: str) -> bool:
    return spelling(key.partition(".")[0]) in Settings.__struct_fields__


def resolve(topology: Topology, profile: str, changes: Mapping[str, Any]) -> Settings:
    """A request's settings: the topology's, then its profile's, then its own."""
    profiles = PROFILES | topology.profiles
    if profile not in profiles:
        raise unknown("profile", profile, profiles)
    settings = Settings(**{name: getattr(topology, name) for name in Settings.__struct_fields__})
    for layer in (PROFILES.get(profile, {}), topology.profiles.get(profile, {}), changes):
        for key in layer:
            if not is_query_time(key) and key.partition(".")[0] in Topology.__struct_fields__:
                raise InvalidInput(f"{key} is fixed when workers start; a query can't change it")
        settings = override(settings, layer)
    for name in settings.retrievers.keys() - topology.custom_retrievers.keys():
        raise unknown("custom retriever", f"retrievers.{name}", topology.custom_retrievers)
    if not any(settings.retriever(name).enabled for name in topology.retriever_names):
        keys = (retriever_key(name, "enabled") for name in topology.retriever_names)
        raise InvalidInput(f"every retriever is switched off; set {' or '.join(keys)}")
    if not topology.models.llm and (
        settings.understanding.llm or settings.selection.compress == "llm"
    ):
        raise InvalidInput("understanding.llm and selection.compress=llm need models.llm")
    return settings


def fingerprint(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:16]


def unknown(what: str, name: str, choices: Iterable[str]) -> InvalidInput:
    close = difflib.get_close_matches(name.rpartition(".")[2], list(choices), n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    return InvalidInput(
        f"unknown {what} {name!r}{hint}; choose from {', '.join(choices) or 'none'}"
    )


@cache
def _fields(kind: type[Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(kind)}


def _is_section(base: object, parents: list[str], last: str) -> bool:
    for name in (*parents, last):
        base = getattr(base, name, None)
    return isinstance(base, Section)


def _is_struct(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, Struct)


def _required(kind: Any) -> Any:
    options = [option for option in get_args(kind) if option is not NoneType]
    return options[0] if get_origin(kind) in (Union, UnionType) and len(options) == 1 else kind


def _segments(kind: Any, key: str) -> list[str]:
    """Splits a dotted key. Field names take any spelling, and users' own names keep theirs."""
    head, dot, rest = key.partition(".")
    if not _is_struct(kind):
        inner = get_args(kind)[-1] if get_origin(kind) is dict else None
        return [head, *_segments(inner, rest)] if dot and _is_struct(inner) else [key]
    name = spelling(head)
    if name not in _fields(kind):
        return key.split(".")
    return [name, *_segments(_required(_fields(kind)[name]), rest)] if dot else [name]


def _value(declared: Any, value: object, path: str) -> Any:
    kind = _required(declared)
    origin, arguments = get_origin(kind), get_args(kind)
    if value is None and kind is not declared:
        return None
    if _is_struct(kind):
        return build(kind, value, path)
    if origin is dict and arguments[1] is not Any and isinstance(value, Mapping | None):
        entries = (value or {}).items()
        return {str(k): _value(arguments[1], item, _join(path, k)) for k, item in entries}
    if origin is list:
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return [_value(arguments[0], item, f"{path}[{at}]") for at, item in enumerate(items)]
    if origin is Literal:
        if str(value).lower() not in arguments:
            raise InvalidInput(f"{path}: {value!r} is not one of {', '.join(arguments)}")
        return str(value).lower()
    try:
        if kind is bool and isinstance(value, str):
            value = _SWITCH_WORDS.get(value.lower(), value)
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        # A URL may hold a password.
        shown = "this URL" if "://" in str(value) else repr(value)
        raise InvalidInput(f"{path}: {shown} is not valid: {fault_in(error)}") from None


def spelling(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


def _join(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)
