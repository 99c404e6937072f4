"""What one event does to a stored document. Text and permissions each go to the highest version."""

from collections.abc import Mapping

from msgspec import structs

from evitrail.documents import EVERYONE, Document, Origin, acl_for
from evitrail.errors import InvalidInput
from evitrail_workers.corpus.records import Record, content_digest

Acls = Mapping[str, list[str]]


def applied(
    stored: Record, event: Document, version: int, folder_acls: Acls, *, require_acl: bool
) -> tuple[Record, bool]:
    """The record after the event, and whether the event took effect."""
    origin, has_content = event.synced_from, event.deleted or event.body is not None
    newer = _with_content(stored, event, version) if has_content else None
    record, won = newer or stored, newer is not None
    if origin and is_from_sync(event):
        is_current = won if has_content else version > stored.version
        if is_current and (event.version is not None or version >= stored.acl_version):
            record, won = _synced(record, stored, origin, version, folder_acls), True
    elif event.acl is not None:
        permitted = _with_acl(record, event, version)
        record = permitted or record
        # The same text again is a repeat only if its permissions hold too.
        won = (
            bool(permitted)
            if not has_content
            else won and (bool(permitted) or version > stored.version)
        )
    if record.acl is None and not record.deleted:
        if require_acl:
            raise InvalidInput("a new document needs an 'acl', since corpus.require_acl is on")
        record = structs.replace(record, acl=[EVERYONE])
    return record, won


def is_from_sync(event: Document) -> bool:
    """Whether its permissions, if it has any, only repeat what its file states."""
    origin = event.synced_from
    return bool(
        origin and not event.deleted and event.acl_version is None and event.acl == origin.acl
    )


def is_within(acl: list[str], other: list[str]) -> bool:
    """Whether `acl` lets nobody in that `other` keeps out."""
    return EVERYONE in other or set(acl) <= set(other)


def _with_content(stored: Record, event: Document, version: int) -> Record | None:
    """None where a newer event got there first. A delete wins a tie."""
    fresh = structs.replace(
        Record(id=stored.id) if event.deleted else _content_of(event),
        revision=stored.revision,
        version=version,
        acl=stored.acl,
        acl_version=stored.acl_version,
        synced_acl=stored.synced_acl,
    )
    if origin := event.synced_from:
        fresh.folder, fresh.file = origin.folder, origin.file
    elif event.deleted or not stored.deleted:
        fresh.folder, fresh.file = stored.folder, stored.file
    wins_tie = event.deleted or fresh == stored
    return fresh if version > stored.version or (version == stored.version and wins_tie) else None


def _content_of(event: Document) -> Record:
    return Record(
        id=event.id,
        deleted=False,
        title=event.title,
        source=event.source,
        timestamp=event.timestamp or None,
        metadata=event.metadata,
        digest=content_digest(event),
    )


def _with_acl(stored: Record, event: Document, version: int) -> Record | None:
    version = version if event.acl_version is None else event.acl_version
    is_repeat = version == stored.acl_version and stored.acl in (event.acl, None)
    if version <= stored.acl_version and not is_repeat:
        return None
    record = structs.replace(stored, acl=event.acl, acl_version=version)
    if event.synced_from and event.acl_version is not None:  # an export
        record.synced_acl = event.synced_from.acl
    return record


def _synced(record: Record, stored: Record, origin: Origin, version: int, folder: Acls) -> Record:
    """A sync widens permissions only by a statement that is new, so a revocation outlives it."""
    if (own := origin.acl) is not None:
        is_new = stored.synced_acl is None or set(own) != set(stored.synced_acl)
        if stored.acl is None or is_new or is_within(own, stored.acl):
            return structs.replace(record, acl=own, synced_acl=own, acl_version=version)
    elif (acl := acl_for(origin.file, folder)) is not None and _inherits(stored, origin, acl):
        return structs.replace(record, acl=acl, synced_acl=acl)
    return record


def _inherits(stored: Record, origin: Origin, acl: list[str]) -> bool:
    """Whether a document takes its folder's permissions, which were just given or remembered."""
    is_given = acl_for(origin.file, origin.acls) == acl
    if stored.acl is None or (stored.acl == stored.synced_acl and (is_given or stored.deleted)):
        return True
    return is_within(acl, stored.acl) and (is_given or acl != stored.synced_acl)
