"""Tells an operator that a filter names a field which no document has."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any

import sqlalchemy as sql

from evitrail.filters import fields_of, parse_filter
from evitrail_workers.store import tables
from evitrail_workers.store.filter_keys import ABOVE_ALL, END_OF_NAME, NO_FIELD
from evitrail_workers.store.listing_tables import KEY_BYTES, as_key, as_text
from evitrail_workers.store.store import Store

_MOST_WARNINGS = 10
# Each name costs one lookup.
_MOST_NAMES = 500
# Two swapped letters out of four still leave a name this alike.
_ALIKE = 0.7
_HINTS = {
    "title": "a filter sees only id, source, timestamp and the metadata",
    "acl": "permissions apply through principals",
}

_key = tables.fields.c.key


def unknown_fields(store: Store, filter: dict[str, Any] | None) -> list[str]:
    """A warning for each. They tell of every document, so they are for operators alone."""
    fields = fields_of(parse_filter(filter)) if filter else ()
    return [_warning(*each) for each in _unknown(store, fields).items()]


def misspelt_field(store: Store, fields: Iterable[str]) -> str | None:
    """The warning for the first that no document has, though some have one of a similar name."""
    unknown = _unknown(store, fields).items()
    return next((_warning(field, nearest) for field, nearest in unknown if nearest), None)


def _unknown(store: Store, fields: Iterable[str]) -> dict[str, str | None]:
    """Each with the nearest name."""
    missing = (field for field in dict.fromkeys(fields) if _is_unknown(store, field))
    unknown = list(islice(missing, _MOST_WARNINGS))
    if not unknown or not store.prepared(_any_document)()[0][0]:
        return {}
    names = {name.casefold(): name for name in ("id", *islice(_names(store), _MOST_NAMES))}
    return {field: _nearest(field, names) for field in unknown}


def _nearest(field: str, names: dict[str, str]) -> str | None:
    bare = field.casefold().removeprefix("metadata.").removeprefix("meta.")
    nested = [name for name in names if name.endswith(f".{bare}")]
    nearest = get_close_matches(bare, names, 1, _ALIKE) or nested
    return names[nearest[0]] if nearest else None


def _warning(field: str, nearest: str | None) -> str:
    said = f"no document has the field {field!r}"
    if field in _HINTS:
        return f"{said}; {_HINTS[field]}"
    return f"{said}; did you mean {nearest!r}?" if nearest else said


def _is_unknown(store: Store, field: str) -> bool:
    start = (field.encode() + END_OF_NAME)[:KEY_BYTES]
    return field != "id" and not _key_from(store, start).startswith(start)


def _names(store: Store) -> Iterator[str]:
    key = _key_from(store, b"")
    while key and key < NO_FIELD:
        name, is_whole, _ = key.partition(END_OF_NAME)
        if is_whole:
            yield name.decode()
        # Longer names that start with this one sort before its own keys.
        key = _key_from(store, name + is_whole + ABOVE_ALL)


def _key_from(store: Store, start: bytes) -> bytes:
    [[found]] = store.prepared(_first_key)(start=as_text(start))
    return as_key(found or "")


def _first_key(store: Store) -> sql.Select[*tuple[Any, ...]]:
    return sql.select(sql.func.min(_key)).where(_key >= sql.bindparam("start"))


def _any_document(store: Store) -> sql.Select[*tuple[Any, ...]]:
    return sql.select(sql.select(tables.listed.c.id).exists())
