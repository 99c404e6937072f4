"""Changes who may read a document. Only a statement of permissions ever lets more people in."""

from evitrail.documents import EVERYONE, AclSource, Document, DocumentState, Origin, Stamp, acl_for
from evitrail_workers.store.records import Record
from evitrail_workers.store.versions import follows, is_tie, merged


def is_within(acl: list[str], other: list[str]) -> bool:
    """Whether `acl` lets nobody in that `other` keeps out."""
    return EVERYONE in other or set(acl) <= set(other)


def in_both(acl: list[str], other: list[str]) -> list[str]:
    if EVERYONE in acl:
        return other
    allowed = set(other)
    return [tag for tag in acl if EVERYONE in allowed or tag in allowed]


def is_same(acl: list[str] | None, other: list[str] | None) -> bool:
    return acl is not None and other is not None and set(acl) == set(other)


def is_from_sync(event: Document) -> bool:
    """Whether its permissions, if it has any, only repeat what its file states."""
    origin = event.synced_from
    if not origin or event.deleted or event.acl_version is not None or event.store_state:
        return False
    if event.set_metadata and event.body is None:
        return False
    return event.acl == origin.acl and (event.acl is None or not origin.releases)


def apply_stated(
    record: Record, acl: list[str], stamp: Stamp, now: float, *, has_new_text: bool
) -> bool:
    """Applies an event's `acl`, and says whether that event is now the one that holds."""
    state = record.state
    stored = state.acl_stamp
    if record.acl is None or follows(stamp, stored, now):
        _set(record, acl, "event")
        _stamp(state, stamp, now)
        return True
    if has_new_text and not follows(stored, stamp, now):
        # Neither is the later statement, so the text gets no reader that its own event left out.
        record.acl = in_both(record.acl, acl)
    state.acl_stamp = merged(stored, stamp, now)
    return is_tie(stamp, stored) and is_same(record.acl, acl)


def remember_pending(record: Record, acl: list[str], stamp: Stamp, now: float) -> None:
    state = record.state
    if follows(stamp, state.acl_stamp, now) and follows(stamp, state.pending_stamp, now):
        state.pending_acl = acl
        state.pending_stamp = stamp


def apply_pending(record: Record, now: float) -> None:
    """An event that failed may restrict the next text, but never open it up."""
    state = record.state
    acl = state.pending_acl
    if acl is not None and (record.acl is None or not is_within(record.acl, acl)):
        apply_stated(record, acl, state.pending_stamp, now, has_new_text=False)
    _drop_pending(state)


def hold_back(record: Record, origin: Origin) -> None:
    _set(record, [], "held")
    record.state.hold = origin.hold
    record.state.file_acl = origin.acl


def apply_file(record: Record, acl: list[str], stamp: Stamp, now: float) -> None:
    """A file's own `acl` applies when it is new. Repeated, it can only narrow."""
    state = record.state
    if record.acl is None or not is_same(acl, state.file_acl) or _ends_hold(state, acl):
        _set(record, acl, "file")
        _stamp(state, stamp, now)
    elif is_within(acl, record.acl):
        record.acl = acl
    state.file_acl = acl


def apply_folder(record: Record, event: Document, acl: list[str] | None, *, is_new: bool) -> None:
    """`acl` is the folder's. It applies unless something was stated of this very document."""
    state = record.state
    origin = event.synced_from
    assert origin is not None
    # An unreadable file, or a misspelt `acl`, doesn't show that the file's `acl` was removed.
    names_nobody = event.body is not None and not event.acl_lookalike
    if names_nobody:
        state.file_acl = None
    if acl is None:
        return
    is_given = acl_for(origin.file, origin.acls) == acl
    narrows = is_within(acl, record.acl or [])
    if (
        state.acl_from in ("default", "folder")
        or (state.acl_from == "file" and names_nobody and (is_given or narrows))
        or (state.acl_from == "held" and (origin.releases or _ends_hold(state, acl)))
    ):
        _set(record, acl, "folder")
    elif narrows and (is_given or is_new) and state.acl_from == "event":
        record.acl = acl


def _ends_hold(state: DocumentState, acl: list[str]) -> bool:
    return state.hold is not None and is_within(acl, state.hold.acl)


def _set(record: Record, acl: list[str], source: AclSource) -> None:
    record.acl = acl
    record.state.acl_from = source
    record.state.hold = None


def _stamp(state: DocumentState, stamp: Stamp, now: float) -> None:
    state.acl_stamp = merged(stamp, state.acl_stamp, now)
    if not follows(state.pending_stamp, stamp, now):
        _drop_pending(state)


def _drop_pending(state: DocumentState) -> None:
    state.pending_acl = None
    state.pending_stamp = Stamp()
