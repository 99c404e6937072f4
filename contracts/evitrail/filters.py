"""The filter language: a JSON object in, a checked tree out."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from evitrail import limits
from evitrail.errors import InvalidInput
from evitrail.timestamps import parse_timestamp

Scalar = str | int | float | bool
RANGES = ("$gt", "$gte", "$lt", "$lte")
FIELD_OPERATORS = ("$eq", "$ne", "$in", "$nin", *RANGES, "$prefix", "$exists", "$not")


class OneOf(Struct, frozen=True):
    field: str
    values: tuple[Scalar, ...]


class Range(Struct, frozen=True):
    field: str
    operator: str
    bound: Scalar


class Prefix(Struct, frozen=True):
    field: str
    text: str


class Exists(Struct, frozen=True):
    field: str


class Not(Struct, frozen=True):
    part: "Filter"


class AllOf(Struct, frozen=True):
    parts: tuple["Filter", ...]


class AnyOf(Struct, frozen=True):
    parts: tuple["Filter", ...]


Condition = OneOf | Range | Prefix | Exists
Filter = Condition | Not | AllOf | AnyOf


def parse_filter(source: Mapping[str, Any]) -> Filter:
    limits.check_nesting(source, "the filter")
    tree = _object(source)
    limits.at_most(limits.FILTER_CONDITIONS, _conditions(tree), "the filter", "conditions")
    return tree


def fields_of(tree: Filter) -> Iterator[str]:
    """The field of each condition."""
    if isinstance(tree, AllOf | AnyOf):
        for part in tree.parts:
            yield from fields_of(part)
    elif isinstance(tree, Not):
        yield from fields_of(tree.part)
    else:
        yield tree.field


def negated_fields(tree: Filter) -> Iterator[str]:
    """The field of each condition that stands under a negation."""
    if isinstance(tree, Not):
        yield from fields_of(tree.part)
    for part in tree.parts if isinstance(tree, AllOf | AnyOf) else ():
        yield from negated_fields(part)


def narrowed(*filters: dict[str, Any] | None) -> dict[str, Any] | None:
    """The filter that passes only what each of these passes."""
    present = [part for part in filters if part]
    return {"$and": present} if len(present) > 1 else next(iter(present), None)


def conjuncts(source: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The separate conditions that a document must all meet."""
    for key, value in source.items():
        if key == "$and":
            for part in value:
                yield from conjuncts(part)
        else:
            yield {key: value}


def _object(source: object) -> Filter:
    if not isinstance(source, Mapping):
        raise InvalidInput('a filter is an object, such as {"site": "south"}')
    return AllOf(tuple(_entry(str(key), value) for key, value in source.items()))


def _entry(key: str, value: object) -> Filter:
    if key == "$not":
        return Not(_object(value))
    if key in ("$and", "$or"):
        if not isinstance(value, list | tuple) or not value:
            raise InvalidInput(f"filter: {key} takes a list of one or more filters")
        parts = tuple(_object(part) for part in value)
        return AllOf(parts) if key == "$and" else AnyOf(parts)
    if key.startswith("$"):
        raise InvalidInput(f"filter: {key} can't stand here; use a field, $and, $or or $not")
    return _field(key, value)


def _field(field: str, test: object) -> Filter:
    limits.at_most(limits.FIELD_CHARACTERS, len(field), "a field's name", "characters")
    if not isinstance(test, Mapping):
        return _operation(field, "$eq", test)
    if not test:
        raise InvalidInput(f"filter: {field!r} has no condition")
    return AllOf(tuple(_operation(field, name, operand) for name, operand in test.items()))


def _operation(field: str, operator: str, operand: object) -> Filter:
    match operator, operand:
        case "$eq", None:
            return Not(Exists(field))
        case "$eq", _:
            return OneOf(field, (_scalar(field, operand),))
        case "$in", [*values]:
            return OneOf(field, tuple(_scalar(field, value) for value in values))
        case "$ne", _:
            return Not(_operation(field, "$eq", operand))
        case "$nin", [*_]:
            return Not(_operation(field, "$in", operand))
        case "$in" | "$nin", _:
            raise InvalidInput(f"filter: {operator} on {field!r} takes a list")
        case "$prefix", _ if field == "timestamp":
            raise InvalidInput("filter: 'timestamp' takes $gte and $lt, rather than $prefix")
        case "$prefix", str():
            return Prefix(field, operand)
        case "$prefix", _:
            raise InvalidInput(f"filter: $prefix on {field!r} takes a string")
        case "$exists", bool():
            return Exists(field) if operand else Not(Exists(field))
        case "$exists", _:
            raise InvalidInput(f"filter: $exists on {field!r} takes true or false")
        case "$not", _:
            return Not(_field(field, operand))
        case _ if operator in RANGES:
            return Range(field, operator, _scalar(field, operand))
    raise InvalidInput(
        f"filter: unknown operator {operator!r} on {field!r}; choose from "
        f"{', '.join(FIELD_OPERATORS)}, and name a nested field as outer.inner"
    )


def _scalar(field: str, value: object) -> Scalar:
    if not isinstance(value, Scalar):
        raise InvalidInput(
            f"filter: {field!r} is compared with a string, number or boolean; for several, use $in"
        )
    if field == "timestamp":
        return parse_timestamp(value).timestamp()
    if not is_storable(value):
        raise InvalidInput(f"filter: the number for {field!r} is out of range")
    return value


def is_storable(value: Scalar) -> bool:
    """Whether a number is finite and fits MessagePack."""
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, str) or -(2**63) <= value < 2**64


def _conditions(tree: Filter) -> int:
    if isinstance(tree, AllOf | AnyOf):
        return max(1, sum(map(_conditions, tree.parts)))
    return _conditions(tree.part) if isinstance(tree, Not) else 1
