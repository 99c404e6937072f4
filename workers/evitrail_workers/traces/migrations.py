"""Brings a request log of format 1 up to date. All that it holds is the default collection's."""

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail_workers.database import Database
from evitrail_workers.traces import tables
from evitrail_workers.traces.log_rows import TOTALS, decode_totals, write_collection_totals


def migrate(database: Database) -> None:
    with database.changing_schema() as connection:
        # Of several processes, only the first finds format 1.
        claim = tables.cursor.update().where(tables.cursor.c.format == 1)
        if not connection.execute(claim.values(format=tables.FORMAT)).rowcount:
            return
        connection.exec_driver_sql(
            f"ALTER TABLE {tables.log.name} "
            f"ADD COLUMN collection TEXT NOT NULL DEFAULT '{DEFAULT_COLLECTION}'"
        )
        tables.log_by_collection.create(connection)
        tables.schema.create_all(connection)
        totals = decode_totals(connection.execute(TOTALS).all())
        write_collection_totals(connection, {DEFAULT_COLLECTION: totals})
