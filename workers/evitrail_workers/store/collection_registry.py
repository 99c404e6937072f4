"""Which collections exist, and when others were dropped. It lies beside the default collection."""

import hashlib
import time
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sql
from sqlalchemy import Boolean, Column, Double, MetaData, Table, Text

from evitrail_workers.database import Database

_schema = MetaData()
_Name = Text().with_variant(Text(collation="C"), "postgresql")

# Times are milliseconds since 1970.
_collections = Table(
    "evitrail_collections",
    _schema,
    Column("name", _Name, primary_key=True),
    Column("id", Text, nullable=False),
    Column("created_at", Double, nullable=False),
)

# Rows are never removed: each keeps events that were sent before a drop from undoing it.
_drops = Table(
    "evitrail_dropped_collections",
    _schema,
    Column("id", Text, primary_key=True),
    # The name may be a person's, and is erased too.
    Column("name_digest", Text, nullable=False, index=True),
    Column("dropped_at", Double, nullable=False),
    Column("is_erased", Boolean, nullable=False),
)


class Listed(NamedTuple):
    name: str
    # None while no collection has the name.
    id: str | None
    # When one of this name was last dropped, or 0.
    dropped_at: float = 0.0
    created_at: float = 0.0

    def was_dropped_after(self, at: float) -> bool:
        return bool(self.dropped_at) and at <= self.dropped_at


class CollectionRegistry:
    def __init__(self, database: Database) -> None:
        database.create(_collections)
        self._database = database
        id = sql.select(_collections.c.id).where(_collections.c.name == sql.bindparam("name"))
        dropped_at = sql.select(sql.func.max(_drops.c.dropped_at)).where(
            _drops.c.name_digest == sql.bindparam("digest")
        )
        self._find = database.prepare(
            sql.select(id.scalar_subquery(), dropped_at.scalar_subquery())
        )
        self._any = database.prepare(sql.select(sql.exists(sql.select(_collections.c.name))))

    def find(self, name: str) -> Listed:
        [(id, dropped_at)] = self._find(name=name.replace("\0", " "), digest=_digest(name))
        return Listed(name, id, dropped_at or 0.0)

    def all(self) -> list[Listed]:
        """By name, without the default one."""
        return self._listed()

    def describe(self, name: str) -> Listed | None:
        return next(iter(self._listed(_collections.c.name == name)), None)

    def names(self, ids: Collection[str]) -> list[str]:
        return [each.name for each in self._listed(_collections.c.id.in_(ids))] if ids else []

    def has_any(self) -> bool:
        return bool(self._any()[0][0])

    def was_ever_used(self) -> bool:
        return self.has_any() or bool(self._database.fetch(sql.select(_drops.c.id).limit(1)))

    def add(self, name: str, id: str) -> bool:
        """False if another process was first."""
        row = {"name": name, "id": id, "created_at": time.time() * 1000}
        try:
            with self._database.writing() as connection:
                connection.execute(_collections.insert(), row)
        except sql.exc.IntegrityError:
            return False
        return True

    def drop(self, name: str, at: float) -> str | None:
        delete = _collections.delete().where(_collections.c.name == name)
        with self._database.writing() as connection:
            if id := connection.scalar(delete.returning(_collections.c.id)):
                row = {"id": id, "name_digest": _digest(name), "dropped_at": at, "is_erased": False}
                connection.execute(_drops.insert(), row)
        return id

    def to_erase(self) -> list[str]:
        """The ids of dropped collections of which something may be left."""
        rows = self._database.fetch(sql.select(_drops.c.id).where(~_drops.c.is_erased))
        return [id for (id,) in rows]

    def note_erased(self, id: str) -> None:
        with self._database.writing() as connection:
            connection.execute(_drops.update().where(_drops.c.id == id).values(is_erased=True))

    def _listed(self, *conditions: sql.ColumnElement[bool]) -> list[Listed]:
        chosen = sql.select(_collections).where(*conditions).order_by(_collections.c.name)
        rows = self._database.fetch(chosen)
        return [Listed(row.name, row.id, created_at=row.created_at) for row in rows]


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()
