"""What a filter means: the keys that a document has, and the keys that a condition asks for.

A key is the field, a type and the value, encoded so that byte order is value order. Then every
condition is a few ranges of keys. Two dates compare as instants, and any other two strings as text.
Queries look these keys up in memory, and listings in the store.
"""

import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from evitrail.documents import EVERYONE, Attributes
from evitrail.filters import Condition, Exists, OneOf, Prefix, Range, Scalar
from evitrail.timestamps import instant_of, parse_timestamp

# UTF-8 never holds these bytes, so no field's name can reach into another kind of key.
NO_FIELD = b"\xfa"
SEVERAL = b"\xfb"
FILE = b"\xfc"
_TAG = b"\xfd"
END_OF_NAME = b"\xfe"
ABOVE_ALL = b"\xff" * 12
# A date in metadata has two keys: its instant for other dates, and its text for other strings.
_TEXT = b"s"
_INSTANT = b"t"
_DATE_TEXT = b"d"
# The start of every document's key for its own id.
ID = b"id" + END_OF_NAME + _TEXT
# A title is searched, not filtered on, which leaves its name to the metadata.
_FILTERED = [name for name in Attributes.__struct_fields__ if name not in ("title", "metadata")]


class Wanted(NamedTuple):
    """A document meets a condition if it has any of these keys."""

    keys: Sequence[bytes] = ()
    # Each from its first key up to, and without, its second.
    ranges: Sequence[tuple[bytes, bytes]] = ()


def keys_of(id: str, document: Attributes, acl: Sequence[str] = ()) -> list[bytes]:
    own = own_fields(id, document)
    if document.timestamp:
        own["timestamp"] = parse_timestamp(document.timestamp).timestamp()
    keys = [_key(name, value) for name, value in own.items() if value is not None]
    for name, value in document.metadata.items():
        if name not in own:
            keys += _keys(name, value)
    return keys + [_TAG + tag.encode() for tag in acl]


def own_fields(id: str, document: Attributes) -> dict[str, Any]:
    """What a filter sees beside the metadata, and in place of any metadata of the same name."""
    values = {name: getattr(document, name) for name in _FILTERED}
    return {"id": id} | {name: None if value == "" else value for name, value in values.items()}


def fields_with_several(keys: Sequence[bytes]) -> list[bytes]:
    """A key for each field that has more than one value among these keys."""
    parts = (key.partition(END_OF_NAME) for key in keys)
    counts = Counter(name for name, _, value in parts if value[:1] not in (b"", b"?", _DATE_TEXT))
    return [SEVERAL + name for name, count in counts.items() if count > 1]


def readable_by(principals: Sequence[str]) -> Wanted:
    return Wanted([_TAG + tag.encode() for tag in (EVERYONE, *principals)])


def wanted_by(condition: Condition) -> Wanted:
    match condition:
        case OneOf(field, values):
            return Wanted([key for value in values for key in _operands(field, value)])
        case Range(field, _, bound):
            return Wanted(ranges=[_range(condition, key) for key in _operands(field, bound)])
        case Prefix(field, text):
            starts = [_text_key(field, kind, text) for kind in (_TEXT, _DATE_TEXT)]
            return Wanted(ranges=[(start, start + ABOVE_ALL) for start in starts])
        case Exists(field):
            start = field.encode() + END_OF_NAME
            return Wanted(ranges=[(start, start + ABOVE_ALL)])


def wanted_by_all(bounds: Sequence[Range]) -> Wanted | None:
    """Keys that a document has if it meets all these bounds on one field, though not only then.

    With several values, it can meet each bound with another. None where the bounds' types differ.
    """
    name = bounds[0].field.encode()
    ranges = [wanted_by(bound).ranges for bound in bounds]
    types = {tuple(low[: len(name) + 2] for low, _ in each) for each in ranges}
    if len(types) > 1:
        return None
    shared = [
        (max(low for low, _ in alike), min(high for _, high in alike))
        for alike in zip(*ranges, strict=True)
    ]
    return Wanted([SEVERAL + name], shared)


def _range(condition: Range, key: bytes) -> tuple[bytes, bytes]:
    same_type = key[: len(condition.field.encode()) + 2]
    cut = key + b"\0" if condition.operator in ("$gt", "$lte") else key
    if condition.operator in ("$gt", "$gte"):
        return cut, same_type + ABOVE_ALL
    return same_type, cut


def _keys(field: str, value: object) -> Iterator[bytes]:
    """A list counts as each of its items, and null as no value."""
    if isinstance(value, str) and (moment := instant_of(value)):
        yield _instant_key(field, moment)
        yield _text_key(field, _DATE_TEXT, value)
    elif isinstance(value, Scalar):
        yield _key(field, value)
    elif value is not None:
        yield field.encode() + END_OF_NAME + b"?"
        items = value.items() if isinstance(value, dict) else ((None, item) for item in value)  # type: ignore[attr-defined]
        for name, item in items:
            yield from _keys(field if name is None else f"{field}.{name}", item)


def _operands(field: str, value: Scalar) -> list[bytes]:
    """A filter's value, as a key of each type that it is compared with."""
    if not isinstance(value, str):
        return [_key(field, value)]
    moment = instant_of(value)
    for_dates = _instant_key(field, moment) if moment else _text_key(field, _DATE_TEXT, value)
    return [_key(field, value), for_dates]


def _instant_key(field: str, moment: datetime) -> bytes:
    return _text_key(field, _INSTANT, moment.isoformat(timespec="microseconds"))


def _text_key(field: str, kind: bytes, text: str) -> bytes:
    return field.encode() + END_OF_NAME + kind + text.encode()


def _key(field: str, value: Scalar) -> bytes:
    if isinstance(value, str):
        return _text_key(field, _TEXT, value)
    prefix = field.encode() + END_OF_NAME
    if isinstance(value, bool):
        return prefix + (b"b1" if value else b"b0")
    nearest = float(value) + 0.0  # adding zero turns -0.0 into 0.0
    [bits] = struct.unpack(">Q", struct.pack(">d", nearest))
    ordered = bits ^ (2**64 - 1 if nearest < 0 else 2**63)
    # A 64-bit id can differ from its nearest float, and must not match its neighbour.
    remainder = value - int(nearest) if isinstance(value, int) else 0
    return prefix + b"n" + struct.pack(">QH", ordered, remainder + 2**15)
