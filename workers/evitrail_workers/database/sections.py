"""Gives each collection tables of its own: a SQLite file, or a PostgreSQL schema.

A section is known by a random id, so no user's text becomes a path or an identifier.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from evitrail.errors import InvalidInput
from evitrail_workers.database import CollectionGone, Database, StoreUnavailable, parse_url
from evitrail_workers.database.sqlite import SqliteFile

_PARAMETER = "evitrail_section"
_ID = re.compile(r"[0-9a-f]{32}")
# PostgreSQL's codes for a table and a schema that don't exist.
_UNDEFINED = ("42P01", "3F000")
_DROP_PATIENCE = "10s"


def open_database(url: str) -> Database:
    """The whole database, or the section that this is the `address` of."""
    parsed = parse_url(url)
    if (id := parsed.query.get(_PARAMETER)) is None:
        return Database(url)
    whole = parsed.difference_update_query([_PARAMETER])
    return open_section(Database(whole.render_as_string(hide_password=False)), str(id))


def open_section(whole: Database, id: str) -> Database:
    return _File(whole, id) if whole.file else _Schema(whole, id)


def create_section(whole: Database, id: str, fill: Callable[[sql.Connection], object]) -> None:
    if whole.file:
        SqliteFile(str(_path(whole, id)), durable=True)
    section = open_section(whole, id)
    try:
        with section.writing() as connection:
            if not whole.file:
                connection.execute(sql.schema.CreateSchema(_schema(id)))
            fill(connection)
    finally:
        section.close()


def remove_section(whole: Database, id: str) -> None:
    """Can be repeated. Whoever still uses the section gets `CollectionGone`."""
    if whole.file:
        for ending in ("", "-wal", "-shm"):
            Path(f"{_path(whole, id)}{ending}").unlink(missing_ok=True)
        return
    with whole.writing() as connection:
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_DROP_PATIENCE}'")
        connection.execute(sql.schema.DropSchema(_schema(id), cascade=True, if_exists=True))


class _Section(Database):
    def create(self, first: sql.Table, *rows: dict[str, Any]) -> None:
        """`create_section` has made its tables. Any that are missing are lost, not new."""


class _File(_Section):
    def __init__(self, whole: Database, id: str) -> None:
        url = sql.URL.create("sqlite", database=str(_path(whole, id)))
        self._set_up(url, SqliteFile(str(url.database), durable=True, create=False))
        self.address = _address(whole, id)

    def _check_file(self) -> None:
        if self.trouble():
            raise CollectionGone

    def _unavailable(self, error: BaseException | None) -> StoreUnavailable:
        self._check_file()
        return super()._unavailable(error)


class _Schema(_Section):
    """Shares the whole's connections. Every statement names the schema, so a pooler is safe."""

    def __init__(self, whole: Database, id: str) -> None:
        vars(self).update(vars(whole))
        self._schemas = {None: _schema(id)}
        self._engine = whole._engine.execution_options(schema_translate_map=self._schemas)
        self.address = _address(whole, id)

    def close(self) -> None:
        """The connections are the whole's."""

    def _unavailable(self, error: BaseException | None) -> StoreUnavailable:
        if getattr(error, "sqlstate", None) in _UNDEFINED:
            raise CollectionGone from error
        return super()._unavailable(error)


def _address(whole: Database, id: str) -> str:
    url = whole.url.set(database=str(whole.file.path)) if whole.file else whole.url
    return url.update_query_dict({_PARAMETER: id}).render_as_string(hide_password=False)


def _path(whole: Database, id: str) -> Path:
    assert whole.file is not None
    main = whole.file.path
    return main.with_name(f"{main.name.removesuffix('.db')}-collections") / f"{_checked(id)}.db"


def _schema(id: str) -> str:
    return f"evitrail_{_checked(id)}"


def _checked(id: str) -> str:
    if not _ID.fullmatch(id):
        raise InvalidInput(f"{id[:100]!r} is not the id of a collection")
    return id
