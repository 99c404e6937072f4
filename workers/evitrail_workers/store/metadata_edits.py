"""Changes a document's metadata without its text. Each field is ordered by its own stamp.

The record's metadata is what its text came with, under the edits that are later than that text.
Edits also outlive new readings of the document's file, which knows nothing of them.
"""

from collections.abc import Mapping
from typing import Any

from evitrail import limits, wire
from evitrail.documents import Document, DocumentState, Edit, Stamp
from evitrail_workers.store.records import Record
from evitrail_workers.store.versions import follows, is_tie, merged


def values_of(edits: Mapping[str, Edit]) -> dict[str, Any]:
    return {name: edit.value for name, edit in edits.items()}


def overlaid(metadata: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A value of None removes its field."""
    both = {**metadata, **values}
    return {name: value for name, value in both.items() if value is not None or name not in values}


def surviving(state: DocumentState, event: Document, stamp: Stamp, now: float) -> dict[str, Edit]:
    """The edits that are left once this event's text, or its delete, takes effect."""
    is_reading = event.synced_from is not None or event.store_upload is not None
    if is_reading and not event.deleted and event.store_state is None:
        return state.edits
    return {
        name: edit
        for name, edit in state.edits.items()
        if not (
            follows(stamp, edit.stamp, now) or (edit.stamp.is_stated and is_tie(stamp, edit.stamp))
        )
    }


def apply_values(
    record: Record, values: Mapping[str, Any], stamp: Stamp, now: float, *, is_current: bool
) -> bool:
    """Applies an event's `set_metadata`, and says whether all of it holds.

    `is_current` says that the event's own text is the stored one.
    """
    state = record.state
    if is_current or follows(stamp, state.text_stamp, now):
        _merge(record, {name: Edit(stamp, value) for name, value in values.items()}, now)
    return all(
        (edit := state.edits.get(name)) is not None
        and is_tie(stamp, edit.stamp)
        and wire.encode(edit.value) == wire.encode(value)
        for name, value in values.items()
    )


def restore(record: Record, event: Document, exported: DocumentState, now: float) -> None:
    """Takes an export's edits, but for fields that someone has changed in the export."""
    edits = {
        name: edit
        for name, edit in exported.edits.items()
        if event.body is None or event.metadata.get(name) == edit.value
    }
    _merge(record, edits, now)


def _merge(record: Record, new: Mapping[str, Edit], now: float) -> None:
    if not new:
        return
    edits = dict(record.state.edits)
    for name, edit in new.items():
        stored = edits.get(name)
        if stored is None:
            edits[name] = edit
        elif follows(edit.stamp, stored.stamp, now):
            edits[name] = Edit(merged(edit.stamp, stored.stamp, now), edit.value)
        else:
            edits[name] = Edit(merged(stored.stamp, edit.stamp, now), stored.value)
    record.state.edits = edits
    values = values_of(edits)
    if not record.deleted:
        record.metadata = overlaid(record.metadata, values)
    size = len(wire.encode(record.metadata | values))
    limits.at_most(limits.METADATA_BYTES, size, "the changed metadata", "bytes")
