"""Finds live documents in the order of their ids, by a filter, permissions and words."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import sqlalchemy as sql

from evitrail.documents import may_read
from evitrail.filters import parse_filter
from evitrail_workers.database import PAGE, Database
from evitrail_workers.store import tables
from evitrail_workers.store.filter_index import which_meet
from evitrail_workers.store.filter_keys import FILE, Wanted, readable_by
from evitrail_workers.store.listing_conditions import (
    IdRange,
    Node,
    among,
    conjuncts,
    every,
    keys_node,
    node_of,
    passes,
)
from evitrail_workers.store.listing_windows import Window, next_window
from evitrail_workers.store.reads import load_records
from evitrail_workers.store.records import Record
from evitrail_workers.store.store import Store

_SMALLEST_WINDOW = 256
# Each window that doesn't fill the page is followed by one this many times as large.
_GROWTH = 4

_listed = tables.listed.c
_fields = tables.fields.c


class Selection(NamedTuple):
    """Which documents a listing holds."""

    filter: dict[str, Any] | None = None
    # None is every document, whoever may read it.
    principals: list[str] | None = None
    # A part of the id or the title, in any letter case.
    search: str = ""


def listing(
    store: Store, selection: Selection, after: str = "", at_once: int = PAGE
) -> Iterator[Record]:
    """The selected documents whose ids follow `after`. It reads `at_once` of them at a time."""
    filter = parse_filter(selection.filter or {})
    principals = selection.principals
    readable = [] if principals is None else [keys_node(readable_by(principals))]
    node = every([*readable, node_of(filter)])
    for ids in _candidates(store, node, selection.search.casefold(), after, at_once):
        yield from confirmed(load_records(store, ids).values(), selection)


def rows_of(store: Store, files: Sequence[str]) -> list[Record]:
    """The live documents that these uploaded files of records gave."""
    wanted = keys_node(Wanted([FILE + file.encode() for file in files]))
    database = store.database
    having = sql.select(_fields.doc_id).where(among(database, _fields.key, wanted.keys))
    ids = sorted(id for (id,) in database.fetch(having))
    records = load_records(store, ids).values() if ids else ()
    named = set(files)
    return [each for each in records if not each.deleted and each.state.uploaded_as in named]


def confirmed(records: Iterable[Record], selection: Selection) -> list[Record]:
    """The last word, on the documents as they are now."""
    search = selection.search.casefold()
    kept = [
        record
        for record in records
        if not record.deleted
        and (selection.principals is None or may_read(selection.principals, record.acl or []))
        and (search in record.id.casefold() or search in record.title.casefold())
    ]
    if not selection.filter:
        return kept
    meeting = which_meet(parse_filter(selection.filter), [(record.id, record) for record in kept])
    return list(compress(kept, meeting))


def _candidates(
    store: Store, node: Node, search: str, after: str, at_once: int
) -> Iterator[list[str]]:
    database = store.database
    spans = [part for part in conjuncts(node) if isinstance(part, IdRange)]
    rest = every(part for part in conjuncts(node) if not isinstance(part, IdRange))
    end = min((span.end for span in spans if span.end is not None), default=None)
    after = max(after, _id_before(database, max((span.first for span in spans), default="")))
    matches = sql.select(_listed.id).where(
        *_holds(database, search),
        # As a value, the test can't be taken for a way to find the documents.
        sql.case((passes(database, node), 1), else_=0) == 1,
    )
    size = max(_SMALLEST_WINDOW, at_once)
    while end is None or after < end:
        window = next_window(store, rest, after, size)
        if end is not None and window.reach > (False, end):
            window = window._replace(last=end)
        page = matches.where(_within(database, window, after)).order_by(_listed.id).limit(at_once)
        if ids := [id for (id,) in database.fetch(page)]:
            yield ids
        if len(ids) == at_once:
            after = ids[-1]
        elif window.last is None:
            return
        else:
            after = window.last
            size *= _GROWTH


def _id_before(database: Database, first: str) -> str:
    last = sql.select(sql.func.max(_listed.id)).where(_listed.id < first)
    return (first and database.fetch(last)[0][0]) or ""


def _holds(database: Database, search: str) -> list[sql.ColumnElement[bool]]:
    if "\0" in search:
        return [sql.false()]
    find = sql.func.instr if database.is_sqlite else sql.func.strpos
    return [find(_listed.name, search) > 0] if search else []


def _within(database: Database, window: Window, after: str) -> sql.ColumnElement[bool]:
    def is_between(id: Any) -> sql.ColumnElement[bool]:
        return sql.and_(id > after, sql.true() if window.last is None else id <= window.last)

    if window.keys is None:
        return is_between(_listed.id)
    if not window.keys:
        return among(database, _listed.id, window.ids)
    having = sql.select(_fields.doc_id).where(
        among(database, _fields.key, window.keys), is_between(_fields.doc_id)
    )
    named = sql.select(_listed.id).where(among(database, _listed.id, window.ids)).correlate(None)
    members = sql.union_all(having, named) if window.ids else having
    if database.is_sqlite:
        return _listed.id.in_(members)
    # With IN, PostgreSQL may join the whole list of documents.
    return _listed.id == sql.any_(sql.func.array(members.scalar_subquery()))
