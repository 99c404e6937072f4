"""Chooses where a listing looks next, so that it passes over few documents that don't match.

Each condition that every match must meet offers its next few documents. The offer that reaches
furthest in the order of ids has skipped the most, and is taken.
"""

from typing import Any, NamedTuple

import sqlalchemy as sql

from evitrail_workers.store import tables
from evitrail_workers.store.listing_conditions import (
    Either,
    Every,
    IdRange,
    Ids,
    Keys,
    Node,
    unindexed,
)
from evitrail_workers.store.store import Store

# Going through the list of documents costs about half as much for each as following a key.
_WALKED = 2
# Reading a range of keys costs about a thirtieth as much for each.
_GATHERED = 30
# More keys than this share one offer's size.
_FEW_KEYS = 8

_id = tables.listed.c.id
_fields = tables.fields.c
_Statement = sql.Select[*tuple[Any, ...]]
_ONE: Any = sql.literal_column("1")
_NONE: Any = sql.literal_column("0")


class Window(NamedTuple):
    """The documents up to `last` that have one of `keys`, or are among `ids`."""

    # None is the end of the corpus.
    last: str | None
    # None is every document.
    keys: list[str] | None = None
    ids: list[str] = []

    @property
    def reach(self) -> tuple[bool, str]:
        return self.last is None, self.last or ""


def next_window(store: Store, node: Node, after: str, size: int) -> Window:
    """It holds every match from `after` to its end, among a few times `size` documents."""
    offer = _offer(store, node, after, size)
    if offer and offer.last is None:
        return offer
    walk = Window(_first(store.prepared(_nth_document)(after=after, skipped=size * _WALKED)))
    return offer if offer and offer.reach > walk.reach else walk


def _offer(store: Store, node: Node, after: str, size: int) -> Window | None:
    match node:
        case Ids(ids):
            return _of_ids(sorted(id for id in ids if id > after and "\0" not in id)[:size], size)
        case IdRange(first, end):
            rows = store.prepared(_next_documents)(after=after, first=first, size=size)
            return _of_ids([id for (id,) in rows if end is None or id < end], size)
        case Keys(keys, ranges):
            offers = [_of_range(store, *bounds, after, size) for bounds in ranges]
            return _united([*offers, *([_of_keys(store, keys, after, size)] if keys else [])])
        case Either(parts):
            return _united([_offer(store, part, after, size) for part in parts])
        case Every(parts):
            return _furthest(store, parts, after, size)
    return None


def _furthest(store: Store, parts: list[Node], after: str, size: int) -> Window | None:
    best = None
    # A range's offer costs the most, and isn't needed once another reaches the end.
    for part in sorted(parts, key=lambda part: isinstance(part, Keys) and bool(part.ranges)):
        offer = _offer(store, part, after, size)
        if offer and (best is None or offer.reach > best.reach):
            best = offer
        if best and best.last is None:
            break
    return best


def _united(offers: list[Window | None]) -> Window | None:
    made = [offer for offer in offers if offer]
    if len(made) < len(offers):
        return None
    last = min((offer.last for offer in made if offer.last is not None), default=None)
    keys = [key for offer in made for key in offer.keys or ()]
    ids = [id for offer in made for id in offer.ids if last is None or id <= last]
    return Window(last, keys, ids)


def _of_ids(ids: list[str], size: int) -> Window:
    return Window(ids[-1] if len(ids) == size else None, [], ids)


def _of_keys(store: Store, keys: list[str], after: str, size: int) -> Window:
    each = min(size, size * _FEW_KEYS // len(keys))
    rows = store.prepared(_nth_with_key)(
        keys=store.database.listed(keys), after=after, skipped=each
    )
    return Window(_first(rows), keys)


def _of_range(store: Store, low: str, high: str, after: str, size: int) -> Window | None:
    """A range is in the order of its values, so it must be read whole. A long one must wait."""
    if store.prepared(_nth_in_range)(low=low, high=high, skipped=size * _GATHERED):
        return None
    rows = store.prepared(_next_in_range)(low=low, high=high, after=after, size=size)
    return _of_ids([id for (id,) in rows], size)


def _first(rows: list[Any]) -> str | None:
    return rows[0][0] if rows else None


def _nth(statement: _Statement) -> _Statement:
    return statement.limit(_ONE).offset(sql.bindparam("skipped"))


def _next(statement: _Statement) -> _Statement:
    return statement.limit(sql.bindparam("size")).offset(_NONE)


def _nth_document(store: Store) -> _Statement:
    return _nth(sql.select(_id).where(_id > sql.bindparam("after")).order_by(_id))


def _next_documents(store: Store) -> _Statement:
    # Given two lower bounds, SQLite would start from either.
    greatest = sql.func.max if store.database.is_sqlite else sql.func.greatest
    first = greatest(sql.bindparam("first", type_=_id.type), sql.bindparam("after"))
    return _next(sql.select(_id).where(_id >= first, _id != sql.bindparam("after")).order_by(_id))


def _nth_with_key(store: Store) -> _Statement:
    """The first document that is the nth to have any one of the keys."""
    if store.database.is_sqlite:
        keys = sql.func.json_each(sql.bindparam("keys")).table_valued("value")
    else:
        listed = sql.cast(sql.bindparam("keys"), sql.ARRAY(sql.Text))
        keys = sql.func.unnest(listed).table_valued("value").render_derived()
    # Asked for this very key, PostgreSQL would expect few rows, and read them all to sort them.
    place = (_fields.key, _fields.doc_id)
    following = sql.select(sql.case((_fields.key == keys.c.value, _fields.doc_id))).where(
        sql.tuple_(*place) > sql.tuple_(keys.c.value, sql.bindparam("after"))
    )
    nth = _nth(following.order_by(*place)).correlate(keys).scalar_subquery()
    return sql.select(sql.func.min(nth)).select_from(keys)


def _in_range() -> _Statement:
    return sql.select(_fields.doc_id).where(
        _fields.key >= sql.bindparam("low"), _fields.key < sql.bindparam("high")
    )


def _nth_in_range(store: Store) -> _Statement:
    return _nth(_in_range().order_by(_fields.key))


def _next_in_range(store: Store) -> _Statement:
    # Otherwise the database may go through every document in order, to save itself the sorting.
    id = unindexed(store.database, _fields.doc_id)
    return _next(_in_range().where(id > sql.bindparam("after")).order_by(id))
