"""SQLite and PostgreSQL behind one set of transactions."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sql

from evitrail.errors import InvalidInput, Unavailable

T = TypeVar("T")
# Both databases take this many bound values, with room to spare.
PAGE = 500
_BUSY_SECONDS = 60
_SCHEMA_LOCK = 0x65766974


class StoreUnavailable(Unavailable):
    """The database, rather than a model or one event, is at fault."""


class Database:
    def __init__(self, url: str, *, durable: bool = True) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._durable = durable
        try:
            self._engine = sql.create_engine(
                self.url,
                # Transactions are opened by name below, and a single statement needs none.
                isolation_level="AUTOCOMMIT",
                skip_autocommit_rollback=True,
                max_overflow=-1,
                hide_parameters=True,
                connect_args={"timeout": _BUSY_SECONDS}
                if self.is_sqlite
                else {"connect_timeout": 5},
                json_serializer=lambda value: msgspec.json.encode(value).decode(),
                json_deserializer=msgspec.json.decode,
            )
        except ImportError:
            raise Unavailable("PostgreSQL needs the `postgres` extra of evitrail") from None
        if self.is_sqlite:
            sql.event.listen(self._engine, "connect", self._prepare_sqlite)

    @contextmanager
    def connection(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (sql.exc.DataError, sql.exc.IntegrityError):
            raise
        except sql.exc.DBAPIError as error:
            cause = str(error.orig).strip().splitlines()[0]
            raise StoreUnavailable(
                f"the store at {self.url.set(query={})} can't be used: {cause}"
            ) from error

    def fetch(
        self, statement: sql.Executable, values: dict[str, Any] | None = None
    ) -> Sequence[Any]:
        """One statement, asked again if its pooled connection had been closed by the server."""
        try:
            with self.connection() as connection:
                return connection.execute(statement, values).all()
        except Unavailable as error:
            if not getattr(error.__cause__, "connection_invalidated", False):
                raise
        with self.connection() as connection:
            return connection.execute(statement, values).all()

    @contextmanager
    def reading(self) -> Iterator[sql.Connection]:
        """Sees one state of the database throughout, and blocks no writer."""
        begin = "BEGIN" if self.is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ"
        with self._transaction(begin) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        with self._transaction("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN") as connection:
            yield connection

    def has_table(self, table: sql.Table) -> bool:
        with self.connection() as connection:
            return sql.inspect(connection).has_table(table.name)

    def create(self, first: sql.Table, row: dict[str, Any]) -> None:
        """Creates the schema of `first` and its one row, once, however many processes try."""
        if self.has_table(first):
            return
        with self.writing() as connection:
            if not self.is_sqlite:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
            if not sql.inspect(connection).has_table(first.name):
                first.metadata.create_all(connection)
                connection.execute(first.insert(), row)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sql.Connection]:
        with self.connection() as connection:
            connection.exec_driver_sql(begin)
            try:
                yield connection
                connection.exec_driver_sql("COMMIT")
            except BaseException:
                with suppress(sql.exc.SQLAlchemyError):
                    connection.exec_driver_sql("ROLLBACK")
                raise

    def _prepare_sqlite(self, connection: sqlite3.Connection, _: object) -> None:
        # Switching a new file to WAL fails at once, busy timeout or not, if another process is too.
        for _ in range(_BUSY_SECONDS * 20):
            try:
                connection.execute("PRAGMA journal_mode=WAL")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                time.sleep(0.05)
        connection.execute(f"PRAGMA synchronous={'FULL' if self._durable else 'NORMAL'}")


def pages(items: Sequence[T], size: int = PAGE) -> Iterator[Sequence[T]]:
    return (items[at : at + size] for at in range(0, len(items), size))


def _parse(url: str) -> sql.URL:
    choices = "use sqlite:///PATH or postgresql://USER@HOST/DATABASE"
    try:
        parsed = sql.make_url(url)
    except (sql.exc.ArgumentError, ValueError):
        raise InvalidInput(f"the store's URL can't be read; {choices}") from None
    if parsed.get_backend_name() in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.get_backend_name() != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise InvalidInput(f"the store can't be {parsed}; {choices}")
    file = Path(str(parsed.database))
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with suppress(FileExistsError):
        file.touch(mode=0o600, exist_ok=False)
    return parsed
