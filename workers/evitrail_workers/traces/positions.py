"""How far each lane's trace stream has been logged. The first lane's place is in the cursor."""

from typing import NamedTuple

import sqlalchemy as sql

from evitrail_workers.traces import tables

_cursor = tables.cursor.c
_lanes = tables.lanes.c


class Position(NamedTuple):
    """A place in a trace stream, and how many entries of any were trimmed before they were read."""

    entry_id: str = "0-0"
    sequence: int = 0
    missed: int = 0

    def has_reached(self, entry_id: str) -> bool:
        return [*map(int, self.entry_id.split("-"))] >= [*map(int, entry_id.split("-"))]


def read_position(connection: sql.Connection, lane: int) -> Position:
    first = Position(*connection.execute(sql.select(*_cursor[Position._fields])).one())
    if not lane:
        return first
    own = sql.select(_lanes.entry_id, _lanes.sequence).where(_lanes.lane == lane)
    entry_id, sequence = connection.execute(own).first() or Position()[:2]
    return Position(entry_id, sequence, first.missed)


def move_position(lane: int, before: Position, after: Position, connection: sql.Connection) -> bool:
    """Gives False if another collector has moved it. Call it with the cursor locked."""
    if read_position(connection, lane).entry_id != before.entry_id:
        return False
    place = {"entry_id": after.entry_id, "sequence": after.sequence}
    missed = {"missed": _cursor.missed + (after.missed - before.missed)}
    connection.execute(tables.cursor.update().values(missed if lane else missed | place))
    if lane:
        connection.execute(tables.lanes.delete().where(_lanes.lane == lane))
        connection.execute(tables.lanes.insert().values(lane=lane, **place))
    return True
