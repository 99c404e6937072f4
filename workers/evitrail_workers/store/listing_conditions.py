"""A filter as SQL on the listing's tables.

The SQL passes every document that meets the filter. Where a value or the filter is too large for
it, it passes some others too, and the filter evaluator has the last word.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql
from sqlalchemy.sql.operators import custom_op

from evitrail.filters import AllOf, AnyOf, Filter, Not, Range
from evitrail_workers.database import Database
from evitrail_workers.store import tables
from evitrail_workers.store.filter_keys import (
    ABOVE_ALL,
    END_OF_NAME,
    ID,
    Wanted,
    wanted_by,
    wanted_by_all,
)
from evitrail_workers.store.listing_tables import KEY_BYTES, as_text

# SQLite refuses an expression that is much deeper or wider.
_DEEPEST = 8
_WIDEST = 64
# With more keys to look for, it is quicker to go through the document's own.
_FEW_KEYS = 4
_SURROGATES = range(0xD800, 0xE000)

_id = tables.listed.c.id
_fields = tables.fields.c


class Keys(NamedTuple):
    """Documents that have one of these keys, or a key in one of these ranges."""

    keys: list[str]
    ranges: list[tuple[str, str]]
    # False where a key was cut, so that other documents have it too.
    is_exact: bool


class Ids(NamedTuple):
    ids: list[str]


class IdRange(NamedTuple):
    """Ids from `first` up to, and without, `end`. None is no end."""

    first: str
    end: str | None


class Every(NamedTuple):
    parts: list["Node"]


class Either(NamedTuple):
    parts: list["Node"]


class Without(NamedTuple):
    part: "Node"


Node = Keys | Ids | IdRange | Every | Either | Without


def node_of(filter: Filter) -> Node:
    match filter:
        case Not(part):
            inner = node_of(part)
            return inner.part if isinstance(inner, Without) else Without(inner)
        case AllOf(parts):
            return every([*map(node_of, parts), *_between_bounds(filter)])
        case AnyOf(parts):
            return _either(map(node_of, parts))
    wanted = wanted_by(filter)
    return _of_ids(wanted) if filter.field == "id" else keys_node(wanted)


def keys_node(wanted: Wanted) -> Keys:
    keys = [as_text(key[:KEY_BYTES]) for key in wanted.keys]
    ranges = [(as_text(low[:KEY_BYTES]), _end(high)) for low, high in wanted.ranges]
    bounds = (bound for pair in wanted.ranges for bound in pair)
    return Keys(keys, ranges, all(len(key) < KEY_BYTES for key in (*wanted.keys, *bounds)))


def every(nodes: Iterable[Node]) -> Node:
    unique = {repr(part): part for node in nodes for part in conjuncts(node)}
    parts = list(unique.values())
    return parts[0] if len(parts) == 1 else Every(parts)


def conjuncts(node: Node) -> list[Node]:
    return node.parts if isinstance(node, Every) else [node]


def within(id: Any, span: IdRange) -> sql.ColumnElement[bool]:
    return sql.and_(id >= span.first, sql.true() if span.end is None else id < span.end)


def among(database: Database, column: Any, values: Sequence[str]) -> sql.ColumnElement[bool]:
    """`column IN` a list of any length. A statement may hold several."""
    listed = sql.bindparam(None, database.listed(values), type_=sql.types.NullType())
    if database.is_sqlite:
        return column.in_(sql.select(sql.func.json_each(listed).table_valued("value").c.value))
    return column == sql.any_(sql.cast(listed, sql.ARRAY(sql.Text)))


def unindexed(database: Database, column: Any) -> Any:
    """The column's value, in a form that the database won't look up in an index."""
    if database.is_sqlite:
        return sql.UnaryExpression(column, operator=custom_op("+"), type_=column.type)
    return column + sql.literal_column("''")


def passes(
    database: Database, node: Node, unsure: bool = True, depth: int = 0
) -> sql.ColumnElement[bool]:
    """Of a row of the list of documents. `unsure` is the answer where the tables can't tell."""
    match node:
        case Ids(ids):
            return among(database, _id, ids)
        case IdRange():
            return within(_id, node)
        case Keys(is_exact=is_exact) if is_exact or unsure:
            return _has_key(database, node)
        case Without(part):
            return sql.not_(passes(database, part, not unsure, depth + 1))
        case Every(parts) | Either(parts) if depth < _DEEPEST:
            tests = [passes(database, part, unsure, depth + 1) for part in parts[:_WIDEST]]
            tests += [_constant(unsure)] if len(parts) > _WIDEST else []
            if isinstance(node, Every):
                return sql.and_(sql.true(), *tests)
            return sql.or_(sql.false(), *tests)
    return _constant(unsure)


