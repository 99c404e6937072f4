"""Tells the workers that search which collections are being loaded, so they index as it goes on.

A small collection needs none of this: its first query indexes it in a moment.
"""

import time
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import sqlalchemy as sql
from sqlalchemy import Column, Double, MetaData, Table, Text

from evitrail.documents import Receipt
from evitrail_workers.database import Database
from evitrail_workers.store.collections import Collections

_CHUNKS_BETWEEN_NOTICES = 1_000
_KEPT_SECONDS = 600

_notices = Table(
    "evitrail_bulk_loads",
    MetaData(),
    # An id and not a name, so that nothing of a dropped collection stays here.
    Column("id", Text, nullable=False),
    Column("at", Double, nullable=False),
)


class BulkLoads:
    def __init__(self, collections: Collections) -> None:
        self._collections = collections
        self._chunks: Counter[str] = Counter()
        self._seen: set[tuple[str, float]] = set()

    def note(self, id: str, receipts: Sequence[Receipt]) -> None:
        """Counts a write. One that chose another language also has a model to be loaded."""
        self._chunks[id] += sum(receipt.embedded for receipt in receipts)
        if self._chunks[id] < _CHUNKS_BETWEEN_NOTICES and not any(each.note for each in receipts):
            return
        del self._chunks[id]
        now = time.time()
        outdated = (_notices.c.id == id) | (_notices.c.at < now - _KEPT_SECONDS)
        with self._database.writing() as connection:
            connection.execute(_notices.delete().where(outdated))
            connection.execute(_notices.insert(), {"id": id, "at": now})

    def new(self) -> set[str]:
        """The ids of the collections that have grown since the last call."""
        recent = sql.select(_notices).where(_notices.c.at > time.time() - _KEPT_SECONDS)
        notices = {(id, at) for id, at in self._database.fetch(recent)}
        new, self._seen = notices - self._seen, notices
        return {id for id, _ in new}

    @cached_property
    def _database(self) -> Database:
        database = self._collections.default.database
        database.create(_notices)
        return database
