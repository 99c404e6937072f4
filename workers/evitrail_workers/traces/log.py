"""The request log: statistics, and past requests with their rankings, bounded by age and size."""

import copy
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sql

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.topology import Traces
from evitrail.traces import Outcome, TraceEntry
from evitrail_workers.database import Database, pages
from evitrail_workers.traces import tables
from evitrail_workers.traces.log_database import LogDatabase
from evitrail_workers.traces.log_rows import (
    COUNTS,
    TOTALS,
    FindCollection,
    append_entries,
    decode_totals,
    read_collection_totals,
    storable,
)
from evitrail_workers.traces.positions import Position, move_position, read_position
from evitrail_workers.traces.totals import EntrySummary, Totals

logger = logging.getLogger(__name__)

_PRUNE_SECONDS = 30
_FIRST_PAGE = 64
_PAGE = 1_000
_log = tables.log.c


class FinishedRequest(NamedTuple):
    last: TraceEntry
    outcome: Outcome


def _only_default(name: str) -> tuple[str | None, float]:
    return name if name == DEFAULT_COLLECTION else None, 0.0


class TraceLog:
    """Takes every collection's entries, and shows one's: the default's, or that given to `of`."""

    def __init__(self, url: str, retention: Traces, find: FindCollection = _only_default) -> None:
        self._database = LogDatabase(url)
        self._find = find
        self._collection = DEFAULT_COLLECTION
        self._retention = retention
        self._pruned_at = -float(_PRUNE_SECONDS)

    def of(self, name: str) -> "TraceLog":
        """Shows the collection that now has this name. It shares this one's connections."""
        view = copy.copy(self)
        view._collection = self._find(name)[0] or ""
        return view

    def position(self, lane: int = 0) -> Position:
        def read(database: Database) -> Position:
            with database.connection() as connection:
                return read_position(connection, lane)

        return self._database.run(read)

    def append(
        self, entries: Sequence[bytes], move: tuple[Position, Position] | None = None, lane: int = 0
    ) -> bool:
        """Counts JSON entries once. With `move`, only if no other collector has counted them."""
        advance = partial(move_position, lane, *move) if move else None
        keeps_rows = bool(self._retention.keep_requests)
        if not self._database.run(
            partial(append_entries, advance, entries, keeps_rows, self._find)
        ):
            return False
        self.prune(unless_recent=True)
        return True

    def prune(self, *, unless_recent: bool = False) -> None:
        """Drops old requests. One that stays keeps all its rows: half a trace would mislead."""
        if unless_recent and time.monotonic() - self._pruned_at < _PRUNE_SECONDS:
            return
        self._pruned_at = time.monotonic()
        self._database.run(self._prune)
        for path in self._database.set_aside_files():
            with suppress(OSError):
                if path.stat().st_mtime * 1000 < self._earliest():
                    path.unlink()

    def totals(self) -> dict[str, Totals]:
        def read(database: Database) -> dict[str, Totals]:
            with database.connection() as connection:
                return read_collection_totals(connection, [self._collection])[self._collection]

        return self._database.run(read)

    def deployment_totals(self) -> dict[str, Totals]:
        return self._database.run(lambda database: decode_totals(database.fetch(TOTALS)))

    def requests(self, text: str = "", since: float = 0.0) -> Iterator[FinishedRequest]:
        """Finished requests that hold every word of `text`, newest first."""
        words = [
            _log.words.contains(word, autoescape=True) for word in storable(text).lower().split()
        ]
        is_recent = _log.at >= max(since, self._earliest())
        for data in _finished(self._fetch, self._is_ours, is_recent, *words):
            for last in _readable(data)[-1:]:
                if last.outcome:
                    yield FinishedRequest(last, last.outcome)

    def entries(self, request: str) -> list[TraceEntry]:
        """The trace of the latest finished request with this id or key."""
        request = storable(request)
        named = sql.select(_log.key, _log.row).where(
            (_log.request == request) | (_log.key == request), _log.at >= self._earliest()
        )
        # As an expression, so that the database looks for the id and not through the collection.
        is_ours = _log.collection + "" == self._collection
        finished = named.where(is_ours, _log.status.is_not(None))
        found = self._fetch(finished.order_by(_log.row.desc()).limit(1))
        if not found:
            return []
        rows = sql.select(_log.entries).where(
            is_ours, _log.key == found[0].key, _log.row <= found[0].row
        )
        entries = [
            entry for (data,) in self._fetch(rows.order_by(_log.row)) for entry in _readable(data)
        ]
        # An event that was sent again much later has the same key.
        earlier_ends = [at + 1 for at, entry in enumerate(entries[:-1]) if entry.outcome]
        return entries[max(earlier_ends, default=0) :]

    def remove_collection(self, id: str) -> None:
        """Its rows go at once, and what is left of them in the file with the next `erase`."""

        def remove(database: Database) -> None:
            with database.writing() as connection:
                for table in (tables.log, tables.collection_totals):
                    connection.execute(table.delete().where(table.c.collection == id))

        self._database.run(remove)

    def erase(
        self, is_doomed: Callable[[EntrySummary], bool], keys: Iterable[str]
    ) -> list[EntrySummary]:
        """Erases requests of any collection, by their last entries or keys. Gives their entries."""
        erased = self._database.run(partial(_erase, is_doomed, set(keys)))
        # A damaged log can't be edited.
        for path in self._database.set_aside_files():
            path.unlink(missing_ok=True)
        return erased

    def close(self) -> None:
        self._database.close()

    @property
    def _is_ours(self) -> sql.ColumnElement[bool]:
        return _log.collection == self._collection

    def _fetch(self, statement: sql.Executable) -> Sequence[Any]:
        return self._database.run(lambda database: database.fetch(statement))

    def _prune(self, database: Database) -> None:
        with database.writing() as connection:
            end, requests, size = connection.execute(sql.select(*COUNTS)).one()
            kept = sql.select(_log.row).where(
                _log.at >= self._earliest(),
                _log.requests >= requests - self._retention.keep_requests,
                _log.bytes >= size - int(self._retention.keep_megabytes * 1e6),
            )
            first = connection.scalar(kept.order_by(_log.row).limit(1)) or end
            later = tables.log.alias()
            goes_on = sql.exists().where(later.c.key == _log.key, later.c.row >= first)
            connection.execute(tables.log.delete().where(_log.row < first, ~goes_on))

    def _earliest(self) -> float:
        return (time.time() - self._retention.keep_hours * 3600) * 1000