def _has_key(database: Database, node: Keys) -> sql.ColumnElement[bool]:
    tests = [sql.and_(_fields.key >= low, _fields.key < high) for low, high in node.ranges]
    if len(node.keys) > _FEW_KEYS:
        tests.append(among(database, unindexed(database, _fields.key), node.keys))
    elif node.keys:
        tests.append(_fields.key.in_(node.keys))
    if len(tests) > 1:
        # SQLite would search the whole table once for each side of an OR.
        tests = [sql.case((sql.or_(*tests), 1), else_=0) == 1]
    found: Any = sql.select(sql.literal_column("1")).where(
        _fields.doc_id == _id, *tests or [sql.false()]
    )
    # As EXISTS, PostgreSQL may read every document that has the key, and not just this one.
    return found.limit(1).correlate(tables.listed).scalar_subquery().is_not(None)


def _constant(value: bool) -> sql.ColumnElement[bool]:
    return sql.true() if value else sql.false()


def _either(nodes: Iterable[Node]) -> Node:
    """Alternatives that only name values become one list."""
    parts: list[Node] = []
    keys: list[str] = []
    ids: list[str] = []
    for node in nodes:
        if isinstance(node, Ids):
            ids += node.ids
        elif isinstance(node, Keys) and node.is_exact and not node.ranges:
            keys += node.keys
        else:
            parts.append(node)
    parts += [Keys(keys, [], True)] if keys else []
    parts += [Ids(ids)] if ids else []
    return parts[0] if len(parts) == 1 else Either(parts)


def _between_bounds(filter: AllOf) -> list[Node]:
    """Conditions that add nothing, but find a narrow span without reading both its open ends."""
    by_field = defaultdict(list)
    for bound in _bounds(filter):
        by_field[bound.field].append(bound)
    spans = (wanted_by_all(bounds) for bounds in by_field.values() if len(bounds) > 1)
    return [keys_node(span) for span in spans if span]


def _bounds(filter: Filter) -> Iterator[Range]:
    if isinstance(filter, Range) and filter.field != "id":
        yield filter
    for part in filter.parts if isinstance(filter, AllOf) else ():
        yield from _bounds(part)


def _end(high: bytes) -> str:
    return as_text(high if len(high) <= KEY_BYTES else high[:KEY_BYTES] + b"\0")


def _of_ids(wanted: Wanted) -> Node:
    """An id is always text, so keys of other types match none."""
    for low, high in wanted.ranges:
        if low == b"id" + END_OF_NAME:
            return IdRange("", None)
        if low.startswith(ID):
            return IdRange(_first_id(low) or "", _first_id(high))
    return Ids([key.removeprefix(ID).decode() for key in wanted.keys if key.startswith(ID)])


def _first_id(key: bytes) -> str | None:
    """The least text without a NUL whose key is not below this one."""
    text, nul, _ = key.removeprefix(ID).removesuffix(ABOVE_ALL).decode().partition("\0")
    if nul:
        return text + "\1"
    if not key.endswith(ABOVE_ALL):
        return text
    if not (text := text.rstrip(chr(sys.maxunicode))):
        return None
    following = ord(text[-1]) + 1
    return text[:-1] + chr(_SURROGATES.stop if following in _SURROGATES else following)
