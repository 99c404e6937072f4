"""Applies document events to records in memory. A commit and a dry run both use this."""

import math
from dataclasses import dataclass

from msgspec import structs

from evitrail.documents import (
    EVERYONE,
    Attributes,
    Document,
    DocumentState,
    Edit,
    Origin,
    Stamp,
    acl_for,
)
from evitrail.errors import InvalidInput
from evitrail_workers.store import metadata_edits, permissions
from evitrail_workers.store.migrations import state_of_format_1
from evitrail_workers.store.records import Folder, Record, content_digest, text_digest
from evitrail_workers.store.versions import follows, is_late, is_tie, merged, stamp_of, stamps_in


@dataclass
class Changeset:
    """The records and folders that some events touch. A change replaces one, and never edits it."""

    records: dict[str, Record]
    folders: dict[str, Folder]
    require_acl: bool = False
    # On the clock that accepted the events.
    now: float = math.inf

    def apply(self, event: Document, accepted: int) -> bool:
        """Applies an event, and says whether all of it holds. A refused one leaves its record."""
        stored = self.records[event.id]
        if event.if_revision is not None and stored.revision > event.if_revision:
            # Unless the change was this very event, which has now been resent.
            return any(stamp.accepted == accepted for stamp in stamps_in(stored.state))
        record = _copy(stored)
        exported = _exported_state(event)
        folder_acl = self._remember_folder(event, accepted, is_export=exported is not None)
        text_stamp, acl_stamp = _stamps(event, accepted, stored.state, exported, self.now)
        has_content = event.deleted or event.body is not None
        holds = not has_content or self._apply_content(record, event, text_stamp)
        if exported and holds:
            metadata_edits.restore(record, event, exported, self.now)
        if event.set_metadata and holds:
            holds = metadata_edits.apply_values(
                record, event.set_metadata, text_stamp, self.now, is_current=has_content
            )
        has_new_text = not record.deleted and record.digest != stored.digest
        if permissions.is_from_sync(event):
            self._apply_sync(record, event, acl_stamp, folder_acl)
        elif event.acl is not None:
            is_latest = permissions.apply_stated(
                record, event.acl, acl_stamp, self.now, has_new_text=has_new_text
            )
            holds &= is_latest or (has_content and permissions.is_same(record.acl, event.acl))
            if stored.state.acl_from == "held" and permissions.is_same(record.acl, folder_acl):
                record.state.acl_from = "folder"
        if has_new_text:
            permissions.apply_pending(record, self.now)
        if exported and holds:
            _restore(record, exported)
        self._default_to_public(record, event)
        if has_content or record != stored:
            self.records[event.id] = record
        return holds

    def announce(self, event: Document, accepted: int) -> None:
        """Remembers the permissions of an event whose text is not stored, or not yet."""
        record = _copy(self.records[event.id])
        exported = _exported_state(event)
        folder_acl = self._remember_folder(event, accepted, is_export=exported is not None)
        _, stamp = _stamps(event, accepted, record.state, exported, self.now)
        origin = event.synced_from
        is_from_sync = permissions.is_from_sync(event)
        if origin and is_from_sync and not self._is_overtaken(record, accepted):
            if record.deleted:
                _place(record, event, origin)
            if origin.hold:
                permissions.hold_back(record, origin)
            elif record.acl is None and event.acl is None:
                permissions.apply_folder(record, event, folder_acl, is_new=True)
        is_repeated = is_from_sync and permissions.is_same(event.acl, record.state.file_acl)
        if event.acl is not None and not is_repeated:
            permissions.remember_pending(record, event.acl, stamp, self.now)
        if record != self.records[event.id]:
            self.records[event.id] = record

    def _remember_folder(
        self, event: Document, accepted: int, *, is_export: bool
    ) -> list[str] | None:
        """Gives the permissions of the folder around the event's file."""
        if (origin := event.synced_from) is None:
            return None
        folder = self.folders.get(origin.folder) or Folder(origin.path)
        acls = dict(folder.acls)
        stamps = dict(folder.stamps)
        stamp = stamp_of(None, accepted, DocumentState(), self.now)
        for prefix, acl in origin.acls.items():
            stored = stamps.get(prefix, Stamp())
            if prefix not in acls or (not is_export and follows(stamp, stored, self.now)):
                acls[prefix] = acl
                stamps[prefix] = merged(stamp, stored, self.now)
        files_only = folder.files_only and origin.files_only
        self.folders[origin.folder] = Folder(origin.path, acls, files_only, stamps)
        return acl_for(origin.file, acls)

    def _apply_content(self, record: Record, event: Document, stamp: Stamp) -> bool:
        stored = record.state.text_stamp
        deletes_on_tie = event.deleted and stored.is_stated and is_tie(stamp, stored)
        if not (follows(stamp, stored, self.now) or deletes_on_tie):
            record.state.text_stamp = merged(stored, stamp, self.now)
            content = _content_of(event, record.state.edits)
            is_same = all(getattr(record, name) == value for name, value in content.items())
            return is_same and is_tie(stamp, stored)
        if event.synced_from:
            _place(record, event, event.synced_from)
        elif record.deleted and not event.deleted:
            record.folder = record.file = None
        if event.deleted or event.synced_from or event.store_upload:
            record.state.uploaded_as = None if event.deleted else event.store_upload
        record.state.edits = metadata_edits.surviving(record.state, event, stamp, self.now)
        for name, value in _content_of(event, record.state.edits).items():
            setattr(record, name, value)
        record.state.text_stamp = merged(stamp, stored, self.now)
        record.version = stamp.version
        return True

    def _apply_sync(
        self, record: Record, event: Document, stamp: Stamp, folder_acl: list[str] | None
    ) -> None:
        stored = self.records[event.id]
        origin = event.synced_from
        assert origin is not None
        is_of_folder_alone = record.folder is None and event.body is None
        if is_of_folder_alone or (
            stored.acl is not None and self._is_overtaken(stored, stamp.accepted)
        ):
            return
        record.state.is_missing = origin.is_missing
        if origin.hold:
            permissions.hold_back(record, origin)
        elif origin.acl is not None:
            permissions.apply_file(record, origin.acl, stamp, self.now)
        else:
            is_new = stored.deleted or (stored.folder, stored.file) != (origin.folder, origin.file)
            permissions.apply_folder(record, event, folder_acl, is_new=is_new)

    def _is_overtaken(self, stored: Record, accepted: int) -> bool:
        stamps = (stored.state.text_stamp, stored.state.acl_stamp)
        return any(is_late(accepted, stamp, self.now) for stamp in stamps)

    def _default_to_public(self, record: Record, event: Document) -> None:
        if record.deleted or record.state.acl_from != "default":
            return
        if event.acl_lookalike:
            raise InvalidInput(
                f"{event.acl_lookalike!r} looks like a restriction, but only 'acl' is one, so the "
                "document would be public; state 'acl' or --acl, with '*' for everyone"
            )
        if record.acl is None:
            if self.require_acl:
                raise InvalidInput("a new document needs an 'acl', since corpus.require_acl is on")
            record.acl = [EVERYONE]


