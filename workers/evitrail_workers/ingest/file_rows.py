"""An event without text for an uploaded file of records is also that event for each of its rows."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import structs

from evitrail.documents import Document
from evitrail_workers.store.listing import rows_of
from evitrail_workers.store.permissions import in_both, is_same
from evitrail_workers.store.reads import load_records
from evitrail_workers.store.store import Store


def reaches_rows(event: Document) -> bool:
    """What an upload, a sync or an export says is only of the very id that it names."""
    is_plain = event.store_upload is None and not (event.synced_from or event.store_state)
    return event.body is None and is_plain and event.acl_version is None


def events_for_rows(store: Store, events: Sequence[Document]) -> list[list[Document]]:
    """For each event, those that it means for rows."""
    files = [event.id for event in events if reaches_rows(event)]
    # Each file's rows, with their permissions.
    rows: dict[str | None, dict[str, list[str] | None]] = defaultdict(dict)
    for record in rows_of(store, files) if files else ():
        rows[record.state.uploaded_as][record.id] = record.acl
    found = []
    for event in events:
        if event.body is not None and event.store_upload not in (None, event.id):
            own = rows[event.store_upload]
            own[event.id] = own.get(event.id) if event.acl is None else event.acl
        found.append(_for_rows(store, event, rows[event.id]) if reaches_rows(event) else [])
    return found


def _for_rows(store: Store, event: Document, rows: dict[str, list[str] | None]) -> list[Document]:
    """A row with other permissions than its file's can only lose readers."""
    if not rows or event.acl is None:
        return [structs.replace(event, id=id) for id in rows]
    shared = load_records(store, [event.id])[event.id].acl
    return [
        structs.replace(
            event,
            id=id,
            acl=event.acl if acl is None or is_same(acl, shared) else in_both(acl, event.acl),
        )
        for id, acl in rows.items()
    ]
