"""Keeps the two tables that listings read in step with the documents, inside each commit."""

from collections.abc import Iterable

import sqlalchemy as sql

from evitrail_workers.store import tables
from evitrail_workers.store.filter_keys import FILE, ID, fields_with_several, keys_of
from evitrail_workers.store.records import Record

# A longer key is cut, so that with the longest id it fits an index of PostgreSQL.
KEY_BYTES = 256

_listed = tables.listed.c
_fields = tables.fields.c
_UNLIST = tables.listed.delete().where(_listed.id == sql.bindparam("doc"))
_UNINDEX = tables.fields.delete().where(
    _fields.key == sql.bindparam("old"), _fields.doc_id == sql.bindparam("doc")
)


def follow_records(connection: sql.Connection, changes: Iterable[tuple[Record, Record]]) -> None:
    """Takes each record before and after its change, and writes only what differs."""
    unlisted = []
    listed = []
    lost = []
    gained = []
    for before, after in changes:
        id = after.id
        if _name(before) != _name(after):
            unlisted += [] if before.deleted else [{"doc": id}]
            listed += [] if after.deleted else [{"id": id, "name": _name(after)}]
        old = _keys(before)
        new = _keys(after)
        lost += [{"old": key, "doc": id} for key in old - new]
        gained += [{"key": key, "doc_id": id} for key in new - old]
    for statement, rows in (
        (_UNLIST, unlisted),
        (tables.listed.insert(), listed),
        (_UNINDEX, lost),
        (tables.fields.insert(), gained),
    ):
        if rows:
            connection.execute(statement, rows)


def as_text(key: bytes) -> str:
    """Text that sorts as the key does. It holds no NUL, which PostgreSQL refuses."""
    return key.replace(b"\1", b"\1\2").replace(b"\0", b"\1\1").decode("latin-1")


def as_key(text: str) -> bytes:
    return b"\0".join(
        part.replace(b"\1\2", b"\1") for part in text.encode("latin-1").split(b"\1\1")
    )


def _name(record: Record) -> str | None:
    """The two databases fold letter case differently, and SQLite only in ASCII."""
    return None if record.deleted else f"{record.id}\n{record.title}".casefold()


def _keys(record: Record) -> set[str]:
    """Its id needs no key, since the list of documents is in that order."""
    if record.deleted:
        return set()
    keys = keys_of(record.id, record, record.acl or ())
    keys += fields_with_several(keys)
    if record.state.uploaded_as not in (None, record.id):
        keys.append(FILE + str(record.state.uploaded_as).encode())
    return {as_text(key[:KEY_BYTES]) for key in keys if not key.startswith(ID)}