def _copy(record: Record) -> Record:
    return structs.replace(record, state=structs.replace(record.state))


def _content_of(event: Document, edits: dict[str, Edit]) -> dict[str, object]:
    """The fields of its record that come and go with a document's text."""
    if event.deleted:
        return Attributes().attributes() | {"deleted": True, "digest": ""}
    metadata = metadata_edits.overlaid(event.metadata, metadata_edits.values_of(edits))
    return event.attributes() | {
        "metadata": metadata,
        "deleted": False,
        "digest": content_digest(event),
    }


def _place(record: Record, event: Document, origin: Origin) -> None:
    record.folder = origin.folder
    record.file = origin.file
    if event.body is not None:
        record.state.file_digest = text_digest(event.body)
        record.state.pdf_digest = origin.pdf_digest


def _exported_state(event: Document) -> DocumentState | None:
    if event.store_state or event.acl_version is None:
        return event.store_state
    origin = event.synced_from
    return state_of_format_1(
        event.version,
        event.acl_version,
        event.acl,
        origin.acl if origin else None,
        acl_for(origin.file, origin.acls) if origin else None,
    )


def _stamps(
    event: Document,
    accepted: int,
    stored: DocumentState,
    exported: DocumentState | None,
    now: float,
) -> tuple[Stamp, Stamp]:
    """Of its text and of its permissions. An export keeps its own, unless someone edited it."""
    text = acl = stamp_of(event.version, accepted, stored, now)
    if exported and exported.text_stamp.version == event.version:
        text = exported.text_stamp
    if exported and event.acl_version is not None:
        is_unedited = exported.acl_stamp.version == event.acl_version
        acl = (
            exported.acl_stamp
            if is_unedited
            else stamp_of(event.acl_version, accepted, stored, now)
        )
    return text, acl


def _restore(record: Record, exported: DocumentState) -> None:
    """Takes the rest of an export's state, where the store has no other statement of its own."""
    state = record.state
    if state.acl_stamp.version == exported.acl_stamp.version:
        record.state = structs.replace(
            exported,
            text_stamp=state.text_stamp,
            acl_stamp=state.acl_stamp,
            file_digest=exported.file_digest or state.file_digest,
            edits=state.edits,
            uploaded_as=state.uploaded_as,
        )
