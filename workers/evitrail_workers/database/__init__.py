"""SQLite and PostgreSQL behind one set of transactions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sql

from evitrail.errors import InvalidInput, Unavailable
from evitrail_workers.database import postgres
from evitrail_workers.database.errors import (
    CollectionGone,
    StoreDamaged,
    StoreReplaced,
    StoreUnavailable,
)
from evitrail_workers.database.sqlite import SqliteFile, in_memory, is_damage

__all__ = [
    "CollectionGone",
    "Database",
    "StoreDamaged",
    "StoreReplaced",
    "StoreUnavailable",
    "pages",
]

T = TypeVar("T")
PreparedRead = Callable[..., list[Any]]
# Both databases take this many bound values, with room to spare.
PAGE = 500
_SCHEMA_LOCK = 0x65766974
_POSTGRES_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ"
# A writer whose host freezes or vanishes must not keep the other writers waiting for ever.
_POSTGRES_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '2min'"
)


class Database:
    def __init__(self, url: str, *, durable: bool = True) -> None:
        parsed = parse_url(url)
        is_sqlite = parsed.get_backend_name() == "sqlite"
        file = SqliteFile(str(parsed.database), durable=durable) if is_sqlite else None
        self._set_up(parsed, file)
        # What another process opens it by. It may hold a password.
        self.address = url

    def _set_up(self, url: sql.URL, file: SqliteFile | None) -> None:
        self.url = url
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.file = file
        # SQLAlchemy's `schema_translate_map`.
        self._schemas: dict[Any, str] = {}
        try:
            self._engine = sql.create_engine(
                self.url,
                # Transactions are opened by name below, and a single statement needs none.
                isolation_level="AUTOCOMMIT",
                skip_autocommit_rollback=True,
                poolclass=sql.QueuePool,
                max_overflow=-1,
                hide_parameters=True,
                creator=self._connect,
                json_serializer=lambda value: msgspec.json.encode(value).decode(),
                json_deserializer=msgspec.json.decode,
            )
        except ImportError:
            raise Unavailable("PostgreSQL needs the `postgres` extra of evitrail") from None
        # Connections for `PreparedRead`, which skip the pool's bookkeeping.
        self._idle: list[Any] = []

    def trouble(self) -> str | None:
        """Why this process can never use the database again, if that is so."""
        if self.file and self.file.is_replaced():
            return (
                f"the store at {self.file.path} was removed or replaced while in use; "
                "restart Evitrail to use what is there now"
            )
        return None

    @contextmanager
    def connection(self, begin: str = "SELECT 1") -> Iterator[sql.Connection]:
        """A live connection: `begin` finds out whether the server has closed the pooled one."""
        self._check_file()
        try:
            with self._engine.connect() as connection:
                try:
                    connection.exec_driver_sql(begin).close()
                except sql.exc.DBAPIError as error:
                    if not error.connection_invalidated:
                        raise
                    connection.rollback()
                    connection.exec_driver_sql(begin).close()
                yield connection
        except (sql.exc.DataError, sql.exc.IntegrityError):
            raise
        except sql.exc.DBAPIError as error:
            raise self._unavailable(error.orig) from error

    def fetch(self, statement: sql.Executable) -> Sequence[Any]:
        with self.connection() as connection:
            return connection.execute(statement).all()

    def prepare(self, statement: sql.Select[*tuple[Any, ...]]) -> PreparedRead:
        """A read on every query's path: compiled once, and run straight on the driver.

        Values are bound by name. They and the rows are the driver's, so cast JSON to text.
        """
        dialect = self._engine.dialect
        compiled = statement.compile(
            dialect=type(dialect)(paramstyle="named") if self.is_sqlite else dialect,  # type: ignore[call-arg]
            schema_translate_map=self._schemas,
            render_schema_translate=bool(self._schemas),
        )
        return partial(self._run, str(compiled))

    def among(self, column: sql.ColumnElement[str], name: str) -> sql.ColumnElement[bool]:
        """`column IN` a list of any length, bound as the one value that `listed` makes."""
        if self.is_sqlite:
            items = sql.func.json_each(sql.bindparam(name)).table_valued("value")
            return column.in_(sql.select(items.c.value))
        return column == sql.any_(sql.cast(sql.bindparam(name), sql.ARRAY(sql.Text)))

    def listed(self, items: Sequence[str]) -> object:
        storable = [item for item in items if "\0" not in item]
        return msgspec.json.encode(storable).decode() if self.is_sqlite else storable

    def reading(self) -> AbstractContextManager[sql.Connection]:
        """Sees one state of the database throughout, and blocks no writer."""
        return self._transaction("BEGIN" if self.is_sqlite else _POSTGRES_READ)

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        begin = "BEGIN IMMEDIATE" if self.is_sqlite else _POSTGRES_WRITE
        with self._transaction(begin) as connection:
            yield connection
        # A commit to a file that has just gone must not be acknowledged.
        self._check_file()

    @contextmanager
    def changing_schema(self) -> Iterator[sql.Connection]:
        """A write that waits its turn before it locks any table, so that two can't deadlock."""
        with self.writing() as connection:
            if not self.is_sqlite:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
            yield connection

    def create(self, first: sql.Table, *rows: dict[str, Any]) -> None:
        """Creates the schema of `first` and its rows, once, however many processes try."""
        with self.connection() as connection:
            if sql.inspect(connection).has_table(first.name):
                return
        with self.changing_schema() as connection:
            if not sql.inspect(connection).has_table(first.name):
                first.metadata.create_all(connection)
                for row in rows:
                    connection.execute(first.insert(), row)

    def erase_free_space(self) -> None:
        """Removes what is left of deleted rows from SQLite's files. PostgreSQL's are not ours."""
        self._check_file()
        try:
            if self.file and not self.file.rewrite():
                raise Unavailable(f"a long read keeps old pages of {self.file.path} in use")
        except self._engine.dialect.loaded_dbapi.Error as error:
            raise self._unavailable(error) from error

    def close(self) -> None:
        self._close_idle()
        self._engine.dispose()
        if self.file:
            self.file.close()

    def _check_file(self) -> None:
        if trouble := self.trouble():
            raise StoreReplaced(trouble)

    def _run(self, statement: str, **values: object) -> list[Any]:
        self._check_file()
        try:
            idle = self._idle.pop()
        except IndexError:
            idle = None
        try:
            connection = idle or self._connect()
            rows = connection.execute(statement, values).fetchall()
        except self._engine.dialect.loaded_dbapi.Error as error:
            if idle is None:
                raise self._unavailable(error) from error
            # The server may have restarted since these were last used.
            idle.close()
            self._close_idle()
            return self._run(statement, **values)
        self._idle.append(connection)
        return rows

    def _connect(self) -> Any:
        if self.file:
            return self.file.connect()
        return postgres.connect(self._engine.dialect, self.url)

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _unavailable(self, error: BaseException | None) -> StoreUnavailable:
        cause = str(error).strip().partition("\n")[0]
        kind = StoreDamaged if is_damage(error) else StoreUnavailable
        return kind(f"the store at {self.url.set(query={})} can't be used: {cause}")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sql.Connection]:
        with self.connection(begin) as connection:
            try:
                yield connection
                connection.exec_driver_sql("COMMIT")
            except BaseException:
                with suppress(sql.exc.SQLAlchemyError):
                    connection.exec_driver_sql("ROLLBACK")
                raise


class MemoryDatabase(Database):
    """Lasts as long as the object does."""

    def __init__(self) -> None:
        self._connection_to_it = in_memory()
        self._kept = self._connection_to_it()
        self._set_up(sql.make_url("sqlite://"), None)
        self.address = ""

    def _connect(self) -> Any:
        return self._connection_to_it()


def pages(items: Sequence[T], size: int = PAGE) -> Iterator[Sequence[T]]:
    return (items[at : at + size] for at in range(0, len(items), size))


def parse_url(url: str) -> sql.URL:
    choices = "use sqlite:///PATH or postgresql://USER@HOST/DATABASE"
    try:
        parsed = sql.make_url(url)
    except (sql.exc.ArgumentError, ValueError):
        raise InvalidInput(f"the store's URL can't be read; {choices}") from None
    if parsed.get_backend_name() in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.get_backend_name() != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise InvalidInput(f"the store can't be {parsed}; {choices}")
    return parsed
