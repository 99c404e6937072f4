"""Turns trace entries into the request log's rows and totals, in one transaction."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec
import sqlalchemy as sql

from evitrail_workers.database import Database, pages
from evitrail_workers.traces import tables
from evitrail_workers.traces.totals import EntrySummary, Totals

log = logging.getLogger(__name__)

COUNTS = tables.cursor.c["next_row", "requests", "bytes"]
_LOCK_CURSOR = tables.cursor.update().values(format=tables.cursor.c.format).returning(*COUNTS)
TOTALS = sql.select(tables.totals)
_by_collection = tables.collection_totals.c

# Takes a collection's name. Gives its id if it exists, and the millisecond of its last drop, or 0.
FindCollection = Callable[[str], tuple[str | None, float]]
# An entry, its JSON, and its collection's id.
_Logged = tuple[EntrySummary, bytes, str]


def append_entries(
    advance: Callable[[sql.Connection], bool] | None,
    entries: Sequence[bytes],
    keeps_rows: bool,
    find: FindCollection,
    database: Database,
) -> bool:
    """Writes nothing, and gives False, if `advance` finds that the cursor has moved."""
    decoded = []
    for data in entries:
        try:
            decoded.append((msgspec.json.decode(data, type=EntrySummary), data))
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            log.warning("passing over an entry that is not a trace entry: %s", error)
    logged = _of_live_collections(decoded, cache(find))
    with database.writing() as connection:
        counts = connection.execute(_LOCK_CURSOR).first()
        if counts is None or (advance and not advance(connection)):
            return False
        if decoded:
            _add_totals(connection, [entry for entry, _ in decoded])
        if logged:
            _add_collection_totals(connection, logged)
        if logged and keeps_rows:
            _add_rows(connection, logged, counts._asdict())
    return True


def decode_totals(rows: Sequence[Any]) -> dict[str, Totals]:
    return {stage: msgspec.msgpack.decode(data or b"", type=Totals) for stage, data in rows}


def read_collection_totals(
    connection: sql.Connection, ids: Sequence[str]
) -> dict[str, dict[str, Totals]]:
    found: dict[str, dict[str, Totals]] = {id: {} for id in ids}
    for page in pages(ids):
        chosen = sql.select(tables.collection_totals).where(_by_collection.collection.in_(page))
        for id, data in connection.execute(chosen):
            found[id] = msgspec.msgpack.decode(data or b"", type=dict[str, Totals])
    return found


def write_collection_totals(
    connection: sql.Connection, totals: Mapping[str, dict[str, Totals]]
) -> None:
    table = tables.collection_totals
    for page in pages(list(totals)):
        connection.execute(table.delete().where(_by_collection.collection.in_(page)))
        rows = [{"collection": id, "totals": msgspec.msgpack.encode(totals[id])} for id in page]
        connection.execute(table.insert(), rows)


def storable(text: str) -> str:
    return text.replace("\0", " ")


def _of_live_collections(
    decoded: list[tuple[EntrySummary, bytes]], find: FindCollection
) -> list[_Logged]:
    """No question is kept for a collection that doesn't exist, or from before its last drop."""
    logged = []
    for entry, data in decoded:
        id, dropped_at = find(entry.collection)
        if id and not 0 < entry.started_at <= dropped_at:
            logged.append((entry, data, id))
    return logged


def _add_collection_totals(connection: sql.Connection, logged: list[_Logged]) -> None:
    totals = read_collection_totals(connection, sorted({id for *_, id in logged}))
    for entry, _, id in logged:
        totals[id].setdefault(entry.stage, Totals()).add(entry)
    write_collection_totals(connection, totals)


def _add_totals(connection: sql.Connection, entries: list[EntrySummary]) -> None:
    totals = defaultdict(Totals, decode_totals(connection.execute(TOTALS).all()))
    for entry in entries:
        totals[entry.stage].add(entry)
    rows = [{"stage": stage, "totals": msgspec.msgpack.encode(totals[stage])} for stage in totals]
    connection.execute(tables.totals.delete())
    connection.execute(tables.totals.insert(), rows)


def _add_rows(connection: sql.Connection, logged: list[_Logged], counts: dict[str, int]) -> None:
    """One row for the entries of a request that came together, in the order of their last."""
    by_request: dict[str, list[_Logged]] = {}
    for each in logged:
        key = each[0].key
        by_request[key] = [*by_request.pop(key, ()), each]
    rows = []
    for entries in by_request.values():
        last, _, collection = entries[-1]
        query = last.outcome.query if last.outcome else None
        array = b"[%s]" % b",".join(data for _, data, _ in entries)
        rows.append(
            {
                "row": counts["next_row"],
                "key": last.key,
                "request": storable(last.request),
                "at": last.started_at or time.time() * 1000,
                "requests": counts["requests"],
                "bytes": counts["bytes"],
                "status": last.outcome.status if last.outcome else None,
                "words": storable(query.text).lower() if query else None,
                "entries": array,
                "collection": collection,
            }
        )
        counts["next_row"] += 1
        counts["requests"] += last.outcome is not None
        counts["bytes"] += len(array)
    connection.execute(tables.log.insert(), rows)
    connection.execute(tables.cursor.update().values(counts))
