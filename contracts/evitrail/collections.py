"""What the operations on collections answer."""

from msgspec import Struct


class CollectionInfo(Struct):
    name: str
    # Names its file or schema, and its snapshots. A collection that is made again gets another.
    id: str
    # In ISO 8601. The default collection has always been there.
    created_at: str | None = None


class CollectionList(Struct):
    collections: list[CollectionInfo]
