"""Brings a store of format 1 up to date, in one transaction: killed halfway, it is still whole."""

import logging
from typing import Any

import msgspec
import sqlalchemy as sql

from evitrail.documents import EVERYONE, UNSTATED, AclSource, DocumentState, acl_for
from evitrail_workers.database import Database
from evitrail_workers.store import tables
from evitrail_workers.store.listing_tables import follow_records
from evitrail_workers.store.records import Record, text_digest
from evitrail_workers.store.versions import stamp_of_format_1

log = logging.getLogger(__name__)

_AT_ONCE = 500
_DOCUMENTS_1 = sql.table(
    "evitrail_documents",
    *map(sql.column, ("id", "deleted", "version", "acl_version", "folder", "file")),
    *(sql.column(name, sql.JSON) for name in ("acl", "synced_acl")),
)


def migrate(database: Database) -> None:
    with database.changing_schema() as connection:
        # Of several processes, only the first finds format 1.
        claim = tables.head.update().where(tables.head.c.format == 1).values(format=tables.FORMAT)
        if not connection.execute(claim).rowcount:
            return
        log.info("upgrading the store to format %d", tables.FORMAT)
        for table, column in (("documents", "state"), ("folders", "stamps")):
            connection.exec_driver_sql(
                f"ALTER TABLE evitrail_{table} ADD COLUMN {column} JSON NOT NULL DEFAULT '{{}}'"
            )
        connection.exec_driver_sql(
            "ALTER TABLE evitrail_head ADD COLUMN removed_at BIGINT NOT NULL DEFAULT 0"
        )
        for table, column in (
            ("texts", "anchors JSON"),
            ("texts", "first_line INTEGER"),
            ("chunks", "structure JSON"),
        ):
            connection.exec_driver_sql(f"ALTER TABLE evitrail_{table} ADD COLUMN {column}")
        connection.execute(tables.head.update().values(removed_at=tables.head.c.revision))
        tables.schema.create_all(connection)
        _fill_states(connection)
        for column in ("acl_version", "synced_acl"):
            connection.exec_driver_sql(f"ALTER TABLE evitrail_documents DROP COLUMN {column}")
        _fill_listing(connection)


def state_of_format_1(
    version: int | None,
    acl_version: int,
    acl: list[str] | None,
    synced_acl: list[str] | None,
    folder_acl: list[str] | None,
) -> DocumentState:
    """`synced_acl` is what the document's file or folder last gave it. Exports have these too."""
    source: AclSource = "event"
    if acl_version == UNSTATED and acl in (None, [EVERYONE]) and synced_acl is None:
        source = "default"
    elif acl == synced_acl:
        # Only a file's own statement, or an event, set the permissions' version.
        is_inherited = acl_version == UNSTATED or (acl == folder_acl and acl_version != version)
        source = "folder" if is_inherited else "file"
    return DocumentState(
        text_stamp=stamp_of_format_1(UNSTATED if version is None else version),
        acl_stamp=stamp_of_format_1(acl_version),
        acl_from=source,
        file_acl=None if source == "folder" else synced_acl,
    )


def _fill_states(connection: sql.Connection) -> None:
    folders = tables.folders.c
    acls = {row.name: row.acls for row in connection.execute(sql.select(*folders["name", "acls"]))}
    old = _DOCUMENTS_1.c
    update = tables.documents.update().where(tables.documents.c.id == sql.bindparam("key"))
    after = ""
    while rows := connection.execute(
        sql.select(_DOCUMENTS_1).where(old.id > after).order_by(old.id).limit(_AT_ONCE)
    ).all():
        synced = tables.texts.c.id.in_([row.id for row in rows if row.folder is not None])
        texts = connection.execute(sql.select(*tables.texts.c["id", "text"]).where(synced))
        digests = {id: text_digest(text) for id, text in texts}
        connection.execute(update, [_update(row, acls, digests.get(row.id, "")) for row in rows])
        after = rows[-1].id


def _fill_listing(connection: sql.Connection) -> None:
    document = tables.documents.c
    live = sql.select(tables.documents).where(~document.deleted).order_by(document.id)
    after = ""
    while rows := connection.execute(live.where(document.id > after).limit(_AT_ONCE)).all():
        records = [msgspec.convert(row, Record, from_attributes=True) for row in rows]
        follow_records(connection, ((Record(id=record.id), record) for record in records))
        after = rows[-1].id


def _update(row: Any, acls: dict[str, dict[str, list[str]]], digest: str) -> dict[str, Any]:
    folder_acl = acl_for(row.file or "", acls.get(row.folder, {}))
    state = state_of_format_1(row.version, row.acl_version, row.acl, row.synced_acl, folder_acl)
    state.file_digest = digest
    state.is_missing = bool(row.deleted) and row.folder is not None
    return {"key": row.id, "state": msgspec.to_builtins(state)}
