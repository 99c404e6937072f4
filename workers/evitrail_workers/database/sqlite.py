"""A SQLite database's files: opening them, noticing that they were replaced, and rewriting them."""

import os
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from evitrail.errors import Unavailable

BUSY_SECONDS = 60
# The first with RETURNING.
_OLDEST = (3, 35)
_LOG_BYTES_KEPT = 64_000_000
# Writers wait while a checkpoint waits for readers, so it gives way and tries again.
_CHECKPOINT_MS = 200
_CHECKPOINT_PAUSE_SECONDS = 0.5


class SqliteFile:
    def __init__(self, path: str, *, durable: bool, create: bool = True) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise Unavailable(
                f"this Python has SQLite {sqlite3.sqlite_version}, and Evitrail needs 3.35 or "
                "later; use a newer Python, or set EVITRAIL_STORE_URL to a PostgreSQL database"
            )
        self.path = Path(path).resolve()
        if create:
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
        self._durable = durable
        self._main = str(self.path)
        self._inode = _inode(self._main)
        # The last connection to close removes the write-ahead log, so one is kept open.
        self._kept: sqlite3.Connection | None = None
        self._keeping = threading.Lock()
        self._log = f"{self.path}-wal"
        self._log_inode: int | None = None
        self._is_replaced = self._inode is None

    def is_replaced(self) -> bool:
        """Whether the file or its log has left its path. SQLite would go on using it unawares."""
        if self._has_moved():
            # Another thread's `close` may just have let the log go, so look again under its lock.
            with self._keeping:
                self._is_replaced = self._is_replaced or self._has_moved()
        return self._is_replaced

    def connect(self) -> sqlite3.Connection:
        with self._keeping:
            if self._kept is None:
                self._kept = self._connect()
                self._log_inode = _inode(self._log)
        return self._connect()

    def rewrite(self) -> bool:
        """Leaves only live rows in the files. False if a reader keeps the old pages in use.

        `secure_delete` would not do: it misses the copies that moving rows between pages leaves.
        """
        with closing(self.connect()) as connection:
            connection.execute("VACUUM")
            connection.execute(f"PRAGMA busy_timeout={_CHECKPOINT_MS}")
            give_up_at = time.monotonic() + BUSY_SECONDS
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > give_up_at:
                    return False
                time.sleep(_CHECKPOINT_PAUSE_SECONDS)
        return True

    def close(self) -> None:
        with self._keeping:
            self._log_inode = None
            if self._kept:
                self._kept.close()
            self._kept = None

    def _has_moved(self) -> bool:
        log_inode = self._log_inode
        return _inode(self._main) != self._inode or bool(
            log_inode and _inode(self._log) != log_inode
        )

    def _connect(self) -> sqlite3.Connection:
        # A file that has gone must not be made again, empty.
        connection = _connect(f"{self.path.as_uri()}?mode=rw")
        try:
            _use_write_ahead_log(connection)
            connection.execute(f"PRAGMA journal_size_limit={_LOG_BYTES_KEPT}")
            connection.execute(f"PRAGMA synchronous={'FULL' if self._durable else 'NORMAL'}")
            # A first read opens the log.
            connection.execute("PRAGMA schema_version").fetchall()
        except BaseException:
            connection.close()
            raise
        return connection


def in_memory() -> Callable[[], sqlite3.Connection]:
    """Connects to a new database that has no file, and lasts while a connection to it is open."""
    return partial(_connect, f"file:{uuid.uuid4().hex}?mode=memory&cache=shared")


def _connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(
        uri, BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )


def is_damage(error: BaseException | None) -> bool:
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # Switching a new file to WAL fails at once, busy timeout or not, if another process is too.
    for _ in range(BUSY_SECONDS * 20):
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(0.05)


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None