def _finished(fetch: Callable[[Any], Sequence[Any]], *conditions: Any) -> Iterator[bytes]:
    """The entries in each finished request's last row, newest first."""
    rows = sql.select(_log.row, _log.entries).where(_log.status.is_not(None), *conditions)
    before = 2**62
    size = _FIRST_PAGE
    while page := fetch(rows.where(_log.row < before).order_by(_log.row.desc()).limit(size)):
        yield from (row.entries for row in page)
        before = page[-1].row
        size = min(2 * size, _PAGE)


def _erase(
    is_doomed: Callable[[EntrySummary], bool], keys: set[str], database: Database
) -> list[EntrySummary]:
    """Raises for a row that can't be read, so that the whole damaged log goes."""
    decode = msgspec.json.Decoder(list[EntrySummary]).decode
    for data in _finished(database.fetch):
        keys |= {entry.key for entry in decode(data or b"") if is_doomed(entry)}
    erased = []
    for page in pages(sorted(keys)):
        with database.writing() as connection:
            delete = tables.log.delete().where(_log.key.in_(page)).returning(_log.entries)
            for data in connection.scalars(delete):
                erased += decode(data or b"")
    database.erase_free_space()
    return erased


def _readable(data: bytes) -> list[TraceEntry]:
    try:
        return msgspec.json.decode(data or b"", type=list[TraceEntry])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        logger.warning("passing over a damaged row of the request log: %s", error)
        return []
