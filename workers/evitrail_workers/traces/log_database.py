"""The request log's database. A damaged file is set aside, since serving matters more."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
import sqlalchemy as sql
from filelock import FileLock

from evitrail.errors import InvalidInput
from evitrail_workers.database import Database, StoreDamaged, StoreReplaced, StoreUnavailable
from evitrail_workers.traces import tables
from evitrail_workers.traces.migrations import migrate

log = logging.getLogger(__name__)

T = TypeVar("T")
# SQLite has no checksums, so some damage shows only as rows that make no sense.
_DAMAGE = (StoreDamaged, sql.exc.IntegrityError, msgspec.DecodeError, UnicodeDecodeError)
_CursorRow = tuple[int, str, int, int, int, int, int]
_SET_ASIDE = ".damaged"


class LogDatabase:
    def __init__(self, url: str) -> None:
        self._url = url
        self._database = _open(url)
        self._has_tables = False
        self._renewing = threading.Lock()
        try:
            self.run(lambda database: None)
        except BaseException:
            self.close()
            raise

    def run(self, work: Callable[[Database], T]) -> T:
        """Runs `work` once more on a new file, if the old one is damaged or has gone."""
        database = self._database
        try:
            return work(self._with_tables(database))
        except (StoreReplaced, *_DAMAGE) as error:
            self._renew(database, error)
        return work(self._with_tables(self._database))

    def set_aside_files(self) -> list[Path]:
        file = self._database.file
        names = [f"{file.path}{_SET_ASIDE}{ending}" for ending in ("", "-wal")] if file else []
        return [path for path in map(Path, names) if path.exists()]

    def close(self) -> None:
        self._database.close()

    def _with_tables(self, database: Database) -> Database:
        if not self._has_tables:
            empty = dict.fromkeys(tables.cursor.c.keys(), 0)
            first = {"format": tables.FORMAT, "entry_id": "0-0", "next_row": 1}
            database.create(tables.cursor, empty | first)
            cursor = database.fetch(sql.select(tables.cursor))
            [(found, *_)] = msgspec.convert([tuple(row) for row in cursor], tuple[_CursorRow])
            if found > tables.FORMAT:
                raise InvalidInput(
                    f"the request log has the newer format {found}; upgrade Evitrail"
                )
            if found < tables.FORMAT:
                migrate(database)
            self._has_tables = True
        return database

    def _renew(self, old: Database, error: BaseException) -> None:
        cause = error.__cause__ or error
        cause = getattr(cause, "orig", cause)
        if old.file is None:
            raise StoreUnavailable(f"the request log's tables are damaged: {cause}") from error
        try:
            with self._renewing, FileLock(f"{old.file.path}.lock"):
                # Another process, or thread, may have set it aside already.
                if not old.file.is_replaced():
                    _set_aside(old.file.path, cause)
                if old is self._database:
                    old.close()
                    self._has_tables = False
                    self._database = _open(self._url)
        except OSError as failure:
            raise StoreUnavailable(f"the request log can't be set aside: {failure}") from error


def _open(url: str) -> Database:
    try:
        return Database(url, durable=False)
    except OSError as error:
        raise StoreUnavailable(f"the request log can't be opened: {error}") from error


def _set_aside(path: Path, cause: BaseException) -> None:
    """The main file goes last, so that a new log never meets the old one's other files."""
    aside = f"{path}{_SET_ASIDE}"
    Path(f"{path}-shm").unlink(missing_ok=True)
    Path(f"{aside}-wal").unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        Path(f"{path}-wal").replace(f"{aside}-wal")
    path.replace(aside)
    log.warning("the request log is damaged (%s); set it aside as %s, and began anew", cause, aside)
